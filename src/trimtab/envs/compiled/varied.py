"""A compiled environment whose arguments are drawn for each episode, with noise and delay added."""

from collections.abc import Callable
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np

from trimtab.arrays import Array, Tree
from trimtab.envs import disturbances, spaces
from trimtab.envs.actions import ActionCodec
from trimtab.envs.compiled.protocol import CompiledEnv
from trimtab.envs.compiled.stepwise import Regular
from trimtab.envs.disturbances import DELAY, NOISE, Noise
from trimtab.envs.ranges import Range
from trimtab.envs.varied import takes


class State(NamedTuple):
    inner: Tree
    drawn: dict[str, Array]
    seen: Tree  # the observation, if it is noisy
    waiting: list[Array]  # for each field of the action: the latest ones, newest first
    age: Array | None


class _Random:
    """The two draws that noise takes, as NumPy's generators name them."""

    def __init__(self, key: Array) -> None:
        self._key = key

    def _next(self) -> Array:
        self._key, key = jax.random.split(self._key)
        return key

    def standard_normal(self, size: int) -> Array:
        return jax.random.normal(self._next(), (size,), np.float32)

    def random(self, size: int) -> Array:
        return jax.random.uniform(self._next(), (size,), np.float32)


class CompiledVaried(CompiledEnv):
    """Drawn numbers go to `reconfigure`, or else to `rebuild`, which is then traced with them."""

    def __init__(
        self,
        env: CompiledEnv,
        varying: dict[str, Any],
        declared: tuple[Any, Any],
        rebuild: Callable[[dict[str, Any]], CompiledEnv] | None,
    ) -> None:
        self.env, self._varying = env, varying
        self.observation_space, self.action_space = declared
        self.max_episode_steps = env.max_episode_steps
        self._ranges = {name: span for name, span in varying.items() if isinstance(span, Range)}
        self.is_noisy = NOISE in varying
        self._own = [name for name in self._ranges if name not in (NOISE, DELAY)]
        has_own = type(env).reconfigure is not CompiledEnv.reconfigure
        self._reconfigures = has_own and takes(env.reconfigure, None, names=self._own)
        self._rebuild = None if self._reconfigures or not self._own else rebuild
        self._noise = Noise(spaces.describe(self.observation_space, "observation_space", True))
        self._actions = ActionCodec(spaces.describe(self.action_space, "action_space"), "any")
        delay = varying.get(DELAY, 0)
        self._longest = int(getattr(delay, "high", delay))
        noise = varying.get(NOISE, 0)
        self._levels = self._noise.levels(getattr(noise, "low", noise))

    @property
    def draws_pictures(self) -> bool:
        return self.env.draws_pictures

    def traces(self) -> bool:
        """Whether the environment can take these arguments as traced numbers."""
        if self._own and not (self._reconfigures or self._rebuild):
            return False

        def one_step(key: Array) -> Tree:
            action = self._actions.batch(jnp.zeros((1, self._actions.width), np.float32))
            state = self.step(self.reset(key), jax.tree.map(lambda x: x[0], action), key)[0]
            return self.observe(state), self.action_mask(state), self.info(state)

        try:
            jax.eval_shape(one_step, jax.random.key(0))
        except Exception:  # code that needs plain numbers fails in any number of ways
            return False
        return True

    def _inner(self, drawn: dict[str, Array]) -> CompiledEnv:
        own = {name: drawn[name] for name in self._own}
        return Regular(self._rebuild(own) if self._rebuild else self.env)

    def reset(self, key: Array) -> State:
        key, for_args, for_noise = jax.random.split(key, 3)
        shares = jax.random.uniform(for_args, (len(self._ranges),), np.float32)
        drawn = dict(zip(self._ranges, map(_drawn, self._ranges.values(), shares), strict=True))
        env = self._inner(drawn)
        inner = env.reset(key)
        if self._reconfigures and self._own:
            inner = env.reconfigure(inner, **{name: drawn[name] for name in self._own})
        waiting = [
            jnp.zeros((self._longest, *f.shape), np.int32 if f.is_integer else np.float32)
            for f in (self._actions.fields if self._longest else ())
        ]
        age = jnp.zeros((), np.int32) if self._longest else None
        return State(inner, drawn, self._seen(env, inner, drawn, for_noise), waiting, age)

    def _seen(self, env: CompiledEnv, inner: Tree, drawn: dict[str, Array], key: Array) -> Tree:
        if NOISE not in self._varying:
            return None
        levels = [drawn[NOISE]] * len(self._levels) if NOISE in drawn else self._levels
        return self._noise.added(jnp, env.observe(inner), levels, _Random(key))

    def step(self, state: State, action: Tree, key: Array) -> tuple[State, Array, Array]:
        env, for_noise = self._inner(state.drawn), None
        if NOISE in self._varying:
            key, for_noise = jax.random.split(key)
        if self._longest:
            state, action = self._delayed(state, action, env.action_mask(state.inner))
        inner, reward, terminated = env.step(state.inner, action, key)
        seen = self._seen(env, inner, state.drawn, for_noise)
        return state._replace(inner=inner, seen=seen), reward, terminated

    def _delayed(self, state: State, action: Tree, mask: Array | None) -> tuple[State, Tree]:
        assert state.age is not None
        codec, back = self._actions, jnp.minimum(state.drawn.get(DELAY, self._longest), state.age)
        queues = [
            jnp.concatenate([jnp.asarray(field.pick(action), queue.dtype)[None], queue])
            for field, queue in zip(codec.fields, state.waiting, strict=True)
        ]

        def taken(back: Array) -> Tree:
            return spaces.assemble(codec.description, (queue[back] for queue in queues))

        if mask is not None:
            back *= disturbances.is_legal(jnp, codec, taken(back), codec.widened(mask))
        waiting = [queue[:-1] for queue in queues]
        return state._replace(waiting=waiting, age=state.age + 1), taken(back)

    def observe(self, state: State) -> Tree:
        return self._inner(state.drawn).observe(state.inner) if state.seen is None else state.seen

    def action_mask(self, state: State) -> Array | None:
        return self._inner(state.drawn).action_mask(state.inner)

    def info(self, state: State) -> dict[str, Array]:
        return self._inner(state.drawn).info(state.inner)

    def render(self, state: State) -> Array | None:
        own = {name: state.drawn[name].item() for name in self._own}
        return (self._rebuild(own) if self._rebuild else self.env).render(state.inner)


def _drawn(span: Range, share: Array) -> Array:
    if not span.whole:
        return span.low + share * (span.high - span.low)
    steps = (share * float(span.high - span.low + 1)).astype(np.int32)
    return jnp.minimum(span.low + steps, span.high)
