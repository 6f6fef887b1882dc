"""Saves the replay buffer's rings in chunks: a checkpoint adds only what is new."""

from collections.abc import Callable
from functools import cache
from pathlib import Path
from typing import Any, TypeAlias

import jax
import jax.numpy as jnp
import numpy as np

from trimtab import compiling
from trimtab.algorithms.replay import Ring
from trimtab.arrays import Array, Tree
from trimtab.native.program import changeable_zeros
from trimtab.runs import files

CHUNK_BYTES = 32_000_000
Chunks: TypeAlias = dict[str, list[tuple[int, int]]]  # for each ring, the entries in each file


def _is_ring(node: Any) -> bool:
    return isinstance(node, Ring)


def _map(function: Callable[[str, Ring], Ring], state: Tree) -> Tree:
    def visit(path: Any, node: Any) -> Any:
        return function(path[-1].name, node) if _is_ring(node) else node

    return jax.tree.map_with_path(visit, state, is_leaf=_is_ring)


def without_data(state: Tree) -> Tree:
    return _map(lambda _, ring: ring._replace(data=None), state)


def _file(folder: Path, name: str, start: int, end: int) -> Path:
    return folder / f"replay-{name}-{start:010d}-{end:010d}.safetensors"


def files_of(folder: Path, chunks: Chunks) -> set[Path]:
    return {_file(folder, name, *span) for name, spans in chunks.items() for span in spans}


def _chunk_length(ring: Ring) -> int:
    return int(min(len(ring.data), max(1, CHUNK_BYTES * len(ring.data) // ring.data.nbytes)))


def save(folder: Path, state: Tree, before: Chunks) -> Chunks:
    """Write the entries that `before` lacks. Gives the chunks that make up the rings now."""
    chunks: Chunks = {}

    def save_ring(name: str, ring: Ring) -> Ring:
        written = int(ring.written)
        oldest, length = max(0, written - len(ring.data)), _chunk_length(ring)
        spans = chunks[name] = [
            (a, b) for a, b in before.get(name, []) if b > max(oldest, int(ring.floor))
        ]
        for start in range(
            spans[-1][1] if spans else max(oldest, int(ring.floor)), written, length
        ):
            end = min(start + length, written)
            # On a CPU this is a view, so only the new entries are copied.
            entries = np.asarray(ring.data)[np.arange(start, end) % len(ring.data)]
            files.write_arrays(_file(folder, name, start, end), {"entries": entries})
            spans.append((start, end))
        return ring

    _map(save_ring, state)
    return chunks


@cache
def _zeros(shape: tuple[int, ...], dtype: np.dtype[Any]) -> Callable[[], Array]:
    return compiling.jit(lambda: jnp.zeros(shape, dtype), light=True)


@cache
def _writer() -> Callable[..., Array]:
    return compiling.jit(lambda data, places, new: data.at[places].set(new, mode="drop"), (0,))


def filled(
    state: Tree,
    blank: Tree,
    native: bool,
    folder: Path | None = None,
    chunks: Chunks | None = None,
    on_damage: Callable[[files.Damaged], None] | None = None,
) -> Tree:
    """`state` with rings shaped as in `blank`, filled in place so that none is held twice."""
    shapes: dict[str, Ring] = {}
    _map(lambda name, ring: shapes.setdefault(name, ring), blank)

    def fill(name: str, ring: Ring) -> Ring:
        template = shapes[name].data
        layout, length = (template.shape, template.dtype), _chunk_length(shapes[name])
        data = changeable_zeros(*layout) if native else _zeros(*layout)()
        for start, end in (chunks or {}).get(name, []):
            assert folder is not None
            entries = np.zeros((length, *template.shape[1:]), template.dtype)
            try:
                entries[: end - start] = files.read_arrays(_file(folder, name, start, end))[0][
                    "entries"
                ]
            except files.Damaged as damage:
                if on_damage is None:
                    raise
                on_damage(damage)
                ring = ring._replace(floor=np.int32(end))
            numbers = np.arange(start, start + length)
            places = np.where(numbers < end, numbers % len(data), len(data)).astype(np.int32)
            if native:
                data[places[: end - start]] = entries[: end - start]
            else:
                data = _writer()(data, places, entries).block_until_ready()
        return ring._replace(data=data)

    return _map(fill, state) if native else compiling.on_device(_map(fill, state))
