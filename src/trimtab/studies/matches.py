"""The episodes of `eval` and `robustness`, cut into parts that a crew can share."""

from collections.abc import Callable, Generator, Iterator, Sequence
from contextlib import closing
from math import ceil
from typing import Any, NamedTuple

from trimtab.envs.controllers import Controller
from trimtab.envs.faults import Fault
from trimtab.envs.setup import Setup
from trimtab.errors import RunError
from trimtab.nets.actor import Diverged
from trimtab.runs.policy import Policy
from trimtab.studies.crew import Crew
from trimtab.training import baselines, host
from trimtab.training.episodes import Played

BATCH_SECONDS = 200e-6  # of stepping, beside which one call of a policy costs little


class Match(NamedTuple):
    label: str
    setup: Setup
    player: Policy | Controller
    seeds: range
    step_seconds: float  # as the run recorded it

    @property
    def lanes(self) -> int:
        """How many episodes run at once. A slow environment is slow to build, too."""
        if isinstance(self.player, Controller):
            return 1
        wanted = ceil(BATCH_SECONDS / self.step_seconds) if self.step_seconds else len(self.seeds)
        return max(1, min(wanted, len(self.seeds), host.SCORING_ENVS))


class Part(NamedTuple):
    number: int  # of its match
    seeds: range


class Court:
    """Plays in one process. It keeps the latest match's environments for the next."""

    def __init__(self, matches: Sequence[Match] = ()) -> None:
        self.matches = matches
        self._setup: Setup | None = None
        self._envs: list[Any] = []

    def __reduce__(self) -> tuple[Any, ...]:
        return Court, (self.matches,)

    def envs(self, match: Match) -> list[Any]:
        if match.setup is not self._setup:
            self.close()
            self._envs = match.setup.build(match.lanes, fewer_will_do=True)
            self._setup = match.setup
        return self._envs

    def do(self, part: Part, each_step: Callable[[], Any] = lambda: None) -> Played:
        match = self.matches[part.number]
        setup, player, envs = match.setup, match.player, self.envs(match)
        try:
            if isinstance(player, Controller):
                each_step()
                return baselines.play(setup, envs[0], player, part.seeds)
            return host.play(setup.pool(envs), player.actor, player.weights, part.seeds, each_step)
        except (Fault, Diverged) as fault:
            message = f"{setup.source.label} failed{match.label and f' for {match.label}'}: {fault}"
            raise RunError(message, fault.user_traceback) from fault.__cause__

    def play_all(self, matches: Sequence[Match], workers: int | None) -> Generator[Played]:
        """Each match's episodes, in order. `workers` counts this process too."""
        self.matches, whole = matches, Played()
        custom = any(isinstance(m.player, Policy) and m.player.actor.custom for m in matches)
        crew = Crew.of([match.setup for match in matches], workers, custom)
        parts = {part: len(part.seeds) for part in parts_of(matches, crew.size)}
        with closing(crew.results(self, parts)) as results:
            for part, played in zip(parts, results, strict=True):
                whole += played
                if part.seeds.stop == matches[part.number].seeds.stop:
                    yield whole
                    whole = Played()

    def close(self) -> None:
        if self._setup:
            self._setup.close(self._envs)
        self._setup, self._envs = None, []


def parts_of(matches: Sequence[Match], processes: int) -> Iterator[Part]:
    """Ever smaller, so that there are few of them and yet all processes end together."""
    left = sum(len(match.seeds) for match in matches)
    for number, match in enumerate(matches):
        seeds = match.seeds
        while seeds:
            # A controller may keep state from one episode to the next.
            is_whole = processes == 1 or isinstance(match.player, Controller)
            size = left if is_whole else ceil(left / (2 * processes * match.lanes)) * match.lanes
            yield Part(number, seeds[:size])
            left, seeds = left - len(seeds[:size]), seeds[size:]
