"""Calls compiled code on NumPy arrays."""

from collections.abc import Callable
from functools import partial
from pathlib import Path
from threading import local
from typing import Any, NamedTuple
from weakref import WeakValueDictionary

import jax
import numpy as np

from trimtab.arrays import Array, Tree, zeros_in_line
from trimtab.native import cache, helper, machine
from trimtab.native.values import Unsupported

MOST_KEPT_BYTES = 32_000_000  # programs outlive their runs, and a large arena should not
_changeable: WeakValueDictionary[int, Array] = WeakValueDictionary()


def changeable_zeros(shape: tuple[int, ...], dtype: Any) -> Array:
    """An array that programs change in place when it is donated. Any other, they copy first."""
    array = zeros_in_line(shape, dtype)
    _changeable[id(array)] = array
    return array


def _donated(array: Array, is_given_once: bool) -> Array:
    if is_given_once and _changeable.get(id(array)) is array:
        return array
    copy = changeable_zeros(array.shape, array.dtype)
    copy[...] = array
    return copy


def _plain(leaf: Any) -> Array:
    array = np.asarray(leaf, order="C")
    return array.astype(f"{array.dtype.kind}4") if array.itemsize == 8 else array


class _Ready(NamedTuple):
    built: machine.Built
    loaded: machine.Loaded
    sharing: helper.Sharing
    replaced: range
    results: Any  # the shape of their tree
    scratch: local  # each thread's own


class Program:
    """As `jax.jit`, for NumPy arrays. The first result replaces the `donated` argument.

    `identity` is for a function that its `repr` and our source define: that is traced only once.
    """

    def __init__(
        self,
        function: Callable[..., Any],
        donated: int | None,
        identity: Any,
        chip: machine.Processor,
        folder: Path,
        fallback: Callable[[], Callable[..., Any]],
    ) -> None:
        self._function, self._donated, self._identity = function, donated, identity
        self._chip, self._folder, self._fallback = chip, folder, fallback
        self._ready: dict[Any, _Ready | Callable[..., Any]] = {}

    def prepare(self, *args: Any) -> tuple[_Ready | Callable[..., Any], list[Array]]:
        leaves, tree = jax.tree.flatten(args)
        arrays = list(map(_plain, leaves))
        signature = tree, *[(array.shape, array.dtype) for array in arrays]
        if (ready := self._ready.get(signature)) is None:
            try:
                ready = self._compiled(jax.tree.unflatten(tree, arrays), signature)
            except Unsupported:
                ready = self._fallback()
            self._ready[signature] = ready
        return ready, arrays

    def _compiled(self, args: Tree, signature: Any) -> _Ready:
        replaced = range(0)
        if (donated := self._donated) is not None:
            replaced = range(*(len(jax.tree.leaves(args[:n])) for n in (donated, donated + 1)))

        def build() -> machine.Built:
            from trimtab.native import building  # a warm start needs none of the compiler

            return building.build(self._function, args, replaced, self._chip, self._folder)

        key = self._identity, signature, self._chip, jax.config.jax_threefry_partitionable  # type: ignore[attr-defined]
        built = cache.kept(self._folder, key, build) if self._identity else build()
        loaded = machine.load(built.code, self._chip)
        results = jax.tree.structure(built.skeleton)
        return _Ready(built, loaded, helper.Sharing(loaded), replaced, results, local())

    def built(self, *args: Any) -> machine.Built | None:
        """Its machine code, which needs no JAX to run."""
        ready = self.prepare(*args)[0]
        return ready.built if isinstance(ready, _Ready) else None

    def bound(self, *args: Any) -> Callable[[], Tree]:
        """A call on these very arrays, for this thread to repeat as their contents change.

        Those that change must be contiguous and of 32 bits, since any other is copied here.
        """
        ready, arrays = self.prepare(*args)
        if not isinstance(ready, _Ready):
            return repeatable(ready, self._donated, args)
        built, loaded, sharing, replaced, tree, scratch = ready
        own = getattr(scratch, "arrays", None) or built.scratch()
        if built.arena_bytes <= MOST_KEPT_BYTES:
            scratch.arrays = own
        given = list(map(id, arrays))
        for index in replaced:
            arrays[index] = _donated(arrays[index], given.count(given[index]) == 1)
        made = [np.empty(*output) for output in built.outputs]
        results = tree.unflatten([arrays[index] for index in replaced] + made)
        arrays = [*own, *arrays, *made, *built.constants]
        table = np.array([array.ctypes.data for array in arrays], np.uint64)
        run = partial(sharing.run, table) if built.forks else loaded.run

        def call(address: int = table.ctypes.data, alive: Any = (arrays, table)) -> Tree:
            run(address)
            return results

        return call

    def __call__(self, *args: Any) -> Tree:
        return self.bound(*args)()


def repeatable(program: Callable[..., Any], donated: int | None, args: Tree) -> Callable[[], Tree]:
    """`Program.bound` for one of XLA's, whose whole result replaces the donated argument."""
    args = list(args)

    def call() -> Tree:
        result = program(*args)
        if donated is not None:
            args[donated] = result
        return result

    return call
