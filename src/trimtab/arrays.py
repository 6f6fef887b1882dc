"""Names for code that runs on both NumPy and JAX arrays, without importing JAX."""

from math import isfinite, prod
from typing import Any, TypeAlias

import numpy as np

Array: TypeAlias = Any  # a NumPy array, a JAX array or a tracer
Tree: TypeAlias = Any  # arrays nested in tuples and dicts
Namespace: TypeAlias = Any  # `numpy` or `jax.numpy`

# Without the dispatch to other array libraries, which costs as much as the product itself.
_vdot = getattr(np.vdot, "__wrapped__", np.vdot)


def namespace(array: Array) -> Namespace:
    return np if type(array) is np.ndarray else array.__array_namespace__()


def on_host(array: Array) -> bool:
    return namespace(array) is np


def zeros_in_line(shape: tuple[int, ...], dtype: Any) -> Array:
    """Zeros that begin where a line of the processor's cache does."""
    n_bytes = prod(shape) * np.dtype(dtype).itemsize
    raw = np.zeros(n_bytes + 128, np.uint8)
    start = -raw.ctypes.data % 128
    return raw[start : start + n_bytes].view(dtype).reshape(shape)


def copy_in_line(array: Array) -> Array:
    array = np.asarray(array)
    copy = zeros_in_line(array.shape, array.dtype)
    copy[...] = array
    return copy


def all_finite(array: Array) -> bool:
    # One dot product is the cheapest screen. It can overflow, so a failure is checked again.
    return isfinite(_vdot(array, array)) or bool(np.isfinite(array).all())
