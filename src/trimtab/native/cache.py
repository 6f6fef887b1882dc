"""Keeps what was compiled between sessions."""

import pickle
from collections.abc import Callable
from contextlib import suppress
from hashlib import sha256
from importlib.metadata import version
from pathlib import Path
from typing import Any, TypeVar
from uuid import uuid4

import jax
import numpy as np

Kept = TypeVar("Kept")
MOST_BYTES = 100_000_000


def _sources() -> str:
    package, digest = Path(__file__).parents[1], sha256()
    for file in sorted([*package.rglob("*.py"), *package.rglob("*.ll")]):
        with suppress(OSError):  # such as an editor's lock, which is a link to nowhere
            digest.update(file.read_bytes())
    return digest.hexdigest()


# Read now: after an upgrade, a session that is still open must not file old code as new.
_MADE_BY = _sources(), jax.__version__, np.__version__, version("optax")


def kept(folder: Path, key: Any, make: Callable[[], Kept]) -> Kept:
    """What `make` gave for a key that was spelled alike, under this very source and libraries."""
    file = folder / sha256(repr((key, _MADE_BY)).encode()).hexdigest()
    with suppress(OSError):
        stored = file.read_bytes()
        if sha256(stored[32:]).digest() == stored[:32]:  # damaged code would crash
            with suppress(OSError):
                file.touch()
            return pickle.loads(stored[32:])  # type: ignore[no-any-return]
    made = make()
    data = pickle.dumps(made)
    with suppress(OSError):  # a cache that cannot be written only costs time
        _write(file, sha256(data).digest() + data)
        _trim(folder)
    return made


def _write(file: Path, data: bytes) -> None:
    file.parent.mkdir(0o700, parents=True, exist_ok=True)  # what lies here is run
    partial = file.with_name(uuid4().hex)
    try:
        partial.write_bytes(data)
        partial.replace(file)
    finally:
        partial.unlink(missing_ok=True)


def _trim(folder: Path) -> None:
    """What was used longest ago goes first."""
    stats, total = {file: file.stat() for file in folder.iterdir()}, 0
    for file in sorted(stats, key=lambda file: -stats[file].st_mtime):
        total += stats[file].st_size
        if total > MOST_BYTES:
            file.unlink(missing_ok=True)
