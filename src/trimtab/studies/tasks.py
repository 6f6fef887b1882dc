"""One run of a study, as it is carried out wherever the executor puts it."""

import pickle
import tempfile
import time
import warnings
from collections.abc import Callable
from dataclasses import dataclass
from importlib import import_module
from pathlib import Path
from typing import Any, NamedTuple

from trimtab import devices
from trimtab.errors import TrimtabError
from trimtab.runs import files, folder, snapshots, trust
from trimtab.training import host, plan
from trimtab.training.request import Request
from trimtab.training.worker import GRACE_SECONDS


@dataclass(frozen=True)
class Task:
    """Train a run to its end, or to a share of its budget. One that has begun goes on."""

    request: Request
    until: float = 1.0
    callback: Callable[[dict[str, float]], Any] | None = None
    cpu_only: bool = False  # its study has no use for a GPU


class Failure(NamedTuple):
    message: str
    user_traceback: str = ""


def is_finished(path: Path) -> bool:
    try:
        return folder.read_manifest(path).outcome is not None
    except files.Damaged:
        return False


def perform(task: Task, path: Path) -> Failure | None:
    from trimtab.training.session import Session, Silent

    def session(planned: plan.Plan) -> Session:
        return Session(planned, Silent(), task.callback, task.request.workers, task.until)

    try:
        with warnings.catch_warnings(action="ignore", category=snapshots.DamageWarning):
            _wait_for_lock(path)
            if is_finished(path):
                return None
            if folder.holds_run(path):
                resumed = plan.resumed_plan(snapshots.manifest_of(path), task.request.objects)
                session(resumed).resume(path, None)
            else:
                session(plan.new_plan(task.request)).start(path)
    except TrimtabError as error:
        # Its advice on resuming is for a single run.
        return Failure(str(error).split("\nThe checkpoint of step")[0], error.user_traceback)
    return None


def _wait_for_lock(path: Path) -> None:
    """The processes of a killed study take a moment to notice, and to leave."""
    deadline = time.monotonic() + 2 * GRACE_SECONDS
    while path.exists() and folder.is_locked(path) and time.monotonic() < deadline:
        time.sleep(0.1)


class Runner:
    """What a helper process holds."""

    def __init__(self, crowded: bool) -> None:
        import_module("trimtab.training.session")  # JAX loads while the process still waits
        if crowded:
            import_module("trimtab.native.helper").keep_to_one_thread()

    @property
    def pulse(self) -> int:
        return host.pulse()

    def in_place(self, pickled: bytes, path: Path) -> Failure | None:
        task = pickle.loads(pickled)
        if task.cpu_only:
            devices.hide_gpus()
        return perform(task, path)

    def by_copy(
        self, pickled: bytes, contents: dict[str, bytes]
    ) -> tuple[Failure | None, dict[str, bytes]]:
        """For a machine that shares no disk: the run's folder travels there and back."""
        with tempfile.TemporaryDirectory() as scratch:
            unpack(contents, Path(scratch))
            return self.in_place(pickled, Path(scratch)), pack(Path(scratch))

    def close(self) -> None:
        """Each task has cleaned up after itself."""


def pack(path: Path) -> dict[str, bytes]:
    found = (file for file in path.rglob("*") if file.is_file() and not file.name.startswith("."))
    return {file.relative_to(path).as_posix(): file.read_bytes() for file in found}


def unpack(contents: dict[str, bytes], path: Path) -> None:
    """Checkpoints follow the tables that they refer to. Last is run.json, which says "done"."""
    for name in sorted(
        contents, key=lambda name: (name == folder.MANIFEST, "state-" in name, name)
    ):
        with files.writing(path / name):
            (path / name).parent.mkdir(parents=True, exist_ok=True)
        files.write_atomically(path / name, contents[name])
    for stale in set((path / folder.CHECKPOINTS).glob("*")) - {path / name for name in contents}:
        stale.unlink()


def adopt(task: Task, path: Path) -> None:
    """A run that another process or machine trained for this user is theirs to open."""
    if folder.holds_run(path):
        trust.remember(snapshots.for_policy(path).manifest, task.request.objects)
