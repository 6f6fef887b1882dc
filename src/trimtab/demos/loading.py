"""From what the user names as PATH to checked demonstrations."""

import dataclasses
from dataclasses import dataclass
from math import inf
from os import PathLike
from pathlib import Path
from typing import Any

from trimtab.demos import datasets, from_csv, from_npz, roles
from trimtab.demos.demonstrations import Demonstrations
from trimtab.demos.encoding import encode
from trimtab.demos.log import Log, check_memory
from trimtab.envs.interface import Interface
from trimtab.envs.segment import Segment
from trimtab.errors import InputError, did_you_mean

LOGS = (".csv", ".tsv", ".npz")  # the files that are taken from a folder
COPIES = 3  # as read, as encoded, and on the device
_UNREADABLE = {".npy", ".pkl", ".pickle", ".pt", ".xls", ".xlsx", ".ods"}
_UNREADABLE |= {".hdf5", ".h5", ".arrow", ".parquet"}  # except as part of a Minari data set
_KINDS = "a Minari data set (its folder or local id), an .npz or CSV file, or a folder of files"


@dataclass(frozen=True)
class DemoSource:
    paths: tuple[Path, ...]
    label: str
    columns: roles.Chosen
    clip_actions: bool

    @staticmethod
    def of(path: Any, columns: Any = None, clip_actions: bool = False) -> "DemoSource":
        if not isinstance(path, str | PathLike) or path == "":
            raise InputError(f"demos must be the path of {_KINDS}, not {path!r:.80}.")
        paths = tuple(found.absolute() for found in _found(Path(path).expanduser()))
        if columns and paths[0].is_dir():
            raise InputError(
                "--columns names the columns of a CSV or .npz file, not of a Minari data set."
            )
        return DemoSource(paths, str(Path(path)), roles.chosen(columns), bool(clip_actions))

    def load(
        self, interface: Interface, limit: int | None = None, usable_bytes: float = inf
    ) -> Demonstrations:
        """`limit` is the environment's time limit, which tells what a `done` flag meant."""
        row_bytes = COPIES * sum(x.nbytes for x in Segment.blank(interface, 1) if x is not None)
        parts: list[Demonstrations] = []
        held = 0

        def check_size(steps: int) -> None:
            check_memory(self.label, held + steps, row_bytes, usable_bytes)

        for path in self.paths:
            log: Log
            if path.is_dir():
                log = datasets.read(path, interface, check_size)
            elif path.suffix.lower() == ".npz":
                log = from_npz.read(path, interface, self.columns, limit, usable_bytes)
            else:
                log = from_csv.read(path, interface, self.columns, limit, usable_bytes)
            check_size(len(log.last))
            held += len(log.last)
            parts.append(encode(log, interface, self.clip_actions))
        demos = Demonstrations.joined(parts)
        if limit and demos.lengths.max() > limit:
            note = (
                f"An episode in {self.label} has {demos.lengths.max():,} steps, though the"
                f" environment's last at most {limit:,}. If it is really several, add a column"
                " that marks episodes, such as episode or done."
            )
            return dataclasses.replace(demos, notes=(*demos.notes, note))
        return demos


def _found(path: Path) -> list[Path]:
    folder = datasets.data_folder(path if path.exists() else datasets.home() / path)
    # A logger may keep a metadata.json of its own beside its logs.
    if folder and not (folder == path and _logs_in(path)):
        return [folder]
    if not path.exists():
        nearest = did_you_mean(path.name, (other.name for other in path.parent.glob("*")))
        raise InputError(
            f"There are no demonstrations at {path}, and no Minari data set has that id in"
            f" {datasets.home()}.{nearest} To fetch a published one: minari download ID"
        )
    if not path.is_dir():
        if path.suffix.lower() in _UNREADABLE:
            raise InputError(f"{path} cannot be read. Demonstrations are {_KINDS}.")
        return [path]
    if (path / "run.json").exists():
        raise InputError(
            f"{path} is a run. To make demonstrations of it: trimtab record RUN --out DIR"
        )
    if logs := _logs_in(path):
        return logs
    inside = [str(place) for place in sorted(path.glob("[!.]*")) if datasets.data_folder(place)]
    hint = f" Data sets inside it: {', '.join(inside[:5])}." if inside else ""
    raise InputError(f"{path} holds no demonstrations. They are {_KINDS}.{hint}")


def _logs_in(folder: Path) -> list[Path]:
    logs = (file for file in folder.iterdir() if file.suffix.lower() in LOGS and file.is_file())
    return sorted(file for file in logs if not file.name.startswith("."))
