"""Probe environments whose values are known."""

from functools import partial

import gymnasium as gym
import pytest
from gymnasium.vector import AutoresetMode
from support import ALGORITHMS, recorded, small
from support.envs import Chain, Masked, PythonChain


def learned_value(train, env, algo, **settings):
    """The mean value of the states visited, as the critic has it at the end."""
    settings = small(algo) | {"gamma": 0.5, "eval_episodes": 0, "probe_steps": 50} | settings
    if algo in ("ppo", "a2c", "reinforce"):
        run = train(env, algo, 6000, **{"n_steps": 5, "learning_rate": 0.01} | settings)
        return recorded(run, "value_mean")[-1]
    own = {
        "dqn": {"target_update_interval": 50, "train_freq": 1, "learning_rate": 3e-3},
        "sac": {"ent_coef": 0.0, "tau": 0.05, "learning_rate": 3e-3},
        "td3": {"tau": 0.1, "learning_rate": 3e-3},
        "q-learning": {},
    }[algo]
    return recorded(train(env, algo, 2000, **own | settings), "q_mean")[-3:].mean()


@pytest.mark.parametrize("env", [Chain, PythonChain])
@pytest.mark.parametrize("algo", ALGORITHMS)
def test_a_time_limit_bootstraps_and_a_termination_does_not(train, algo, env):
    for terminates, expected in ((True, 0.75), (False, 1.5)):
        args = {"terminates": terminates, "continuous": algo in ("sac", "td3")}
        assert learned_value(train, env, algo, env_args=args) == pytest.approx(expected, abs=0.06)


@pytest.mark.parametrize("mode", list(AutoresetMode))
@pytest.mark.parametrize("algo", ["ppo", "q-learning", "dqn"])
def test_a_vector_environments_resets_are_no_transitions(train, algo, mode):
    for terminates, expected in ((True, 0.75), (False, 1.5)):
        envs = gym.vector.SyncVectorEnv([partial(PythonChain, terminates)] * 4, autoreset_mode=mode)
        value = learned_value(train, envs, algo)
        assert value == pytest.approx(expected, abs=0.08)


def test_our_own_time_limit_bootstraps_too(train):
    class Endless(PythonChain):
        def step(self, action):
            return *super().step(action)[:2], False, False, {}

    value = learned_value(train, partial(Endless, False), "q-learning", max_episode_steps=2)
    assert value == pytest.approx(1.5, abs=0.02)


@pytest.mark.parametrize("algo", ["q-learning", "dqn"])
def test_a_masked_action_never_enters_a_target(train, algo):
    # The best legal action costs 1, so states are worth -2. A masked one looks like 0.
    value = learned_value(
        train,
        Masked,
        algo,
        exploration_final_eps=0.0,
        exploration_fraction=0.3,
        **{"n_steps": 1} if algo == "dqn" else {},
    )
    assert -2.4 < value < -1.9


def test_q_values_are_recorded_beside_the_returns_obtained(train):
    run = train(PythonChain, "q-learning", 3000, gamma=0.5, env_args={"terminates": True})
    assert recorded(run, "q_obtained")[-1] == pytest.approx(0.75, abs=0.01)
    assert recorded(run, "q_predicted")[-1] == pytest.approx(0.75, abs=0.01)
    frozen = train(
        PythonChain, "q-learning", 1000, gamma=0.5, learning_rate=0, env_args={"terminates": True}
    )
    assert recorded(frozen, "q_predicted")[-1] == 0
