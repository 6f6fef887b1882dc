"""All that the doctor may know of a run, whichever trainer wrote it."""

from dataclasses import dataclass, field
from itertools import compress
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from trimtab.arrays import Array
from trimtab.runs.manifest import Evaluation

ON_POLICY = ("ppo", "a2c", "reinforce")
REPLAY = ("dqn", "sac", "td3")
NETWORKS = ON_POLICY + REPLAY
EPSILON = ("dqn", "q-learning")


class Lacking(LookupError):
    """The record does not hold what a rule needs. The message names it."""


def standing(steps: Array) -> Array:
    """Which rows of a log count. Where its steps go back, training began again from there."""
    falls = np.flatnonzero(np.diff(steps) < 0)
    restarts = np.full(len(steps), np.inf)
    restarts[falls] = steps[falls + 1]
    return steps < np.minimum.accumulate(restarts[::-1])[::-1]


class Series(NamedTuple):
    """A metric over time. It is never empty."""

    steps: Array
    values: Array

    def part(self, start: float, end: float = 1.0) -> "Series":
        """Between two shares of its own span, and at least one point."""
        first, span = self.steps[0], self.steps[-1] - self.steps[0]
        low = min(np.searchsorted(self.steps, first + start * span), len(self.steps) - 1)
        high = max(np.searchsorted(self.steps, first + end * span, "right"), low + 1)
        return Series(self.steps[low:high], self.values[low:high])

    def median(self, start: float = 0.0, end: float = 1.0) -> float:
        return float(np.median(self.part(start, end).values))

    def mean(self, start: float = 0.0, end: float = 1.0) -> float:
        return float(np.mean(self.part(start, end).values))

    def first_step(self, holds: Array) -> int:
        """Where a condition on the values first holds."""
        return int(self.steps[np.argmax(holds)])

    def binned(self, most: int) -> "Series":
        """Means over at most that many equal stretches of steps, each at its last step."""
        if len(self.steps) <= most:
            return self
        edges = np.linspace(self.steps[0], self.steps[-1], most, endpoint=False)
        starts = np.unique(np.searchsorted(self.steps, edges))
        ends = np.append(starts[1:], len(self.steps))
        return Series(self.steps[ends - 1], np.add.reduceat(self.values, starts) / (ends - starts))


class Episodes(NamedTuple):
    steps: Array
    returns: Array
    lengths: Array
    terminated: Array  # NaN where the log does not say


@dataclass
class History:
    path: Path
    trainer: str
    label: str  # only ever shown: no rule reads it
    algo: str | None
    series: dict[str, Series]
    settings: dict[str, Any] = field(default_factory=dict)  # under trimtab's names
    episodes: Episodes | None = None
    samples: list[dict[str, Any]] = field(default_factory=list)
    random_play: Evaluation | None = None
    best: Evaluation | None = None
    last: Evaluation | None = None
    best_step: int | None = None
    budget: int | None = None
    n_continuous: int | None = None
    choices: tuple[int, ...] = ()
    action_unit: float = 1.0  # the trainer's own number for what trimtab calls an action of 1
    began_trained: bool = False
    is_masked: bool = False
    longest_episode: int | None = None  # the time limit
    command: str | None = None  # that trains it again
    objective: str | None = None
    fault: dict[str, Any] | None = None  # what stopped the run
    diverged_at: int | None = None  # the step at which its numbers stopped being finite

    def __getitem__(self, name: str) -> Series:
        if name not in self.series:
            raise Lacking(name)
        return self.series[name]

    def __contains__(self, name: str) -> bool:
        return name in self.series

    def setting(self, name: str) -> Any:
        if name not in self.settings:
            raise Lacking(name)
        return self.settings[name]

    @property
    def is_own(self) -> bool:
        return self.trainer == "trimtab"

    @property
    def is_clone(self) -> bool:
        """It took no steps, so its metrics go by updates."""
        return self.budget == 0

    @property
    def steps(self) -> int:
        ends = [] if self.is_clone else [int(each.steps[-1]) for each in self.series.values()]
        return max(ends, default=0)

    def drop_replaced(self) -> None:
        """Leave out what a trainer did again, as after loading an earlier checkpoint."""
        for name, series in self.series.items():
            self.series[name] = Series(*(x[standing(series.steps)] for x in series))
        if episodes := self.episodes:
            self.episodes = Episodes(*(x[standing(episodes.steps)] for x in episodes))
        kept = standing(np.array([row["step"] for row in self.samples]))
        self.samples = list(compress(self.samples, kept))

    def add(self, name: str, steps: Array, values: Array) -> None:
        finite = np.isfinite(values) & np.isfinite(steps)
        if finite.any():
            self.series[name] = Series(steps[finite].astype(float), values[finite].astype(float))
