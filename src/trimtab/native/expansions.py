"""JAX's rarer primitives, in terms of those that the compiler knows."""

from collections.abc import Callable
from functools import partial
from math import prod
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax
from jax.extend.random import threefry_prng_impl

from trimtab.arrays import Array
from trimtab.native.values import Shape, Unsupported


def _first_extreme(extreme: Any, x: Array, *, axes: Shape, index_dtype: Any) -> Array:
    place = lax.broadcasted_iota(index_dtype, x.shape, axes[0])
    is_it = (x == extreme(x, axes[0], keepdims=True)) | (x != x)  # a NaN wins
    return jnp.where(is_it, place, x.shape[axes[0]]).min(axes[0])


def _cumsum(x: Array, *, axis: int, reverse: bool) -> Array:
    rows = jnp.moveaxis(x, axis, 0)
    sums = lax.scan(lambda a, b: (a + b, a + b), jnp.zeros_like(rows[0]), rows, reverse=reverse)[1]
    return jnp.moveaxis(sums, 0, axis)


def _pad(x: Array, filler: Array, *, padding_config: Any) -> Array:
    for axis, (before, after, between) in enumerate(padding_config):
        if between or min(before, after) < 0:
            raise Unsupported("padding between entries")
        if before or after:
            ends = [(*x.shape[:axis], n, *x.shape[axis + 1 :]) for n in (before, after)]
            x = lax.concatenate([lax.full(ends[0], filler), x, lax.full(ends[1], filler)], axis)
    return x


def _tile(x: Array, *, reps: Shape) -> Array:
    spread = [n for pair in zip(reps, x.shape, strict=True) for n in pair]
    whole = lax.broadcast_in_dim(x, spread, range(1, len(spread), 2))
    return whole.reshape(np.multiply(reps, x.shape))


def _random_bits(keys: Array, *, bit_width: int, shape: Shape, **options: Any) -> Array:
    if options.get("num_streams", 1) != 1:
        raise Unsupported("several streams of random bits")
    bits: Any = threefry_prng_impl.random_bits
    draw: Callable[..., Array] = jax.vmap(lambda key: bits(key, bit_width, shape))
    return draw(keys.reshape(-1, 2)).reshape(*keys.shape[:-1], *shape)


def _random_split(keys: Array, *, shape: Shape, **_: Any) -> Array:
    split: Any = threefry_prng_impl.split
    each: Callable[..., Array] = jax.vmap(lambda key: split(key, shape))
    return each(keys.reshape(-1, 2)).reshape(*keys.shape[:-1], *shape, 2)


def _starts(indices: Array, axes: Shape, batch_axes: Shape, batches: Shape) -> dict[int, Array]:
    """For each axis of the operand that is indexed, where each window starts."""
    starts = {axis: indices[..., i].astype(np.int32) for i, axis in enumerate(axes)}
    for axis, own in zip(batch_axes, batches, strict=True):
        starts[axis] = lax.broadcasted_iota(np.int32, indices.shape[:-1], own)
    return {axis: start.ravel() for axis, start in starts.items()}


def _corner(x: Array, start: dict[int, Array]) -> list[Array]:
    return [start.get(axis, np.int32(0)) for axis in range(x.ndim)]


def _inside(x: Array, start: dict[int, Array], sizes: Shape) -> Array:
    inside: Array = True
    for axis, index in start.items():
        inside &= (index >= 0) & (index <= x.shape[axis] - sizes[axis])
    return inside


def _scan(step: Callable[..., Any], carry: Any, rows: Any, count: int) -> Any:
    if count > 1:
        return lax.scan(step, carry, rows, count)
    return step(carry, jax.tree.map(lambda x: x[0], rows))


def _gather(x: Array, indices: Array, *, dimension_numbers: Any, mode: Any, **p: Any) -> Array:
    d, sizes, batch = dimension_numbers, p["slice_sizes"], indices.shape[:-1]
    batches = d.operand_batching_dims, d.start_indices_batching_dims

    def take(_: None, start: dict[int, Array]) -> tuple[None, Array]:
        window = lax.dynamic_slice(x, _corner(x, start), sizes, allow_negative_indices=False)
        if mode == lax.GatherScatterMode.FILL_OR_DROP:
            window = jnp.where(_inside(x, start, sizes), window, x.dtype.type(p["fill_value"]))
        return None, window

    windows = _scan(take, None, _starts(indices, d.start_index_map, *batches), prod(batch))[1]
    dropped = *d.collapsed_slice_dims, *d.operand_batching_dims
    windows = windows.reshape((*batch, *(n for a, n in enumerate(sizes) if a not in dropped)))
    return jnp.moveaxis(windows, range(len(batch), windows.ndim), d.offset_dims)


def _scatter(merge: Any, x: Array, indices: Array, updates: Array, **p: Any) -> Array:
    d, count = p["dimension_numbers"], prod(indices.shape[:-1])
    if not updates.size:
        return x
    dropped = *d.inserted_window_dims, *d.operand_batching_dims
    lengths = (updates.shape[axis] for axis in d.update_window_dims)
    sizes = tuple(1 if axis in dropped else next(lengths) for axis in range(x.ndim))
    last = range(updates.ndim - len(d.update_window_dims), updates.ndim)
    windows = jnp.moveaxis(updates, d.update_window_dims, last).reshape(count, *sizes)

    def put(x: Array, row: tuple[dict[int, Array], Array]) -> tuple[Array, None]:
        corner = _corner(x, row[0])
        old = lax.dynamic_slice(x, corner, sizes, allow_negative_indices=False)
        new = merge(old, row[1])
        if p["mode"] != lax.GatherScatterMode.CLIP:
            new = jnp.where(_inside(x, row[0], sizes), new, old)
        return lax.dynamic_update_slice(x, new, corner, allow_negative_indices=False), None

    batches = d.operand_batching_dims, d.scatter_indices_batching_dims
    starts = _starts(indices, d.scatter_dims_to_operand_dims, *batches)
    return _scan(put, x, (starts, windows), count)[0]


def _set(x: Array, indices: Array, updates: Array, **p: Any) -> Array:
    if p["update_jaxpr"] is not None:
        raise Unsupported("a scatter that applies a function")
    return _scatter(lambda old, new: new, x, indices, updates, **p)


EXPANSIONS: dict[str, Callable[..., Array]] = {
    "argmax": partial(_first_extreme, jnp.max),
    "argmin": partial(_first_extreme, jnp.min),
    "cumsum": _cumsum,
    "pad": _pad,
    "tile": _tile,
    "random_bits": _random_bits,
    "random_split": _random_split,
    "gather": _gather,
    "scatter": _set,
    "scatter-add": partial(_scatter, lax.add),
    "scatter-max": partial(_scatter, lax.max),
}
