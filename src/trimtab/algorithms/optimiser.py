"""Adam with a gradient clip, on one network's flat parameters."""

from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
import optax

from trimtab.arrays import Array, Tree

_ADAM = optax.scale_by_adam(eps=1e-6)
_LONG = 100_000


def _joined(parts: list[Array]) -> Array:
    """XLA splits a long concatenation over threads, in code that is ten times as slow."""
    if (size := sum(map(len, parts))) < _LONG:
        return jnp.concatenate(parts)
    flat, start = jnp.zeros(size, np.float32), 0
    for part in parts:
        flat, start = jax.lax.dynamic_update_slice_in_dim(flat, part, start, 0), start + len(part)
    return jax.lax.optimization_barrier(flat)


class Trainee(NamedTuple):
    params: Array
    adam: optax.ScaleByAdamState

    @staticmethod
    def of(params: Array) -> "Trainee":
        moments = np.zeros_like(params), np.zeros_like(params)
        return Trainee(params, optax.ScaleByAdamState(np.zeros((), np.int32), *moments))

    def descend(
        self, gradient: Tree, rate: Array, max_norm: Array | None
    ) -> tuple["Trainee", Array]:
        """One step, and the gradient's norm before clipping.

        The gradient is taken of the unpacked parameters: through the slices it is slower.
        """
        flat = _joined([part.ravel() for part in jax.tree.leaves(gradient)])
        norm = jnp.sqrt(jnp.vdot(flat, flat))
        if max_norm is not None:
            flat *= max_norm / jnp.maximum(norm, max_norm)
        direction, adam = _ADAM.update(flat, self.adam)
        return Trainee(self.params - rate * direction, adam), norm
