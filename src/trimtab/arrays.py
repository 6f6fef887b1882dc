"""Names for code that runs on both NumPy and JAX arrays, without importing JAX."""

from typing import Any, TypeAlias

import numpy as np

Array: TypeAlias = Any  # a NumPy array, a JAX array or a tracer
Tree: TypeAlias = Any  # arrays nested in tuples and dicts
Namespace: TypeAlias = Any  # `numpy` or `jax.numpy`


def namespace(array: Array) -> Namespace:
    return np if type(array) is np.ndarray else array.__array_namespace__()


def all_finite(array: Array) -> bool:
    # One dot product is the cheapest screen. It can overflow, so a failure is checked again.
    return bool(np.vdot(array, array) < np.inf or np.isfinite(array).all())
