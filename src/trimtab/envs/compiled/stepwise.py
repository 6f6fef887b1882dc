"""The programs that let Python step a compiled environment."""

from collections.abc import Callable
from functools import lru_cache
from typing import Any

import jax
import numpy as np

from trimtab.arrays import Array, Tree
from trimtab.envs.compiled.protocol import CompiledEnv


def as_key(data: Array) -> Array:
    return jax.random.wrap_key_data(data, impl="threefry2x32")


@lru_cache(maxsize=8)
def _compiled(env: CompiledEnv) -> tuple[Any, Any]:
    def shown(state: Tree) -> tuple[Tree, dict[str, Array]]:
        mask = env.action_mask(state)
        return env.observe(state), env.info(state) | ({} if mask is None else {"action_mask": mask})

    def reset(key_data: Array) -> Tree:
        state = env.reset(as_key(key_data))
        return state, shown(state)

    def step(state: Tree, action: Tree, key_data: Array) -> Tree:
        state, reward, terminated = env.step(state, action, as_key(key_data))
        return state, (*shown(state), reward, terminated)

    return jax.jit(reset), jax.jit(step)


def programs(env: CompiledEnv) -> list[Callable[..., Tree]]:
    """`reset` and `step`. Each returns the state as it is, and the rest as NumPy arrays."""

    def on_host(program: Any) -> Callable[..., Tree]:
        def call(*args: Any) -> Tree:
            state, rest = program(*args)
            return state, jax.tree.map(np.asarray, rest)

        return call

    return [on_host(program) for program in _compiled(env)]
