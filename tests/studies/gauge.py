import gymnasium as gym
import numpy as np
from gymnasium.spaces import Box, Discrete


class Gauge(gym.Env):
    """Pays for telling a reading's sign. A `bias` past 1 hides it."""

    observation_space, action_space = Box(-9, 9, (1,)), Discrete(2)

    def __init__(self, bias=0.0, prize=1, label=""):
        self.reconfigure(bias, prize)

    def reconfigure(self, bias=0.0, prize=1):
        self.bias, self.prize = bias, prize

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.side = int(self.np_random.integers(2))
        return np.float32([2 * self.side - 1 + self.bias]), {}

    def step(self, action):
        right = action == self.side
        info = {"is_success": right} | ({"seconds": 3.0} if right and self.prize else {})
        return np.float32([0]), self.prize * float(right), True, False, info
