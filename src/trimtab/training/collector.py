"""What the loop asks of a collector."""

from collections.abc import Callable
from typing import Any, NamedTuple, Protocol

import jax

from trimtab.algorithms.guidance import Guidance
from trimtab.algorithms.learner import Context, Learner, Report
from trimtab.arrays import Array, Tree
from trimtab.envs.segment import Segment


class Round(NamedTuple):
    """A batch of segments to collect and learn from. Each array has one row for each segment."""

    segments: int  # how many of the rows to run: the budget's last round may be short
    numbers: Array
    scaling: Array
    noise: Array
    draws: Tree
    keys: Array | None  # a compiled environment's randomness
    guidance: Guidance | None = None

    def rows(self) -> list[Array]:
        return jax.tree.leaves((self.numbers, self.noise, self.draws, self.keys))

    def with_rows(self, change: Callable[[Array], Array]) -> "Round":
        names = "numbers", "noise", "draws", "keys"
        return self._replace(**jax.tree.map(change, {name: getattr(self, name) for name in names}))

    def context(self, segment: Any = 0) -> Context:
        return Context(self.numbers[segment], self.scaling, self.guidance)


def learner_programs(learner: Learner, state: Tree, work: Round) -> list[Any]:
    if not learner.drives_itself:
        return []
    segment = Segment.blank(learner.interface, learner.segment_length, learner.settings.n_envs)
    return learner.programs(work.context(), state, segment, work.draws[0])


class Gathered(NamedTuple):
    segment: Segment  # the round's segments, end to end
    infos: dict[str, Array]  # each numeric `info` entry, at the ends of episodes
    report: Report
    taught: Segment | None = None  # with the rewards that were learned from, if those differ

    @property
    def as_taught(self) -> "Gathered":
        return self if self.taught is None else self._replace(segment=self.taught)


class Collector(Protocol):
    most_segments: int  # in a round

    def begin(self, saved: dict[str, Array] | None, returns: Array) -> bool:
        """Start episodes, or go on from `saved`. Says whether it stands exactly where it did."""

    def programs(self, state: Tree, work: Round) -> list[Any]:
        """Those that are worth compiling side by side, each with arguments like the real ones."""

    def anticipate(self, state: Tree, work: Round) -> None:
        """Called before each `run`, to begin work that leaves no trace if the round never comes."""

    def run(self, state: Tree, work: Round) -> tuple[Tree, Gathered]: ...

    def saved(self) -> dict[str, Array]: ...
