"""What an environment did wrong, with what is needed to see it again."""

import math
import sysconfig
import traceback
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import gymnasium

_OURS = (str(Path(__file__).parents[1]), str(Path(gymnasium.__file__).parent), "<frozen")


class BadValue(Exception):
    """A value that breaks the environment's own contract."""

    def __init__(self, name: str, problem: str, code: str = "") -> None:
        super().__init__(f"{name} {problem}")
        self.code = code  # of the finding that `check` makes of it, if any

    @classmethod
    def not_finite(cls, name: str, value: float) -> "BadValue":
        return cls(name, f"is not finite ({'NaN' if math.isnan(value) else value})", "non-finite")


@dataclass
class Fault(Exception):
    """Holds only plain data, so that it can leave a worker whatever the user's code raised."""

    problem: str
    seed: int | None = None
    actions: list[Any] = field(default_factory=list)
    user_traceback: str = ""
    steps_into_segment: int = 0
    code: str = ""

    @classmethod
    def of(cls, error: BaseException, during: str) -> "Fault":
        if isinstance(error, Fault):
            return error
        if isinstance(error, BadValue):
            return cls(f"in {during}, {error}", code=error.code)
        return cls(f"{during} raised {summary(error)}", user_traceback=user_traceback(error))

    def __reduce__(self) -> tuple[Any, ...]:
        return Fault, tuple(vars(self).values())

    def __str__(self) -> str:
        if self.seed is None:
            return f"{self.problem}."
        shown = ", ".join(repr(action) for action in self.actions[:20])
        shown += ", ..." if len(self.actions) > 20 else ""
        steps = f", then these {len(self.actions)} actions: [{shown}]" if self.actions else ""
        return f"{self.problem}.\nTo reproduce it: reset(seed={self.seed}){steps}"


def summary(error: BaseException) -> str:
    return f"{type(error).__name__}: {error}".rstrip(": .")


def user_traceback(error: BaseException) -> str:
    """The traceback from the first frame that is the user's, or nothing if none is."""
    frames = traceback.extract_tb(error.__traceback__)
    stdlib = sysconfig.get_path("stdlib")
    while frames and (
        frames[0].filename.startswith(_OURS)
        or (frames[0].filename.startswith(stdlib) and "site-packages" not in frames[0].filename)
    ):
        del frames[0]
    if not frames and not isinstance(error, SyntaxError):
        return ""
    lines = frames.format() + traceback.format_exception_only(error)
    return "Traceback (most recent call last):\n" + "".join(lines)


def as_data(value: Any) -> Any:
    """An action as JSON data."""
    if isinstance(value, dict):
        return {key: as_data(part) for key, part in value.items()}
    if isinstance(value, tuple):
        return [as_data(part) for part in value]
    return value.tolist() if hasattr(value, "tolist") else value
