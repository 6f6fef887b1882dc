"""Does jobs of seeded episodes in this process, and has helpers join in when that pays.

Who plays an episode changes no result, so the clock may decide that.
"""

import copy
import queue
import threading
import time
from collections import deque
from collections.abc import Callable, Generator, Sequence
from contextlib import closing, suppress
from typing import Any, NamedTuple, Protocol

from threadpoolctl import threadpool_limits

from trimtab.envs.faults import Fault
from trimtab.envs.setup import Setup
from trimtab.errors import InputError, TrimtabError
from trimtab.training import helpers, shipping

# Seconds of play that must be left for each helper. The user's own code may count on its process.
WORTH_A_HELPER, WORTH_MOVING_USERS_CODE = 0.3, 3.0


class Work(Protocol):
    """Each helper gets a pickled copy, which must leave environments behind."""

    def do(self, job: Any, each_step: Callable[[], Any] = ...) -> Any:
        """Anything but None."""

    def close(self) -> None: ...


class Crew(NamedTuple):
    """The most processes that may work, this one included, and what makes one more worthwhile."""

    size: int
    worth: float | None  # None if the user asked for them

    @staticmethod
    def of(setups: Sequence[Setup], workers: int | None, custom_network: bool = False) -> "Crew":
        can_move = all(setup.traits.replayable for setup in setups)
        if workers and workers > 1 and not can_move:
            raise InputError("Workers need an id, a class or a factory, to build their own.")
        if workers:
            return Crew(workers, None)
        # The user's own network would have each helper import JAX and compile.
        size = helpers.usable_cores() if can_move and not custom_network else 1
        shipped = all(setup.source.is_shipped for setup in setups)
        return Crew(size, WORTH_A_HELPER if shipped else WORTH_MOVING_USERS_CODE)

    def results(self, work: Work, jobs: dict[Any, int]) -> Generator[Any]:
        """In order. `jobs` gives each job's size."""
        known: dict[Any, Any] = {}
        with threadpool_limits(1, "blas"), closing(_Shift(self, work, jobs)) as shift:
            for job in jobs:
                while job not in known:
                    known.update([shift.next_result()])
                yield known.pop(job)


class _Shift:
    """Each process takes the next job that nobody has."""

    def __init__(self, crew: Crew, work: Work, jobs: dict[Any, int]) -> None:
        self._crew, self._work, self._sizes, self._waiting = crew, work, jobs, deque(jobs)
        self._answers: queue.SimpleQueue[tuple[Any, Any]] = queue.SimpleQueue()
        self._helpers: list[helpers.Process] = []
        self._ready: set[helpers.Process] = set()
        self._began, self._begun, self._next_look = 0.0, 0, 0.0

    def next_result(self) -> tuple[Any, Any]:
        """A job that failed in a helper is done again here, where its fault shows in full."""
        mine = self._claim() if self._answers.empty() else None
        job, result = self._answers.get() if mine is None else (mine, None)
        if result is not None:
            return job, result
        self._begun += self._sizes[job]
        if self._crew.worth is None:
            self._hire(self._crew.size)
        return job, self._work.do(job, self._look_ahead)

    def _claim(self) -> Any:
        with suppress(IndexError):
            return self._waiting.popleft()

    def _look_ahead(self) -> None:
        """Hire for the least time that the waiting jobs can take, at the pace so far."""
        if self._crew.worth is None or (now := time.monotonic()) < self._next_look:
            return
        self._began, self._next_look = self._began or now, now + 0.01
        waiting = sum(self._sizes[job] for job in self._waiting.copy())
        try:
            self._hire(int((now - self._began) * waiting / self._begun / self._crew.worth))
        except (InputError, OSError):  # it cannot be sent, or no process can start
            self._crew = Crew(1, None)

    def _hire(self, total: int) -> None:
        count = min(total, self._crew.size - 1, len(self._waiting)) - len(self._helpers)
        if count > 0:
            work = shipping.dumps((copy.copy, (self._work,)))
            for _ in range(count):
                self._helpers.append(helper := helpers.Process(self._crew.size))
                threading.Thread(target=self._feed, args=(helper, work), daemon=True).start()

    def _feed(self, helper: helpers.Process, work: bytes) -> None:
        with suppress(Fault, TrimtabError):
            helper.call("build", work)
            helper.answer(None)
            self._ready.add(helper)
            while (job := self._claim()) is not None:
                result = None
                try:
                    helper.call("do", job)
                    result = helper.answer(None)
                finally:
                    self._answers.put((job, result))

    def close(self) -> None:
        self._waiting.clear()
        for helper in set(self._helpers) - self._ready:
            helper.kill()
        helpers.close_all(self._helpers)
