"""From the runs' scores to each line's effect in each arena."""

import warnings
from typing import NamedTuple

import numpy as np
import scipy.stats
from design import ARENAS, DEFAULTS

from trimtab.studies import statistics

MEASURES = ("final", "during")
HEALTHY = 85  # points


class Effect(NamedTuple):
    """The difference of two means over seeds, in points, with Welch's 95 % interval."""

    size: float
    low: float
    high: float
    is_clear: bool

    def __str__(self):
        size, low, high = map(round, self[:3])
        shown = "0" if not size else f"**{size:+}**" if self.is_clear else f"{size:+}"
        return f"{shown} ({low}, {high})"


def points(results, arena, variant, measure):
    return arena.points(np.array([row[measure] for row in results[arena.key, variant]]))


def effects(results, contrasts):
    """By contrast and measure. Of those called clear, 5 % are expected to be luck at most."""
    samples = {
        (each, measure): [
            points(results, each.arena, side, measure) for side in (each.on, each.off)
        ]
        for each in contrasts
        for measure in MEASURES
    }
    p_values = [statistics.differences(pair)[0].p_value for pair in samples.values()]
    clear = scipy.stats.false_discovery_control(p_values) < statistics.LEVEL
    return {
        key: _effect(*pair, is_clear)
        for (key, pair), is_clear in zip(samples.items(), clear, strict=True)
    }


def _effect(on, off, is_clear):
    size = on.mean() - off.mean()
    with warnings.catch_warnings(action="ignore"):  # all seeds may well score the same
        interval = scipy.stats.ttest_ind(on, off, equal_var=False).confidence_interval()
    low, high = np.nan_to_num(interval, nan=size)
    # The test of ranks can be sure of a shift that one stray seed hides from the means.
    return Effect(size, low, high, bool(is_clear and not low <= 0 <= high))


def healthy_clip_fractions(results):
    """By arena, each update's clip fraction in percent, for the default runs that ended well."""
    return {
        arena.name: [
            np.array(row["clip_by_update"].split(), float)
            for row in results[arena.key, DEFAULTS]
            if arena.points(row["final"]) >= HEALTHY
        ]
        for arena in ARENAS.values()
        if arena.group == "ppo"
    }
