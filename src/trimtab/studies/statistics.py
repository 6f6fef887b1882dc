"""Statistics over seeds (after Agarwal et al. 2021, arXiv:2108.13264), from SciPy."""

import warnings
from collections.abc import Sequence
from itertools import combinations
from typing import NamedTuple

import numpy as np
import scipy

from trimtab.arrays import Array

LEVEL = 0.05
FEWEST_SEEDS = 3
FEWEST_TO_RESAMPLE = 5


def load() -> None:
    """SciPy's statistics take half a second to import, which is best spent while runs train."""
    _ = scipy.stats


def iqm(scores: Array, axis: int = 0) -> Array:
    """The interquartile mean: one lucky or failed seed hardly moves it."""
    return scipy.stats.trim_mean(scores, 0.25, axis=axis)


def interval(scores: Sequence[float]) -> tuple[float, float]:
    """A 95 % bootstrap interval for the interquartile mean.

    A plain percentile interval is too narrow for few seeds, so its level is expanded as in
    Hesterberg 2015 (arXiv:1411.5279). With under five seeds even their whole range is too narrow,
    and the interval is Student's.
    """
    n = len(scores)
    if min(scores) == max(scores):
        return scores[0], scores[0]
    if n < FEWEST_TO_RESAMPLE:
        low, high = scipy.stats.t.interval(1 - LEVEL, n - 1, iqm(scores), scipy.stats.sem(scores))
        return float(low), float(high)
    tail = scipy.stats.norm.cdf(np.sqrt(n / (n - 1)) * scipy.stats.t.ppf(LEVEL / 2, n - 1))
    level = 1 - 2 * max(tail, 1e-4)
    options = {"method": "percentile", "n_resamples": 4000, "batch": 10**7 // n, "rng": 0}
    found = scipy.stats.bootstrap((scores,), iqm, confidence_level=level, **options)
    return float(found.confidence_interval.low), float(found.confidence_interval.high)


class Difference(NamedTuple):
    """Between two samples, of which `better` has the higher interquartile mean."""

    better: int
    worse: int
    probability: float  # that a seed of the better one beats a seed of the other; ties count half
    p_value: float  # adjusted for all the pairs compared

    @property
    def is_clear(self) -> bool:
        return self.p_value < LEVEL


def _p_value(higher: Sequence[float], lower: Sequence[float]) -> float:
    """Two tests share the level: ranks withstand a failed seed, and Welch's works with three."""
    if min(len(higher), len(lower)) < FEWEST_SEEDS:
        return 1.0
    if np.ptp(higher) == np.ptp(lower) == 0 and higher[0] > lower[0]:
        # Welch's test would give 0. A solved-or-not score splits so by chance at most this often.
        return 2 * 0.5 ** (len(higher) + len(lower))
    with warnings.catch_warnings(action="ignore"):  # all seeds may well score the same
        by_rank = scipy.stats.mannwhitneyu(higher, lower, alternative="greater").pvalue
        by_mean = scipy.stats.ttest_ind(
            higher, lower, equal_var=False, alternative="greater"
        ).pvalue
    # Times two for the two directions, and times two for the two tests.
    return float(min(1.0, 4 * np.nanmin([by_rank, by_mean, 1.0])))


def differences(samples: Sequence[Sequence[float]]) -> list[Difference]:
    """Every pair, best first, with Holm's correction for looking at several."""
    order = sorted(range(len(samples)), key=lambda i: (-iqm(samples[i]), -np.mean(samples[i])))
    pairs = list(combinations(order, 2))
    raw = np.array([_p_value(samples[a], samples[b]) for a, b in pairs])
    adjusted, ranks = np.empty(len(pairs)), np.argsort(raw)
    adjusted[ranks] = np.maximum.accumulate(raw[ranks] * np.arange(len(pairs), 0, -1)).clip(max=1)
    return [
        Difference(a, b, _wins(samples[a], samples[b]), float(p))
        for (a, b), p in zip(pairs, adjusted, strict=True)
    ]


def _wins(first: Sequence[float], second: Sequence[float]) -> float:
    with warnings.catch_warnings(action="ignore"):
        return float(scipy.stats.mannwhitneyu(first, second).statistic / (len(first) * len(second)))
