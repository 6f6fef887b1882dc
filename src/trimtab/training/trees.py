"""Pytrees as the named arrays that a checkpoint holds."""

from typing import Any

import jax
import numpy as np

from trimtab.arrays import Array, Tree
from trimtab.errors import InputError


def _is_key(leaf: Any) -> bool:
    return bool(jax.numpy.issubdtype(leaf.dtype, jax.dtypes.prng_key))


def _name(path: Any) -> str:
    return jax.tree_util.keystr(path, simple=True, separator=".")


def on_host(tree: Tree) -> Tree:
    return jax.tree.map(lambda leaf: leaf if _is_key(leaf) else np.asarray(leaf), tree)


def named(tree: Tree) -> dict[str, Array]:
    return {
        _name(path): np.asarray(jax.random.key_data(leaf) if _is_key(leaf) else leaf)
        for path, leaf in jax.tree.leaves_with_path(tree)
    }


def restored(template: Tree, arrays: dict[str, Array]) -> Tree:
    """A tree like `template`, with the values of `arrays`."""

    def saved(path: Any, leaf: Any) -> Any:
        value = arrays.get(_name(path))
        if value is not None and _is_key(leaf):
            value = jax.random.wrap_key_data(value, impl=jax.random.key_impl(leaf))
        if value is None or value.shape != leaf.shape:
            raise InputError(
                f"The checkpoint does not fit: {_name(path)} should have shape {leaf.shape}."
                " Resume with the environment and the network that the run began with."
            )
        return value

    return jax.tree.map_with_path(saved, template)


def prefixed(prefix: str, arrays: dict[str, Array]) -> dict[str, Array]:
    return {f"{prefix}.{name}": array for name, array in arrays.items()}


def under(prefix: str, arrays: dict[str, Array]) -> dict[str, Array]:
    start = f"{prefix}."
    return {name.removeprefix(start): x for name, x in arrays.items() if name.startswith(start)}
