"""Where a study's runs are carried out: in local processes, or on a Ray cluster."""

import queue
import time
from collections.abc import Callable
from concurrent.futures import Future, ThreadPoolExecutor
from pathlib import Path
from typing import Any

from trimtab.envs.faults import Fault
from trimtab.errors import RunError, TrimtabError
from trimtab.settings.schema import Settings
from trimtab.studies import tasks
from trimtab.studies.tasks import Failure, Runner, Task
from trimtab.training import helpers, shipping
from trimtab.training.helpers import Helper, WorkerDied

ATTEMPTS = 3
NO_CORE_SECONDS = 600.0  # time enough for a cluster to add a node
_PATIENCE = Settings.model_fields["step_timeout"].default


class Executor:
    """Runs tasks in this process, one at a time: for an environment that cannot be sent."""

    slots = 1
    shares_disk = True

    def submit(self, task: Task, path: Path) -> Future[Failure | None]:
        future: Future[Failure | None] = Future()
        future.set_result(tasks.perform(task, path))
        return future

    def close(self) -> None:
        """There is nothing to end."""


class Spread(Executor):
    """Runs tasks side by side on helpers, which keep their compiled programs between tasks."""

    def __init__(self, new_helper: Callable[[], Helper], slots: int, shares_disk: bool) -> None:
        self.slots, self.shares_disk = slots, shares_disk
        self._new_helper, self._closed = new_helper, False
        self._threads = ThreadPoolExecutor(slots, "trimtab-study")
        self._all: list[Helper] = []
        self._idle: queue.SimpleQueue[Helper] = queue.SimpleQueue()
        self._unbuilt: set[Helper] = set()
        for _ in range(slots):
            self._idle.put(self._started())

    def _started(self) -> Helper:
        helper = self._new_helper()
        self._all.append(helper)
        self._unbuilt.add(helper)
        crowded = not self.shares_disk or 2 * self.slots > helpers.usable_cores()
        helper.call("build", shipping.dumps((Runner, (crowded,))))
        return helper

    def submit(self, task: Task, path: Path) -> Future[Failure | None]:
        return self._threads.submit(self._perform, task, shipping.dumps(task), path)

    def _perform(self, task: Task, pickled: bytes, path: Path) -> Failure | None:
        failure = None
        for _ in range(ATTEMPTS):
            helper = self._ready_helper()
            try:
                failure = self._on(
                    helper, pickled, path, task.request.given.get("step_timeout", _PATIENCE)
                )
            except (WorkerDied, Fault) as trouble:
                if self._closed:
                    break
                helpers.close_all([helper])
                self._all.remove(helper)
                helper, failure = self._started(), Failure(f"{trouble}, {ATTEMPTS} times over.")
                if isinstance(trouble, Fault):  # it hung, or raised what nothing expected
                    return Failure(str(trouble), trouble.user_traceback)
            else:
                tasks.adopt(task, path)
                break
            finally:
                self._idle.put(helper)
        return failure

    def _ready_helper(self) -> Helper:
        """After a node is lost, a replacement may wait long for a core: take any that is ready."""
        deadline = time.monotonic() + NO_CORE_SECONDS
        while not self._closed:
            if not self._unbuilt >= set(self._all):
                deadline = time.monotonic() + NO_CORE_SECONDS
            elif time.monotonic() > deadline:
                raise RunError(f"No core came free in {NO_CORE_SECONDS:g} s. Check `ray status`.")
            helper = self._idle.get()
            try:
                if helper not in self._unbuilt or helper.has_answered():
                    self._unbuilt.discard(helper)
                    return helper
            except WorkerDied:
                # A local process that cannot even start will not do better next time.
                if self.shares_disk or self._closed:
                    self._idle.put(helper)
                    raise
                helper = self._started()
            except (Fault, TrimtabError) as error:
                self._idle.put(helper)
                raise RunError(f"A helper could not start: {error}") from None
            self._idle.put(helper)
        raise RunError("The study was stopped.")

    def _on(self, helper: Helper, pickled: bytes, path: Path, timeout: float | None) -> Any:
        if self.shares_disk:
            helper.call("in_place", pickled, path)
            return helper.answer(timeout)
        helper.call("by_copy", pickled, tasks.pack(path))
        failure, contents = helper.answer(timeout)
        tasks.unpack(contents, path)
        return failure

    def close(self) -> None:
        self._closed = True
        self._threads.shutdown(wait=False, cancel_futures=True)
        helpers.close_all(self._all)
        self._threads.shutdown()
