"""Proximal policy optimisation (Schulman et al. 2017, arXiv:1707.06347).

Several epochs of minibatches over each rollout, with an objective that stops paying once an
action's probability has moved by more than the clip range.
"""

import jax.numpy as jnp

from trimtab.algorithms.on_policy import ActorState, OnPolicy, log_ratio_of
from trimtab.arrays import Array
from trimtab.settings.schema import PPOSettings


class PPO(OnPolicy):
    settings: PPOSettings
    _actor_metrics = (*OnPolicy._actor_metrics, "clip_fraction", "clip_range")

    @property
    def batch_size(self) -> int:
        return min(self.settings.batch_size, self.segment_size)

    @property
    def n_epochs(self) -> int:
        return self.settings.n_epochs

    @property
    def gae_lambda(self) -> float:
        return self.settings.gae_lambda

    def objective(
        self, state: ActorState, log_prob: Array, old_log_prob: Array, advantage: Array
    ) -> tuple[Array, dict[str, Array]]:
        clip = self.settings.clip_range * state.clip_factor
        ratio = jnp.exp(log_ratio_of(log_prob, old_log_prob))
        clipped = (jnp.abs(ratio - 1) > clip).astype(ratio.dtype)
        metrics = {"clip_fraction": clipped, "clip_range": jnp.full_like(ratio, clip)}
        return clipped_objective(ratio, advantage, clip), metrics

    @property
    def stops_early(self) -> bool:
        return self.settings.target_kl is not None

    def goes_on(self, metrics: dict[str, Array]) -> Array:
        target = self.settings.target_kl
        return target is None or metrics["approx_kl"] <= 1.5 * target

    def adapted(self, state: ActorState, metrics: dict[str, Array]) -> ActorState:
        s, share = self.settings, metrics["clip_fraction"]
        if not s.adaptive_clip:
            return state
        change = jnp.where(share > 0.4, 0.9, jnp.where(share < 0.1, 1.1, 1.0))
        factor = state.clip_factor * jnp.where(
            self.cues.learning * self.cues.acting > 0, change, 1.0
        )
        # The rule feeds back on itself: a narrower range clips more, which narrows it again.
        bounds = s.min_clip_range / s.clip_range, s.max_clip_range / s.clip_range
        return state._replace(clip_factor=factor.clip(*bounds))


def clipped_objective(ratio: Array, advantage: Array, clip: Array) -> Array:
    """`min(ratio * advantage, clip(ratio) * advantage)`, in a form with a cheaper gradient."""
    limit = jnp.where(advantage > 0, 1 + clip, 1 - clip)
    return jnp.where(ratio * advantage < limit * advantage, ratio, limit) * advantage
