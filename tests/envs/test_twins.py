"""Each twin against Gymnasium, step by step."""

import dataclasses

import gymnasium as gym
import jax
import numpy as np
import pytest
from scipy import stats

import trimtab
from trimtab.envs import source
from trimtab.envs.compiled import twins

KEYS = jax.random.split(jax.random.key(0), 3000)


def pair(env_id, **args):
    found = source.find(env_id, args)
    real = found.build()
    assert twins.can_compile(found, real)
    return real, twins.compiled_form(found, real)


def energetic(real, observation):
    """Mostly push along the motion, to reach the walls, speed limits and goals."""
    if real.np_random.random() < 0.2:
        return real.action_space.sample()
    if isinstance(real.action_space, gym.spaces.Box):
        return real.action_space.high * np.float32(np.sign(observation[-1]))
    return int(real.action_space.n - 1) * int(observation[-1] > 0)


CLASSIC = [
    ("CartPole-v1", {}),
    ("CartPole-v1", {"sutton_barto_reward": True}),
    ("Pendulum-v1", {}),
    ("Pendulum-v1", {"g": 3.7}),
    ("Acrobot-v1", {}),
    ("MountainCar-v0", {}),
    ("MountainCar-v0", {"goal_velocity": 0.03}),
    ("MountainCarContinuous-v0", {}),
]


@pytest.mark.parametrize(("env_id", "args"), CLASSIC)
def test_a_classic_twin_steps_as_the_original(env_id, args):
    real, twin = pair(env_id, **args)
    step, observe = jax.jit(twin.step), jax.jit(twin.observe)
    real.action_space.seed(0)
    observation, terminations = real.reset(seed=0)[0], 0
    for _ in range(2000):
        action = energetic(real, observation)
        state, reward, terminated = step(np.float32(real.unwrapped.state), action, KEYS[0])
        observation, real_reward, real_terminated, truncated, _ = real.step(action)
        np.testing.assert_allclose(observe(state), observation, atol=2e-4)
        assert (reward, terminated) == (pytest.approx(real_reward, abs=1e-4), real_terminated)
        terminations += real_terminated
        if real_terminated or truncated:
            observation = real.reset()[0]
    assert terminations or env_id == "Pendulum-v1"


@pytest.mark.parametrize(("env_id", "args"), [case for case in CLASSIC if not case[1]])
def test_a_classic_twin_starts_as_the_original(env_id, args):
    real, twin = pair(env_id)
    ours = np.asarray(jax.vmap(lambda key: twin.observe(twin.reset(key)))(KEYS))
    theirs = np.array([real.reset(seed=seed)[0] for seed in range(len(KEYS))])
    assert stats.ks_2samp(ours, theirs).statistic.max() < 0.05


@pytest.mark.parametrize(
    ("env_id", "args"),
    [
        ("FrozenLake-v1", {}),
        ("FrozenLake-v1", {"is_slippery": False, "desc": ["SF", "HG"]}),
        ("FrozenLake8x8-v1", {"success_rate": 0.8}),
        ("CliffWalking-v1", {}),
        ("CliffWalkingSlippery-v1", {}),
        ("Taxi-v4", {}),
        ("Taxi-v4", {"is_rainy": True}),
    ],
)
def test_a_toy_text_twin_draws_from_the_originals_table(env_id, args):
    real, twin = pair(env_id, **args)
    table, step = real.unwrapped.P, jax.jit(jax.vmap(twin.step, (None, None, 0)))
    starts = np.bincount(jax.vmap(twin.reset)(KEYS), minlength=len(table)) / len(KEYS)
    np.testing.assert_allclose(starts, real.unwrapped.initial_state_distrib, atol=0.005)
    real.action_space.seed(0)
    state, info = real.reset(seed=0)
    for _ in range(150):
        action = real.action_space.sample()
        np.testing.assert_array_equal(twin.action_mask(state), info.get("action_mask"))
        drawn = np.stack(step(state, action, KEYS), axis=1)
        before, (state, *outcome, truncated, info) = state, real.step(action)
        chance = sum(p for p, *rest in table[before][action] if rest == [state, *outcome])
        assert (drawn == [state, *outcome]).all(axis=1).mean() == pytest.approx(chance, abs=0.04)
        if outcome[1] or truncated:
            state, info = real.reset()


def test_a_twin_stands_in_only_for_the_untouched_id(train, monkeypatch):
    def compiles(env, **args):
        found = source.find(env, args)
        return twins.can_compile(found, found.build())

    assert compiles("CartPole-v1", max_episode_steps=20)
    assert not compiles(gym.make("CartPole-v1"))
    assert not compiles(lambda: gym.make("CartPole-v1"))
    assert not compiles("Taxi-v4", fickle_passenger=True)
    assert not compiles("FrozenLake-v1", map_name=None)
    anew = dataclasses.replace(gym.spec("CartPole-v1"), max_episode_steps=7)
    monkeypatch.setitem(gym.registry, "CartPole-v1", anew)
    assert not compiles("CartPole-v1")
    with pytest.raises(trimtab.InputError, match="no JAX version"):
        train("CartPole-v1", compiled=True)


@pytest.mark.parametrize("compiled", [True, False])
@pytest.mark.parametrize("limit", [30, 260])
def test_a_given_time_limit_holds_on_both_collectors(train, compiled, limit):
    run = train(
        "Pendulum-v1", steps=4000, compiled=compiled, max_episode_steps=limit, eval_episodes=2
    )
    assert set(np.nan_to_num(run.metrics["episode_length"], nan=limit)) == {limit}
    assert run.evaluation.mean_length == limit
