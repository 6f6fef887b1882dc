"""Atomic writes, and array files that show any damage."""

import json
import os
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import numpy as np
import safetensors
import safetensors.numpy

from trimtab.arrays import Array
from trimtab.errors import InputError, RunError

FORMAT = 1


class Damaged(InputError):
    def __init__(self, path: Path, reason: object) -> None:
        super().__init__(f"{path} is damaged or cut off ({reason}).")


@contextmanager
def writing(path: Path) -> Iterator[None]:
    """Turn a failed write, such as on a full disk, into a message."""
    try:
        yield
    except OSError as error:
        raise RunError(
            f"Cannot write {path}: {error.strerror or error}. Check the disk's free space and"
            " the folder's permissions."
        ) from None


def write_atomically(path: Path, data: bytes) -> None:
    """A reader finds the old file or the new one, whenever this is cut short."""
    partial = path.with_name(f".{path.name}.partial")
    with writing(path):
        try:
            partial.unlink(missing_ok=True)
            with partial.open("xb") as file:
                file.write(data)
                file.flush()
                os.fsync(file.fileno())
            partial.replace(path)
        finally:
            partial.unlink(missing_ok=True)


def write_json(path: Path, data: Any) -> None:
    write_atomically(path, json.dumps(data, indent=2).encode() + b"\n")


def check_format(path: Path, version: Any) -> None:
    if not isinstance(version, int):
        raise Damaged(path, "it names no format version")
    if version > FORMAT:
        raise InputError(
            f"{path} has format version {version}, and this trimtab reads up to {FORMAT}."
            " It was written by a newer trimtab: upgrade to open it."
        )


def _checksum(arrays: dict[str, Array], text: str) -> str:
    total = zlib.crc32(text.encode())
    for name, array in sorted(arrays.items()):
        total = zlib.crc32(f"{name}{array.dtype}{array.shape}".encode(), total)
        total = zlib.crc32(array.reshape(-1).view(np.uint8), total)
    return f"{total:08x}"


def write_arrays(path: Path, arrays: dict[str, Array], about: Any = None) -> None:
    # safetensors writes an array's memory as it lies, so a strided view would come back wrong.
    arrays = {name: np.asarray(array, order="C") for name, array in arrays.items()}
    text = json.dumps(about)
    metadata = {"format": str(FORMAT), "about": text, "crc32": _checksum(arrays, text)}
    write_atomically(path, safetensors.numpy.save(arrays, metadata))


def read_arrays(path: Path) -> tuple[dict[str, Array], Any]:
    try:
        with safetensors.safe_open(path, "numpy") as file:
            metadata = file.metadata() or {}
            version = int(metadata["format"])
            arrays = {name: file.get_tensor(name) for name in file.keys()}  # noqa: SIM118
    except (safetensors.SafetensorError, OSError, KeyError, ValueError, TypeError) as error:
        raise Damaged(path, error) from None
    check_format(path, version)
    if metadata.get("crc32") != _checksum(arrays, metadata.get("about", "")):
        raise Damaged(path, "its checksum does not match")
    return arrays, json.loads(metadata["about"])
