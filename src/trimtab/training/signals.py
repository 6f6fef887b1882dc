"""Lets Ctrl-C and SIGTERM stop a run between rounds, where it can be saved."""

import signal
import threading
from types import FrameType
from typing import Any, Self

PATIENCE_SECONDS = 5.0


class StopRequest:
    """The first signal only sets `asked`. A second one, or a round that drags on, interrupts."""

    def __init__(self) -> None:
        self.asked = False
        self._timer = threading.Timer(PATIENCE_SECONDS, self._insist)
        self._timer.daemon = True
        self._previous: dict[int, Any] = {}

    def __enter__(self) -> Self:
        if threading.current_thread() is threading.main_thread():
            for number in (signal.SIGINT, signal.SIGTERM):
                self._previous[number] = signal.signal(number, self._handle)
        return self

    def __exit__(self, *_: object) -> None:
        self._timer.cancel()
        for number, handler in self._previous.items():
            signal.signal(number, signal.SIG_DFL if handler is None else handler)

    def _handle(self, number: int, frame: FrameType | None) -> None:
        if self.asked:
            raise KeyboardInterrupt
        self.asked = True
        self._timer.start()

    def take_your_time(self) -> None:
        """The round has ended, so let the checkpoint be written however long it takes."""
        self._timer.cancel()

    @staticmethod
    def _insist() -> None:
        if hasattr(signal, "pthread_kill"):  # this also wakes an environment that sleeps
            signal.pthread_kill(threading.main_thread().ident or 0, signal.SIGINT)
        else:
            signal.raise_signal(signal.SIGINT)
