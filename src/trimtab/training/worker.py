"""A worker process: one `Host` that takes pickled calls on standard input.

It starts as a program of its own, so the user's script is never run again and needs no main guard.
"""

import os
import pickle
import queue
import signal
import sys
import threading
import time
from contextlib import suppress
from typing import IO, Any

PULSE_SECONDS = 0.5
GRACE_SECONDS = 2.0


def send(pipe: IO[bytes], message: Any) -> None:
    pipe.write(pickle.dumps(message, pickle.HIGHEST_PROTOCOL))
    pipe.flush()


class _Server:
    def __init__(self) -> None:
        # The pipes get descriptors of their own, out of reach of an environment that prints.
        self._calls, self._answers = os.fdopen(os.dup(0), "rb"), os.fdopen(os.dup(1), "wb")
        os.dup2(os.open(os.devnull, os.O_RDONLY), 0)
        os.dup2(2, 1)
        self._inbox: queue.SimpleQueue[Any] = queue.SimpleQueue()
        self._sending = threading.Lock()
        self._host: Any = None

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
            now = self._host.pulse if self._host else 0
            if now != last:
                self._answer("pulse", None)
            last = now

    def serve(self) -> None:
        from threadpoolctl import threadpool_limits

        from trimtab.envs.faults import Fault
        from trimtab.errors import TrimtabError
        from trimtab.training.host import Host

        threadpool_limits(1, "blas")
        for watcher in (self._listen, self._pulse):
            threading.Thread(target=watcher, daemon=True).start()
        while call := self._inbox.get():
            method, args = call
            try:
                if method == "build":
                    sys.path[:], job, indices = args
                    self._host, result = Host(pickle.loads(job), indices), None
                else:
                    result = getattr(self._host, method)(*args)
                self._answer("result", result)
            except (Fault, TrimtabError) as error:
                self._answer("error", error)
            except Exception as error:
                self._answer("error", Fault.of(error, "a worker"))
        if self._host:
            self._host.close()
        with suppress(OSError):
            sys.stdout.flush()
        _leave()


def _leave() -> None:
    """End this process, and with it any that its environments started."""
    if hasattr(os, "killpg") and os.getpgrp() == os.getpid():
        os.killpg(os.getpid(), signal.SIGKILL)
    os._exit(0)


def main() -> None:
    _Server().serve()
