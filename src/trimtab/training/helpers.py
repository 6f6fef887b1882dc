"""Other processes that hold an object for us and answer calls on it."""

import os
import pickle
import queue
import signal
import subprocess
import sys
import threading
from abc import ABC, abstractmethod
from collections.abc import Iterable
from contextlib import suppress
from pathlib import Path
from typing import Any

from trimtab.envs.faults import Fault
from trimtab.errors import RunError
from trimtab.training import worker


class WorkerDied(RunError):
    """A crash, which a new worker may not repeat."""


def usable_cores() -> int:
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1


class Helper(ABC):
    """The first call is `build`, with a pickled function and its arguments."""

    @abstractmethod
    def call(self, method: str, *args: Any) -> None: ...

    @abstractmethod
    def _next_message(self) -> tuple[str, Any]:
        """A result, an error, a pulse or, after `PULSE_SECONDS` of none of those, "waiting"."""

    @abstractmethod
    def hang_up(self) -> None: ...

    @abstractmethod
    def reap(self) -> None: ...

    def has_answered(self) -> bool:
        """Wait a moment for the latest call's answer, and drop its result."""
        kind, value = self._next_message()
        if kind == "error":
            raise value
        return kind == "result"

    def answer(self, timeout: float | None) -> Any:
        """The latest call's result. It may take any time, as long as there are pulses."""
        waited = 0.0
        while timeout is None or waited <= timeout + worker.PULSE_SECONDS:
            kind, value = self._next_message()
            if kind == "result":
                return value
            if kind == "error":
                raise value
            waited = 0.0 if kind == "pulse" else waited + worker.PULSE_SECONDS
        raise Fault(
            f"a worker hung: its environments took no step for {timeout:g} s. If they are only"
            " slow, raise it with --set step_timeout=SECONDS"
        )


def close_all(helpers: Iterable[Helper]) -> None:
    helpers = list(helpers)
    for helper in helpers:
        helper.hang_up()
    for helper in helpers:
        helper.reap()


class Process(Helper):
    def __init__(self, peers: int = 1) -> None:
        paths = [*sys.path, str(Path(worker.__file__).parents[2])]
        start = f"import sys; sys.path[:] = {paths!r}; import {worker.__name__} as w; w.main()"
        # In a session of its own, Ctrl-C reaches only the parent, which decides what follows.
        self._process = subprocess.Popen(
            [sys.executable, "-c", start],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            start_new_session=True,
        )
        self._messages: queue.SimpleQueue[tuple[str, Any]] = queue.SimpleQueue()
        threading.Thread(target=self._listen, daemon=True).start()

    def _listen(self) -> None:
        assert self._process.stdout is not None
        with self._process.stdout, suppress(EOFError, OSError, pickle.UnpicklingError):
            while True:
                self._messages.put(pickle.load(self._process.stdout))
        self._messages.put(("closed", None))

    def call(self, method: str, *args: Any) -> None:
        assert self._process.stdin is not None
        with suppress(OSError, ValueError):  # a dead process shows when its answer is awaited
            worker.send(self._process.stdin, (method, args))

    def _next_message(self) -> tuple[str, Any]:
        try:
            kind, value = self._messages.get(timeout=worker.PULSE_SECONDS)
        except queue.Empty:
            # A child that it forked can keep the pipe open after its death.
            kind, value = "waiting" if self._process.poll() is None else "closed", None
        if kind == "closed":
            status = self._process.wait()
            cause = (
                f"signal {-status}, {signal.strsignal(-status)}"
                if status < 0
                else f"exit status {status}"
            )
            raise WorkerDied(f"a worker process died ({cause})")
        return kind, value

    def hang_up(self) -> None:
        assert self._process.stdin is not None
        with suppress(OSError):
            self._process.stdin.close()

    def reap(self) -> None:
        with suppress(subprocess.TimeoutExpired):
            self._process.wait(worker.GRACE_SECONDS + 1)
        self.kill()
        self._process.wait()

    def kill(self) -> None:
        """End it at once, with any process that its environments started."""
        with suppress(OSError, AttributeError):
            os.killpg(self._process.pid, signal.SIGKILL)
        self._process.kill()
