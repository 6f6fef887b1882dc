"""Spreads a run's environments over worker processes."""

import os
import pickle
import queue
import signal
import subprocess
import sys
import threading
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace
from itertools import chain, pairwise
from pathlib import Path
from typing import Any

import numpy as np
from gymnasium.envs.registration import EnvSpec, load_env_creator

from trimtab.arrays import Array, Tree
from trimtab.envs.faults import Fault, summary
from trimtab.envs.interface import Frame
from trimtab.envs.segment import Segment
from trimtab.envs.setup import Setup
from trimtab.errors import InputError, RunError
from trimtab.nets.actor import Weights
from trimtab.training import worker
from trimtab.training.episodes import Played
from trimtab.training.host import Job, Position

MAX_WORKERS = 256
MOST_WAITING_WORKERS = 16
ROUND_TRIP_SECONDS = 200e-6
START_SECONDS = 600.0


class WorkerDied(RunError):
    """A crash, which a new worker may not repeat."""


def usable_cores() -> int:
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1


def worthwhile(job: Job, steps: int, segment_size: int, step_seconds: tuple[float, float]) -> int:
    """How many workers pay for this run. The clock may decide, since no result depends on it."""
    wall, busy = step_seconds
    cores = usable_cores()
    # An environment that waits leaves its core to others.
    waits = wall > 2 * busy
    count = min(job.n_envs, max(cores, MOST_WAITING_WORKERS) if waits else cores)
    saving = steps * (wall * (1 - 1 / count) - count * ROUND_TRIP_SECONDS / segment_size)
    # The user's own code may count on its process, so it takes a larger gain to move it.
    enough = 0.5 if job.setup.source.is_shipped else 3.0
    return count if saving > enough and not job.actor.custom else 1


class _Worker:
    def __init__(self) -> None:
        package = str(Path(worker.__file__).parents[2])
        start = f"import sys; sys.path.append({package!r}); import {worker.__name__} as w; w.main()"
        # In a session of its own, Ctrl-C reaches only the parent, which decides what follows.
        self.process = subprocess.Popen(
            [sys.executable, "-P", "-c", start],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            start_new_session=True,
        )
        self._answers: queue.SimpleQueue[tuple[str, Any]] = queue.SimpleQueue()
        threading.Thread(target=self._listen, daemon=True).start()

    def _listen(self) -> None:
        assert self.process.stdout is not None
        with self.process.stdout, suppress(EOFError, OSError, pickle.UnpicklingError):
            while True:
                self._answers.put(pickle.load(self.process.stdout))
        self._answers.put(("closed", None))

    def call(self, method: str, *args: Any) -> None:
        assert self.process.stdin is not None
        with suppress(OSError):  # a dead worker shows when its answer is awaited
            worker.send(self.process.stdin, (method, args))

    def answer(self, timeout: float | None) -> Any:
        waited = 0.0
        while timeout is None or waited <= timeout + worker.PULSE_SECONDS:
            try:
                kind, value = self._answers.get(timeout=worker.PULSE_SECONDS)
            except queue.Empty:
                waited += worker.PULSE_SECONDS
                # A child that it forked can keep the pipe open after its death.
                kind, value = "waiting" if self.process.poll() is None else "closed", None
            if kind == "result":
                return value
            if kind == "error":
                raise value
            if kind == "closed":
                raise WorkerDied(f"a worker process died ({_cause(self.process.wait())})")
            waited = 0.0 if kind == "pulse" else waited
        raise Fault(
            f"a worker hung: its environments took no step for {timeout:g} s. If they are only"
            " slow, raise it with --set step_timeout=SECONDS"
        )

    def hang_up(self) -> None:
        assert self.process.stdin is not None
        with suppress(OSError):
            self.process.stdin.close()

    def reap(self) -> None:
        with suppress(subprocess.TimeoutExpired):
            self.process.wait(worker.GRACE_SECONDS + 1)
        with suppress(OSError, AttributeError):
            os.killpg(self.process.pid, signal.SIGKILL)
        self.process.kill()
        self.process.wait()


def _cause(status: int) -> str:
    return (
        f"signal {-status}, {signal.strsignal(-status)}" if status < 0 else f"exit status {status}"
    )


class Workers:
    """The methods of a `Host`, each answered by all the workers together."""

    def __init__(self, job: Job, count: int, timeout: float | None) -> None:
        self._timeout = timeout
        self._shares = _shares(job.n_envs, count)
        pickled = _pickled(job)
        self._workers = [_Worker() for _ in range(count)]
        calls = [(sys.path, pickled, range(job.n_envs)[share]) for share in self._shares]
        try:
            self._all("build", calls, START_SECONDS)
        except BaseException:
            self.close()
            raise

    def _all(
        self, method: str, calls: list[tuple[Any, ...]], timeout: float | None = None
    ) -> list[Any]:
        for each, args in zip(self._workers, calls, strict=True):
            each.call(method, *args)
        return [each.answer(timeout or self._timeout) for each in self._workers]

    def begin(self, episode: list[int]) -> None:
        self._all("begin", [(episode[share],) for share in self._shares])

    def replay(self, episode: list[int], actions: list[Array]) -> tuple[Frame, Array]:
        calls = [(episode[share], actions[share]) for share in self._shares]
        frames, returns = zip(*self._all("replay", calls), strict=True)
        return Frame(*_joined(frames, 0)), np.concatenate(returns)

    def position(self) -> Position:
        episodes, actions, frames = zip(
            *self._all("position", [()] * len(self._shares)), strict=True
        )
        return Position([*chain(*episodes)], [*chain(*actions)], Frame(*_joined(frames, 0)))

    def collect(
        self, weights: Weights, noise: Array, explore: float
    ) -> tuple[Segment, list[tuple[int, int, dict[str, float]]]]:
        calls = [(weights, noise[:, share], explore) for share in self._shares]
        segments, infos = zip(*self._all("collect", calls), strict=True)
        return Segment(*_joined(segments, 1)), sorted(chain(*infos), key=lambda info: info[:2])

    def evaluate(self, weights: Weights, episode_seeds: Sequence[int]) -> Played:
        shares = _shares(len(episode_seeds), len(self._workers))
        return sum(self._all("evaluate", [(weights, episode_seeds[s]) for s in shares]), Played())

    def close(self) -> None:
        for each in self._workers:
            each.hang_up()
        for each in self._workers:
            each.reap()


def _shares(total: int, count: int) -> list[slice]:
    return [slice(*ends) for ends in pairwise(total * part // count for part in range(count + 1))]


def _joined(parts: Sequence[Tree], axis: int) -> list[Any]:
    return [None if x[0] is None else np.concatenate(x, axis) for x in zip(*parts, strict=True)]


def _pickled(job: Job) -> bytes:
    """The job with the code that builds its environments, but never an environment itself."""
    import cloudpickle

    by_value = []

    def portable(setup: Setup) -> Setup:
        source = setup.source
        if source.from_file:
            return setup
        creator = source.target
        if isinstance(creator, EnvSpec) and not source.is_shipped:
            entry = creator.entry_point
            creator = load_env_creator(entry) if isinstance(entry, str) else entry
            source = replace(source, target=replace(source.target, entry_point=creator))
        module = sys.modules.get(getattr(creator, "__module__", ""))
        if module and module.__name__ != "__main__" and not _importable(module.__name__):
            by_value.append(module)
        return replace(setup, source=source)

    setup = portable(job.setup)
    scoring = setup if job.scoring is job.setup else job.scoring and portable(job.scoring)
    try:
        for module in set(by_value):
            cloudpickle.register_pickle_by_value(module)
        return bytes(cloudpickle.dumps(replace(job, setup=setup, scoring=scoring)))
    except Exception as error:
        raise InputError(
            f"Workers cannot be sent the code and arguments that build {job.setup.source.label}"
            f" ({summary(error)}). Name it as file.py:Name, or train with workers=1."
        ) from None
    finally:
        for module in set(by_value):
            cloudpickle.unregister_pickle_by_value(module)


def _importable(name: str) -> bool:
    top = name.partition(".")[0]
    return any(finder.find_spec(top, None) for finder in sys.meta_path)
