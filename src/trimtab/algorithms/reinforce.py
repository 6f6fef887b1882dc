"""REINFORCE (Williams 1992): one policy-gradient step, weighted by the returns obtained.

With a baseline, the critic's value is subtracted from each return. It stands in for rewards
only beyond a cut, where a time limit or the end of the rollout hides them.
"""

import jax.numpy as jnp

from trimtab.algorithms import formulas
from trimtab.algorithms.on_policy import OnPolicy
from trimtab.arrays import Array
from trimtab.envs.segment import Columns
from trimtab.settings.schema import ReinforceSettings


class Reinforce(OnPolicy):
    settings: ReinforceSettings

    @property
    def has_critic(self) -> bool:
        return self.settings.baseline

    @property
    def gae_lambda(self) -> float:
        return 1.0  # at 1, GAE is the Monte Carlo return minus the baseline

    def advantages(self, steps: Columns, reward: Array, value: Array, next_value: Array) -> Array:
        if self.has_critic:
            return super().advantages(steps, reward, value, next_value)
        obtained, hidden = formulas.returns_until_cut(
            reward, steps.terminated > 0, steps.ended, self.settings.gamma, jnp.ones_like(reward)
        )
        # Beyond a cut, assume the average return. Assuming 0 would treat the cut as an end.
        seen = jnp.vdot(1 - hidden, steps.real)
        average = jnp.where(seen > 1e-3, jnp.vdot(obtained, steps.real) / seen, 0)
        return obtained + hidden * average
