import equinox as eqx
import numpy as np
import pytest
from support import ALGORITHMS, recorded, small, weights
from support.envs import Catch, Cue, Recall, Walk

import trimtab


@pytest.mark.parametrize(
    ("env", "algo", "steps", "at_least"),
    [
        ("CartPole-v1", "ppo", 40_000, 475),
        ("CartPole-v1", "a2c", 100_000, 475),
        ("CartPole-v1", "reinforce", 150_000, 475),
        ("CartPole-v1", "dqn", 40_000, 400),
        ("Pendulum-v1", "ppo", None, -200),
        ("Pendulum-v1", "a2c", None, -300),
        ("Pendulum-v1", "sac", 10_000, -200),
        ("Pendulum-v1", "td3", 12_000, -200),
        ("Taxi-v4", "q-learning", None, 7),
        ("CliffWalking-v1", "q-learning", None, -13),
    ],
)
def test_each_algorithm_learns_a_classic_task(train, env, algo, steps, at_least):
    run = train(env, algo, steps)
    assert run.compiled
    assert run.evaluation.mean >= at_least


def test_ppo_learns_on_the_real_environment(train):
    run = train("CartPole-v1", steps=40_000, compiled=False)
    assert not run.compiled
    assert run.evaluation.mean >= 475


@pytest.mark.parametrize("baseline", [True, False])
def test_reinforce_learns_continuous_actions(train, baseline):
    run = train(
        Walk, "reinforce", 20_000, baseline=baseline, n_steps=64, env_args={"continuous": True}
    )
    assert all(run.policy.act(place) > 0 for place in range(2, 8))
    assert ("value_loss" in run.metrics) == baseline


@pytest.mark.parametrize(("algo", "steps"), [("ppo", 12_000), ("dqn", 6000)])
def test_pixels_are_learned_through_convolutions(train, algo, steps):
    run = train(Catch, algo, steps)
    assert run.policy.actor.network.towers
    assert run.evaluation.mean >= 0.9


@pytest.mark.parametrize("algo", ["ppo", "dqn", "q-learning"])
def test_history_reveals_hidden_state(train, algo):
    policy = train(Recall, algo, 6000, history=3, **small(algo)).policy
    for cue in (0, 1, 1, 0):
        policy.reset()
        assert [policy.act(observation) for observation in (cue, 2, 2)][-1] == cue


def test_blackjack_gets_a_readable_table(train):
    run = train("Blackjack-v1", "auto", 60_000)
    table = run.policy.q_table()
    assert run.algo == "q-learning"
    assert table[20, 10, 0][0] > 0.2 > -0.6 > table[20, 10, 0][1]  # stick on 20
    lines = (run.path / "q_table.csv").read_text().splitlines()
    assert lines[0] == "state,action 0,action 1,best"
    assert len(lines) == len(table) + 1


def test_ties_are_broken_at_random(train):
    greedy = {"exploration_initial_eps": 0, "exploration_final_eps": 0}
    run = train("FrozenLake-v1", "q-learning", 20_000, env_args={"is_slippery": False}, **greedy)
    assert run.evaluation.mean == 1


@pytest.mark.parametrize("algo", ALGORITHMS)
def test_a_seed_fixes_the_weights(train, algo):
    def trained(seed):
        args = {"continuous": algo in ("sac", "td3")}
        return weights(train(Walk, algo, 600, seed=seed, env_args=args, **small(algo)))

    assert trained(1) == trained(1) != trained(2)


@pytest.mark.parametrize(
    ("algo", "settings", "steps", "updates"),
    [
        ("ppo", {"n_envs": 3, "n_steps": 50, "batch_size": 64, "n_epochs": 2}, 1050, 7 * 2 * 3),
        ("ppo", {"n_envs": 1, "n_steps": 600, "batch_size": 5000, "n_epochs": 3}, 1200, 2 * 3),
        ("dqn", {"train_freq": 7, "gradient_steps": 2, "learning_starts": 700}, 1001, 43 * 2),
        (
            "dqn",
            {"n_envs": 2, "train_freq": 1, "gradient_steps": -1, "learning_starts": 0},
            1002,
            1002,
        ),
    ],
)
def test_budgets_and_batches_need_not_divide(train, algo, settings, steps, updates):
    run = train("CartPole-v1", algo, 1001, preset=False, **settings)
    assert (run.steps, run.updates) == (steps, updates)


def own_network(shape, key):
    return eqx.nn.MLP(shape[0], 16, 16, depth=1, key=key)


@pytest.mark.parametrize("algo", ["ppo", "dqn"])
def test_a_users_network_trains_and_loads(train, algo):
    run = train(Cue, algo, 6000, network=own_network, **small(algo))
    assert run.evaluation.mean > 9
    cues = Cue().cues
    loaded = trimtab.load(run.path, network=own_network)
    assert [loaded.act(cue) for cue in cues] == [run.policy.act(cue) for cue in cues]
    with pytest.raises(trimtab.InputError, match="network="):
        trimtab.load(run.path)
    with pytest.raises(trimtab.InputError, match="parameters"):
        trimtab.load(run.path, network=lambda shape, key: eqx.nn.Linear(shape[0], 3, key=key))


def test_a_users_network_is_checked_before_training(train, tmp_path):
    with pytest.raises(trimtab.InputError, match=r"shape=\(2,\)"):
        train(Cue, network=lambda shape, key: eqx.nn.Linear(7, 3, key=key))
    assert not list(tmp_path.iterdir())


@pytest.mark.parametrize(
    ("env", "algo", "able"),
    [
        ("Pendulum-v1", "dqn", "reinforce, a2c, ppo, sac, td3"),
        ("CartPole-v1", "q-learning", "dqn, reinforce, a2c, ppo."),
        ("FrozenLake-v1", "sac", "q-learning, dqn, reinforce, a2c, ppo."),
    ],
)
def test_a_choice_that_cannot_work_names_those_that_can(train, env, algo, able):
    with pytest.raises(trimtab.InputError, match=f"These can: {able}"):
        train(env, algo)


def test_auto_says_why_and_respects_given_settings(train):
    run = train("FrozenLake-v1", "auto", 100)
    assert run.manifest.notes == ["Chose q-learning: 16 states and 4 actions fit in a table."]
    assert train("FrozenLake-v1", "auto", 100, clip_range=0.1).algo == "ppo"


def test_sac_steers_its_entropy_to_the_target(train):
    def entropy(**settings):
        run = train(
            Walk,
            "sac",
            3000,
            env_args={"continuous": True},
            **small("sac") | {"learning_rate": 0.01} | settings,
        )
        return np.mean(recorded(run, "entropy")[-2:])

    assert entropy(target_entropy=0.3) == pytest.approx(0.3, abs=0.2)
    assert entropy(target_entropy=-1.5) == pytest.approx(-1.5, abs=0.3)
