"""Soft actor-critic with a learned temperature (Haarnoja et al. 2018, arXiv:1812.05905)."""

from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
import optax

from trimtab.algorithms.optimiser import Trainee
from trimtab.algorithms.replay import Batch
from trimtab.algorithms.twin_critics import Critics, TwinCritics
from trimtab.arrays import Array
from trimtab.nets.heads import Squashed
from trimtab.settings.schema import SACSettings


class Networks(NamedTuple):
    actor: Trainee
    critics: Critics
    log_temperature: Trainee


class SAC(TwinCritics):
    settings: SACSettings
    metrics = (
        *TwinCritics.value_metrics,
        "policy_loss",
        "entropy",
        "temperature",
        "actor_grad_norm",
    )

    def head(self) -> Squashed:
        return Squashed(self.interface.actions.n_continuous)

    @property
    def noise_shape(self) -> tuple[int, ...]:
        return 2, self.settings.batch_size, self.interface.actions.width

    def init_networks(self, rng: np.random.Generator) -> Networks:
        temperature = Trainee.of(np.log([self.settings.ent_coef_init], dtype=np.float32))
        return Networks(*self.init_actor_and_critics(rng), temperature)

    def networks_with(self, networks: Networks, policy: Array) -> Networks:
        return networks._replace(actor=Trainee.of(policy))

    def learn(
        self, networks: Networks, batch: Batch, noise: Array, shown: Batch | None
    ) -> tuple[Networks, dict[str, Array]]:
        s, (actor, critics, log_temperature) = self.settings, networks
        inputs, next_inputs = self.inputs(batch)
        learns_temperature = isinstance(s.ent_coef, str)
        # A given temperature weighs entropy against the reward before automatic scaling.
        temperature = (
            jnp.exp(log_temperature.params[0])
            if learns_temperature
            else s.ent_coef / self.cues.reward_size
        )
        params = self.policy.unpack(actor.params)

        next_action, next_log_prob = self.head().sample(self.policy(params, next_inputs), noise[0])
        soft_value = (
            self.lower_q(critics.target, next_inputs, next_action) - temperature * next_log_prob
        )
        online, metrics = self.train_critics(critics.online, batch, inputs, soft_value)
        due = online.adam.count % s.target_update_interval == 0
        target = optax.incremental_update(online.params, critics.target, s.tau * due)

        def loss(params: list[Array]) -> tuple[Array, Array]:
            action, log_prob = self.head().sample(self.policy(params, inputs), noise[1])
            gain = self.lower_q(online.params, inputs, action) - temperature * log_prob
            return self.guided(-gain.mean(), params, shown), -log_prob.mean()

        (policy_loss, entropy), gradient = jax.value_and_grad(loss, has_aux=True)(params)
        rate = s.learning_rate * self.cues.lr_factor * self.cues.acting
        actor, norm = actor.descend(gradient, rate, s.max_grad_norm)
        if learns_temperature:
            aim = (
                -self.interface.actions.width
                if isinstance(s.target_entropy, str)
                else s.target_entropy
            )
            log_temperature, _ = log_temperature.descend(entropy - aim, rate, None)

        metrics |= {"policy_loss": policy_loss, "entropy": entropy, "actor_grad_norm": norm}
        metrics["temperature"] = temperature * self.cues.reward_size
        return Networks(actor, Critics(online, target), log_temperature), metrics
