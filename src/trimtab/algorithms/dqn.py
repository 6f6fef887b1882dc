"""Deep Q-learning (Mnih et al. 2015), with Double DQN (van Hasselt et al. 2016)."""

from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
import optax

from trimtab.algorithms import formulas
from trimtab.algorithms.learner import Cues
from trimtab.algorithms.off_policy import OffPolicy, State
from trimtab.algorithms.optimiser import Trainee
from trimtab.algorithms.replay import Batch
from trimtab.arrays import Array
from trimtab.envs.interface import Frame
from trimtab.envs.segment import Columns
from trimtab.nets.heads import Greedy
from trimtab.nets.network import Network
from trimtab.settings.schema import DQNSettings


class Networks(NamedTuple):
    online: Trainee
    target: Array


class DQN(OffPolicy):
    settings: DQNSettings
    metrics = OffPolicy.value_metrics

    def head(self) -> Greedy:
        return Greedy(self.interface.actions.choices)

    @property
    def buffer_size(self) -> int:
        return self.settings.buffer_size if self.settings.replay else self.segment_size

    def init_networks(self, rng: np.random.Generator) -> Networks:
        assert isinstance(self.actor.network, Network)
        params = self.actor.network.init(rng, orthogonal=False, output_gain=1)
        return Networks(Trainee.of(params), params.copy())

    def acting_params(self, state: State) -> Array:
        return state.networks.online.params

    def networks_with(self, networks: Networks, policy: Array) -> Networks:
        return Networks(Trainee.of(policy), policy.copy())

    def schedule(self, step: Array, progress: Array) -> Cues:
        cues, every = super().schedule(step, progress), self.settings.target_update_interval
        return cues._replace(
            explore=np.maximum(cues.explore, formulas.epsilon(self.settings, progress)),
            sync_target=(step + self.segment_size) // every > step // every,
        )

    def before_learning(self, networks: Networks) -> Networks:
        share = self.settings.tau * self.cues.sync_target
        target = optax.incremental_update(networks.online.params, networks.target, share)
        return networks._replace(target=target)

    def _q(self, params: list[Array], frame: Frame) -> Array:
        return self.actor.outputs(params, self.scaling, frame)

    def _legal_q(self, flat: Array, frame: Frame) -> Array:
        q = self._q(self.actor.network.unpack(flat), frame)
        return self.head().legal(q, self.interface.mask(frame))

    def next_value(self, networks: Networks, frame: Frame) -> Array:
        s, online = self.settings, networks.online.params
        rated = self._legal_q(networks.target if s.target_network else online, frame)
        if not (s.double_q and s.target_network):
            return rated.max(axis=1)
        return _pick(rated, self._legal_q(online, frame).argmax(axis=1))

    def learn(
        self, networks: Networks, batch: Batch, noise: Array, shown: Batch | None
    ) -> tuple[Networks, dict[str, Array]]:
        s = self.settings
        target, clipped = self.target(batch, self.next_value(networks, batch.next_frame))

        def loss(params: list[Array]) -> tuple[Array, tuple[Array, Array]]:
            q = _pick(self._q(params, batch.frame), self.head().index(batch.action))
            value_loss = jnp.vdot(optax.huber_loss(q, target), batch.weight)
            return self.guided(value_loss, params, shown), (value_loss, q)

        params = self.actor.network.unpack(networks.online.params)
        gradient, (value, q) = jax.grad(loss, has_aux=True)(params)
        rate = s.learning_rate * self.cues.lr_factor
        online, norm = networks.online.descend(gradient, rate, s.max_grad_norm)
        return networks._replace(online=online), self.value_report(
            batch, value, q, target, clipped, norm
        )

    def rate(self, networks: Networks, steps: Columns) -> tuple[Array, Array]:
        online = networks.online.params
        taken = _pick(self._legal_q(online, steps.frame), self.head().index(steps.action))
        return taken, self._legal_q(online, steps.next_frame).max(axis=1)


def _pick(q: Array, index: Array) -> Array:
    # A sum over a mask, since the gradient of a gather is a slow scatter.
    return jnp.where(index[:, None] == np.arange(q.shape[1]), q, 0).sum(axis=1)
