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

HINT = 1e-6  # below any value that matters
MOST_SWEEPS = 2000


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

    def with_policy(self, state: State, params: Array) -> State:
        tried = params > FORBIDDEN
        return State(np.where(tried, params, np.float32(0)), tried)

    def primed(self, state: State, scaling: Array, shown: Columns, rewarded: bool) -> State:
        """A clone's table holds shares of visits, and no values.

        With rewards, value iteration over the demonstrated steps gives each one what the best
        demonstrated way on from it is worth. Without, the shares only break ties.
        """
        q, tried = np.asarray(state.q) * np.float32(HINT), np.asarray(state.tried)
        real = shown.real > 0
        if not (rewarded and real.any()):
            return State(q, tried)
        outcomes = self._cell(shown), self.table.row(shown.next_frame.vector), shown.terminated
        (cell, following, ends), way, count = np.unique(
            np.array(outcomes, np.int64)[:, real], return_inverse=True, return_counts=True, axis=1
        )
        reward = np.bincount(way.ravel(), learned_reward(self.settings, shown.reward[real])) / count
        cells, own = np.unique(cell, return_inverse=True)
        chance, rows = count / np.bincount(own, count)[own], cells // self.table.outputs
        states, starts = np.unique(rows, return_index=True)
        place = np.searchsorted(states, following).clip(max=len(states) - 1)
        discount = self.settings.gamma * ((states[place] == following) & (ends == 0))
        values: Array = np.zeros(len(cells))
        for _ in range(MOST_SWEEPS):
            best, before = np.maximum.reduceat(values, starts), values
            values = np.bincount(own, chance * (reward + discount * best[place]))
            if np.allclose(values, before, 1e-6, 0):
                break
        q[cells] = np.where(values == 0, q[cells], values)
        return State(q, tried)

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
