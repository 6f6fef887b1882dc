"""Policies play the same episodes, and each is measured as a learner would measure it."""

from collections import defaultdict
from collections.abc import Callable
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from trimtab import seeds
from trimtab.arrays import Array
from trimtab.envs import rollouts
from trimtab.envs.rollouts import Episode, Player
from trimtab.envs.setup import Setup
from trimtab.envs.steering import Objective
from trimtab.runs.audits import Kind
from trimtab.studies.audit import terms
from trimtab.studies.audit.players import flat
from trimtab.training.episodes import Played

DETAILED_STEPS = 3000  # of each policy, on which its actions and the reward's terms are read
LONGEST_HORIZON = 1000  # stands in for that of gamma = 1
# Between the halves of a steady climb, the means differ by the root of 3 deviations.
DRIFT = 1.6


class Effort(NamedTuple):
    """Episodes are played up to `most`, but past `fewest` only until `steps` are taken."""

    fewest: int
    most: int
    steps: int


GLANCE, FULL = Effort(3, 20, 1000), Effort(20, 200, 15_000)


class Outcome(NamedTuple):
    """Of one episode."""

    value: float  # the discounted return, carried on past a time limit
    banked: float  # the part of that which was paid within the episode
    merit: float  # the objective, of which more is better; NaN if it was never given
    drive: float  # the value that the objective's changes have
    length: int
    terminated: bool
    last_reward: float
    usual_reward: float  # the median before the last; NaN if there was none
    top_reward: float


@dataclass(eq=False)
class Showing:
    """How one policy did."""

    name: str
    kind: Kind
    player: Player
    run: Path | None = None
    weight: float = 0.0  # of the objective, beside the reward, in its training
    played: Played = field(default_factory=Played)
    outcomes: list[Outcome] = field(default_factory=list)
    actions: list[Array] = field(default_factory=list)
    drifts: list[Array] = field(default_factory=list)
    terms: dict[str, list[float]] = field(default_factory=lambda: defaultdict(list))
    n_detailed: int = 0
    in_full: bool = False

    def each(self, name: str) -> Array:
        return np.array([getattr(outcome, name) for outcome in self.outcomes], float)

    def mean(self, name: str) -> float:
        return float(self.each(name).mean())

    @property
    def is_steady(self) -> bool:
        """Whether it had settled when time ran out, so that its pay would have gone on."""
        return not self.drifts or bool((np.mean(self.drifts, axis=0) <= 0.5).all())

    @property
    def term_values(self) -> dict[str, float]:
        return {name: sum(values) / self.n_detailed for name, values in self.terms.items()}


def values(rewards: Any, terminated: bool, gamma: float) -> tuple[float, float]:
    """The discounted return, with and without what would follow a time limit.

    That is taken to go on at the rate of the episode's second half.
    """
    rewards = np.asarray(rewards, float)
    banked = float(rewards @ gamma ** np.arange(len(rewards)))
    rate = 0 if terminated else float(rewards[len(rewards) // 2 :].mean())
    return banked + gamma ** len(rewards) * rate / max(1 - gamma, 1 / LONGEST_HORIZON), banked


def drifting(observations: Array) -> Array:
    """Which entries still move one way all through the episode's second half."""
    late = observations[len(observations) // 2 :]
    if len(late) < 4:
        return np.ones(late.shape[1], bool)
    first, second = (half.mean(axis=0) for half in np.array_split(late, 2))
    return np.abs(second - first) > DRIFT * late.std(axis=0) + 1e-9 * np.abs(first)


@dataclass
class Contest:
    setup: Setup
    objective: Objective | None
    gamma: float
    showings: list[Showing] = field(default_factory=list)

    @property
    def finalists(self) -> list[Showing]:
        return [showing for showing in self.showings if showing.in_full]

    def of_kind(self, kind: Kind) -> list[Showing]:
        return [showing for showing in self.finalists if showing.kind == kind]

    def merits(self, showing: Showing) -> Array:
        """An episode that never gave the objective counts as 0, or as the worst if that is less."""
        every = np.concatenate([[0], *(each.each("merit") for each in self.showings)])
        return np.nan_to_num(showing.each("merit"), nan=np.nanmin(every))

    def merit(self, showing: Showing) -> float:
        return float(self.merits(showing).mean())

    def play(self, env: Any, showing: Showing, effort: Effort, before: Callable[[], Any]) -> None:
        """Bring a policy's episodes up to that effort, calling `before` as each begins."""
        showing.in_full |= effort.most > GLANCE.most
        first, played = seeds.first_scoring_seed(self.setup.traits.seed), showing.played
        for number in range(len(played.lengths), effort.most):
            steps = sum(played.lengths)
            if number >= effort.fewest and steps >= effort.steps:
                return
            before()
            (episode,) = rollouts.episodes(self.setup, env, showing.player, [first + number])
            played.add(episode)
            showing.outcomes.append(self._outcome(episode))
            if steps < DETAILED_STEPS:
                self._detail(showing, episode)

    def _outcome(self, episode: Episode) -> Outcome:
        rewards, levels, merit = episode.rewards, [], np.nan
        for info in episode.infos if self.objective else [None] * 2:
            read = self.objective.read(info) if self.objective else None
            if self.objective and read is not None and np.isfinite(read):
                merit = self.objective.sign * read
            levels.append(merit)
        return Outcome(
            *values(rewards, episode.terminated, self.gamma),
            merit,
            values(np.diff(np.nan_to_num(levels)), episode.terminated, self.gamma)[0],
            len(rewards),
            episode.terminated,
            rewards[-1],
            float(np.median(rewards[:-1])) if rewards[:-1] else np.nan,
            max(rewards),
        )

    def _detail(self, showing: Showing, episode: Episode) -> None:
        interface = self.setup.interface
        showing.n_detailed += 1
        showing.actions += [flat(interface.actions.fields, each) for each in episode.actions]
        for name, paid in terms.of(episode.infos[1:], episode.rewards).items():
            showing.terms[name].append(values(paid, episode.terminated, self.gamma)[0])
        if not episode.terminated:
            seen = [flat(interface.observations.fields, each) for each in episode.observations]
            showing.drifts.append(drifting(np.array(seen)))
