"""Each setting of an algorithm does what it says."""

import numpy as np
import pytest
from support import recorded, small, state, weights
from support.envs import PythonChain

from trimtab.algorithms.dqn import DQN, Networks
from trimtab.algorithms.learner import Context, Cues
from trimtab.algorithms.optimiser import Trainee
from trimtab.envs.interface import Frame, Interface
from trimtab.envs.setup import describe_spaces
from trimtab.settings.schema import DQNSettings

QUICK = {
    "preset": False,
    "n_envs": 4,
    "n_steps": 128,
    "batch_size": 128,
    "eval_episodes": 0,
    "net_arch": [16],
}


@pytest.fixture
def pendulum(train):
    return lambda steps=4096, **settings: train("Pendulum-v1", "ppo", steps, **QUICK | settings)


def test_a_tanh_mean_stays_within_the_bounds(pendulum):
    def mean(run):
        actor, (params, _) = run.policy.actor, run.policy.weights
        return float(actor.head.gaussian(np.float32([[5.0]]), params[-1:])[0][0, 0])

    assert mean(pendulum(512)) == 5
    assert mean(pendulum(512, tanh_mean=True)) == pytest.approx(np.tanh(5))


def test_sigma_from_the_state_starts_where_it_is_told_and_has_a_floor(pendulum):
    def first_sigma(**settings):
        run = pendulum(512, state_sigma=True, learning_rate=0.0, **settings)
        return recorded(run, "action_std")[0]

    assert first_sigma(log_std_init=0.0) == pytest.approx(1, abs=0.02)
    assert first_sigma(log_std_init=-20.0, min_sigma=0.05) == pytest.approx(0.05, abs=1e-3)
    assert first_sigma(small_sigma_start=True) == pytest.approx(np.log1p(np.exp(-1)), abs=0.08)


def test_the_clip_range_adapts_within_its_bounds(pendulum):
    def ranges(rate):
        return recorded(
            pendulum(
                12_000,
                adaptive_clip=True,
                learning_rate=rate,
                lr_schedule="constant",
                min_clip_range=0.15,
            ),
            "clip_range",
        )

    np.testing.assert_allclose(ranges(1e-6)[[0, 1, 2, -1]], [0.2, 0.22, 0.242, 0.4], rtol=1e-4)
    assert ranges(0.3).min() == pytest.approx(0.15)


def test_pre_training_moves_only_the_critic(pendulum):
    untrained, pretrained = (
        state(pendulum(2048, learning_rate=0.0)),
        state(pendulum(2048, critic_pretrain_steps=2048)),
    )
    for network, same in (("actor", True), ("critic", False)):
        name = f"learner.{network}.trainee.params"
        assert np.array_equal(untrained[name], pretrained[name]) == same
    assert recorded(pendulum(critic_pretrain_steps=2048), "approx_kl")[-1] > 0


def test_the_critics_step_size_halves_on_a_plateau_down_to_a_floor(pendulum):
    run = pendulum(
        20_000, critic_plateau_patience=1, critic_learning_rate=1e-8, lr_schedule="constant"
    )
    factors = recorded(run, "critic_learning_rate") / 1e-8
    np.testing.assert_allclose(np.unique(factors.round(5)), 0.5 ** np.arange(5, -1, -1), rtol=1e-3)


@pytest.mark.parametrize(("algo", "metric"), [("ppo", "value_mean"), ("dqn", "q_mean")])
def test_the_clamp_cuts_value_targets(train, algo, metric):
    settings = small(algo) | {
        "n_steps": 3,
        "learning_rate": 0.01,
        "env_args": {"terminates": False},
    }
    run = train(PythonChain, algo, 4000, gamma=0.9, value_target_clip=0.8, **settings)
    assert recorded(run, metric)[-1] == pytest.approx(0.76, abs=0.06)
    assert recorded(run, "value_clip_fraction")[-1] > 0.4


def test_shift_scale_and_clip_change_values_but_not_scores(train):
    def run(**settings):
        return train(
            PythonChain, "q-learning", 3000, gamma=0.5, env_args={"terminates": True}, **settings
        )

    shifted = run(reward_shift=1, reward_scale=10)
    assert shifted.policy.q_table()[0][0] == pytest.approx(20, abs=0.01)
    assert shifted.evaluation.mean == recorded(shifted, "episode_return")[-1] == 1
    assert run(reward_clip=0.1).policy.q_table()[1][0] == pytest.approx(0.1, abs=1e-3)


def test_learning_does_not_depend_on_the_rewards_unit(pendulum):
    plain, scaled = (
        pendulum(1024, reward_scale=scale).policy.weights.params for scale in (1.0, 2.0**-20)
    )
    np.testing.assert_allclose(plain, scaled, atol=1e-4)


def test_a_kl_target_stops_the_update(pendulum):
    assert pendulum(target_kl=1e-7).updates < 20
    assert pendulum(target_kl=10.0).updates == pendulum().updates == 8 * 10 * 4


def test_the_entropy_bonus_keeps_the_policy_random(train):
    def entropy(ent_coef):
        return recorded(
            train("CartPole-v1", "a2c", 10_000, ent_coef=ent_coef, eval_episodes=0), "entropy"
        )[-1]

    assert entropy(0.0) < 0.66 < 0.68 < entropy(3.0)


def test_the_learning_rate_follows_its_schedule(pendulum):
    falling = recorded(pendulum(learning_rate=0.008), "learning_rate")
    np.testing.assert_allclose(falling, np.arange(8, 0, -1) / 1000, rtol=1e-5)
    assert set(recorded(pendulum(lr_schedule="constant"), "learning_rate")) == {1e-3}


def test_held_noise_repeats_actions(pendulum):
    def roughness(hold):
        run = pendulum(512, n_envs=1, n_steps=128, noise_hold=hold, learning_rate=0.0)
        from trimtab.runs.record import read_rows

        return np.median(
            np.abs(np.diff(read_rows(run.path / "samples.jsonl")[0]["actions"], axis=0))
        )

    assert roughness(32) < 0.1 < roughness(1)


@pytest.mark.parametrize(
    ("switches", "expected"),
    [({}, 10.0), ({"double_q": False}, 30.0), ({"target_network": False}, 2.0)],
)
def test_dqn_bootstraps_from_the_network_that_its_switches_name(switches, expected):
    interface = Interface(*describe_spaces(PythonChain(True)), "choices")
    learner = DQN(DQNSettings(net_arch=[], **switches), interface)
    online, target = np.float32([0, 0, 0, 0, 2, 1]), np.float32([0, 0, 0, 0, 10, 30])
    bound = learner.at(Context(learner.numbers(Cues(), 1)[0], np.zeros((2, 0), np.float32)))
    frame = Frame(np.zeros((1, 1), np.float32), None)
    assert bound.next_value(Networks(Trainee.of(online), target), frame) == expected


def test_dqn_copies_its_target_on_schedule_and_can_do_without_replay(train):
    def dqn(**settings):
        return train(
            "CartPole-v1", "dqn", 1000, preset=False, eval_episodes=0, **small("dqn") | settings
        )

    def lags(run):
        arrays = state(run)
        return np.abs(
            arrays["learner.networks.target"] - arrays["learner.networks.online.params"]
        ).max()

    assert (
        lags(dqn(target_update_interval=4)) < 1e-4 < 1e-2 < lags(dqn(target_update_interval=5000))
    )
    assert weights(dqn(replay=False)) == weights(dqn(buffer_size=4)) != weights(dqn())


def test_td3_delays_its_actor(train):
    arrays = state(train("Pendulum-v1", "td3", 700, preset=False, policy_delay=3, **small("td3")))
    counts = [arrays[f"learner.networks.{part}.adam.count"] for part in ("critics.online", "actor")]
    assert counts == [600, 200]
