"""Episode returns and lengths, from segments of transitions."""

from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np

from trimtab.arrays import Array
from trimtab.envs import habits
from trimtab.envs.rollouts import Episode
from trimtab.envs.segment import Columns
from trimtab.envs.steering import Objective, Steering
from trimtab.runs.manifest import Evaluation, Interval, ObjectiveScore


class Finished(NamedTuple):
    """The episodes that ended in a segment, in order of time."""

    transition: Array  # how many of the segment's rows had passed
    returns: Array
    lengths: Array
    terminated: Array


def track(running: Array, steps: Columns) -> Finished:
    """`running` holds each environment's return and length so far, and its previous return.

    It is brought up to date.
    """
    length, n_envs = steps.reward.shape
    # Laid out by environment, a piece of an episode is one run of entries.
    first = steps.first.T > 0
    starts = first.copy()
    starts[:, 0] = True
    begin = np.flatnonzero(starts)
    env, last = begin // length, np.append(begin[1:], starts.size) - 1
    sums = np.add.reduceat(
        np.array([steps.reward.T, steps.real.T], float).reshape(2, -1), begin, axis=1
    )
    sums += running[:2, env] * ~first[env, begin % length]
    time = last % length
    running[:2] = sums[:, time == length - 1]
    terminated = steps.terminated[time, env] > 0
    ended = np.flatnonzero(terminated | (steps.truncated[time, env] > 0))
    ended = ended[np.argsort(time[ended], kind="stable")]
    running[2, env[ended]] = sums[0, ended]
    return Finished(
        (time[ended] + 1) * n_envs, sums[0, ended], sums[1, ended].astype(int), terminated[ended]
    )


@dataclass
class Played:
    """Whole episodes, in the order of their seeds."""

    returns: list[float] = field(default_factory=list)
    lengths: list[int] = field(default_factory=list)
    infos: list[dict[str, float]] = field(default_factory=list)
    cut_short: int = 0

    def __iadd__(self, other: "Played") -> "Played":
        self.returns += other.returns
        self.lengths += other.lengths
        self.infos += other.infos
        self.cut_short += other.cut_short
        return self

    def __add__(self, other: "Played") -> "Played":
        return Played().__iadd__(self).__iadd__(other)

    def add(self, episode: Episode) -> None:
        self.returns.append(sum(episode.rewards))
        self.lengths.append(len(episode.rewards))
        self.infos.append(habits.numeric_entries(episode.infos[-1]))
        self.cut_short += episode.cut_short

    def values_of(self, key: str) -> Array:
        """An entry of each episode's last `info`, or NaN."""
        return np.array([info.get(key, np.nan) for info in self.infos])

    def merits(self, steering: Steering | None, weight: float) -> list[float]:
        """What each episode is worth to the learner: its return, unless it seeks the objective."""
        if not (steering and steering.objective):
            return self.returns
        values = np.nan_to_num(self.values_of(steering.objective.key), posinf=0, neginf=0)
        mixed = steering.mixed(np.array(self.returns), steering.objective.sign * values, weight)
        return list(map(float, mixed))

    def evaluation(self, objective: Objective | None = None) -> Evaluation:
        evaluation = Evaluation.of(self.returns, self.lengths, self.infos, self.cut_short)
        values = [x for x in self.values_of(objective.key) if np.isfinite(x)] if objective else []
        if objective and values:
            evaluation.objective = ObjectiveScore(
                **dict(Interval.of(values)), key=objective.key, lower_is_better=objective.sign < 0
            )
        return evaluation
