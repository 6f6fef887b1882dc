"""The user's own Equinox network, as the torso of every network that an algorithm builds."""

from collections.abc import Callable
from functools import lru_cache
from typing import Any

import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np
from jax.flatten_util import ravel_pytree

from trimtab import tape
from trimtab.arrays import Array, on_host
from trimtab.envs.faults import summary, user_traceback
from trimtab.errors import InputError
from trimtab.nets.scaling import Features, Inputs


class CustomTorso:
    """`factory(shape, key)` gives a module that maps one scaled observation to a vector.

    The observation is a vector, or an image as (channels, height, width). If it has several
    such parts, it is a tuple of the vector and the images, and `shape` a tuple of shapes.
    """

    def __init__(self, factory: Callable[..., Any], features: Features) -> None:
        self._factory = factory
        self._has_vector = features.width > 0
        shapes = [(features.width,), *((c, h, w) for h, w, c in features.images)]
        self._shape = self._as_given(shapes)
        example = Inputs(
            jnp.zeros((1, features.width)), tuple(jnp.zeros((1, *s)) for s in features.images)
        )
        try:
            arrays, self._rest = self._split(0)
            flat, self._unravel = ravel_pytree(arrays)
            self.size = flat.size
            self.outputs = jax.eval_shape(self._apply, flat, example).shape[1]
        except Exception as error:
            raise InputError(
                f"network(shape={self._shape}, key) must give an Equinox module that maps one"
                f" observation of that shape to a vector, but it raised {summary(error)}.",
                user_traceback(error),
            ) from error
        self._jitted = jax.jit(self._apply)

    def _as_given(self, parts: list[Any]) -> Any:
        parts = parts if self._has_vector else parts[1:]
        return parts[0] if len(parts) == 1 else tuple(parts)

    def _split(self, seed: int) -> Any:
        module = self._factory(self._shape, jax.random.key(seed))
        return eqx.partition(module, eqx.is_inexact_array)

    def init(self, rng: np.random.Generator) -> Array:
        return ravel_pytree(self._split(int(rng.integers(2**31)))[0])[0]

    def _apply(self, flat: Array, inputs: Inputs) -> Array:
        module = eqx.combine(self._unravel(flat), self._rest)
        parts = [inputs.vector, *(image.transpose(0, 3, 1, 2) for image in inputs.images)]
        return jax.vmap(lambda x: module(x).ravel())(self._as_given(parts))

    def __call__(self, flat: Array, inputs: Inputs) -> Array:
        if on_host(flat):
            return tape.record(lambda flat, *rest: self._jitted(flat, Inputs(*rest)), flat, *inputs)
        return self._apply(flat, inputs)


torso_of = lru_cache(maxsize=8)(CustomTorso)
