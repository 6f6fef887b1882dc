"""The collector for environments written in JAX."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property, lru_cache
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np

from trimtab import compiling, seeds
from trimtab.algorithms.learner import Context, Learner
from trimtab.arrays import Array, Tree, all_finite
from trimtab.envs.compiled import classic
from trimtab.envs.compiled.protocol import CompiledEnv
from trimtab.envs.compiled.stepwise import Regular, as_key
from trimtab.envs.compiled.varied import CompiledVaried
from trimtab.envs.faults import BadValue, Fault
from trimtab.envs.interface import Frame
from trimtab.envs.segment import Columns, Segment
from trimtab.envs.steering import Steering
from trimtab.native import helper
from trimtab.nets.actor import NOT_FINITE, Actor, Diverged, Weights
from trimtab.nets.network import Network
from trimtab.training import trees
from trimtab.training.collector import Gathered, Round, learner_programs
from trimtab.training.episodes import Played


class Running(NamedTuple):
    """A batch of episodes in progress."""

    state: Tree
    frame: Frame
    age: Array


@dataclass(frozen=True)
class Simulation:
    """A compiled environment, batched, as one policy sees it. Its methods are all traced."""

    env: CompiledEnv
    actor: Actor
    n_envs: int
    steering: Steering | None = None
    small: bool = False  # the learner is native

    @cached_property
    def _inner(self) -> CompiledEnv:
        return self.env.env if isinstance(self.env, CompiledVaried) else self.env

    def jit(self, function: Callable[..., Any], *about: Any, **options: Any) -> Callable[..., Any]:
        """Users' own code is left to XLA. Only a classic task is told apart by its `repr`."""
        ours = type(self._inner).__module__.startswith("trimtab.") and not self.steering
        ours &= not isinstance(self._inner, Regular)
        is_classic = type(self.env).__module__ == classic.__name__
        identity = (function.__qualname__, self, about) if is_classic else None
        return compiling.jit(function, native=self.small and ours, identity=identity, **options)

    @cached_property
    def is_tiny(self) -> bool:
        """Whether a step is so little arithmetic that the cost of each operation dominates."""
        network = self.actor.network
        if type(self._inner).__module__ != classic.__name__ or not isinstance(network, Network):
            return False
        widest = max(max(layer.weight_shape) for layer in network.layers)
        return self.n_envs <= 32 and widest <= 128 and not network.torso

    def _seen(self, state: Tree) -> Frame:
        interface = self.actor.interface
        values, pixels = interface.observations.trace(jnp, self.env.observe(state))
        if interface.masked:
            mask = self.env.action_mask(state)
            mask = (
                jnp.ones(interface.actions.n_options)
                if mask is None
                else interface.actions.widened(mask)
            )
            values = jnp.concatenate([values, mask], dtype=np.float32)
        return Frame(values, pixels)

    def _levels(self, state: Tree) -> Array:
        assert self.steering is not None
        return self.steering.traced_levels(jnp, self.env.observe(state), self.env.info(state))

    def _acting(self, weights: Weights) -> Callable[..., Array]:
        params = self.actor.network.unpack(weights.params)
        return lambda *inputs: self.actor.act(params, weights.scaling, *inputs)[0]

    def begin(self, keys: Array) -> Running:
        state = jax.vmap(self.env.reset)(as_key(keys))
        frame = self.actor.interface.begin(jax.vmap(self._seen)(state))
        return Running(state, frame, jnp.zeros(len(keys), np.int32))

    def step(
        self, now: Running, action: Array, keys: Array, limit: Array
    ) -> tuple[Running, Columns]:
        interface, age = self.actor.interface, now.age + 1
        taken = interface.actions.batch(action)
        state, reward, terminated = jax.vmap(self.env.step)(now.state, taken, as_key(keys))
        reward, terminated = reward.reshape(-1).astype(np.float32), terminated.reshape(-1) != 0
        seen = jax.vmap(self._seen)(state)
        if interface.masked:  # an episode may end because no action is left
            width = interface.observations.width
            stuck = ~(seen.vector[:, width:] > 0).any(axis=1) & (terminated | (age >= limit))
            seen = seen._replace(vector=seen.vector.at[:, width:].max(stuck[:, None] * 1.0))
        frame = interface.advance(now.frame, action, seen)
        flags = terminated, (age >= limit) & ~terminated, now.age == 0, jnp.ones_like(reward)
        return Running(state, frame, age), Columns(now.frame, frame, action, reward, *flags)

    def collect(
        self,
        now: Running,
        weights: Weights,
        noise: Array,
        keys: Array,
        numbers: Array,
        limit: Array,
    ) -> tuple[Running, tuple[Segment, dict[str, Array], Array | None]]:
        """Gives each step, with the info and the levels that go with it."""
        act = self._acting(weights)

        def restarted(now: Running, ended: Array, keys: Array) -> Running:
            def pick(new: Array, old: Array) -> Array:
                return jnp.where(ended.reshape(-1, *[1] * (old.ndim - 1)), new, old)

            return jax.tree.map(pick, self.begin(keys), now)  # type: ignore[no-any-return]

        def one(now: Running, draws: tuple[Array, Array]) -> Tree:
            (noise, keys), before, levels = draws, now.state, None
            now, step = self.step(now, act(now.frame, noise, numbers[0]), keys[0], limit)
            info, ended = jax.vmap(self.env.info)(now.state), step.terminated | step.truncated
            if self.steering:
                levels = jnp.stack([jax.vmap(self._levels)(x) for x in (before, now.state)], 1)
            now = jax.lax.cond(ended.any(), restarted, lambda now, *_: now, now, ended, keys[1])
            return now, (step.packed(), info, levels)

        return jax.lax.scan(one, now, (noise, keys))

    def evaluate(
        self, weights: Weights, now: Running, keys: Array, limit: Array
    ) -> tuple[Array, Array, Array | None]:
        """The return and the length of each episode, and the objective if that is learned."""
        objective = self.steering and self.steering.objective
        act = self._acting(weights)

        def one(carry: Tree) -> Tree:
            now, alive, returns, lengths, reached = carry
            fresh = keys + now.age[:, None].astype(np.uint32) * np.arange(2, dtype=np.uint32)
            now, step = self.step(now, act(now.frame, None, None), fresh, limit)
            goes_on = alive & ~step.terminated & ~step.truncated
            if objective:
                info = jax.vmap(self.env.info)(now.state)
                reached = jnp.where(alive, info[objective.key].astype(np.float32), reached)
            returns += jnp.where(alive, step.reward, 0)
            return now, goes_on, returns, lengths + alive, reached

        n = len(keys)
        start = now, jnp.ones(n, bool), jnp.zeros(n), jnp.zeros(n, np.int32)
        reached = jnp.zeros(n) if objective else None
        return jax.lax.while_loop(lambda carry: carry[1].any(), one, (*start, reached))[2:]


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

    def run_round(state: Tree, now: Running, work: Round, limit: Array) -> Tree:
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
            kept = jax.tree.map(lambda whole, part: whole.at[index].set(part), kept, gathered)
            return state, now, new._replace(totals=report.totals + new.totals), kept

        shape = work.noise.shape[:3]
        infos = jax.eval_shape(jax.vmap(simulation.env.info), now.state)
        levels = np.zeros((0, 2, 2), np.float32) if simulation.steering else None
        blank = Segment.blank(learner.interface, 0), infos, levels
        kept = jax.tree.map(lambda x: jnp.zeros((*shape, *x.shape[1:]), x.dtype), blank)
        state, now, report, kept = jax.lax.fori_loop(
            0, work.segments, one, (state, now, learner.empty_report(), kept)
        )
        return state, now, report, jax.tree.map(lambda x: x.reshape(-1, *x.shape[2:]), kept)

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
        if not learner.drives_itself:
            return [
                (_round_program(simulation, learner), state, self._now, work, self._limit),
                trial,
            ]
        collect = _program(simulation, "collect"), self._now, *self._rollout_inputs(state, work)
        return [*learner_programs(learner, state, work), collect, trial]

    def _rollout_inputs(self, state: Tree, work: Round) -> tuple[Any, ...]:
        assert work.keys is not None
        weights = Weights(self._learner.acting_params(state), work.scaling)
        return weights, work.noise[0], work.keys[0], work.numbers[0], self._limit

    def anticipate(self, state: Tree, work: Round) -> None:
        """The rollout runs while the loop does its bookkeeping."""
        if self._learner.drives_itself:
            inputs = self._rollout_inputs(state, work)
            collect = _program(self._simulation, "collect")
            self._ahead = helper.meanwhile(
                lambda now: collect(now, *self._learner.at_hand(inputs)), self._now
            )

    def run(self, state: Tree, work: Round) -> tuple[Tree, Gathered]:
        learner = self._learner
        if learner.drives_itself:
            context, draws = learner.at_hand((work.context(), work.draws[0]))
            self._now, (segment, infos, levels) = self._ahead.result()
            given = segment
            if self._steering:
                given = learner.at_hand(self._taught(trees.on_host(segment), np.asarray(levels)))
            state, report = learner.update(context, state, given, draws)
        else:
            run_round = _round_program(self._simulation, learner)
            state, self._now, report, (segment, infos, levels) = run_round(
                state, self._now, learner.at_hand(work), self._limit
            )
        length = work.segments * learner.segment_length
        segment = Segment(*(x if x is None else np.asarray(x)[:length] for x in segment))
        steps = Columns.of(learner.interface, segment)
        if not all_finite(segment.table):
            self._blame(steps)
        masks = learner.interface.mask(steps.frame)
        if masks is not None and not learner.interface.actions.has_legal_action(masks).all():
            raise Fault("the compiled environment's action mask allows no action in mid-episode")
        finals = {key: np.asarray(x, float)[:length][steps.ended] for key, x in infos.items()}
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
