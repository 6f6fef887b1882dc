"""Finds the terms of a reward among the entries of `info`."""

import re
from collections import defaultdict
from collections.abc import Sequence
from typing import Any

import numpy as np

from trimtab.arrays import Array
from trimtab.envs import habits

DECLARED = "reward_terms"
_TERM = re.compile(r"reward|^r_|bonus|penalty", re.IGNORECASE)


def of(infos: Sequence[Any], rewards: Sequence[float]) -> dict[str, Array]:
    """Each term at each step of an episode.

    They are `info["reward_terms"]`, or else any dict, or keys named like terms, that sum to the
    reward. Failing that, they are keys such as `reward_ctrl`.
    """
    series: dict[str, Array] = defaultdict(lambda: np.zeros(len(rewards)))
    for step, info in enumerate(infos):
        for key, value in habits.numeric_entries(info).items():
            series[key][step] = value
    groups: dict[str, dict[str, Array]] = defaultdict(dict)
    for key, paid in series.items():
        group, _, name = key.rpartition("/")
        if np.isfinite(paid).all() and (group or _TERM.search(name)):
            groups[group][name] = paid
    if DECLARED in groups:
        return groups[DECLARED]
    for found in groups.values():
        if np.allclose(sum(found.values()), rewards, 1e-4, 1e-6):
            return found
    return {name: paid for name, paid in groups[""].items() if name.startswith("reward_")}
