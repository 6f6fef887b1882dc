"""Plays the episodes of `eval` and `robustness`. Helper processes join in when that pays.

Each episode has its seed, so who plays it changes no result, and the clock may decide that.
"""

import queue
import threading
import time
from collections import deque
from collections.abc import Callable, Generator, Iterator, Sequence
from contextlib import closing, suppress
from math import ceil
from typing import Any, NamedTuple

from threadpoolctl import threadpool_limits

from trimtab.envs.controllers import Controller
from trimtab.envs.faults import Fault
from trimtab.envs.setup import Setup
from trimtab.errors import InputError, RunError, TrimtabError
from trimtab.nets.actor import Diverged
from trimtab.runs.policy import Policy
from trimtab.training import baselines, helpers, host, shipping
from trimtab.training.episodes import Played

# Seconds of play that must be left for each helper. The user's own code may count on its process.
WORTH_A_HELPER, WORTH_MOVING_USERS_CODE = 0.3, 3.0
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

    def envs(self, match: Match) -> list[Any]:
        if match.setup is not self._setup:
            self.close()
            self._envs = match.setup.build(match.lanes, fewer_will_do=True)
            self._setup = match.setup
        return self._envs

    def play(self, part: Part, each_step: Callable[[], Any] = lambda: None) -> Played:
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
        self.matches = matches
        with threadpool_limits(1, "blas"), closing(_Crew(self, workers)) as crew:
            outcomes, known = crew.outcomes(), dict[Part, Played]()
            whole = Played()
            for part in crew.parts:
                while part not in known:
                    known.update([next(outcomes)])
                whole += known.pop(part)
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


class _Crew:
    """This process and its helpers, each of which takes the next part that nobody has."""

    def __init__(self, court: Court, workers: int | None) -> None:
        self._court, matches = court, court.matches
        can_move = all(match.setup.traits.replayable for match in matches)
        if workers and workers > 1 and not can_move:
            raise InputError("Workers need an id, a class or a factory, to build their own.")
        # The user's own network would have each helper import JAX and compile.
        is_light = not any(isinstance(m.player, Policy) and m.player.actor.custom for m in matches)
        self._processes = workers or (helpers.usable_cores() if can_move and is_light else 1)
        self.parts = list(parts_of(matches, self._processes))
        self._waiting = deque(self.parts)
        self._answers: queue.SimpleQueue[tuple[Part, Played | None]] = queue.SimpleQueue()
        self._helpers: list[helpers.Process] = []
        self._ready: set[helpers.Process] = set()
        shipped = all(match.setup.source.is_shipped for match in matches)
        self._worth = WORTH_A_HELPER if shipped else WORTH_MOVING_USERS_CODE
        self._began, self._begun, self._next_look = 0.0, 0, 0.0
        if workers:
            self._hire(workers - 1)

    def outcomes(self) -> Iterator[tuple[Part, Played]]:
        """A part that failed in a helper is played again here, where its fault shows in full."""
        while True:
            mine = self._claim() if self._answers.empty() else None
            part, played = (mine, None) if mine else self._answers.get()
            if played is None:
                self._begun += len(part.seeds)
                played = self._court.play(part, self._look_ahead)
            yield part, played

    def _claim(self) -> Part | None:
        with suppress(IndexError):
            return self._waiting.popleft()
        return None

    def _look_ahead(self) -> None:
        """Hire for the least time that the waiting parts can take, at the pace so far."""
        if (now := time.monotonic()) < self._next_look:
            return
        self._began, self._next_look = self._began or now, now + 0.01
        waiting = sum(len(part.seeds) for part in self._waiting.copy())
        try:
            self._hire(int((now - self._began) * waiting / self._begun / self._worth))
        except (InputError, OSError):  # it cannot be sent, or no process can start
            self._processes = 1

    def _hire(self, total: int) -> None:
        count = min(total, self._processes - 1, len(self._waiting)) - len(self._helpers)
        if count > 0:
            court = shipping.dumps((Court, (self._court.matches,)))
            for _ in range(count):
                self._helpers.append(helper := helpers.Process(self._processes))
                threading.Thread(target=self._feed, args=(helper, court), daemon=True).start()

    def _feed(self, helper: helpers.Process, court: bytes) -> None:
        with suppress(Fault, TrimtabError):
            helper.call("build", court)
            helper.answer(None)
            self._ready.add(helper)
            while part := self._claim():
                played = None
                try:
                    helper.call("play", part)
                    played = helper.answer(None)
                finally:
                    self._answers.put((part, played))

    def close(self) -> None:
        self._waiting.clear()
        for helper in set(self._helpers) - self._ready:
            helper.kill()
        helpers.close_all(self._helpers)
