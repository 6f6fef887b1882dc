"""A batch of episodes of a JAX environment, as functions to trace."""

from collections.abc import Callable
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np

from trimtab import compiling, devices
from trimtab.arrays import Array, Tree
from trimtab.envs.compiled import classic
from trimtab.envs.compiled.protocol import CompiledEnv
from trimtab.envs.compiled.stepwise import Regular, as_key
from trimtab.envs.compiled.varied import CompiledVaried
from trimtab.envs.interface import Frame
from trimtab.envs.segment import Columns, Segment
from trimtab.envs.steering import Steering
from trimtab.nets.actor import Actor, Weights
from trimtab.nets.network import Network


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
    beside_native: bool = False  # whether the learner is
    device: Any = field(default_factory=devices.current, repr=False)

    @cached_property
    def _inner(self) -> CompiledEnv:
        return self.env.env if isinstance(self.env, CompiledVaried) else self.env

    @cached_property
    def is_native(self) -> bool:
        """Users' own code is left to XLA, and so is added noise."""
        inner = self._inner
        ours = type(inner).__module__.startswith("trimtab.") and not isinstance(inner, Regular)
        noisy = isinstance(self.env, CompiledVaried) and self.env.is_noisy
        return self.beside_native and ours and not noisy and not self.steering

    def jit(self, function: Callable[..., Any], *about: Any, **options: Any) -> Callable[..., Any]:
        # The others hold tables, which their `repr` does not show.
        is_classic = type(self.env).__module__ == classic.__name__
        identity = (function.__qualname__, self, about) if is_classic else None
        return compiling.jit(function, native=self.is_native, identity=identity, **options)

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
