"""What `tune` searches: each algorithm's default ranges, and the user's own."""

import re
from collections.abc import Mapping
from dataclasses import dataclass
from math import ceil, floor, isfinite
from typing import Any, Literal

from trimtab.errors import InputError
from trimtab.settings.schema import ALGORITHMS
from trimtab.settings.spelling import parse_list, parse_value


@dataclass(frozen=True)
class Range:
    """`horizon` is the log of 1 - x: it treats 0.9, 0.99 and 0.999 as evenly spaced."""

    low: float
    high: float
    scale: Literal["linear", "log", "horizon"] = "linear"
    whole: bool = False

    def distribution(self, optuna: Any) -> Any:
        low, high = sorted(map(self.searched, (self.low, self.high)))
        kind = (
            optuna.distributions.IntDistribution
            if self.whole
            else optuna.distributions.FloatDistribution
        )
        return kind(low, high, log=self.scale != "linear")

    def as_given(self) -> Any:
        return self.low, self.high, self.scale

    def searched(self, value: Any) -> Any:
        """The sampler's number for a setting's value, brought within the range."""
        value = min(max(value, self.low), self.high)
        return 1 - value if self.scale == "horizon" else value

    def value(self, searched: Any) -> Any:
        """Three digits, so that people can read and type the result."""
        if self.whole:
            return searched
        rounded = float(f"{searched:.3g}")
        return min(
            max(round(1 - rounded, 12) if self.scale == "horizon" else rounded, self.low), self.high
        )


@dataclass(frozen=True)
class Choice:
    values: tuple[Any, ...]

    def distribution(self, optuna: Any) -> Any:
        return optuna.distributions.CategoricalDistribution(range(len(self.values)))

    def as_given(self) -> Any:
        return list(self.values)

    def searched(self, value: Any) -> int:
        return self.values.index(value) if value in self.values else 0

    def value(self, searched: int) -> Any:
        return self.values[searched]


Space = dict[str, Range | Choice]

# Only plain numbers, since a change in those compiles nothing.
_GAMMA = Range(0.9, 0.999, "horizon")
_RATE = Range(1e-4, 1e-2, "log")
_EPSILON: Space = {
    "exploration_fraction": Range(0.05, 0.8),
    "exploration_final_eps": Range(0.01, 0.2, "log"),
}
_POLICY: Space = {"gamma": _GAMMA, "learning_rate": _RATE, "critic_learning_rate": _RATE}
_STOCHASTIC: Space = _POLICY | {
    "ent_coef": Range(1e-5, 0.05, "log"),
    "log_std_init": Range(-1.5, 0.5),
}
_LAMBDA: Space = {"gae_lambda": Range(0.7, 0.99, "horizon")}
_TAU: Space = {"tau": Range(0.002, 0.05, "log")}
_DEFAULTS: dict[str, Space] = {
    "q-learning": {"gamma": _GAMMA, "learning_rate": Range(0.02, 1, "log")} | _EPSILON,
    "dqn": {"gamma": _GAMMA, "learning_rate": Range(5e-5, 5e-3, "log")} | _EPSILON,
    "reinforce": _STOCHASTIC,
    "a2c": _STOCHASTIC | _LAMBDA,
    "ppo": _STOCHASTIC | _LAMBDA | {"clip_range": Range(0.1, 0.4)},
    "sac": _POLICY | _TAU,
    "td3": _POLICY | _TAU | {"target_policy_noise": Range(0.05, 0.4)},
}


def default_space(algo: str, continuous: bool) -> Space:
    return {k: v for k, v in _DEFAULTS[algo].items() if continuous or k != "log_std_init"}


def parse_ranges(algo: str, ranges: Mapping[str, Any]) -> Space:
    """`LOW:HIGH`, `LOW:HIGH:log` or `A,B,C`; in Python also a tuple for a range, or a list."""
    return {name: _parse_range(algo, name, given) for name, given in ranges.items()}


def _parse_range(algo: str, name: str, given: Any) -> Range | Choice:
    parts = (
        [parse_value(part) for part in given.split(":")]
        if isinstance(given, str) and ":" in given
        else given
    )
    if parts is given and not isinstance(given, tuple):
        return Choice(values_of(name, given))
    padded: list[Any] = [*parts, None, None]
    low, high, *scale = padded[: max(2, len(parts))]
    numbers = all(type(bound) in (int, float) and isfinite(bound) for bound in (low, high))
    if (
        not numbers
        or not low < high
        or scale not in ([], ["log"], ["linear"])
        or (scale == ["log"] and low <= 0)
    ):
        raise InputError(
            f"The range of {name} must be LOW:HIGH or LOW:HIGH:log, with LOW below HIGH and, for"
            f" log, above 0. It is {given!r}."
        )
    field = ALGORITHMS[algo].model_fields.get(name)
    kinds = re.findall(r"\b(int|float)\b", str(field.annotation) if field else "")
    whole = set(kinds) == {"int"}
    if whole:
        low, high = ceil(low), floor(high)
        if low > high:
            raise InputError(f"{name} takes whole numbers, and its range {given!r} holds none.")
    wide = low > 0 and high / low >= 30
    kind: Any = scale[0] if scale else "log" if wide else "linear"
    return Range(low, high, kind, whole)


def values_of(name: str, given: Any) -> tuple[Any, ...]:
    values = (
        parse_list(given)
        if isinstance(given, str)
        else list(given)
        if hasattr(given, "__iter__")
        else [given]
    )
    values = [list(value) if isinstance(value, tuple) else value for value in values]  # as in JSON
    if not values:
        raise InputError(f"No values are given for {name}.")
    return tuple(value for index, value in enumerate(values) if value not in values[:index])
