import json
import os
import subprocess
import sys
from pathlib import Path

import equinox as eqx
import gymnasium as gym
import numpy as np
import onnx
import onnxruntime
import pytest
from gymnasium.spaces import Box, Dict, MultiDiscrete, Text
from support import ALGORITHMS, cli, small
from support.envs import Cue, Masked, Walk

import trimtab
from trimtab.envs import spaces
from trimtab.exports import to_onnx

ALONE = """
import sys
sys.modules.update(dict.fromkeys(["trimtab", "jax", "{other}"]))  # importing these now fails
{usage}

import gymnasium
env, total = gymnasium.make("Pendulum-v1"), 0.0
for seed in range(3):
    reset()
    observation, over = env.reset(seed=seed)[0], False
    while not over:
        observation, reward, _, over, _ = env.step(act(observation))
        total += reward
print(total / 3)
"""


@pytest.mark.parametrize("algo", ALGORITHMS)
def test_every_algorithm_exports_with_a_free_batch_size(algo, train):
    run = train(Walk, algo, 512, env_args={"continuous": algo in ("sac", "td3")}, **small(algo))
    exported = trimtab.export(run)
    assert (exported.check.real, exported.file) == (True, str(run.path / "policy.onnx"))
    session = onnxruntime.InferenceSession(exported.file)
    actions = session.run(None, {"observation": np.arange(9, dtype=np.float32)})[0]
    np.testing.assert_allclose(actions, run.policy.predict(np.arange(9))[0], atol=2e-5)


@pytest.mark.parametrize(
    "file", ["p.onnx", *(pytest.param(x, marks=pytest.mark.extras) for x in ("p.pt", "p.pt2"))]
)
def test_the_printed_lines_reproduce_the_score_without_trimtab(file, train):
    run = train("Pendulum-v1", history=3, eval_episodes=3)
    trimtab.export(run, out=file)  # and an earlier export may be replaced
    usage = trimtab.export(run, out=file).usage
    code = ALONE.format(usage=usage, other="torch" if file == "p.onnx" else "onnxruntime")
    done = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True)
    assert float(done.stdout or "nan") == pytest.approx(run.evaluation.mean, 1e-4), done.stderr


def test_the_file_describes_itself(train):
    run = train(Masked, history=2)
    done = cli("export", run.path, "--format", "onnx", "--out", "new/p.onnx", "--json")
    assert json.loads(done.stdout)["check"]["observations"] >= 1000, done.stderr
    model = onnx.load("new/p.onnx")
    about = {entry.key: json.loads(entry.value) for entry in model.metadata_props}
    assert spaces.build(about["action_space"]) == Masked().action_space
    names = ["observation", "mask", "history", "action", "next_history"]
    assert [port["name"] for port in about["inputs"] + about["outputs"]] == names
    assert [port.name for port in (*model.graph.input, *model.graph.output)] == names


@pytest.mark.extras
def test_in_python_it_is_a_module_that_can_learn(train):
    import torch

    run = train("Pendulum-v1")
    module, batch = trimtab.export(run, "torch").module, np.float32([[1, 0, 0], [0, 1, 2]])
    assert {type(layer) for layer in module.children()} == {torch.nn.Linear}
    actions = module(torch.from_numpy(batch))
    np.testing.assert_allclose(actions.detach(), run.policy.predict(batch)[0], atol=4e-5)
    actions.sum().backward()
    assert all(weight.grad.any() for weight in module.parameters())


def test_a_policy_with_features_takes_the_whole_observation(train):
    space = Dict(name=Text(5), speed=Box(0, 1, (3,)), wind=Box(0, 1, (2,)))
    cues = [{"name": "a", "speed": np.float32([0, x, 1]), "wind": np.ones(2)} for x in (0, 1)]
    env = lambda: Cue(space, Box(-1, 1, (1,)), cues)  # noqa: E731
    run, theirs = train(env, features=["speed[1]"]), {}
    exec(trimtab.export(run).usage, theirs)
    for cue in cues:
        np.testing.assert_allclose(theirs["act"](cue), run.policy.act(cue), atol=2e-5)


def test_the_printed_lines_take_a_bare_number_and_a_mask_for_each_choice(train):
    masks = np.int8([0, 1]), np.int8([0, 0, 1])

    class Sloppy(Cue):
        def action_masks(self):
            return masks

    run, theirs = train(lambda: Sloppy(Box(0, 1, (1,)), MultiDiscrete([2, 3]), [0.0, 1.0])), {}
    exec(trimtab.export(run).usage, theirs)
    assert theirs["act"](1.0, masks).tolist() == [1, 2]


def test_values_that_float32_blurs_fail_the_check_until_float64_is_asked_for(train):
    clock = Box(0, np.inf, (1,), np.float64)
    run = train(lambda: Cue(clock, Box(-1, 1, (1,)), [np.array([1.7e9 + x]) for x in (1, 9)]))
    with pytest.raises(trimtab.RunError, match="--float64"):
        trimtab.export(run, out="p.onnx")
    assert not Path("p.onnx").exists()
    assert trimtab.export(run, out="p.onnx", float64=True).inputs[0].dtype == "float64"


def test_an_environment_may_change_its_action_in_place(train):
    class Scribbler(Walk):
        def step(self, action):
            action *= 2
            return super().step(action)

    assert trimtab.export(train(lambda: Scribbler(continuous=True))).check.real


def test_an_instance_is_not_moved_unasked(train):
    env = gym.wrappers.RecordEpisodeStatistics(Walk())
    run = train(env)
    played = env.episode_count
    with pytest.warns(UserWarning, match="random observations"):
        assert not trimtab.export(run).check.real
    assert env.episode_count == played
    assert trimtab.export(run, env=env).check.real


def test_bad_requests_are_refused_and_lose_nothing(train):
    run = train(Walk)
    Path("notes.onnx").write_text("mine")
    for options, cause in [
        ({"out": "notes.onnx"}, "left untouched"),
        ({"out": run.path / "policy.safetensors"}, "left untouched"),
        ({"out": "notes.onnx/p.onnx"}, "is no folder"),
        ({"out": "."}, "is a folder"),
        ({"format": "tflite"}, "onnx or torch"),
        ({"format": "torch", "out": "p.onnx"}, "a file for onnx"),
        ({"env": "CartPole-v1"}, "observation_space"),
    ]:
        with pytest.raises(trimtab.InputError, match=cause):
            trimtab.export(run, **options)
    assert Path("notes.onnx").read_text() == "mine"


def test_the_runtimes_telemetry_is_off_before_it_is_imported(monkeypatch):
    monkeypatch.delenv("ORT_DISABLE_TELEMETRY")
    monkeypatch.setattr(to_onnx, "import_extra", lambda *_: os.environ["ORT_DISABLE_TELEMETRY"])
    assert to_onnx.runtime() == "1"


def test_a_network_of_ones_own_exports_in_the_way_that_its_refusal_says(train):
    def network(shape, key):
        return eqx.nn.Linear(shape[0], 8, key=key)

    run = train("CartPole-v1", network=network, compiled=False, net_arch=[], eval_episodes=2)
    with pytest.raises(trimtab.InputError, match=r"only built-in.*trimtab.record.*trimtab.imitate"):
        trimtab.export(run)
    trimtab.record(run, 3, "demos", network=network)
    clone = trimtab.imitate("CartPole-v1", demos="demos", updates=50, quiet=True, eval_episodes=2)
    assert trimtab.export(clone).check.real
