"""Arguments that are drawn afresh for each episode."""

from collections.abc import Mapping
from dataclasses import dataclass
from math import isfinite
from numbers import Integral, Real
from random import Random
from typing import Any

from trimtab.errors import InputError

LARGEST_WHOLE = 2**31 - 2


@dataclass(frozen=True)
class Range:
    """Uniform from `low` to `high`. Between two integers it holds the integers, both included."""

    low: float
    high: float

    @property
    def whole(self) -> bool:
        return isinstance(self.low, int) and isinstance(self.high, int)

    def __str__(self) -> str:
        return f"{self.low:g} to {self.high:g}" + " (whole numbers)" * self.whole


def parse(name: str, given: Any) -> Range:
    """From "LOW:HIGH" or a pair of numbers."""
    ends = [given.low, given.high] if isinstance(given, Range) else given
    ends = list(map(_number, ends.split(":"))) if isinstance(ends, str) else ends
    if not (isinstance(ends, list | tuple) and len(ends) == 2 and all(map(_is_number, ends))):
        raise InputError(
            f"The range of {name} must be two finite numbers, as {name}=0.5:1 or in Python"
            f" (0.5, 1), not {given!r:.80}."
        )
    low, high = ends
    if low > high:
        raise InputError(f"The range of {name} runs backwards. Write {name}={high}:{low}.")
    if not all(isinstance(end, Integral) and abs(int(end)) <= LARGEST_WHOLE for end in ends):
        return Range(float(low), float(high))
    return Range(int(low), int(high))


def _number(text: str) -> float | None:
    for kind in (int, float):
        try:
            return kind(text)
        except ValueError:
            continue
    return None


def _is_number(value: Any) -> bool:
    return isinstance(value, Real) and not isinstance(value, bool) and isfinite(value)


def drawn(ranges: Mapping[str, Range], seed: int) -> dict[str, Any]:
    """One episode's values. Each has a stream of its own, so pinning one changes no other."""
    values: dict[str, Any] = {}
    for name, span in ranges.items():
        share = Random(f"{seed} {name}").random()
        value = span.low + share * (span.high - span.low + span.whole)
        values[name] = span.low + int(value - span.low) if span.whole else value
    return values
