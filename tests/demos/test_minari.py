"""Data sets as Minari's own collector writes them, in each of its formats."""

from collections import OrderedDict

import gymnasium as gym
import minari
import numpy as np
import pytest
from gymnasium.spaces import Box, Dict, Discrete, MultiDiscrete

from trimtab.demos.loading import DemoSource
from trimtab.envs import spaces
from trimtab.envs.interface import Interface

pytestmark = pytest.mark.filterwarnings("ignore::UserWarning:minari")


class Dictated(gym.Env):
    """Its masks allow one action, which is drawn anew at each step."""

    observation_space = Dict(place=Box(-1, 1, (2,)), sight=Box(0, 255, (32, 32, 3), np.uint8))

    def __init__(self, action_space):
        self.action_space, self.places, self.flags = action_space, [], []

    def reset(self, *, seed=None, options=None):
        self.clock = 0
        return self._seen()

    def step(self, action):
        self.clock += 1
        observation, info = self._seen()
        return observation, self.clock, self.clock == 3, False, info

    def _seen(self):
        observation, self.wanted = self.observation_space.sample(), self.action_space.sample()
        flags = gym.spaces.flatten(self.action_space, self.wanted).astype(np.int8)
        if self.clock < 3:
            self.places.append(observation["place"]), self.flags.append(flags)
        if isinstance(self.action_space, Dict):
            mask = {"wheel": flags[:3], "brake": flags[3:]}
        else:
            mask = flags if isinstance(self.action_space, Discrete) else tuple(flags.reshape(-1, 3))
        return observation, {"action_mask": mask}


def collected(action_space, **options):
    env = Dictated(action_space)
    action_space.seed(0)
    collector = minari.DataCollector(env, record_infos=True, **options)
    for step in range(6):
        if step % 3 == 0:
            collector.reset()
        collector.step(env.wanted)
    collector.create_dataset("plant/expert-v0")
    described = (spaces.describe(space, "") for space in (env.observation_space, action_space))
    return env, Interface(*described, masked=True)


@pytest.fixture(autouse=True)
def _home(tmp_path, monkeypatch):
    monkeypatch.setenv("MINARI_DATASETS_PATH", str(tmp_path))


@pytest.mark.parametrize("form", ["hdf5", "arrow", "parquet"])
@pytest.mark.parametrize(
    "acted",
    [Discrete(3), MultiDiscrete([3] * 12), Dict(OrderedDict(wheel=Discrete(3), brake=Discrete(2)))],
    ids=["one choice", "over ten choices", "unsorted keys"],
)
def test_each_format_gives_what_was_played(tmp_path, form, acted):
    if form != "hdf5":
        pytest.importorskip("pyarrow")
    env, interface = collected(acted, data_format=form, jpeg_encoding=False)
    for path in ("plant/expert-v0", min(tmp_path.glob(f"plant/**/*.{form}"))):
        demos = DemoSource.of(path).load(interface)
        assert (demos.returns.tolist(), demos.notes) == ([6, 6], ())
        np.testing.assert_array_equal(demos.steps.frame.vector, np.hstack([env.places, env.flags]))


def test_lossy_images_get_a_note():
    _, interface = collected(Discrete(3))
    assert "JPEG" in "".join(DemoSource.of("plant/expert-v0").load(interface).notes)
