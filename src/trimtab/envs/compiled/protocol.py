"""The protocol for environments written in JAX."""

from abc import ABC, abstractmethod
from typing import Any

import gymnasium as gym
import numpy as np

from trimtab.arrays import Array, Tree
from trimtab.envs.spaces import Space


class CompiledEnv(ABC):
    """One environment as pure functions of a state, which is any pytree of JAX arrays.

    trimtab batches the functions with `jax.vmap`, counts steps, and starts new episodes.
    """

    observation_space: Space
    action_space: Space
    max_episode_steps: int | None = None

    @abstractmethod
    def reset(self, key: Array) -> Tree:
        """The state in which an episode begins."""

    @abstractmethod
    def step(self, state: Tree, action: Tree, key: Array) -> tuple[Tree, Array, Array]:
        """The next state, the reward, and whether the episode has terminated."""

    @abstractmethod
    def observe(self, state: Tree) -> Tree:
        """What the agent sees: an element of `observation_space`."""

    def reconfigure(self, state: Tree, **args: Any) -> Tree:
        """For `--randomize`: what `reset` just gave, under these traced constructor arguments."""
        raise NotImplementedError

    def action_mask(self, state: Tree) -> Array | None:
        """One flag for each option of a discrete action, or None if all are always legal."""
        return None

    def info(self, state: Tree) -> dict[str, Array]:
        """Numbers to record at the end of an episode, such as `is_success`."""
        return {}

    def render(self, state: Tree) -> Array | None:
        """A picture as (height, width, 3) bytes. This one is not compiled: NumPy is fine."""
        return None

    @property
    def draws_pictures(self) -> bool:
        return type(self).render is not CompiledEnv.render


class AsGymnasium(gym.Env[Any, Any]):
    """A compiled environment, one step at a time."""

    render_mode = "rgb_array"

    def __init__(self, compiled: CompiledEnv) -> None:
        from trimtab.envs.compiled.stepwise import Regular, programs

        self.compiled, self._draw = Regular(compiled), compiled.render
        self.metadata = {"render_modes": ["rgb_array"] * compiled.draws_pictures, "render_fps": 30}
        self.observation_space = compiled.observation_space
        self.action_space = compiled.action_space
        self._max_episode_steps = compiled.max_episode_steps
        self._reset, self._step = programs(self.compiled)

    def _key_data(self) -> Array:
        return self.np_random.integers(2**32, size=2, dtype=np.uint32)

    def reset(
        self, *, seed: int | None = None, options: dict[str, Any] | None = None
    ) -> tuple[Any, dict[str, Any]]:
        super().reset(seed=seed)
        self._age = 0
        self._state, (observation, info) = self._reset(self._key_data())
        return observation, info

    def step(self, action: Any) -> tuple[Any, float, bool, bool, dict[str, Any]]:
        self._age += 1
        self._state, outcome = self._step(self._state, action, self._key_data())
        observation, info, reward, terminated = outcome
        truncated = self._age >= (self._max_episode_steps or np.inf)
        return observation, reward, bool(terminated), truncated, info

    def render(self) -> Any:
        return self._draw(self._state)
