import json

import gymnasium as gym
import jax.numpy as jnp
import numpy as np
import pytest
from support.envs import Chain, Faulty

import trimtab

CAUSES = {
    "nan": r"observation\['speed'\]\[1\] is not finite \(NaN\)",
    "inf": r"the reward is not finite \(inf\)",
    "none": "the reward is None",
    "pair": r"the reward has shape \(2,\)",
    "shape": r"observation\['speed'\] has shape \(1,\), but its space declares shape \(3,\)",
    "range": r"observation\['gear'\] is 3, outside its space's 0 to 2",
    "text": r"observation\['gear'\] is 'low'",
    "raises": "the gearbox broke",
}


def assert_loads_unpoisoned(path):
    assert all(np.isfinite(part).all() for part in trimtab.load(path, "last").weights)


@pytest.mark.parametrize("fault", CAUSES)
def test_a_fault_in_mid_run_gives_the_step_and_the_field(train, tmp_path, fault):
    with pytest.raises(trimtab.RunError, match=f"at step 4,800: .*{CAUSES[fault]}") as caught:
        train(Faulty, steps=10_000, out=tmp_path / "run", env_args={"fault": fault})
    assert "checkpoint of step 4,096" in str(caught.value)
    assert bool(caught.value.user_traceback) == (fault == "raises")
    assert_loads_unpoisoned(tmp_path / "run")


@pytest.mark.parametrize("fault", CAUSES)
def test_a_fault_that_probing_meets_is_refused_before_any_work(train, tmp_path, fault):
    with pytest.raises(trimtab.InputError, match=CAUSES[fault]):
        train(Faulty, env_args={"fault": fault, "at": 3})
    assert not list(tmp_path.iterdir())


def test_the_seed_and_actions_reproduce_a_fault(train, tmp_path):
    class Rare(gym.Wrapper):
        def __init__(self):
            super().__init__(gym.make("Pendulum-v1"))

        def step(self, action):
            observation, reward, *rest = super().step(action)
            return observation, np.nan if 0 < observation[2] < 1e-3 else reward, *rest

    with pytest.raises(trimtab.RunError, match="reset\\(seed="):
        train(Rare, steps=100_000, out=tmp_path / "run", probe_steps=0, eval_episodes=0)
    recipe, env = json.loads((tmp_path / "run" / "fault.json").read_text()), Rare()
    env.reset(seed=recipe["seed"])
    rewards = [env.step(np.float32(action))[1] for action in recipe["actions"]]
    assert np.isnan(rewards).nonzero()[0].tolist() == [len(rewards) - 1]


@pytest.mark.parametrize("compiled", [True, False])
@pytest.mark.parametrize("algo", ["ppo", "sac"])
def test_a_diverging_optimiser_stops_the_run(train, tmp_path, algo, compiled):
    wild = {"learning_rate": 1e30, "activation": "relu", "max_grad_norm": None}
    with pytest.raises(trimtab.RunError, match=r"optimiser diverged.*learning_rate"):
        train("Pendulum-v1", algo, 9000, out=tmp_path / "run", compiled=compiled, **wild)
    assert_loads_unpoisoned(tmp_path / "run")


def test_a_compiled_environments_nan_is_its_own_fault(train, tmp_path):
    class Broken(Chain):
        def step(self, state, action, key):
            state, reward, terminated = super().step(state, action, key)
            return state, jnp.where(terminated, jnp.nan, reward), terminated

    with pytest.raises(trimtab.RunError, match=r"step 16: .*the reward is not finite"):
        train(Broken(True), out=tmp_path / "run", probe_steps=0)
    assert_loads_unpoisoned(tmp_path / "run")
