"""Twin delayed deterministic policy gradient (Fujimoto et al. 2018, arXiv:1802.09477)."""

from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
import optax

from trimtab.algorithms.optimiser import Trainee
from trimtab.algorithms.replay import Batch
from trimtab.algorithms.twin_critics import Critics, TwinCritics
from trimtab.arrays import Array
from trimtab.nets.heads import Deterministic
from trimtab.settings.schema import TD3Settings


class Networks(NamedTuple):
    actor: Trainee
    critics: Critics
    target_actor: Array
    latest: Array  # the loss and the gradient norm of the actor's latest step


class TD3(TwinCritics):
    settings: TD3Settings
    metrics = (*TwinCritics.value_metrics, "policy_loss", "actor_grad_norm")

    def head(self) -> Deterministic:
        return Deterministic(self.interface.actions.n_continuous, self.settings.action_noise)

    @property
    def noise_shape(self) -> tuple[int, ...]:
        return self.settings.batch_size, self.interface.actions.width

    def init_networks(self, rng: np.random.Generator) -> Networks:
        actor, critics = self.init_actor_and_critics(rng)
        return Networks(actor, critics, actor.params.copy(), np.zeros(2, np.float32))

    def networks_with(self, networks: Networks, policy: Array) -> Networks:
        return networks._replace(actor=Trainee.of(policy), target_actor=policy.copy())

    def learn(
        self, networks: Networks, batch: Batch, noise: Array, shown: Batch | None
    ) -> tuple[Networks, dict[str, Array]]:
        s, (inputs, next_inputs) = self.settings, self.inputs(batch)
        # Noise on the target's action keeps the actor from exploiting a narrow peak of the critic.
        noise = (s.target_policy_noise * noise).clip(-s.target_noise_clip, s.target_noise_clip)
        next_action = jnp.tanh(self.policy(self.policy.unpack(networks.target_actor), next_inputs))
        next_value = self.lower_q(
            networks.critics.target, next_inputs, (next_action + noise).clip(-1, 1)
        )
        online, metrics = self.train_critics(networks.critics.online, batch, inputs, next_value)

        def loss(params: list[Array]) -> Array:
            action = jnp.tanh(self.policy(params, inputs))
            gain = self.q_values(online.params, inputs, action)[0].mean()
            return self.guided(-gain, params, shown)

        def train_actor(
            actor: Trainee, target: Array, target_actor: Array, _: Array
        ) -> tuple[Array, ...]:
            value, gradient = jax.value_and_grad(loss)(self.policy.unpack(actor.params))
            actor, norm = actor.descend(
                gradient, s.learning_rate * self.cues.lr_factor * self.cues.acting, s.max_grad_norm
            )
            targets = optax.incremental_update(
                (online.params, actor.params), (target, target_actor), s.tau
            )
            return actor, *targets, jnp.stack([value, norm])

        delayed = networks.actor, networks.critics.target, networks.target_actor, networks.latest
        due = online.adam.count % s.policy_delay == 0
        actor, target, target_actor, latest = jax.lax.cond(
            due, train_actor, lambda *same: same, *delayed
        )
        metrics |= {"policy_loss": latest[0], "actor_grad_norm": latest[1]}
        return Networks(actor, Critics(online, target), target_actor, latest), metrics
