"""Small environments with known answers."""

import os
import random
import threading
import time
from pathlib import Path

import gymnasium as gym
import numpy as np
from gymnasium.spaces import Box, Discrete

import trimtab


class Cue(gym.Env):
    """Shows one of two cues in any observation space, and pays for the action that goes with it.

    It checks that each action belongs to its space.
    """

    def __init__(self, observation_space=None, action_space=None, cues=None, answers=None):
        self.observation_space = observation_space or Box(0, 1, (2,))
        self.action_space = action_space or Discrete(2)
        self.cues = cues or self._two(self.observation_space)
        self.answers = answers or self._two(self.action_space)

    @staticmethod
    def _two(space):
        space.seed(0)
        samples = [space.sample() for _ in range(50)]
        return samples[0], max(samples, key=lambda x: distance(space, x, samples[0]))

    def _show(self):
        self.cue = int(self.np_random.integers(2))
        return self.cues[self.cue]

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.age = 0
        return self._show(), {}

    def reward(self, action):
        """1 for an action nearer to the cue's answer than to the other one."""
        near, far = (
            distance(self.action_space, action, self.answers[i]) for i in (self.cue, 1 - self.cue)
        )
        return float(np.clip((far - near) / distance(self.action_space, *self.answers), -1, 1))

    def step(self, action):
        assert self.action_space.contains(action), f"{action!r} is not in {self.action_space}"
        reward = self.reward(action)
        self.age += 1
        return self._show(), reward, False, self.age == 10, {"is_success": reward > 0}


def distance(space, first, second):
    first, second = (gym.spaces.flatten(space, x).astype(float) for x in (first, second))
    return np.abs(first - second).sum()


class Walk(gym.Env):
    """A noisy walk on a line, with a finite observation, for any algorithm."""

    def __init__(self, continuous=False, delay=0.0):
        self.observation_space = Discrete(9)
        self.action_space = Box(-1, 1, (1,)) if continuous else Discrete(2)
        self.delay = delay

    def _draw(self):
        return self.np_random.random()

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.age, self.place = 0, int(2 + 4 * self._draw())
        return self.place, {}

    def step(self, action):
        if self.delay:
            time.sleep(self.delay)
        right = (np.sum(action) > 0) != (self._draw() < 0.2)
        self.age, self.place = self.age + 1, max(0, self.place + (1 if right else -1))
        return self.place, self.place / 8 - 1, self.place == 8, self.age == 37, {}


class GlobalWalk(Walk):
    def _draw(self):
        return (np.random.random() + random.random()) % 1


class UnseededWalk(Walk):
    def _draw(self):
        return random.SystemRandom().random()


class OldWalk(GlobalWalk):
    def reset(self):
        return super().reset()[0]

    def step(self, action):
        place, reward, terminated, truncated, _ = super().step(action)
        return place, reward, terminated or truncated, {"TimeLimit.truncated": truncated}


class Chatty(Walk):
    def __init__(self):
        super().__init__()
        self.lock = threading.Lock()

    def step(self, action):
        print("from Python")
        os.write(1, b"from C\n")
        return super().step(action)


class Unpicklable(Exception):
    def __init__(self, first, second):
        super().__init__("the gearbox broke")
        self.lock = threading.Lock()


class Faulty(gym.Env):
    """Goes wrong at one step of an instance's life. With `once`, only until that file exists."""

    def __init__(self, fault, at=600, once=None):
        self.observation_space = gym.spaces.Dict(speed=Box(0, 1, (3,)), gear=Discrete(3))
        self.action_space = Discrete(2)
        self.fault, self.at, self.once, self.life = fault, at, once, 0

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.age = 0
        return {"speed": np.zeros(3, np.float32), "gear": 0}, {}

    def step(self, action):
        self.life, self.age = self.life + 1, self.age + 1
        observation, reward = {"speed": self.np_random.random(3), "gear": action}, float(action)
        fault = self.fault if self.life == self.at else None
        if fault and self.once:
            fault = None if Path(self.once).exists() else fault
            Path(self.once).touch()
        if fault == "raises":
            raise Unpicklable(1, 2)
        if fault == "exits":
            os._exit(7)
        if fault == "hangs":
            time.sleep(600)
        if fault == "nan":
            observation["speed"][1] = np.nan
        changes = {"shape": {"speed": np.zeros(1)}, "range": {"gear": 3}, "text": {"gear": "low"}}
        observation |= changes.get(fault, {})
        reward = {"inf": np.inf, "none": None, "pair": [1.0, 2.0]}.get(fault, reward)
        return observation, reward, False, self.age == 7, {}


class Masked(gym.Env):
    """Action 0 is never legal, and another is barred at random. The highest legal one pays most."""

    def __init__(self, through="method"):
        self.observation_space, self.action_space = Discrete(2), Discrete(4, start=5)
        if through == "method":
            self.action_masks = lambda: self.legal

    def _show(self):
        self.legal = np.array([0, 1, 1, self.np_random.integers(2)], bool)
        shown = {} if hasattr(self, "action_masks") else {"action_mask": self.legal.astype(np.int8)}
        return int(self.legal[3]), shown

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.age = 0
        return self._show()

    def step(self, action):
        assert self.legal[action - 5], f"{action} is masked"
        reward = -1.0 if action - 5 == np.flatnonzero(self.legal)[-1] else -2.0
        self.age += 1
        observation, info = self._show()
        return observation, reward, False, self.age == 10, info


class Recall(gym.Env):
    """Pays for repeating a cue that was shown only two steps before."""

    observation_space, action_space = Discrete(3), Discrete(2)

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.age, self.cue = 0, int(self.np_random.integers(2))
        return self.cue, {}

    def step(self, action):
        self.age += 1
        return 2, float(self.age == 3 and action == self.cue), self.age == 3, False, {}


class Catch(gym.Env):
    """Move a paddle under a falling ball, seen as pixels."""

    action_space = Discrete(3)

    def __init__(self, zoom=1):
        self.zoom = zoom
        self.observation_space = Box(0, 255, (5 * zoom, 5 * zoom, 1), np.uint8)

    def _draw(self):
        picture = np.zeros((5, 5, 1), np.uint8)
        picture[self.row, self.ball], picture[4, self.paddle] = 255, 128
        return picture.repeat(self.zoom, 0).repeat(self.zoom, 1)

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.row, self.paddle, self.ball = 0, 2, int(self.np_random.integers(5))
        return self._draw(), {}

    def step(self, action):
        self.row, self.paddle = self.row + 1, int(np.clip(self.paddle + action - 1, 0, 4))
        landed = self.row == 4
        return self._draw(), float(landed and self.paddle == self.ball), landed, False, {}


class Chain(trimtab.CompiledEnv):
    """Goes from state 0 to state 1 for nothing, and then pays 1 at each step, whatever is done.

    An episode ends after two steps. At gamma 0.5 the values are 1/2 and 1 if that is a
    termination, and 1 and 2 if it is a time limit. Bootstrapping from the next episode's first
    observation would give 2/3 and 4/3.
    """

    observation_space, max_episode_steps = Discrete(2), 2

    def __init__(self, terminates, continuous=False):
        self.terminates = terminates
        self.action_space = Box(-1, 1, (1,)) if continuous else Discrete(2)

    def reset(self, key):
        import jax.numpy as jnp

        return jnp.zeros((), int)

    def observe(self, state):
        return state

    def step(self, state, action, key):
        return state | 1, 1.0 * state, (state == 1) & self.terminates


class PythonChain(gym.Env):
    """The same, in Python."""

    observation_space = Discrete(2)

    def __init__(self, terminates, continuous=False):
        self.terminates = terminates
        self.action_space = Box(-1, 1, (1,)) if continuous else Discrete(2)

    def reset(self, *, seed=None, options=None):
        self.place = 0
        return 0, {}

    def step(self, action):
        over, self.place = self.place == 1, 1
        return 1, float(over), over and self.terminates, over and not self.terminates, {}
