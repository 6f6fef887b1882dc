import os
from pathlib import Path

from support import cli

WORLD = """
import gymnasium as gym, numpy as np
class World(gym.Env):
    observation_space, action_space = gym.spaces.Box(-9, 9, (2,)), gym.spaces.Discrete(2)
    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        return np.zeros(2, np.float32), {{}}
    def step(self, action):
        seen = self.np_random.uniform(-{size}, {size}, 2).astype(np.float32)
        return seen, {size} * action, self.np_random.random() < 0.1, False, {{}}
"""


def test_another_seed_budget_rate_or_environment_compiles_nothing(tmp_path):
    programs = []
    for size, options in ((1, []), (5, ["--seed", 3, "--set", "learning_rate=0.002"])):
        Path(f"world{size}.py").write_text(WORLD.format(size=size))
        words = "train", f"world{size}.py:World", "--steps", 2048 * size, *options
        assert cli(*words, env=os.environ | {"XDG_CACHE_HOME": str(tmp_path)}).returncode == 0
        programs.append(
            {file.name for file in tmp_path.glob("trimtab/*/*") if "atime" not in file.name}
        )
    assert programs[0] == programs[1] != set()
