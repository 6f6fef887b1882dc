"""The JAX side of the layers that NumPy and JAX spell differently."""

from math import prod
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

from trimtab import devices
from trimtab.arrays import Array, Tree

Pair = tuple[int, int]
_AT_ONCE = 600_000  # so many numbers of patches stay in the processor's caches
_SMALL_BATCH = 64  # its inputs are quicker to transpose than a layer's weights
_barrier: Any = jax.lax.optimization_barrier


@jax.custom_jvp
def relu(x: Array) -> Array:
    return jnp.maximum(x, 0)


@relu.defjvp
def _relu_slope(primals: tuple[Array], tangents: tuple[Array]) -> tuple[Array, Array]:
    # Taken from the output, which the backward pass keeps anyway.
    y = relu(*primals)
    return y, jnp.where(y > 0, *tangents, 0)


@jax.custom_vjp
def product(x: Array, weight: Array) -> Array:
    return x @ weight


def _product_gradient(saved: tuple[Array, Array], slope: Array) -> tuple[Array, Array]:
    """The usual gradient, spelled so that XLA's CPU back end picks its fast kernels.

    It has none for a transposed left side, so the narrower factor is transposed first. Without
    the barriers that would be undone, or fused with all that comes before it.
    """
    x, weight = saved
    kept, slope = _barrier((x, slope))
    if x.shape[1] <= slope.shape[1] or len(x) <= min(slope.shape[1], _SMALL_BATCH):
        return slope @ weight.T, _barrier(kept.T) @ slope
    return slope @ weight.T, _barrier(_barrier(slope.T) @ kept).T


product.defvjp(lambda x, weight: (x @ weight, (x, weight)), _product_gradient)


def convolve(x: Array, weight: Array, bias: Array, stride: Pair, places: Pair) -> Array:
    """An unpadded convolution and ReLU. `places` is the result's height and width."""
    if devices.current().platform != "cpu":
        return _convolution(x, weight, bias, stride)
    matrix = weight.reshape(-1, len(bias))
    if len(x) * prod(places) * len(matrix) > _AT_ONCE:
        return _chunked_convolution(x, weight, bias, stride)
    patches = _patches(x, weight.shape[:2], stride, places)
    return relu(product(patches, matrix) + bias).reshape(len(x), *places, -1)


def _convolution(x: Array, weight: Array, bias: Array, stride: Pair) -> Array:
    order = ("NHWC", "HWIO", "NHWC")
    y = jax.lax.conv_general_dilated(x, weight, stride, "VALID", dimension_numbers=order)
    return relu(y + bias)


def _convolution_saving(x: Array, weight: Array, bias: Array, stride: Pair) -> Tree:
    y = _convolution(x, weight, bias, stride)
    return y, (x, weight, y)


def _convolution_gradient(stride: Pair, saved: Tree, slope: Array) -> tuple[Array, Array, Array]:
    """That of a dense layer on the patches of a few images at a time. XLA's own is very slow."""
    x, weight, y = saved
    places, outputs = y.shape[1:3], y.shape[3]
    turned = _barrier(weight.reshape(-1, outputs).T)
    # XLA's code for a chunk of one image is half as fast.
    most = min(max(_AT_ONCE // (prod(places) * turned.shape[1]), 2), len(x))
    size = min(range(most, most // 2, -1), key=lambda size: -len(x) % size)

    def add(sums: Tree, end: Array) -> Tree:
        for_x, for_weight, for_bias = sums
        # A chunk that would begin before the batch is moved up, and leaves out what it then shares.
        start = jnp.maximum(end - size, 0)
        images, out, slopes = (jax.lax.dynamic_slice_in_dim(a, start, size) for a in (x, y, slope))
        own = start + np.arange(size).reshape(-1, 1, 1, 1) < end
        rows = _barrier(jnp.where(own & (out > 0), slopes, 0).reshape(-1, outputs))
        patches, put_back = jax.vjp(lambda x: _patches(x, weight.shape[:2], stride, places), images)
        columns, (for_images,) = _barrier(rows.T), put_back(_barrier(rows @ turned))
        return (
            jax.lax.dynamic_update_slice_in_dim(for_x, for_images, start, 0),
            for_weight + _barrier(columns @ _barrier(patches)),
            for_bias + columns @ jnp.ones(len(rows), rows.dtype),
        ), None

    zeros = jnp.zeros_like(x), jnp.zeros_like(turned), jnp.zeros(outputs, y.dtype)
    ends = np.arange(len(x), 0, -size)[::-1]
    (for_x, for_weight, for_bias), _ = jax.lax.scan(add, zeros, ends)
    return for_x, for_weight.T.reshape(weight.shape), for_bias


_chunked_convolution = jax.custom_vjp(_convolution, nondiff_argnums=(3,))
_chunked_convolution.defvjp(_convolution_saving, _convolution_gradient)


def _patches(x: Array, kernel: Pair, stride: Pair, places: Pair) -> Array:
    """A row for each place of the kernel, copied in runs as wide as the stride."""
    (tall, wide), (down, across), (rows, columns) = kernel, stride, places
    n, height, width, channels = x.shape
    x = jnp.pad(x, [(0, 0), (0, -height % down), (0, -width % across), (0, 0)])
    blocks = x.reshape(n, -(-height // down), down, -1, across * channels)
    runs = [
        blocks[:, top : top + rows, line, left : left + columns, : (wide - start) * channels]
        for top, line in (divmod(i, down) for i in range(tall))
        for left, start in enumerate(range(0, wide, across))
    ]
    return jnp.concatenate(runs, axis=-1).reshape(n * rows * columns, -1)
