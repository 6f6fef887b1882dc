"""The process's second thread. It takes calls from Python, and a share of compiled programs."""

import os
from collections.abc import Callable
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import suppress
from functools import partial
from math import inf
from threading import Event, Lock
from time import perf_counter
from typing import Any, TypeVar

from trimtab.arrays import Array
from trimtab.native.machine import Loaded, blank_mailbox

Result = TypeVar("Result")

_PATIENCE = 20_000  # looks for work, which take about half a millisecond
_TRIAL_SECONDS = 0.003
_LEAST_CALLS = 30  # before a trial, which takes a whole call however long that is
_GO_HOME = 3 * 16  # see runtime.ll
_alone = Event()


class _Helper:
    def __init__(self) -> None:
        self.thread, self.in_use = ThreadPoolExecutor(1, "trimtab"), Lock()
        self.mailbox = blank_mailbox()
        self._address = self.mailbox.ctypes.data
        self._serving: Future[None] | None = None

    def share(self, program: Loaded, table: Array, address: int) -> int:
        """The table's own mailbox is one that no helper looks into."""
        if self.mailbox[_GO_HOME] or not self._serving or self._serving.done():
            self.mailbox[_GO_HOME] = 0
            with suppress(RuntimeError):  # no thread can be had, as when the main one has ended
                self._serving = self.thread.submit(program.serve, self._address, _PATIENCE)
        own = table[1]
        try:
            table[1] = self._address
            return program.run(address)
        finally:
            table[1] = own


_helper = _Helper()
if hasattr(os, "register_at_fork"):  # a child has none of its parent's threads
    os.register_at_fork(after_in_child=partial(_Helper.__init__, _helper))


def keep_to_one_thread() -> None:
    """For a process among others that fill the cores, where handing work over only costs."""
    _alone.set()


def meanwhile(function: Callable[..., Result], *args: Any) -> Future[Result]:
    """Call on the second thread. Calls run in the order in which they were made."""
    if not _alone.is_set():
        _helper.mailbox[_GO_HOME] = 1
        return _helper.thread.submit(function, *args)
    done: Future[Result] = Future()
    done.set_result(function(*args))
    return done


class Sharing:
    """Runs a program with help or without, whichever has lately been quicker.

    That depends on how busy the machine is, and on how far apart the two cores are. The results
    are the same to the bit.
    """

    def __init__(self, program: Loaded) -> None:
        self._program, self._has_cores = program, len(os.sched_getaffinity(0)) > 1
        self._helped, self._on_trial = True, False
        self._before = inf  # the seconds for a fork, in the spell before this one
        self._begin(_TRIAL_SECONDS)

    def _begin(self, seconds: float) -> None:
        self._spell, self._seconds, self._forks, self._calls = seconds, 0.0, 0, 0

    def run(self, table: Array, address: int) -> None:
        began, wants_help = perf_counter(), self._helped and self._has_cores and not _alone.is_set()
        if wants_help and _helper.in_use.acquire(blocking=False):
            try:
                forks = _helper.share(self._program, table, address)
            finally:
                _helper.in_use.release()
        else:
            forks = self._program.run(address)
        if forks:
            self._seconds += perf_counter() - began
            self._forks += forks
            self._calls += 1
            if self._seconds > self._spell and (self._on_trial or self._calls >= _LEAST_CALLS):
                self._choose(self._seconds / self._forks)

    def _choose(self, each: float) -> None:
        if not self._on_trial or each > self._before:
            self._helped = not self._helped
        lost = self._seconds - self._forks * self._before  # by a trial, which may cost a 200th
        self._begin(max(10 * self._seconds, 200 * lost) if self._on_trial else _TRIAL_SECONDS)
        self._on_trial, self._before = not self._on_trial, each
