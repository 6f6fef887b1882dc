import json
import os
import subprocess
import sys
from pathlib import Path
from types import SimpleNamespace

import gymnasium as gym
import jax
import numpy as np
import pytest
from support import cli

import trimtab
from trimtab import devices
from trimtab.envs.interface import Interface
from trimtab.envs.setup import describe_spaces
from trimtab.nets.network import Network
from trimtab.nets.scaling import features_of
from trimtab.settings.resolve import resolve
from trimtab.training import placement

VECTOR, PICTURE = gym.spaces.Box(-1, 1, (8,)), gym.spaces.Box(0, 255, (4, 84, 84), np.uint8)
TINY = ["CartPole-v1", "--steps", 256, "--algo", "a2c", "--set", "eval_episodes=2", "--json"]


def interface(observed):
    env = SimpleNamespace(observation_space=observed, action_space=gym.spaces.Discrete(3))
    return Interface(*describe_spaces(env))


@pytest.fixture
def card():
    """The environment of a process in which JAX has a GPU, and prefers it."""
    paths = [str(Path(__file__).with_name("card")), os.environ.get("PYTHONPATH", "")]
    theirs = ("JAX_PLATFORMS", "XLA_PYTHON_CLIENT_PREALLOCATE")
    kept = {name: value for name, value in os.environ.items() if name not in theirs}
    return kept | {"PYTHONPATH": os.pathsep.join(filter(None, paths))}


@pytest.mark.parametrize(
    ("algo", "given", "observed", "compiled", "budget", "expected"),
    [
        ("ppo", {}, VECTOR, True, 10**8, "cpu"),
        ("dqn", {}, VECTOR, False, 10**8, "cpu"),
        ("q-learning", {}, VECTOR, True, 10**9, "cpu"),
        ("ppo", {"n_envs": 4096, "batch_size": 32768}, VECTOR, True, 10**8, "gpu"),
        ("ppo", {"n_envs": 4096, "batch_size": 32768}, VECTOR, True, 10**6, "cpu"),
        ("sac", {"net_arch": [512, 512]}, VECTOR, False, 10**5, "gpu"),
        ("ppo", {}, PICTURE, False, 10**5, "gpu"),
        ("ppo", {"device": "cpu"}, PICTURE, False, 10**7, "cpu"),
        ("ppo", {"device": "cuda"}, VECTOR, False, 100, "gpu"),
    ],
)
def test_only_large_work_goes_to_a_gpu(
    algo, given, observed, compiled, budget, expected, monkeypatch
):
    work = resolve(algo, given, {}), interface(observed), compiled, budget
    if "device" not in given:
        assert placement.choose(*work) == ("cpu", [])
    monkeypatch.setattr(devices, "gpu", lambda: SimpleNamespace(device_kind="Card 9"))
    device, notes = placement.choose(*work)
    assert device == expected
    assert ("Card 9" in str(notes)) == (expected == "gpu" and "device" not in given)


def test_a_networks_products_are_those_of_its_layers():
    features = features_of(interface(PICTURE), False)
    network = Network.plan(features, (), "relu", 3)
    convolutions = 20**2 * 8**2 * 4 * 32 + 9**2 * 4**2 * 32 * 64 + 7**2 * 3**2 * 64 * 64
    assert placement.products(network, features.images) == convolutions + 3136 * 512 + 512 * 3


def test_asking_for_a_missing_gpu_is_refused_before_any_work(train, tmp_path):
    with pytest.raises(trimtab.InputError, match="JAX finds no GPU"):
        train("CartPole-v1", device="gpu")
    assert not any(tmp_path.iterdir())


def test_xla_knows_the_options_and_the_default_device_comes_back():
    with devices.using("cpu"):
        assert jax.jit(lambda x: x + 1, compiler_options=devices.GPU_OPTIONS)(1) == 2
    assert jax.config.jax_default_device is None


def test_cpu_runs_and_their_helpers_never_open_the_gpu(card):
    assert json.loads(cli("train", *TINY, env=card).stdout)["device"] == "cpu"
    assert cli("train", *TINY, "--seeds", 1, "--jobs", 2, env=card).returncode == 0
    assert not Path("opened.txt").exists()


SESSION = """
import jax, trimtab.native.machine

trimtab.native.machine.processor = lambda: None  # the stand-in is a CPU underneath

def check(row):
    wanted = jax.devices(device)[0].client
    assert all(x.device.client is wanted for x in jax.live_arrays(wanted))
    assert device == "cpu" or jax.live_arrays(wanted)
    assert device == "gpu" or not jax.live_arrays("gpu")
    assert device == "cpu" or len(jax.live_arrays("cpu")) <= left

left = 0
for device in ("cpu", "gpu"):
    options = {"eval_episodes": 2, "callback": check, "device": device, "quiet": True}
    trimtab.train("CartPole-v1", "a2c", 256, out=device, **options)
    left = len(jax.live_arrays("cpu"))
assert trimtab.resume("gpu", 512, callback=check, quiet=True).exact
assert jax.numpy.ones(1).device.client is jax.devices("gpu")[0].client
"""


def test_a_session_uses_each_device_in_turn_and_a_run_can_leave_its_gpu(card):
    subprocess.run([sys.executable, "-c", SESSION], env=card, check=True)
    assert Path("opened.txt").read_text() == "false\n"
    assert json.loads(Path("gpu/run.json").read_text())["device"] == "gpu"
    moved = trimtab.resume("gpu", 768, quiet=True)
    assert (moved.manifest.device, moved.exact) == ("cpu", False)
