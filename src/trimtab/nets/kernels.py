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


def convolve(x: Array, weight: Array, stride: tuple[int, int]) -> Array:
    order = ("NHWC", "HWIO", "NHWC")
    return jax.lax.conv_general_dilated(x, weight, stride, "VALID", dimension_numbers=order)
