"""A user's compiled environment in a regular form, and programs that let Python step it."""

from collections.abc import Callable, Mapping
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

from trimtab.arrays import Array, Tree
from trimtab.envs.compiled.protocol import CompiledEnv
from trimtab.envs.faults import BadValue


def as_key(data: Array) -> Array:
    return jax.random.wrap_key_data(data, impl="threefry2x32")


class Regular(CompiledEnv):
    """Programs are cached by this wrapper, so they follow any change to the user's object."""

    def __init__(self, env: CompiledEnv) -> None:
        self._env, self.max_episode_steps = env, env.max_episode_steps

    def reset(self, key: Array) -> Tree:
        # A weak type, from a bare Python number, would change at the first step.
        return jax.tree.map(
            lambda x: jnp.asarray(x).astype(jnp.asarray(x).dtype), self._env.reset(key)
        )

    def step(self, state: Tree, action: Tree, key: Array) -> tuple[Tree, Array, Array]:
        following, reward, terminated = self._env.step(state, action, key)
        return _like(state, following), jnp.asarray(reward), jnp.asarray(terminated)

    def reconfigure(self, state: Tree, **args: Any) -> Tree:
        return _like(state, self._env.reconfigure(state, **args))

    def observe(self, state: Tree) -> Tree:
        return self._env.observe(state)

    def action_mask(self, state: Tree) -> Array | None:
        mask: Any = self._env.action_mask(state)
        if isinstance(mask, Mapping):
            mask = [mask.get(key) for key in self._env.action_space]  # type: ignore[attr-defined]
        return (
            None if mask is None else jnp.concatenate(list(map(jnp.ravel, jax.tree.leaves(mask))))
        )

    def info(self, state: Tree) -> dict[str, Array]:
        return {
            jax.tree_util.keystr(path, simple=True, separator="/"): jnp.reshape(value, ())
            for path, value in jax.tree.leaves_with_path(self._env.info(state))
            if jnp.size(value) == 1
        }


def _like(state: Tree, following: Tree) -> Tree:
    before, after = (jax.tree.map(jnp.shape, each) for each in (state, following))
    if before != after:
        raise BadValue("the state", f"has the shapes {after}, but reset() gave {before}")
    return jax.tree.map(lambda new, old: jnp.asarray(new).astype(old.dtype), following, state)


def programs(env: CompiledEnv) -> list[Callable[..., Tree]]:
    """`reset` and `step`. Each returns the state as it is, and the rest as NumPy arrays."""

    def shown(state: Tree) -> tuple[Tree, dict[str, Array]]:
        mask = env.action_mask(state)
        return env.observe(state), env.info(state) | ({} if mask is None else {"action_mask": mask})

    def reset(key_data: Array) -> Tree:
        state = env.reset(as_key(key_data))
        return state, shown(state)

    def step(state: Tree, action: Tree, key_data: Array) -> Tree:
        state, reward, terminated = env.step(state, action, as_key(key_data))
        return state, (*shown(state), reward, terminated)

    def on_host(program: Any) -> Callable[..., Tree]:
        def call(*args: Any) -> Tree:
            state, rest = program(*args)
            return state, jax.tree.map(np.asarray, rest)

        return call

    return [on_host(jax.jit(function)) for function in (reset, step)]
