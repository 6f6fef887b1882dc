"""What DQN, SAC and TD3 share: store each segment, then take gradient steps on replayed batches."""

from abc import abstractmethod
from functools import cached_property
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np

from trimtab.algorithms import formulas, guidance
from trimtab.algorithms.learner import Context, Cues, Learner, Report
from trimtab.algorithms.replay import Batch, Buffer, Replay
from trimtab.arrays import Array, Tree
from trimtab.envs.segment import Columns, Segment
from trimtab.settings.schema import OffPolicySettings

MAX_DRAWS = 2_000_000


class State(NamedTuple):
    networks: Tree
    buffer: Buffer


class OffPolicy(Learner):
    settings: OffPolicySettings
    value_metrics = ("value_loss", "td_error", "q_mean", "value_clip_fraction", "critic_grad_norm")

    @abstractmethod
    def init_networks(self, rng: np.random.Generator) -> Tree: ...

    @abstractmethod
    def learn(
        self, networks: Tree, batch: Batch, noise: Array, shown: Batch | None
    ) -> tuple[Tree, dict[str, Array]]:
        """One gradient step. `shown` holds demonstrations, if there are any."""

    @abstractmethod
    def networks_with(self, networks: Tree, policy: Array) -> Tree: ...

    def with_policy(self, state: State, params: Array) -> State:
        return state._replace(networks=self.networks_with(state.networks, params))

    def guided(self, loss: Array, params: list[Array], shown: Batch | None) -> Array:
        """The policy's loss with the cloning term."""
        if shown is None:
            return loss
        return loss + self.cues.cloning * guidance.distance(self.actor, params, self.scaling, shown)

    @abstractmethod
    def rate(self, networks: Tree, steps: Columns) -> tuple[Array, Array]:
        """The value of each action taken, and of the best action in each next frame."""

    def before_learning(self, networks: Tree) -> Tree:
        return networks

    @property
    def noise_shape(self) -> tuple[int, ...] | None:
        """Of the standard normal numbers that one gradient step takes."""
        return None

    @property
    def segment_length(self) -> int:
        return self.settings.train_freq

    @property
    def batch_size(self) -> int:
        return self.settings.batch_size

    @property
    def gradient_steps(self) -> int:
        wanted = self.settings.gradient_steps
        return self.segment_size if wanted == -1 else wanted

    @property
    def segments_per_round(self) -> int:
        each = max(self.gradient_steps, 1) * self.settings.batch_size
        return max(1, min(super().segments_per_round, MAX_DRAWS // each))

    @property
    def buffer_size(self) -> int:
        return self.settings.buffer_size

    @cached_property
    def replay(self) -> Replay:
        return Replay(self.interface, self.settings.n_envs, self.segment_size, self.buffer_size)

    def init(self, rng: np.random.Generator) -> State:
        return State(self.init_networks(rng), self.replay.blank())

    def schedule(self, step: Array, progress: Array) -> Cues:
        starts = self.settings.learning_starts
        cues = super().schedule(step, progress)
        at_random = (step < starts) & (not self.has_policy)
        return cues._replace(explore=at_random, learning=step + self.segment_size > starts)

    def draws(self, rng: np.random.Generator, segments: int) -> tuple[Array, Array | None]:
        shape = segments, max(self.gradient_steps, 1)
        picks = rng.integers(2**31, size=(*shape, self.settings.batch_size), dtype=np.int32)
        if self.noise_shape is None:
            return picks, None
        return picks, rng.standard_normal((*shape, *self.noise_shape), np.float32)

    def update(
        self, context: Context, state: State, segment: Segment, draws: Tree
    ) -> tuple[State, Report]:
        return self.run(OffPolicy._update, context, state, segment, draws)  # type: ignore[no-any-return]

    def _update(self, state: State, segment: Segment, draws: Tree) -> tuple[State, Report]:
        buffer = self.replay.add(state.buffer, segment)

        def step(index: Array, carry: tuple[Tree, Array]) -> tuple[Tree, Array]:
            picks, noise = jax.tree.map(lambda x: x[index if len(x) > 1 else 0], draws)
            s, shown = self.settings, None
            batch = self.replay.sample(buffer, picks, s, s.n_steps)
            if self.guidance:
                shown = self.guidance.sample(self.interface, picks, s, s.n_steps)
                batch = self.guidance.mixed(batch, shown, s.demo_share)
            networks, metrics = self.learn(
                carry[0], batch._replace(reward=batch.reward / self.cues.reward_size), noise, shown
            )
            return networks, carry[1] + self.totals(1, metrics)

        count = self.cues.learning.astype(np.int32) * self.gradient_steps
        start = self.before_learning(state.networks), self.empty_report().totals
        networks, totals = jax.lax.fori_loop(0, count, step, start)
        return State(networks, buffer), Report(totals)

    def values(self, context: Context, state: State, segment: Segment) -> tuple[Array, Array]:
        bound = self.at(context)
        taken, best = bound.rate(state.networks, Columns.of(self.interface, segment))
        return taken * bound.cues.reward_size, best * bound.cues.reward_size

    def target(self, batch: Batch, next_value: Array) -> tuple[Array, Array]:
        """What a value should be, and whether the clamp cut it."""
        bound = self.settings.value_target_clip
        target = batch.reward + batch.discount * next_value
        return formulas.clamp(target, None if bound is None else bound / self.cues.reward_size)

    def value_report(
        self, batch: Batch, loss: Array, value: Array, target: Array, clipped: Array, norm: Array
    ) -> dict[str, Array]:
        """Errors and values are reported in units of the reward."""
        unit = self.cues.reward_size
        means = jnp.stack([jnp.abs(target - value) * unit, value * unit, clipped]) @ batch.weight
        return dict(zip(self.value_metrics, (loss, *means, norm), strict=True))
