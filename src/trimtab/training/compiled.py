"""The collector for environments written in JAX."""

from collections.abc import Callable
from functools import lru_cache, partial
from typing import Any

import jax
import numpy as np

from trimtab import compiling, seeds
from trimtab.algorithms.learner import Context, Learner
from trimtab.algorithms.off_policy import OffPolicy
from trimtab.arrays import Array, Tree, all_finite, zeros_in_line
from trimtab.envs.compiled.protocol import CompiledEnv
from trimtab.envs.faults import BadValue, Fault
from trimtab.envs.segment import Columns, Segment
from trimtab.envs.steering import Steering
from trimtab.native import helper
from trimtab.nets.actor import NOT_FINITE, Diverged, Weights
from trimtab.training import trees
from trimtab.training.collector import Gathered, Round, learner_programs
from trimtab.training.episodes import Played
from trimtab.training.simulation import Running, Simulation

LONGEST_ROUND = 32_768  # steps


@lru_cache(maxsize=32)
def _program(simulation: Simulation, method: str) -> Callable[..., Any]:
    return simulation.jit(
        getattr(simulation, method),
        light=method == "begin",
        one_kernel=method == "collect" and simulation.is_tiny,
    )


@lru_cache(maxsize=16)
def _round_program(simulation: Simulation, learner: Learner) -> Callable[..., Any]:
    """Collecting and learning in turn, as one program."""

    def run_round(carry: Tree, work: Round, limit: Array) -> Tree:
        def one(index: Array, carry: Tree) -> Tree:
            state, now, report, kept = carry
            rows = work.numbers, work.noise, work.keys, work.draws
            numbers, noise, keys, draws = jax.tree.map(lambda x: x[index], rows)
            weights = Weights(learner.acting_params(state), work.scaling)
            now, gathered = simulation.collect(now, weights, noise, keys, numbers, limit)
            context, segment = Context(numbers, work.scaling, work.guidance), gathered[0]
            if simulation.steering:
                traced = learner.at(context).settings
                segment = simulation.steering.taught(
                    learner.interface, segment, gathered[2], traced
                )
            state, new = learner.update(context, state, segment, draws)
            put = partial(jax.lax.dynamic_update_index_in_dim, index=index, axis=0)
            kept = jax.tree.map(lambda whole, part: put(whole, part), kept, gathered)
            return state, now, new._replace(totals=report.totals + new.totals), kept

        state, now, _, kept = carry
        return jax.lax.fori_loop(0, work.segments, one, (state, now, learner.empty_report(), kept))

    return simulation.jit(run_round, learner.identity, donate=(0,))


def random_keys(rng: np.random.Generator, *shape: int) -> Array:
    return rng.bit_generator.random_raw(int(np.prod(shape))).view(np.uint32).reshape(*shape, 2)


class Compiled:
    EPISODES = 32  # in each evaluation

    def __init__(
        self, learner: Learner, env: CompiledEnv, limit: int, seed: int, steering: Steering | None
    ) -> None:
        self._learner, self._steering = learner, steering
        shape = learner.actor, learner.settings.n_envs
        self._simulation = Simulation(env, *shape, steering, learner.is_native)
        limit = min(limit, env.max_episode_steps or limit)  # as when Python steps it
        self._limit, self._n_envs = np.int32(limit), learner.settings.n_envs
        self._seed = seed
        self._is_fused = self._simulation.is_native or not learner.drives_itself
        self._carry: Tree = (None,)
        self.most_segments = learner.segments_per_round
        if self._simulation.is_native and not isinstance(learner, OffPolicy):
            self.most_segments = max(self.most_segments, LONGEST_ROUND // learner.segment_size)

    def _begun(self, batch: int) -> tuple[Running, tuple[Running, Array]]:
        """Episodes to train on, and trial ones with their keys: one program does both."""
        rng, n = seeds.generator(self._seed, seeds.Purpose.SELECTION, 1 + batch), self._n_envs
        begun = trees.on_host(
            _program(self._simulation, "begin")(random_keys(rng, n + self.EPISODES))
        )
        trials = jax.tree.map(lambda x: x[n:], begun), random_keys(rng, self.EPISODES)
        return jax.tree.map(lambda x: x[:n], begun), trials

    def begin(self, saved: dict[str, Array] | None, returns: Array) -> bool:
        self._now, self._trials = self._begun(0)
        if saved is not None:
            self._now = trees.restored(self._now, saved)
        return True

    def saved(self) -> dict[str, Array]:
        return trees.named(self._now)

    def programs(self, state: Tree, work: Round) -> list[Any]:
        learner, simulation = self._learner, self._simulation
        weights = Weights(learner.acting_params(state), work.scaling)
        trial = (
            _program(simulation, "evaluate"),
            weights,
            *self._trials,
            self._limit,
        )
        if self._is_fused:
            return [(_round_program(simulation, learner), *self._round_inputs(state, work)), trial]
        collect = _program(simulation, "collect"), self._now, *self._rollout_inputs(state, work)
        return [*learner_programs(learner, state, work), collect, trial]

    def _round_inputs(self, state: Tree, work: Round) -> tuple[Tree, Round, Array]:
        """With room for the longest round, so that one program serves all."""
        learner, rows = self._learner, self.most_segments
        infos = jax.eval_shape(jax.vmap(self._simulation.env.info), self._now.state)
        levels = np.zeros((0, 2, 2), np.float32) if self._steering else None
        kept = jax.tree.map(
            lambda x: np.zeros((rows, learner.segment_length, self._n_envs, *x.shape[1:]), x.dtype),
            (Segment.blank(learner.interface, 0), infos, levels),
        )
        staged = work.with_rows(lambda x: zeros_in_line((rows, *x.shape[1:]), x.dtype))
        scalars = compiling.at_hand({"segments": work.segments, "scaling": work.scaling})
        carry = state, self._now, learner.empty_report(), kept
        return carry, staged._replace(**scalars), self._limit

    def _fused_round(self, state: Tree, work: Round) -> Tree:
        if state is not self._carry[0]:
            inputs = _, self._staged, _ = self._round_inputs(state, work)
            self._again = compiling.bound(_round_program(self._simulation, self._learner), *inputs)
        staged = self._staged
        staged.segments[...], staged.scaling[...] = work.segments, work.scaling  # type: ignore[index]
        for whole, part in zip(staged.rows(), work.rows(), strict=True):
            whole[: len(part)] = part
        self._carry = state, self._now, report, kept = jax.block_until_ready(self._again())
        in_a_row = jax.tree.map(lambda x: np.asarray(x).reshape(-1, *x.shape[2:]), kept)
        return state, report, in_a_row

    def _rollout_inputs(self, state: Tree, work: Round) -> tuple[Any, ...]:
        assert work.keys is not None
        weights = Weights(self._learner.acting_params(state), work.scaling)
        return weights, work.noise[0], work.keys[0], work.numbers[0], self._limit

    def anticipate(self, state: Tree, work: Round) -> None:
        """The rollout runs while the loop does its bookkeeping."""
        if not self._is_fused:
            inputs = self._rollout_inputs(state, work)
            collect = _program(self._simulation, "collect")
            self._ahead = helper.meanwhile(
                lambda now: collect(now, *self._learner.at_hand(inputs)), self._now
            )

    def run(self, state: Tree, work: Round) -> tuple[Tree, Gathered]:
        learner = self._learner
        if self._is_fused:
            state, report, (segment, infos, levels) = self._fused_round(state, work)
        else:
            context, draws = learner.at_hand((work.context(), work.draws[0]))
            self._now, (segment, infos, levels) = self._ahead.result()
            given = segment
            if self._steering:
                given = learner.at_hand(self._taught(trees.on_host(segment), np.asarray(levels)))
            state, report = learner.update(context, state, given, draws)
        length = work.segments * learner.segment_length
        segment = Segment(*(x if x is None else np.asarray(x)[:length] for x in segment))
        steps = Columns.of(learner.interface, segment)
        if not all_finite(segment.table):
            self._blame(steps)
        masks = learner.interface.mask(steps.frame)
        if masks is not None and not learner.interface.actions.has_legal_action(masks).all():
            raise Fault("the compiled environment's action mask allows no action in mid-episode")
        finals = {
            key: np.asarray(x)[:length][steps.ended].astype(float) for key, x in infos.items()
        }
        taught = self._taught(segment, np.asarray(levels)[:length]) if self._steering else None
        if taught and not all_finite(taught.table):
            raise Fault("the potential is not finite (NaN or infinity) for some observation")
        return state, Gathered(segment, finals, report, taught)

    def _taught(self, segment: Segment, levels: Array) -> Segment:
        assert self._steering is not None
        learner = self._learner
        return self._steering.taught(learner.interface, segment, levels, learner.settings)

    def _blame(self, steps: Columns) -> None:
        """Say whether the environment or the policy first left the finite numbers."""
        table = steps.packed().table
        time, index = np.argwhere(~np.isfinite(table).all(axis=-1))[0]
        codec, history = self._learner.interface.observations, self._learner.interface.history
        newest = self._learner.interface.n_values // history * (history - 1)
        try:
            codec.check(steps.frame.vector[time, index, newest:][: codec.width], ranges=False)
            if not all_finite(steps.action[time, index]):
                raise Diverged(NOT_FINITE)
            codec.check(steps.next_frame.vector[time, index, newest:][: codec.width], ranges=False)
            raise BadValue.not_finite("the reward", steps.reward[time, index])
        except BadValue as error:
            hint = "With --set compiled=false, such a fault comes with its seed and actions"
            problem = f"in the compiled environment, {error}. {hint}"
            raise Fault(problem, steps_into_segment=int(time + 1) * self._n_envs) from None

    def evaluate(self, weights: Weights, batch: int) -> Played:
        trials = self._begun(batch)[1] if batch else self._trials
        program = _program(self._simulation, "evaluate")
        returns, lengths, reached = program(weights, *trials, self._limit)
        played = Played(np.asarray(returns).tolist(), np.asarray(lengths).tolist())
        if self._steering and (objective := self._steering.objective):
            played.infos = [{objective.key: value} for value in np.asarray(reached).tolist()]
        return played
