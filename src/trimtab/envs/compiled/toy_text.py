"""Twins of Gymnasium's toy-text tasks, compiled from their own transition tables."""

from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

from trimtab.arrays import Array
from trimtab.envs.compiled.protocol import CompiledEnv


class Tabular(CompiledEnv):
    """The state is the number of a row in the original's table `P`."""

    def __init__(self, original: Any) -> None:
        table = original.P
        most = max(len(outcomes) for row in table.values() for outcomes in row.values())
        # Each outcome is (probability, next state, reward, terminated).
        self.outcomes = np.zeros((len(table), len(table[0]), most, 4), np.float32)
        for state, row in table.items():
            for action, outcomes in row.items():
                self.outcomes[state, action, : len(outcomes)] = outcomes
        self.starts = np.float32(original.initial_state_distrib)
        has_masks = hasattr(original, "action_mask")
        self.masks = (
            np.array([original.action_mask(s) for s in range(len(table))], bool)
            if has_masks
            else None
        )

    def reset(self, key: Array) -> Array:
        return _draw(key, self.starts.cumsum())

    def observe(self, state: Array) -> Array:
        return state

    def action_mask(self, state: Array) -> Array | None:
        return None if self.masks is None else jnp.asarray(self.masks)[state]

    def step(self, state: Array, action: Array, key: Array) -> tuple[Array, Array, Array]:
        outcomes = jnp.asarray(self.outcomes)[state, action]
        drawn = _draw(key, outcomes[:, 0].cumsum()) if len(outcomes) > 1 else 0
        _, following, reward, terminated = outcomes[drawn]
        return following.astype(jnp.int32), reward, terminated > 0


def _draw(key: Array, cumulative: Array) -> Array:
    # From (0, total], so that neither end can land on an outcome of probability 0.
    point = (1 - jax.random.uniform(key, (), jnp.float32)) * cumulative[-1]
    return jnp.sum(cumulative < point, dtype=jnp.int32)
