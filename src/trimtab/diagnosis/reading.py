"""From a path that the user names to the history of what lies there."""

from os import PathLike
from pathlib import Path
from typing import Any

from trimtab.diagnosis import folders, trainers
from trimtab.diagnosis.history import History
from trimtab.errors import InputError
from trimtab.runs import folder

DEEPEST = 3


def _is_run(path: Path) -> bool:
    return folder.holds_run(path) or trainers.holds_log(path)


def places(given: Any) -> list[Path]:
    """The run at a path, or all that lie within it: a study's, or those of a log directory."""
    if not isinstance(given, str | PathLike):
        raise InputError(f"RUN must be the path of a run's folder, not {given!r:.80}.")
    path = Path(given).expanduser()
    if not path.exists():
        raise InputError(f"There is no run at {path}: the folder does not exist.")
    path = path.parent if path.is_file() else path
    parent = path.absolute().parent
    if path.name == folder.TENSORBOARD and (
        folder.holds_run(parent) or (parent / trainers.RECORDING).exists()
    ):
        path = parent
    if found := _within(path, DEEPEST):
        return found
    raise InputError(
        f"{path} holds no run of trimtab, no recording and no TensorBoard log. Stable-Baselines3"
        " writes one if it is given tensorboard_log=."
    )


def _within(path: Path, depth: int) -> list[Path]:
    if _is_run(path):
        return [path]
    inside = sorted(filter(Path.is_dir, path.glob("[!.]*"))) if depth else []
    return [found for each in inside for found in _within(each, depth - 1)]


def read(path: Path) -> History:
    return folders.of_run(path) if folder.holds_run(path) else trainers.read(path)
