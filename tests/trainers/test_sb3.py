"""The callback, on real models of Stable-Baselines3."""

from pathlib import Path

import gymnasium as gym
import numpy as np
import pytest

import trimtab
from trimtab.diagnosis import reading

pytestmark = pytest.mark.extras


def a2c(env, **settings):
    from stable_baselines3 import A2C

    return A2C("MlpPolicy", env, seed=0, **{"n_steps": 50} | settings)


def recorded(model, *budgets):
    for index, steps in enumerate(budgets):
        callback = trimtab.SB3Callback(quiet=True)
        model.learn(steps, callback, reset_num_timesteps=not index)
    return reading.read(callback.path)


def test_stable_baselines3_with_the_callback_and_without():
    from stable_baselines3 import PPO

    settings = {"learning_rate": 1e-7, "n_steps": 512, "n_epochs": 2, "gamma": 0.98, "seed": 0}
    model = PPO("MlpPolicy", "CartPole-v1", tensorboard_log="logs", **settings)
    callback = trimtab.SB3Callback(quiet=True)
    model.learn(5000, callback=callback)
    model.logger.close()
    assert callback.diagnosis.findings[0].code == "updates-too-small"

    history = reading.read(Path("logs/PPO_1"))
    assert history.settings["gamma"] == 0.98
    assert history.episodes.returns.tolist() == model.env.envs[0].get_episode_rewards()
    assert {"actions", "advantages", "inputs"} <= history.samples[-1].keys()
    assert "observation-scale" not in trimtab.doctor("logs").skipped

    callback.path.rename("elsewhere")
    alone = trimtab.doctor("logs")
    assert alone.findings[0].code == "updates-too-small"
    assert "observation-scale" in alone.skipped


def test_the_callback_on_an_off_policy_model_behind_a_normaliser():
    from stable_baselines3 import SAC
    from stable_baselines3.common.env_util import make_vec_env
    from stable_baselines3.common.vec_env import VecNormalize

    envs = VecNormalize(make_vec_env("Pendulum-v1", 2, seed=0))
    model = SAC("MlpPolicy", envs, learning_starts=1150, batch_size=8, seed=0)
    model.learn(1200, callback=trimtab.SB3Callback("run", quiet=True))
    model.learn(400, callback=trimtab.SB3Callback("run", quiet=True), reset_num_timesteps=False)
    history = reading.read(Path("run"))
    assert history.steps == 1600
    real = [total for env in envs.venv.envs for total in env.get_episode_rewards()]
    np.testing.assert_allclose(sorted(history.episodes.returns), sorted(real), 1e-4)
    assert (history.algo, history.episodes.terminated.any()) == ("sac", False)
    assert "temperature" in history


@pytest.mark.parametrize("n_envs", [1, 2])
def test_td3s_action_noise_is_a_number(n_envs):
    from stable_baselines3 import TD3
    from stable_baselines3.common.env_util import make_vec_env
    from stable_baselines3.common.noise import NormalActionNoise

    noise = NormalActionNoise(np.zeros(1), np.full(1, 0.01))
    model = TD3("MlpPolicy", make_vec_env("Pendulum-v1", n_envs), action_noise=noise, train_freq=3)
    settings = recorded(model, 20).settings
    assert (settings["action_noise"], settings["train_freq"]) == (0.01, 3)


def test_a_choice_that_is_observed_is_no_large_input():
    assert [row["inputs"] for row in recorded(a2c("Taxi-v4"), 200).samples] == [[]]


def test_returns_are_the_monitors_and_the_rewards_size_is_the_learners():
    from stable_baselines3.common.env_util import make_vec_env

    scaled = {"wrapper_class": lambda env: gym.wrappers.TransformReward(env, lambda r: r / 100)}
    envs = make_vec_env("CartPole-v1", **scaled)
    history = recorded(a2c(envs), 200)
    assert history.episodes.returns.tolist() == envs.env_method("get_episode_rewards")[0]
    assert history["reward_size"].median() == pytest.approx(0.01)


@pytest.mark.parametrize(("monitored", "episodes"), [(True, 3), (False, 2)])
def test_an_episode_that_spans_two_calls_is_not_counted_in_part(monitored, episodes):
    from stable_baselines3.common.vec_env import DummyVecEnv

    env = "Pendulum-v1" if monitored else DummyVecEnv([lambda: gym.make("Pendulum-v1")])
    assert recorded(a2c(env), 300, 300).episodes.lengths.tolist() == [200] * episodes


def test_noise_is_measured_against_the_bounds():
    env = gym.wrappers.RescaleAction(gym.make("Pendulum-v1", max_episode_steps=20), -100, 100)
    history = recorded(a2c(env), 1500)
    assert history["action_std"].median() == pytest.approx(0.01, rel=0.1)
    finding = trimtab.doctor(history.path).findings[0]
    assert finding.code == "exploration-too-low"
    assert "RescaleAction" in finding.fix.text


def test_state_dependent_exploration_logs_no_action_noise():
    assert "action_std" not in recorded(a2c("Pendulum-v1", use_sde=True), 100)


def test_the_recording_lies_beside_the_log_of_a_given_logger():
    from stable_baselines3.common.logger import configure

    model = a2c("CartPole-v1")
    model.set_logger(configure("mine", ["tensorboard"]))
    assert recorded(model, 50).path == Path("mine/trimtab")


def test_training_goes_on_after_an_interruption():
    def interrupt(now, _):
        if now["self"].num_timesteps == 80:
            raise KeyboardInterrupt
        return True

    from stable_baselines3.common.callbacks import ConvertCallback

    model, first = a2c("CartPole-v1"), trimtab.SB3Callback("run", quiet=True)
    with pytest.raises(KeyboardInterrupt):
        model.learn(100, [first, ConvertCallback(interrupt)])
    model.learn(50, trimtab.SB3Callback("run", quiet=True), reset_num_timesteps=False)
    assert reading.read(Path("run")).steps == 130


def test_going_on_from_an_earlier_checkpoint_replaces_what_came_after_it():
    model = a2c("CartPole-v1")
    recorded(model, 1100)
    model.num_timesteps = 600
    callback = trimtab.SB3Callback(quiet=True)
    model.learn(200, callback, reset_num_timesteps=False)
    history = reading.read(callback.path)
    assert history["episode_return"].steps.tolist() == [500, 800]
    assert (np.diff(history.episodes.steps) > 0).all()
