"""The process's second thread. It takes calls from Python, and a share of compiled programs."""

from collections.abc import Callable
from concurrent.futures import Future, ThreadPoolExecutor
from math import inf
from threading import Event, Lock
from time import perf_counter
from typing import Any, TypeVar

from trimtab.native.machine import Loaded, blank_mailbox

Result = TypeVar("Result")

_PATIENCE = 20_000  # looks for work, which take about half a millisecond
_TRIAL_SECONDS = 0.003
_GO_HOME = 3 * 16  # see runtime.ll
_thread = ThreadPoolExecutor(1, "trimtab")
_alone, _in_use = Event(), Lock()


_mailbox = blank_mailbox()
_address = _mailbox.ctypes.data
_latest: Future[Any] = Future()
_latest.set_result(None)
_serving = [_latest]


def keep_to_one_thread() -> None:
    """For a process among others that fill the cores, where handing work over only costs."""
    _alone.set()


def meanwhile(function: Callable[..., Result], *args: Any) -> Future[Result]:
    """Call on the second thread. Calls run in the order in which they were made."""
    if not _alone.is_set():
        _mailbox[_GO_HOME] = 1
        return _thread.submit(function, *args)
    done: Future[Result] = Future()
    done.set_result(function(*args))
    return done


class Sharing:
    """Runs a program with help or without, whichever has lately been quicker.

    That depends on how busy the machine is, and on how far apart the two cores are. The results
    are the same to the bit.
    """

    def __init__(self, program: Loaded) -> None:
        self._program = program
        self._helped, self._on_trial = True, False
        self._before = inf  # the seconds for a call, in the spell before this one
        self._begin(_TRIAL_SECONDS)

    def _begin(self, seconds: float) -> None:
        self._spell, self._seconds, self._calls = seconds, 0.0, 0

    def run(self, table: Any, address: int) -> None:
        began = perf_counter()
        if self._helped and not _alone.is_set() and _in_use.acquire(blocking=False):
            try:
                self._run_with_help(table, address)
            finally:
                _in_use.release()
        else:
            self._program.run(address)
        self._seconds += perf_counter() - began
        self._calls += 1
        if self._seconds > self._spell:
            self._choose(self._seconds / self._calls)

    def _choose(self, each: float) -> None:
        if not self._on_trial or each > self._before:
            self._helped = not self._helped
        lost = self._seconds - self._calls * self._before  # by a trial, which may cost a hundredth
        self._begin(max(10 * self._seconds, 100 * lost) if self._on_trial else _TRIAL_SECONDS)
        self._on_trial, self._before = not self._on_trial, each

    def _run_with_help(self, table: Any, address: int) -> None:
        """The table's own mailbox is one that no helper looks into."""
        if _mailbox[_GO_HOME] or _serving[0].done():
            _mailbox[_GO_HOME] = 0
            _serving[0] = _thread.submit(self._program.serve, _address, _PATIENCE)
        own, table[1] = table[1], _address
        try:
            self._program.run(address)
        finally:
            table[1] = own
