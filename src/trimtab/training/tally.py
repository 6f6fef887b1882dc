"""Folds rounds into rows of metrics, so that a record's size does not grow with the budget."""

from dataclasses import dataclass, field
from math import isfinite

import numpy as np

from trimtab.arrays import Array
from trimtab.envs.habits import MAX_INFO_KEYS

ROWS = 250
SAMPLED_ROWS = 50
MOST_EPISODES = 200_000  # listed one by one; beyond this, an even sample of them
_MOST_NAMES = 2 * MAX_INFO_KEYS


@dataclass
class Tally:
    """Weighted sums since the last row. It is saved with each checkpoint."""

    sums: dict[str, list[float]] = field(default_factory=dict)
    row_due: int = 0
    samples_due: int = 0
    first_weights: list[float] = field(default_factory=list)  # a sample, to measure drift from

    def add(self, name: str, total: float, weight: float = 1) -> None:
        if weight and isfinite(total) and (name in self.sums or len(self.sums) < _MOST_NAMES):
            pair = self.sums.setdefault(name, [0.0, 0.0])
            pair[0] += total
            pair[1] += weight

    def add_all(self, name: str, values: Array) -> None:
        self.add(name, float(values.sum()), len(values))

    def take(self) -> dict[str, float]:
        means = {name: total / weight for name, (total, weight) in self.sums.items()}
        self.sums = {}
        return means


def evenly(count: int, most: int) -> Array:
    """The indices of at most `most` items, spread over `count`."""
    return np.arange(min(count, most)) * count // max(1, min(count, most))
