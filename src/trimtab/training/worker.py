"""A helper process: it holds one object, and takes pickled calls on standard input.

It starts as a program of its own, so the user's script is never run again and needs no main guard.
"""

import gc
import os
import pickle
import queue
import signal
import sys
import threading
import time
from contextlib import suppress
from typing import IO, Any

from threadpoolctl import threadpool_limits

from trimtab.envs.faults import Fault
from trimtab.errors import TrimtabError

PULSE_SECONDS = 0.5
GRACE_SECONDS = 2.0


def send(pipe: IO[bytes], message: Any) -> None:
    pipe.write(pickle.dumps(message, pickle.HIGHEST_PROTOCOL))
    pipe.flush()


class Desk:
    """Carries out calls. Only plain data comes back, whatever the user's code raises."""

    def __init__(self) -> None:
        self._held: Any = None

    @property
    def pulse(self) -> int:
        return getattr(self._held, "pulse", 0)

    def execute(self, method: str, args: tuple[Any, ...]) -> tuple[str, Any]:
        try:
            if method != "build":
                return "result", getattr(self._held, method)(*args)
            threadpool_limits(1, "blas")
            build, arguments = pickle.loads(args[0])
            self._held = build(*arguments)
            return "result", None
        except (Fault, TrimtabError) as error:
            return "error", error
        except Exception as error:
            return "error", Fault.of(error, "a worker")


class _Server:
    def __init__(self) -> None:
        # The pipes get descriptors of their own, out of reach of an environment that prints.
        self._calls, self._answers = os.fdopen(os.dup(0), "rb"), os.fdopen(os.dup(1), "wb")
        os.dup2(os.open(os.devnull, os.O_RDONLY), 0)
        os.dup2(2, 1)
        self._inbox: queue.SimpleQueue[Any] = queue.SimpleQueue()
        self._sending = threading.Lock()
        self._desk = Desk()

    def _answer(self, kind: str, value: Any) -> None:
        with self._sending, suppress(OSError):
            send(self._answers, (kind, value))

    def _listen(self) -> None:
        """The pipe closes when the parent ends, even by SIGKILL. Then so must we, stuck or not."""
        with suppress(EOFError, OSError, pickle.UnpicklingError):
            while True:
                self._inbox.put(pickle.load(self._calls))
        self._inbox.put(None)
        time.sleep(GRACE_SECONDS)
        _leave()

    def _pulse(self) -> None:
        last = 0
        while True:
            time.sleep(PULSE_SECONDS)
            if self._desk.pulse != last:
                last = self._desk.pulse
                self._answer("pulse", None)

    def serve(self) -> None:
        for watcher in (self._listen, self._pulse):
            threading.Thread(target=watcher, daemon=True).start()
        while call := self._inbox.get():
            self._answer(*self._desk.execute(*call))
        self._desk.execute("close", ())
        with suppress(OSError):
            sys.stdout.flush()
        _leave()


def _leave() -> None:
    """End this process, and with it any that its environments started."""
    if hasattr(os, "killpg") and os.getpgrp() == os.getpid():
        os.killpg(os.getpid(), signal.SIGKILL)
    os._exit(0)


def main() -> None:
    gc.set_threshold(100_000)  # as in the command line
    _Server().serve()
