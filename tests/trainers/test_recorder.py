import subprocess
import sys
from pathlib import Path

import gymnasium as gym
import numpy as np
import pytest
from support import ROOT

import trimtab
from trimtab.diagnosis import reading


@pytest.mark.parametrize("mode", ["NextStep", "SameStep"])
def test_episodes_match_gymnasiums_own_count(mode):
    envs = gym.make_vec(
        "CartPole-v1", 3, "sync", {"autoreset_mode": mode}, [gym.wrappers.RecordEpisodeStatistics]
    )
    envs.action_space.seed(0)
    observation, _ = envs.reset(seed=0)
    with trimtab.Recorder("run", envs, quiet=True) as recorder:
        for _ in range(400):
            action = envs.action_space.sample()
            following, *outcome, _ = envs.step(action)
            recorder.step(observation, action, *outcome)
            observation = following
    episodes = reading.read(Path("run")).episodes
    assert sorted(episodes.lengths) == sorted(n for env in envs.envs for n in env.length_queue)
    np.testing.assert_array_equal(episodes.returns, episodes.lengths)


def test_a_loop_with_huge_observations_is_told_so(capsys):
    rng = np.random.default_rng(0)
    recorder = trimtab.Recorder("run", algo="ppo", gamma=0.99)
    for step in range(1, 6001):
        seen = {"near": rng.normal(size=2), "far": 5000 + rng.normal(size=1)}
        recorder.step(seen, 0, rng.normal(), False, step % 20 == 0)
        if step % 500 == 0:
            truth = rng.normal(size=64)
            recorder.update(values=truth / 2, returns=truth, advantages=truth, entropy=0.5)
    first = recorder.close().findings[0]
    assert (first.code, first.evidence["name"]) == ("observation-scale", "observation[2]")
    assert "observation-scale" in capsys.readouterr().err
    assert reading.read(Path("run"))["explained_variance"].median() == pytest.approx(0.75)
    with pytest.raises(trimtab.InputError, match="already holds"):
        trimtab.Recorder("run")


@pytest.mark.parametrize(
    ("reward", "metrics", "codes"),
    [
        (0, {"explained_variance": np.nan, "approx_kl": None}, []),
        (0, {"loss": np.nan}, ["updates-too-large"]),
        (np.nan, {}, ["non-finite"]),
    ],
)
def test_what_is_not_finite(reward, metrics, codes):
    recorder = trimtab.Recorder(quiet=True, learning_rate=lambda left: left)
    for step in range(3000):
        paid = min(step / 1000, 1) + (reward if step == 2000 else 0)
        recorder.step((np.zeros(3), 1), 0, paid, step % 10 == 9)
    recorder.update(**metrics)
    assert [each.code for each in recorder.close().findings] == codes


def test_a_batch_of_another_size_is_refused():
    with trimtab.Recorder(quiet=True) as recorder:
        recorder.step([0], 0, 1.0, False)
        with pytest.raises(trimtab.InputError, match="2 rewards"):
            recorder.step([[0], [0]], [0, 0], [1, 1], [False, False])


@pytest.mark.extras
def test_the_pytorch_example():
    words = [sys.executable, ROOT / "examples/torch_loop.py", "0.3"]
    done = subprocess.run(words, capture_output=True, text=True, check=True)
    assert "[updates-too-large]" in done.stderr
