import gymnasium as gym
import numpy as np
import pytest

from trimtab.tasks import robot
from trimtab.tasks.robot import RobotNav


def in_the_open(**args):
    """At rest in an empty room, facing along it."""
    env = RobotNav(obstacles=0, **args)
    env.reset(seed=0)
    env.state |= {"position": np.float32([1, 3]), "heading": np.float32(0)}
    return env


def speeds(env, commands):
    return np.array([env.step(command)[0][3] for command in commands])


@pytest.mark.parametrize("friction", [0.5, 1])
def test_the_braking_distance_follows_coulombs_law(friction):
    env = in_the_open(friction=friction)
    assert speeds(env, [[1, 0]] * 20)[-1] == pytest.approx(2, abs=1e-3)
    start = env.state["position"][0]
    while env.step([-1, 0])[0][3] > 0:
        pass
    expected = 2**2 / (2 * friction * 0.5 * 9.81)
    assert env.state["position"][0] - start == pytest.approx(expected, rel=0.06)


def test_a_fast_turn_on_a_slippery_floor_slides():
    def slide(friction):
        env = in_the_open(friction=friction)
        speeds(env, [[1, 0]] * 15 + [[1, 0.6]] * 5)
        return abs(env.step([1, 0.6])[0][5])

    assert slide(1) < 1e-4
    assert slide(0.5) > 0.3


def test_latency_delays_commands_by_whole_and_part_ticks():
    ideal, late, half = (
        speeds(in_the_open(action_latency=latency), [[0.2, 0]] * 8) for latency in (0, 0.3, 0.05)
    )
    np.testing.assert_allclose(late, [0, 0, 0, *ideal[:-3]], atol=1e-6)
    np.testing.assert_allclose(half, (ideal + np.r_[0, ideal[:-1]]) / 2, atol=1e-6)


def test_noise_has_the_given_size_and_moves_nothing():
    env = in_the_open(sensor_noise=0.1)
    env.state["heading"] = np.float32(np.pi)
    seen = np.array([env.step([0, 0])[0] for _ in range(600)])[:, [3, 4, 15, 16]]
    np.testing.assert_allclose(seen.mean(axis=0), [0, 0, 1, 1 / np.cos(np.pi / 12)], atol=0.015)
    np.testing.assert_allclose(np.cov(seen.T), 0.01 * np.eye(4), atol=0.002)
    assert env.state["position"].tolist() == [1, 3]


@pytest.mark.parametrize("seed", range(3))
def test_ranges_equal_a_march_along_each_ray(seed):
    env = RobotNav()
    env.reset(seed=seed)
    state, lengths = env.state, np.arange(0, robot.REACH, 0.001)
    state["position"] += np.float32([0.6, 0])
    for angle, reading in zip(robot.RAYS, env.observe(np, state)[8:], strict=True):
        way = np.cos(state["heading"] + angle), np.sin(state["heading"] + angle)
        points = state["position"] + np.outer(lengths, way)
        inside = np.linalg.norm(points[:, None] - state["centres"].T, axis=2) < state["radii"]
        blocked = inside.any(axis=1) | ((points < 0) | (points > (10, 6))).any(axis=1)
        assert reading == pytest.approx(lengths[blocked].min(initial=robot.REACH), abs=0.002)


def test_a_crash_ends_the_episode_without_success():
    env = in_the_open()
    env.state |= {"centres": np.float32([[3], [3]]), "radii": np.float32([0.5])}
    while not (step := env.step([0.3, 0]))[2]:
        pass
    assert (step[4]["is_success"], step[4]["reward_terms"]["crash"]) == (False, -30)
    assert env.state["position"][0] == pytest.approx(3 - 0.5 - 0.2, abs=0.06)


@pytest.mark.parametrize("continuous", [True, False])
def test_the_reactive_baseline_mostly_arrives(continuous):
    env, successes = gym.make("trimtab/RobotNav-v0", continuous=continuous), 0
    for seed in range(20):
        step, control = (env.reset(seed=seed)[0], 0, False), env.unwrapped.baselines["reactive"]()
        while not any(step[2:4]):
            step = env.step(control(step[0]))
        successes += step[4]["is_success"]
    assert successes >= 15
