"""Numbers and paths as people read them."""

import math
import os
from pathlib import Path


def number(value: float) -> str:
    """Four digits, without an exponent for everyday sizes."""
    if value == 0 or not 1e-3 <= abs(value) < 1e9:
        return f"{value:.4g}"
    text = f"{value:,.{max(0, 3 - math.floor(math.log10(abs(value))))}f}"
    return text.rstrip("0").rstrip(".") if "." in text else text


def rough(value: float) -> str:
    """Two digits."""
    return number(float(f"{value:.2g}"))


def nearby(path: str | Path) -> str:
    """A path as it is shortest to type from the working folder."""
    return str(path).removeprefix(f"{Path.cwd()}{os.sep}")
