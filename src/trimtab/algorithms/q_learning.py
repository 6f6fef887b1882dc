"""Tabular Q-learning (Watkins and Dayan 1992)."""

from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np

from trimtab.algorithms import formulas
from trimtab.algorithms.learner import Context, Cues, Learner, Report, learned_reward
from trimtab.arrays import Array, Tree
from trimtab.envs.segment import Columns, Segment
from trimtab.nets.heads import FORBIDDEN, Greedy
from trimtab.nets.table import Table
from trimtab.settings.schema import QLearningSettings


class State(NamedTuple):
    q: Array
    tried: Array


class QLearning(Learner):
    settings: QLearningSettings
    metrics = ("td_error", "q_mean")

    def head(self) -> Greedy:
        return Greedy(self.interface.actions.choices)

    @property
    def table(self) -> Table:
        assert isinstance(self.actor.network, Table)
        return self.actor.network

    @property
    def segment_length(self) -> int:
        return self.settings.train_freq

    def init(self, rng: np.random.Generator) -> State:
        return State(np.zeros(self.table.size, np.float32), np.zeros(self.table.size, bool))

    def acting_params(self, state: State) -> Array:
        return state.q

    def deployed_params(self, state: State) -> Array:
        # An untried action's 0 is no estimate, and would beat every honest negative one.
        return np.where(state.tried, state.q, np.float32(FORBIDDEN))

    def schedule(self, step: Array, progress: Array) -> Cues:
        explore = formulas.epsilon(self.settings, progress)
        return super().schedule(step, progress)._replace(explore=explore)

    def update(
        self, context: Context, state: State, segment: Segment, draws: Tree
    ) -> tuple[State, Report]:
        return self.run(QLearning._update, context, state, segment)  # type: ignore[no-any-return]

    def _cell(self, steps: Columns) -> Array:
        return self.table.row(steps.frame.vector) * self.table.outputs + self.head().index(
            steps.action
        )

    def _best_next(self, q: Array, steps: Columns) -> Array:
        following = self.table.unpack(q)[0][self.table.row(steps.next_frame.vector)]
        return self.head().legal(following, self.interface.mask(steps.next_frame)).max(axis=-1)

    def _update(self, state: State, segment: Segment) -> tuple[State, Report]:
        s, rate = self.settings, self.settings.learning_rate * self.cues.lr_factor
        steps = Columns.of(
            self.interface, Segment(segment.table.reshape(self.segment_size, -1), None, None)
        )

        # One transition at a time, so that two visits to a cell both count.
        def learn(q: Array, step: Columns) -> tuple[Array, tuple[Array, Array]]:
            future = jnp.where(step.terminated, 0, s.gamma * self._best_next(q, step))
            value = q[self._cell(step)]
            error = step.real * (learned_reward(s, step.reward) + future - value)
            return q.at[self._cell(step)].set(value + rate * error), (jnp.abs(error), value)

        q, (errors, values) = jax.lax.scan(learn, state.q, steps)
        tried = state.tried.at[self._cell(steps)].max(steps.real > 0)
        totals = jnp.stack([steps.real, errors, values * steps.real]).sum(axis=1)
        return State(q, tried), Report(totals)

    def values(self, context: Context, state: State, segment: Segment) -> tuple[Array, Array]:
        steps = Columns.of(self.interface, segment)
        return state.q[self._cell(steps)], self._best_next(state.q, steps)
