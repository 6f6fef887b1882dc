"""The environment of a kept run. That run replays its episodes, so this must never change."""

import gymnasium as gym
import numpy as np
from gymnasium import spaces


class Corridor(gym.Env):
    """A picture beside a number, and action masks."""

    observation_space = spaces.Dict(
        picture=spaces.Box(0, 255, (3, 4, 3), np.uint8), clock=spaces.Box(0, 20, (1,), np.float32)
    )
    action_space = spaces.Discrete(3)

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.row, self.column, self.clock = int(self.np_random.integers(3)), 0, 0
        return self._seen()

    def step(self, action):
        self.column, self.clock = self.column + int(action) - 1, self.clock + 1
        observation, info = self._seen()
        return observation, float(action == self.row), self.column == 3, self.clock == 20, info

    def _seen(self):
        picture = np.zeros((3, 4, 3), np.uint8)
        picture[self.row, self.column] = 255, 128, 64 * self.row
        mask = np.array([self.column > 0, True, self.column < 3])
        return {"picture": picture, "clock": np.float32([self.clock])}, {"action_mask": mask}
