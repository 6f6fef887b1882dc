"""Where each part of a run lies, and who may write there."""

import json
import re
import shlex
from collections.abc import Iterator
from contextlib import contextmanager
from itertools import count
from os import PathLike
from pathlib import Path
from typing import Any

from pydantic import ValidationError

from trimtab.errors import InputError
from trimtab.runs import files
from trimtab.runs.manifest import Manifest

MANIFEST = "run.json"
SETTINGS = "settings.json"
POLICY = "policy.safetensors"
Q_TABLE = "q_table.csv"
METRICS = "metrics.jsonl"
EPISODES = "episodes.csv"
SAMPLES = "samples.jsonl"
TENSORBOARD = "tensorboard"
CHECKPOINTS = "checkpoints"
OUTPUT = "output.log"
FAULT = "fault.json"
STUDY = "study.json"
REPORT = "report.html"
LOCK = ".trimtab.lock"
_NAMES = (
    MANIFEST,
    SETTINGS,
    POLICY,
    Q_TABLE,
    METRICS,
    EPISODES,
    SAMPLES,
    TENSORBOARD,
    CHECKPOINTS,
    OUTPUT,
    FAULT,
)


def checkpoints(path: Path) -> list[Path]:
    """Newest first."""
    return sorted((path / CHECKPOINTS).glob("state-[0-9]*.safetensors"), reverse=True)


def holds_run(path: Path) -> bool:
    return (path / MANIFEST).exists() or (path / POLICY).exists() or bool(checkpoints(path))


def existing(run: Any) -> Path:
    """The folder of a run that is given by its path, or as what `train` returned."""
    if not isinstance(run, str | PathLike):
        raise InputError(f"RUN must be the path of a run's folder, not {run!r:.80}.")
    path = Path(run).expanduser()
    if path.is_file() and path.name in _NAMES:
        path = path.parent
    if not path.exists():
        raise InputError(f"There is no run at {path}: the folder does not exist.")
    if not holds_run(path):
        inside = sorted(str(file.parent) for file in path.glob(f"*/{MANIFEST}"))
        hint = f" Runs inside it: {', '.join(inside[:5])}." if inside else ""
        raise InputError(f"{path} is not a run: it has no {MANIFEST}.{hint}")
    return path


def resume_command(path: Path) -> str:
    return f"trimtab resume {shlex.quote(str(path))}"


def check_makeable(path: Path) -> None:
    nearest = next(place for place in (path, *path.absolute().parents) if place.exists())
    if not nearest.is_dir():
        raise InputError(f"--out must be a folder, but {nearest} is a file.")


def check_free(path: Path) -> None:
    if holds_run(path) or (path / STUDY).exists():
        raise InputError(
            f"{path} already holds a run, which is left untouched. Choose another --out, or go"
            f" on with it: {resume_command(path)}"
        )
    check_makeable(path)
    # Beside our lock, such files are only what a start that was killed left behind.
    for name in () if (path / LOCK).exists() else _NAMES:
        if (path / name).exists():
            raise InputError(f"A run would overwrite {path / name}. Choose another --out.")


def create(out: Path | None, label: str) -> Path:
    """Make the folder `out`, or else the first free one under runs/."""
    stem = re.sub(r"[^\w.-]+", "-", label).strip("-.")[:80]
    for number in count(1):
        path = out or Path("runs", stem if number == 1 else f"{stem}-{number}")
        try:
            path.mkdir(parents=True, exist_ok=out is not None)
            break
        except OSError as error:
            if out or not path.exists():
                raise InputError(f"Cannot make the folder {path}: {error.strerror}.") from None
    return path


@contextmanager
def locked(path: Path) -> Iterator[None]:
    """Be the only writer. The system drops the lock when its holder dies, however that happens."""
    from filelock import FileLock, Timeout

    # A link in a stranger's folder would turn our writes on some other file.
    for name in (*_NAMES, LOCK):
        for entry in (path / name, *(path / name).glob("*")):
            if entry.is_symlink():
                raise InputError(f"{entry} is a link, and trimtab does not write through links.")
    lock = FileLock(path / LOCK, blocking=False)
    try:
        with files.writing(path / LOCK):
            try:
                lock.acquire()
            except Timeout:
                raise InputError(
                    f"Another process is already training in {path}. Wait for it, or stop it."
                ) from None
        yield
    finally:
        lock.release()


def is_locked(path: Path) -> bool:
    try:
        with locked(path):
            return False
    except InputError:
        return True


def parse_manifest(path: Path, data: Any) -> Manifest:
    files.check_format(path, data.get("format") if isinstance(data, dict) else None)
    try:
        return Manifest(**data)
    except ValidationError as error:
        first = error.errors()[0]
        raise files.Damaged(path, f"{first['loc'][0]}: {first['msg']}") from None


def read_manifest(path: Path) -> Manifest:
    try:
        data = json.loads((path / MANIFEST).read_bytes())
    except (OSError, ValueError) as error:
        raise files.Damaged(path / MANIFEST, error) from None
    return parse_manifest(path / MANIFEST, data)
