"""An ordinary Gymnasium environment. Train it with: trimtab train examples/my_env.py:Heater"""

import gymnasium as gym
import numpy as np


class Heater(gym.Env):
    """Hold a room at 21 degrees, in the units that an engineer would use."""

    def __init__(self, leak=0.1):
        self.leak = leak
        self.observation_space = gym.spaces.Dict(
            inside=gym.spaces.Box(-20, 60, (1,)), outside=gym.spaces.Box(-10, 15, (1,))
        )
        self.action_space = gym.spaces.Box(0, 4000, (1,))  # watts

    def _observe(self):
        return {"inside": np.float32([self.inside]), "outside": np.float32([self.outside])}

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.hour = 0
        self.inside, self.outside = self.np_random.uniform([10, -10], [25, 15])
        return self._observe(), {}

    def step(self, action):
        self.hour += 1
        self.inside += self.leak * (self.outside - self.inside) + float(action[0]) / 1000
        error = abs(self.inside - 21)
        # A time limit is a truncation: the room would go on existing.
        return self._observe(), -error, False, self.hour == 48, {"is_success": error < 0.5}
