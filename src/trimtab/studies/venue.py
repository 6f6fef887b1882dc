"""Where runs are carried out and kept."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any


@dataclass(frozen=True)
class Venue:
    out: Path | None
    jobs: int | None = None
    ray: str | None = None
    send: Sequence[Any] = ()
    callback: Callable[[dict[str, float]], Any] | None = None
