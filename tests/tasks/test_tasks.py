"""What holds for every task."""

import os
import subprocess
import sys

import gymnasium as gym
import jax
import numpy as np
import pytest
from gymnasium.utils.env_checker import check_env

import trimtab
from trimtab.envs import habits, source
from trimtab.envs.compiled import twins

MAZE, ROBOT, SCHEDULER = (f"trimtab/{name}-v0" for name in ("Maze", "RobotNav", "Scheduler"))
REAL_WORLD = {"friction": 0.5, "sensor_noise": 0.1, "action_latency": 0.13}
CASES = [
    (MAZE, {"size": 3}),
    (MAZE, {"size": 3, "reward": "distance"}),
    (MAZE, {"map": ["S.T", "..G"], "reward": "potential"}),
    (ROBOT, REAL_WORLD),
    (ROBOT, {"continuous": False, "obstacles": 0}),
    (SCHEDULER, {"requests": 50, "capacity": 2}),
    (SCHEDULER, {"reward": "latency", "trace": "trace.csv", "requests": 7}),
]


@pytest.fixture(autouse=True)
def _a_trace(tmp_path):
    rows = "".join(f"{0.1 * row},{1 + row % 3}\n" for row in range(20))
    (tmp_path / "trace.csv").write_text(f"time,size\n{rows}")


@pytest.mark.parametrize(
    "imports",
    [
        "import trimtab, gymnasium",
        "import gymnasium, trimtab",
        "import trimtab, importlib.util as u; u.find_spec('gymnasium'); import gymnasium.spaces",
    ],
)
def test_importing_trimtab_registers_the_tasks_and_they_run_without_jax(imports):
    program = f"""{imports}
import importlib.resources, sys
for name in {[MAZE, ROBOT, SCHEDULER]}:
    env = gymnasium.make(name)
    observation = env.reset(seed=0)[0]
    env.step(next(iter(env.unwrapped.baselines.values()))()(observation))
assert "jax" not in sys.modules
assert importlib.resources.files("gymnasium").joinpath("core.py").is_file()
"""
    subprocess.run([sys.executable, "-W", "error", "-c", program], check=True)


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize(("env_id", "args"), CASES)
def test_gymnasiums_checker_has_no_complaint(env_id, args):
    check_env(gym.make(env_id, render_mode="rgb_array", **args).unwrapped)


@pytest.mark.parametrize(("env_id", "args"), CASES)
def test_the_twin_steps_as_the_real_task(env_id, args):
    found = source.find(env_id, args)
    real = found.build()
    assert twins.can_compile(found, real)
    twin, task = twins.compiled_form(found, real), real.unwrapped
    reset, step, shown = map(
        jax.jit, (twin.reset, twin.step, lambda state: (twin.observe(state), twin.info(state)))
    )
    rng, over, ends = np.random.default_rng(0), True, 0
    real.action_space.seed(0)
    for number in range(300):
        key = jax.random.key(number)
        task._draws = lambda count, key=key: np.asarray(jax.random.uniform(key, (count,)))
        if over:
            observation, state, ends = real.reset()[0], reset(key), ends + 1
            control, over = next(iter(task.baselines.values()))(), False
        else:
            action = real.action_space.sample() if rng.random() < 0.3 else control(observation)
            state, reward, terminated = step(task.state, action, key)
            observation, real_reward, real_terminated, truncated, info = real.step(action)
            assert (reward, terminated) == (pytest.approx(real_reward, abs=1e-4), real_terminated)
            assert shown(state)[1] == pytest.approx(habits.numeric_entries(info), abs=1e-4)
            assert real_reward == sum(info["reward_terms"].values())
            over = real_terminated or truncated
        np.testing.assert_allclose(shown(state)[0], observation, atol=1e-3)
        assert observation in real.observation_space
    assert ends > 2


@pytest.mark.parametrize(
    ("env_id", "fixed", "args"),
    [
        (ROBOT, {}, REAL_WORLD),
        (SCHEDULER, {}, {"load": 2.0, "burstiness": 9.0}),
        (MAZE, {"reward": "distance"}, {"distance_cost": 3.0}),
    ],
)
def test_reconfiguring_is_as_good_as_building_anew(env_id, fixed, args):
    changed, built = (gym.make(env_id, **fixed | each).unwrapped for each in ({}, args))
    key = jax.random.key(0)
    traced = jax.jit(lambda args: changed.twin().reconfigure(changed.twin().reset(key), **args))
    state = jax.jit(built.twin().reset)(key)
    jax.tree.map(np.testing.assert_array_equal, traced(args), state)

    def played(env):
        env.action_space.seed(0)
        return [env.reset(seed=0), *(env.step(env.action_space.sample()) for _ in range(5))]

    assert repr(played(changed)) != repr(played(built))
    changed.reconfigure(**args)
    np.testing.assert_equal(played(changed), played(built))


def test_only_the_real_task_reconfigures_what_is_compiled_in():
    robot = gym.make(ROBOT, friction=0.7).unwrapped
    robot.reconfigure(obstacles=3)
    robot.reset(seed=0)
    assert (len(robot.state["radii"]), robot.friction) == (3, 0.7)
    with pytest.raises(TypeError, match="obstacles is fixed"):
        robot.twin().reconfigure(robot.state, obstacles=4)
    for args, cause in [
        ({"continuous": False}, "would change the environment's spaces"),
        ({"fiction": 1}, "Did you mean friction"),
        ({"sensor_noise": 0.5, "friction": -1}, "friction must be a number from 0 to 2"),
    ]:
        with pytest.raises(trimtab.InputError, match=cause):
            robot.reconfigure(**args)
    assert (robot.continuous, robot.sensor_noise) == (True, 0)


@pytest.mark.parametrize(
    ("env_id", "args", "cause"),
    [
        (MAZE, {"reward": "potental"}, "Did you mean potential"),
        (MAZE, {"size": 10**9}, "size must be a whole number from 2 to 50"),
        (MAZE, {"size": 4.5}, "whole number"),
        (MAZE, {"seed": 1}, "Did you mean maze_seed"),
        (MAZE, {"map": ["SG"], "size": 3}, "size has no effect beside a map"),
        (MAZE, {"map": 0}, "must be the path of a file"),
        (MAZE, {"map": "nowhere.txt"}, "does not exist"),
        (MAZE, {"map": os.devnull}, "not an ordinary file"),
        (ROBOT, {"friction": float("nan")}, "friction must be a number"),
        (ROBOT, {"action_latency": 100}, "from 0 to 0.5"),
        (ROBOT, {"sensor_noise": True}, "sensor_noise must be a number"),
        (ROBOT, {"continuous": "no"}, "one of True, False"),
        (SCHEDULER, {"speeds": []}, "speeds must list"),
        (SCHEDULER, {"speeds": [1, 0]}, "A speed must be"),
        (SCHEDULER, {"trace": "trace.csv", "load": 2}, "load has no effect beside a trace"),
        (SCHEDULER, {"trace": "."}, "not an ordinary file"),
    ],
)
def test_a_bad_argument_is_named(env_id, args, cause):
    with pytest.raises(trimtab.InputError, match=cause):
        trimtab.make_env(env_id, **args)


@pytest.mark.parametrize(
    ("env_id", "action"), [(MAZE, -1), (MAZE, 1.5), (SCHEDULER, 5), (ROBOT, [np.nan, 0])]
)
def test_an_action_outside_the_space_is_refused(env_id, action):
    env = gym.make(env_id)
    env.reset()
    with pytest.raises(trimtab.InputError, match="does not fit"):
        env.step(action)


@pytest.mark.parametrize(("env_id", "args"), CASES)
def test_a_picture_follows_the_state(env_id, args):
    env = gym.make(env_id, render_mode="rgb_array", **args)
    observation, before = env.reset(seed=0)[0], env.render()
    control = next(iter(env.unwrapped.baselines.values()))()
    for _ in range(2):
        observation = env.step(control(observation))[0]
    assert (before.dtype, before.shape) == (np.uint8, env.render().shape)
    assert (before != env.render()).any()


@pytest.mark.extras
@pytest.mark.parametrize(
    ("env_id", "args", "codes"),
    [
        (MAZE, {}, ["sparse-reward"]),
        (MAZE, {"reward": "potential"}, []),
        (ROBOT, {}, []),
        (SCHEDULER, {}, []),
    ],
)
def test_check_flags_only_the_sparse_maze(env_id, args, codes):
    assert [finding.code for finding in trimtab.check(env_id, env_args=args).findings] == codes
