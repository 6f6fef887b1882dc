"""Small environments whose arguments, observations and objectives have known effects."""

from typing import ClassVar

import gymnasium as gym
import numpy as np
from gymnasium.spaces import Box, Dict, Discrete, Text

import trimtab


class Rebuilt(gym.Env):
    """Pays its `pay` at each of `length` steps."""

    observation_space, action_space = Box(-9, 9, (2,)), Discrete(2)

    def __init__(self, pay=1.0, length=3):
        if pay < 0:
            raise ValueError("pay must not be negative")
        self.pay, self.length, self.world = pay, length, np.random.random()

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.age = 0
        return self.np_random.normal(size=2), {}

    def step(self, action):
        self.age += 1
        info = {"pay": self.pay, "world": self.world}
        return self.np_random.normal(size=2), self.pay, False, self.age == self.length, info


class Reconfigured(Rebuilt):
    built = 0

    def __init__(self, pay=1.0, length=3):
        super().__init__(pay, length)
        Reconfigured.built += 1

    def reconfigure(self, **args):
        vars(self).update(args)


class Echo(gym.Env):
    """Keeps the actions that reach it, and always shows the same."""

    def __init__(self, observation_space=None, action_space=None, shown=None):
        self.observation_space = observation_space or Box(-9, 9, (2,))
        self.action_space, self.shown = action_space or Discrete(100), shown

    def reset(self, *, seed=None, options=None):
        self.got = []
        return np.zeros(2, np.float32) if self.shown is None else self.shown, {}

    def step(self, action):
        self.got.append(action)
        return np.zeros(2, np.float32) if self.shown is None else self.shown, 0.0, False, False, {}


class CompiledEcho(trimtab.CompiledEnv):
    """Shows and pays the action that reached it, times `gain`."""

    observation_space, action_space, max_episode_steps = Box(-999, 999, (1,)), Discrete(100), 5

    def __init__(self, gain=1.0):
        self.gain = gain

    def reset(self, key):
        return 0.0

    def step(self, state, action, key):
        return self.gain * action, self.gain * action, False

    def observe(self, state):
        return state[None]

    def info(self, state):
        return {"gain": self.gain}


class Shirker(gym.Env):
    """Action 0 is paid, and action 1 gets the work done."""

    observation_space, action_space = Box(0, 5, (1,)), Discrete(2)

    def reset(self, *, seed=None, options=None):
        self.age = self.done = 0
        return np.zeros(1), {}

    def step(self, action):
        self.age, self.done = self.age + 1, self.done + action
        info = {"Done": self.done, "left": 5 - self.done}
        return np.array([self.age]), 1.0 - action, self.age == 5, False, info


class CompiledShirker(trimtab.CompiledEnv):
    observation_space, action_space = Shirker.observation_space, Shirker.action_space

    def reset(self, key):
        return 0, 0

    def step(self, state, action, key):
        return (state[0] + 1, state[1] + action), 1.0 - action, state[0] == 4

    def observe(self, state):
        return state[0][None]

    def info(self, state):
        return {"Done": state[1], "left": 5 - state[1]}


class Corridor(gym.Env):
    """Action 1 steps towards the only reward, and the others step back. Luck never gets there."""

    observation_space, action_space = Discrete(16), Discrete(3)
    baselines: ClassVar = {"forward": lambda: lambda place: 1, "back": lambda: lambda place: 0}
    _max_episode_steps = 25

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.place = int(self.np_random.integers(2))
        return self.place, {}

    def step(self, action):
        self.place = max(0, self.place + (1 if action == 1 else -1))
        return self.place, float(self.place == 15), self.place == 15, False, {"place": self.place}


class CompiledCorridor(trimtab.CompiledEnv):
    observation_space, action_space, max_episode_steps = Discrete(16), Discrete(3), 25

    def reset(self, key):
        return 0

    def step(self, state, action, key):
        place = (state + 2 * (action == 1) - 1).clip(0)
        return place, place == 15, place == 15

    def observe(self, state):
        return state


def progress(place):
    return place / 15


def untraceable_progress(place):
    return float(place) / 15


def forward(place):
    return 1


class Noted(gym.Env):
    """Pays for naming the sign of `sensors[1]`. Beside it are text and a broken sensor."""

    observation_space = Dict(note=Text(9), sensors=Box(-1, 1, (3,)), mode=Discrete(3))
    action_space = Discrete(2)

    def _show(self):
        self.sign = int(self.np_random.integers(2))
        return {"note": "hello", "sensors": np.array([np.nan, 2 * self.sign - 1, 0]), "mode": 1}

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        return self._show(), {}

    def step(self, action):
        reward = float(action == self.sign)
        return self._show(), reward, True, False, {}
