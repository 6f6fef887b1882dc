"""What SAC and TD3 share: an actor, and two critics of which the lower one counts."""

from functools import cached_property
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np

from trimtab.algorithms.off_policy import OffPolicy, State
from trimtab.algorithms.optimiser import Trainee
from trimtab.algorithms.replay import Batch
from trimtab.arrays import Array, Tree
from trimtab.envs.segment import Columns
from trimtab.nets.network import Network
from trimtab.nets.scaling import Inputs
from trimtab.settings.schema import SACSettings, TD3Settings


class Critics(NamedTuple):
    """Each holds both critics' parameters, one after the other."""

    online: Trainee
    target: Array


class TwinCritics(OffPolicy):
    settings: SACSettings | TD3Settings

    @cached_property
    def policy(self) -> Network:
        assert isinstance(self.actor.network, Network)
        return self.actor.network

    @cached_property
    def critic(self) -> Network:
        s = self.settings
        hidden = s.net_arch if s.critic_net_arch is None else s.critic_net_arch
        return self.actor.plan(hidden, 1, extra_inputs=self.interface.actions.width)

    def init_actor_and_critics(self, rng: np.random.Generator) -> tuple[Trainee, Critics]:
        actor = self.policy.init(rng, orthogonal=False, output_gain=0.1)
        pair = np.concatenate(
            [self.critic.init(rng, orthogonal=False, output_gain=1) for _ in "ab"]
        )
        return Trainee.of(actor), Critics(Trainee.of(pair), pair.copy())

    def acting_params(self, state: State) -> Array:
        return state.networks.actor.params

    def inputs(self, batch: Batch | Columns) -> tuple[Inputs, Inputs]:
        features = self.actor.features
        return features(self.scaling, batch.frame), features(self.scaling, batch.next_frame)

    def _unpack(self, pair: Array) -> list[list[Array]]:
        size = self.critic.size
        return [self.critic.unpack(pair[:size]), self.critic.unpack(pair[size:])]

    def q_values(self, pair: Array, inputs: Inputs, action: Array) -> list[Array]:
        return [self.critic(params, inputs, action)[:, 0] for params in self._unpack(pair)]

    def lower_q(self, pair: Array, inputs: Inputs, action: Array) -> Array:
        first, second = self.q_values(pair, inputs, action)
        return jnp.where(first < second, first, second)

    def train_critics(
        self, online: Trainee, batch: Batch, inputs: Inputs, next_value: Array
    ) -> tuple[Trainee, dict[str, Array]]:
        s, (target, clipped) = self.settings, self.target(batch, next_value)

        def loss(pair: list[list[Array]]) -> tuple[Array, Array]:
            first, second = (self.critic(params, inputs, batch.action)[:, 0] for params in pair)
            errors = (first - target) ** 2 + (second - target) ** 2
            return 0.5 * jnp.vdot(errors, batch.weight), first

        (value, q), gradient = jax.value_and_grad(loss, has_aux=True)(self._unpack(online.params))
        rate = s.critic_learning_rate * self.cues.lr_factor
        online, norm = online.descend(gradient, rate, s.max_grad_norm)
        return online, self.value_report(batch, value, q, target, clipped, norm)

    def rate(self, networks: Tree, steps: Columns) -> tuple[Array, Array]:
        (inputs, next_inputs), pair = self.inputs(steps), networks.critics.online.params
        outputs = self.policy(self.policy.unpack(networks.actor.params), next_inputs)
        best = self.actor.head.act(outputs, None, None, None, None)
        return self.lower_q(pair, inputs, steps.action), self.lower_q(pair, next_inputs, best)
