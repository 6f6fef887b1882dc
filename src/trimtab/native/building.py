"""Turns a function into machine code, and keeps that between sessions."""

import hashlib
import pickle
from collections.abc import Callable
from contextlib import suppress
from functools import cache
from importlib.metadata import version
from pathlib import Path
from tempfile import NamedTemporaryFile
from typing import Any, TypeVar

import jax
import llvmlite

from trimtab.arrays import Tree
from trimtab.native import assembly, graph, lowering, machine, schedule
from trimtab.native.values import View

Kept = TypeVar("Kept")
MOST_FILES = 2000


def build(
    function: Callable[..., Any], args: Tree, replaced: range, chip: machine.Processor, folder: Path
) -> machine.Built:
    """The first results go into the arrays among `args` whose numbers are `replaced`."""
    with jax.enable_x64(False):
        closed, shapes = jax.make_jaxpr(function, return_shape=True)(*args)
        flat = graph.graph_of(closed)
    inputs = [View.dense(x.shape, x.dtype, slot) for slot, x in enumerate(flat.inputs)]
    reused, fresh = [inputs[i] for i in replaced], flat.outputs[len(replaced) :]
    pairs = zip(reused, flat.outputs, strict=False)
    assert all((a.shape, a.dtype) == (b.shape, b.dtype) for a, b in pairs)
    targets = [View.dense(x.shape, x.dtype, slot) for slot, x in enumerate(fresh, len(inputs))]
    shared = lowering.Shared(chip.registers, len(inputs) + len(targets))
    steps = lowering.Block(flat, {}, shared).lowered(inputs, reused + targets)
    module = assembly.Module(schedule.forked(steps))
    text = module.text()
    return machine.Built(
        kept(folder, (text, chip), lambda: machine.object_code(text, chip)),
        chip,
        module.arena_bytes,
        module.forks,
        shared.constants,
        [(x.shape, x.dtype) for x in fresh],
        jax.tree.map(lambda _: 0, shapes),
    )


def kept(folder: Path, key: Any, make: Callable[[], Kept]) -> Kept:
    """What `make` gave for a key that was spelled alike, under this very source and libraries."""
    file = folder / hashlib.sha256(repr((key, _sources())).encode()).hexdigest()
    with suppress(OSError):
        stored = file.read_bytes()
        if hashlib.sha256(stored[32:]).digest() == stored[:32]:  # damaged code would crash
            return pickle.loads(stored[32:])  # type: ignore[no-any-return]
    made = make()
    data = pickle.dumps(made)
    with suppress(OSError):  # a cache that cannot be written only costs time
        folder.mkdir(parents=True, exist_ok=True)
        with NamedTemporaryFile(dir=folder, delete=False) as partial:
            partial.write(hashlib.sha256(data).digest() + data)
        Path(partial.name).replace(file)
        for old in sorted(folder.iterdir(), key=lambda x: x.stat().st_mtime)[:-MOST_FILES]:
            old.unlink()
    return made


@cache
def _sources() -> tuple[Any, ...]:
    package, digest = Path(__file__).parents[1], hashlib.sha256()
    for file in sorted([*package.rglob("*.py"), *package.rglob("*.ll")]):
        digest.update(file.read_bytes())
    return (
        digest.hexdigest(),
        jax.__version__,
        llvmlite.__version__,
        version("optax"),
        version("numpy"),
    )
