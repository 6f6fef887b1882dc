"""The JAX side of the layers that NumPy and JAX spell differently."""

import jax
import jax.numpy as jnp

from trimtab.arrays import Array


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
    barrier = jax.lax.optimization_barrier
    x, weight = saved
    kept, slope = barrier((x, slope))
    if x.shape[1] <= slope.shape[1]:
        return slope @ weight.T, barrier(kept.T) @ slope
    return slope @ weight.T, barrier(barrier(slope.T) @ kept).T


product.defvjp(lambda x, weight: (x @ weight, (x, weight)), _product_gradient)


def convolve(x: Array, weight: Array, stride: tuple[int, int]) -> Array:
    order = ("NHWC", "HWIO", "NHWC")
    return jax.lax.conv_general_dilated(x, weight, stride, "VALID", dimension_numbers=order)
