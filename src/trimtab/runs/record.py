"""The tables of a run, which are only ever appended to."""

import json
import os
import warnings
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Any

import numpy as np

from trimtab.arrays import Array
from trimtab.runs import files, folder, tensorboard
from trimtab.runs.snapshots import DamageWarning

_EVENTS = f"{folder.TENSORBOARD}/{tensorboard.FILE_NAME}"


class Record:
    """A checkpoint notes each file's length. Resuming cuts back to it, so no row repeats."""

    def __init__(self, path: Path, lengths: Mapping[str, int]) -> None:
        headers = {
            folder.METRICS: b"",
            folder.SAMPLES: b"",
            folder.EPISODES: b"step,return,length,terminated\n",
            _EVENTS: tensorboard.header(),
        }
        self._path = path
        self._files = {}
        for name, header in headers.items():
            with files.writing(path / name):
                (path / name).parent.mkdir(exist_ok=True)
                file = self._files[name] = (path / name).open("a+b", buffering=0)
                length = self._whole_length(name, lengths.get(name, 0))
                file.seek(length)
                kept = tensorboard.withdrawn(file.read()) if name == _EVENTS else b""
                file.truncate(length)
            self._append(name, kept if length else header)

    def _whole_length(self, name: str, expected: int) -> int:
        file = self._files[name]
        if file.seek(0, os.SEEK_END) >= expected:
            return expected
        message = f"{self._path / name} was cut off, so it has a gap. Training is not affected."
        warnings.warn(message, DamageWarning, stacklevel=2)
        file.seek(0)
        return 0 if name == _EVENTS else file.read().rfind(b"\n") + 1

    def _append(self, name: str, data: bytes) -> None:
        with files.writing(self._path / name):
            while data:
                data = data[self._files[name].write(data) :]

    def add_metrics(self, row: Mapping[str, float]) -> None:
        self._append(folder.METRICS, json.dumps(row).encode() + b"\n")
        values = {name: value for name, value in row.items() if name != "step"}
        self._append(_EVENTS, tensorboard.scalars(int(row["step"]), values))

    def add_episodes(self, episodes: Iterable[tuple[int, float, int, bool]]) -> None:
        lines = [
            f"{step},{total:.7g},{length},{ended:d}\n" for step, total, length, ended in episodes
        ]
        self._append(folder.EPISODES, "".join(lines).encode())

    def add_samples(self, row: Mapping[str, Any]) -> None:
        self._append(folder.SAMPLES, json.dumps(row).encode() + b"\n")

    def lengths(self) -> dict[str, int]:
        return {name: file.seek(0, os.SEEK_END) for name, file in self._files.items()}

    def close(self) -> None:
        for file in self._files.values():
            file.close()


def read_rows(file: Path) -> list[dict[str, Any]]:
    # A last line with no end is one that a live or killed run had only begun.
    lines = file.read_bytes().split(b"\n")[:-1] if file.exists() else []
    rows = []
    for number, line in enumerate(lines, 1):
        try:
            rows.append(dict(json.loads(line)))
        except (ValueError, TypeError):
            message = f"Line {number} of {file} is damaged, and is left out."
            warnings.warn(message, DamageWarning, stacklevel=2)
    return rows


def read_metrics(path: Path) -> dict[str, Array]:
    """One array for each metric, in step with `step`, and NaN where a row lacks it."""
    rows = read_rows(path / folder.METRICS)
    names = dict.fromkeys(name for row in [{"step": 0}, *rows] for name in row)
    return {name: np.array([row.get(name, np.nan) for row in rows]) for name in names}
