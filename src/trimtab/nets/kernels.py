"""The JAX side of the layers that NumPy and JAX spell differently."""

from functools import partial
from typing import Any

import jax
import jax.numpy as jnp

from trimtab.arrays import Array

Pair = tuple[int, int]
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
    if x.shape[1] <= slope.shape[1]:
        return slope @ weight.T, _barrier(kept.T) @ slope
    return slope @ weight.T, _barrier(_barrier(slope.T) @ kept).T


product.defvjp(lambda x, weight: (x @ weight, (x, weight)), _product_gradient)


def _convolution(x: Array, weight: Array, stride: Pair, padding: Any, **dilation: Any) -> Array:
    order = ("NHWC", "HWIO", "NHWC")
    return jax.lax.conv_general_dilated(
        x, weight, stride, padding, dimension_numbers=order, **dilation
    )


@partial(jax.custom_vjp, nondiff_argnums=(2,))
def convolve(x: Array, weight: Array, stride: Pair) -> Array:
    return _convolution(x, weight, stride, "VALID")


def _convolve_gradient(
    stride: Pair, saved: tuple[Array, Array], slope: Array
) -> tuple[Array, Array]:
    """The usual gradient, as convolutions in the one axis order that XLA has a CPU kernel for.

    XLA reorders others itself, but not inside a loop, where they run about 30 times slower.
    """
    x, weight = saved
    tall, wide = weight.shape[:2]
    reached = [(n - 1) * step + 1 for n, step in zip(slope.shape[1:3], stride, strict=True)]
    padding = [(k - 1, n - r) for k, n, r in zip((tall, wide), x.shape[1:3], reached, strict=True)]
    turned = _barrier(weight[::-1, ::-1].swapaxes(2, 3))
    for_x = _convolution(slope, turned, (1, 1), padding, lhs_dilation=stride)
    # Summing over the batch is a convolution in which it takes the channels' place.
    used = x[:, : reached[0] + tall - 1, : reached[1] + wide - 1]
    by_channel, by_place = _barrier(used.swapaxes(0, 3)), _barrier(slope.transpose(1, 2, 0, 3))
    for_weight = _barrier(_convolution(by_channel, by_place, (1, 1), "VALID", rhs_dilation=stride))
    return for_x, for_weight.transpose(1, 2, 0, 3)


convolve.defvjp(lambda x, w, stride: (convolve(x, w, stride), (x, w)), _convolve_gradient)
