"""A Python environment whose arguments are drawn for each episode, with noise and delay added."""

import copy
import inspect
from collections import deque
from collections.abc import Callable
from contextlib import suppress
from functools import cached_property
from random import Random
from typing import Any

import gymnasium as gym
import numpy as np

from trimtab.envs import disturbances, habits, ranges, spaces
from trimtab.envs.actions import ActionCodec
from trimtab.envs.disturbances import DELAY, NOISE, Noise
from trimtab.envs.faults import BadValue
from trimtab.envs.ranges import Range


def takes(function: Any, *leading: Any, names: Any) -> bool:
    """Whether there is such a function, and it can be called with just these keywords."""
    try:
        inspect.signature(function).bind(*leading, **dict.fromkeys(names))
    except (TypeError, ValueError):
        return False
    return True


class Varied(gym.Env[Any, Any]):
    """All that varies follows from the seed of `reset`, so an episode can be played again."""

    seeds_what_it_wraps = True
    _seed: int | None = None

    def __init__(
        self, env: Any, varying: dict[str, Any], rebuild: Callable[[dict[str, Any]], Any] | None
    ) -> None:
        self._ranges = {name: span for name, span in varying.items() if isinstance(span, Range)}
        self._fixed = {NOISE: 0, DELAY: 0} | varying
        self.own = [name for name in self._ranges if name not in (NOISE, DELAY)]
        self.reconfigures = takes(habits.attribute(env, "reconfigure"), names=self.own)
        self._rebuild = rebuild and habits.with_globals_as_now(rebuild)
        self.observation_space, self.action_space = spaces.of(env)
        self.metadata = getattr(env, "metadata", self.metadata)
        self.render_mode, self.spec = getattr(env, "render_mode", None), getattr(env, "spec", None)
        self._noise = None
        if NOISE in varying:
            self._noise = Noise(spaces.describe(self.observation_space, "observation_space", True))
            self._levels = self._noise.levels(getattr(varying[NOISE], "low", varying[NOISE]))
        self._disturbed = NOISE in varying or DELAY in varying
        self._hold(env)
        if self._masks:
            self.action_masks = lambda: habits.mask_in(self._masks, None)

    def _hold(self, env: Any) -> None:
        self.env, self._step = env, env.step
        self._reset, self._masks = habits.resetter(env), habits.mask_source(env)
        self._reconfigure = habits.attribute(env, "reconfigure")

    @property
    def unwrapped(self) -> Any:
        return getattr(self.env, "unwrapped", self.env)

    def configure(self, args: dict[str, Any]) -> None:
        if self.reconfigures:
            self._reconfigure(**args)
            return
        assert self._rebuild is not None
        self.close()  # first, as a simulator may allow only one instance
        self._hold(self._rebuild(args))

    def reset(
        self, *, seed: int | None = None, options: dict[str, Any] | None = None
    ) -> tuple[Any, dict[str, Any]]:
        self._seed = seed = Random(self._seed).getrandbits(31) if seed is None else int(seed)
        self.drawn = ranges.drawn(self._ranges, seed)
        if self.own:
            self.configure({name: self.drawn[name] for name in self.own})
        observation, self._info = (
            self.env.reset(seed=seed, options=options) if options else self._reset(seed)
        )
        if not self._disturbed:
            return observation, self._info
        self._waiting: deque[Any] = deque(maxlen=1 + int((self._fixed | self.drawn)[DELAY]))
        if self._noise:
            # The environment's own stream begins at the bare seed.
            self._random = np.random.default_rng([seed, 1])
            if NOISE in self.drawn:
                self._levels = [self.drawn[NOISE]] * len(self._levels)
        return self._seen(observation), self._info

    def step(self, action: Any) -> Any:
        if not self._disturbed:
            return self._step(action)
        if self._waiting.maxlen != 1:
            action = self._delayed(action)
        observation, reward, terminated, truncated, info = habits.five_values(self._step(action))
        self._info = info
        return self._seen(observation), reward, terminated, truncated, info

    def _delayed(self, action: Any) -> Any:
        """The first action stands until the queue is full. A stale one may have become illegal."""
        self._waiting.append(_own_copy(action))
        due = _own_copy(self._waiting[0])
        mask = habits.mask_in(self._masks, self._info)
        if mask is None or not self._actions.choices:
            return due
        legal = disturbances.is_legal(np, self._actions, due, self._actions.flat_mask(mask))
        return due if legal else action

    @cached_property
    def _actions(self) -> ActionCodec:
        return ActionCodec(spaces.describe(self.action_space, "action_space"), "any")

    def _seen(self, observation: Any) -> Any:
        if self._noise:
            # One that does not fit its space goes on as it is, to the guards that say why.
            with suppress(LookupError, TypeError, ValueError, BadValue):
                return self._noise.added(np, observation, self._levels, self._random)
        return observation

    def render(self) -> Any:
        return self.env.render() if hasattr(self.env, "render") else None

    def close(self) -> None:
        if hasattr(self.env, "close"):
            self.env.close()


def _own_copy(action: Any) -> Any:
    """An environment may change its action in place."""
    return action.copy() if type(action) is np.ndarray else copy.deepcopy(action)
