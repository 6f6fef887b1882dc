"""A single file that a command writes where the user says."""

from os import PathLike
from pathlib import Path
from typing import Any

from trimtab.errors import InputError
from trimtab.runs import files


def path_of(out: Any) -> Path:
    if not isinstance(out, str | PathLike):
        raise InputError(f"out must be a path, not {out!r:.80}.")
    return Path(out).expanduser()


def check_replaceable(file: Path, mark: str, kind: str) -> None:
    """Only a file of the same kind, which holds `mark`, may be written over."""
    nearest = next(place for place in file.absolute().parents if place.exists())
    if file.is_dir() or not nearest.is_dir():
        fault = f"{file} is a folder" if file.is_dir() else f"{nearest} is no folder"
        raise InputError(f"--out must be a file's path, but {fault}.")
    try:
        held = file.read_bytes() if file.is_file() else b"?" * file.exists()
    except OSError as error:
        raise InputError(f"Cannot read {file}: {error.strerror}. Choose another --out.") from None
    if held and mark.encode() not in held:
        raise InputError(
            f"{file} exists and is not {kind}, so it is left untouched. Choose another --out."
        )


def write_page(file: Path, page: str) -> None:
    write(file, page.encode(errors="replace"))


def write(file: Path, data: bytes) -> None:
    with files.writing(file):
        file.parent.mkdir(parents=True, exist_ok=True)
    files.write_atomically(file, data)
