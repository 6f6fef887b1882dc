"""Checks of a task's arguments. Each returns the value as the task uses it."""

import os
from collections.abc import Sequence
from numbers import Real
from pathlib import Path
from typing import Any

from trimtab.errors import InputError, did_you_mean


def number(name: str, value: Any, least: float, most: float, kind: str = "number") -> float:
    if isinstance(value, Real) and not isinstance(value, bool) and least <= float(value) <= most:
        return float(value)
    raise InputError(f"{name} must be a {kind} from {least:,} to {most:,}, not {value!r:.60}.")


def count(name: str, value: Any, least: int, most: int) -> int:
    if number(name, value, least, most, "whole number") % 1:
        raise InputError(f"{name} must be a whole number, not {value!r}.")
    return int(value)


def choice(name: str, value: Any, options: Sequence[Any]) -> Any:
    if isinstance(value, str | bool | None) and value in options:
        return value
    known = [str(option) for option in options]
    raise InputError(
        f"{name} must be one of {', '.join(known)}, not {value!r:.60}."
        + did_you_mean(str(value), known)
    )


def data_file(name: str, value: Any) -> Path:
    """An ordinary file: a run's folder may name any path, and a device or a pipe never ends."""
    if not isinstance(value, str | os.PathLike):
        raise InputError(f"{name} must be the path of a file, not {value!r:.60}.")
    path = Path(os.path.abspath(os.path.expanduser(value)))
    if not os.path.isfile(path):
        problem = "is not an ordinary file" if os.path.exists(path) else "does not exist"
        raise InputError(f"The {name} {path} {problem}.")
    return path
