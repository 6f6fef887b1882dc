"""A task's dynamics, traced by JAX."""

from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

from trimtab.arrays import Array
from trimtab.envs.compiled.protocol import CompiledEnv
from trimtab.tasks.task import State, Task


class Twin(CompiledEnv):
    def __init__(self, task: Task) -> None:
        self.task, self.max_episode_steps = task, task._max_episode_steps
        self.observation_space, self.action_space = task.observation_space, task.action_space

    def reset(self, key: Array) -> State:
        return self.task.first_state(jnp, _draws(key, self.task.draws_at_start))

    def reconfigure(self, state: State, **args: Any) -> State:
        """A state fresh from `reset`, under other arguments, which may be traced."""
        for name in args.keys() - set(self.task.randomizable):
            raise TypeError(f"{name} is fixed once the task is compiled")
        return state | {"knobs": state["knobs"] | {k: jnp.float32(v) for k, v in args.items()}}

    def step(self, state: State, action: Array, key: Array) -> tuple[State, Array, Array]:
        state = state | self.task.advance(jnp, state, action, _draws(key, self.task.draws_per_step))
        return state, sum(state["terms"].values()), jnp.asarray(self.task.is_over(state))

    def observe(self, state: State) -> Array:
        return self.task.observe(jnp, state)

    def info(self, state: State) -> dict[str, Array]:
        terms = {f"reward_terms/{name}": value for name, value in state["terms"].items()}
        return self.task.outcome(state) | terms

    def render(self, state: State) -> Array:
        return self.task.draw(jax.tree.map(np.asarray, state))


def _draws(key: Array, count: int) -> Array:
    return jax.random.uniform(key, (count,), jnp.float32) if count else None
