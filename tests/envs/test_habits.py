"""Environments as users write them."""

import random
from dataclasses import dataclass
from functools import partial

import gymnasium as gym
import numpy as np
import pytest
from gymnasium.spaces import Box, Discrete, MultiDiscrete
from gymnasium.vector import AutoresetMode
from support import recorded, small, weights
from support.envs import Chain, Cue, GlobalWalk, Masked, OldWalk, Walk

import trimtab


class Clean(gym.Env):
    observation_space, action_space = Box(0, 1, (1,)), Box(-1, 1, (1,))

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.age, self.goal = 0, np.float32(self.np_random.random(1))
        return self.goal, {}

    def step(self, action):
        reward = -float(abs(action - self.goal)[0])
        self.age, self.goal = self.age + 1, np.float32(self.np_random.random(1))
        return self.goal, reward, False, self.age == 9, {}


class Sloppy(Clean):
    buffer = np.zeros(1)  # shared even between instances

    def __init__(self, habit):
        self.habit = habit

    def _bent(self, goal):
        self.buffer[:] = goal
        forms = {"list": goal.tolist(), "scalar": float(goal[0]), "extra axis": goal[None]}
        return forms.get(self.habit, self.buffer)

    def reset(self, *, seed=None, options=None):
        return self._bent(super().reset(seed=seed)[0]), None

    def step(self, action):
        goal, reward, _, truncated, _ = super().step(action)
        action *= 90
        return [self._bent(goal), np.array([reward]), 0, np.array([int(truncated)]), None]


@pytest.mark.parametrize("habit", ["list", "scalar", "extra axis", "reused buffer"])
def test_sloppiness_changes_no_weight(train, habit):
    assert weights(train(partial(Sloppy, habit))) == weights(train(Clean))


def test_the_old_api_is_the_new_one_with_global_randomness(train):
    old, new = (train(env, "q-learning", 3000) for env in (OldWalk, GlobalWalk))
    assert weights(old) == weights(new)
    assert 0 < np.mean(recorded(old, "episode_terminated")) < 1


def test_the_users_global_generators_are_left_alone(train):
    def draws(meanwhile):
        np.random.seed(5)
        random.seed(5)
        meanwhile()
        return np.random.random(), random.random()

    assert draws(lambda: train(GlobalWalk, "q-learning")) == draws(lambda: None)


@pytest.mark.parametrize("form", ["instance", "class", "factory"])
def test_a_simulator_that_allows_one_instance_trains_and_evaluates(train, form):
    class Licensed(Cue):
        in_use = False

        def __init__(self):
            if Licensed.in_use:
                raise RuntimeError("only one licence")
            Licensed.in_use = True
            super().__init__()

        def close(self):
            Licensed.in_use = False

    only = Licensed if form == "class" else Licensed()
    run = train((lambda: only) if form == "factory" else only, steps=10_000, gamma=0.5)
    assert run.settings["n_envs"] == 1
    assert run.evaluation.mean == run.evaluate(5).mean == 10
    assert Licensed.in_use == (form != "class")


def test_an_endless_environment_gets_a_stated_limit(train):
    class Endless(Cue):
        def step(self, action):
            return *super().step(action)[:2], False, False, {}

    run = train(Endless, steps=8000, gamma=0.5, eval_episodes=2)
    assert "cut at 1,000 steps" in run.manifest.notes[0]
    assert (run.evaluation.mean, run.evaluation.cut_short) == (1000, 2)


def test_long_episodes_are_not_cut(train):
    class Long(Clean):
        def step(self, action):
            return *super().step(action)[:3], self.age == 2500, {}

    run = train(Long, steps=40_000, eval_episodes=1, callback=lambda _: False)
    assert run.evaluation.mean_length == 2500


def test_every_step_is_reported_and_the_extra_ones_can_be_switched_off(train):
    class Counted(Cue):
        taken = 0

        def step(self, action):
            Counted.taken += 1
            return super().step(action)

    run = train(Counted, steps=40_000, n_epochs=1)
    assert Counted.taken == run.steps + run.probe_steps + run.evaluation_steps
    assert 0 < run.evaluation_steps < 0.1 * run.steps
    Counted.taken = 0
    run = train(Counted(), probe_steps=None, eval_episodes=0)
    assert (Counted.taken, run.evaluation) == (run.steps, None)


def test_evaluation_can_use_another_environment(train):
    class Generous(Cue):
        def reward(self, action):
            return 7.0

    run = train(Cue, eval_env=Generous)
    assert run.evaluation.mean == run.evaluate(3).mean == recorded(run, "eval_return")[-1] == 70
    with pytest.raises(trimtab.InputError, match="observation_space of Walk"):
        train(Cue, eval_env=Walk)


@pytest.mark.parametrize("through", ["method", "info"])
@pytest.mark.parametrize("algo", ["ppo", "a2c", "reinforce", "dqn", "q-learning"])
def test_a_masked_action_is_never_taken(train, algo, through):
    run = train(Masked, algo, 10_000, gamma=0.5, env_args={"through": through}, **small(algo))
    assert run.evaluation.mean == -10
    for deterministic in (True, False):
        assert run.policy.act(1, mask=[0, 1, 0, 0], deterministic=deterministic) == 6


@pytest.mark.parametrize("algo", ["ppo", "dqn"])
def test_masks_cover_each_part_of_a_multi_discrete(train, algo):
    class Parts(Cue):
        def action_masks(self):
            return np.int8([1, 0]), np.int8([0, 1, 1])

        def step(self, action):
            assert action[0] == 0
            assert action[1] != 0
            return super().step(action)

    run = train(lambda: Parts(action_space=MultiDiscrete([2, 3])), algo, **small(algo))
    assert run.policy.act([0, 0], mask=[0, 1, 1, 0, 0]).tolist() == [1, 0]


@pytest.mark.parametrize(
    ("mask", "cause"), [([1, 1, 1], r"shape \(3,\)"), ([0, 0], "allows no action")]
)
def test_a_bad_mask_is_named(train, mask, cause):
    env = Cue()
    env.action_masks = lambda: mask
    with pytest.raises(trimtab.InputError, match=cause):
        train(env)


@pytest.mark.parametrize("mode", list(AutoresetMode))
@pytest.mark.parametrize("through", ["method", "info"])
def test_vector_environments_learn_with_masks_and_history(train, mode, through):
    envs = gym.vector.SyncVectorEnv([partial(Masked, through)] * 3, autoreset_mode=mode)
    run = train(envs, steps=8000, gamma=0.5, history=2, **small("ppo"))
    assert run.settings["n_envs"] == 3
    assert run.steps >= 8000
    assert (run.evaluation.mean, run.evaluation.mean_length) == (-10, 10)
    assert set(recorded(run, "episode_length")) == {10}


@pytest.mark.parametrize("mode", list(AutoresetMode))
def test_vector_environments_report_final_infos_and_nested_spaces(train, mode):
    space = gym.spaces.Dict(a=Discrete(3), b=gym.spaces.Tuple([Box(0, 1, (2,))]))
    run = train(
        lambda: gym.vector.SyncVectorEnv([lambda: Cue(space, space)] * 2, autoreset_mode=mode),
        steps=8000,
        gamma=0.5,
    )
    assert recorded(run, "info/is_success")[-1] > 0.8
    assert run.evaluation.info["is_success"] == 1


def test_gymnasiums_own_vector_class_trains(train):
    assert train(gym.make_vec("CartPole-v1", 8), steps=40_000).evaluation.mean > 400


@pytest.mark.parametrize("licences", [2, 4])
def test_evaluation_makes_do_with_the_instances_that_there_can_be(train, licences):
    class Few(Cue):
        in_use = 0

        def __init__(self):
            assert Few.in_use < licences
            Few.in_use += 1
            super().__init__()

        def close(self):
            Few.in_use -= 1

    run = train(Few, steps=8000, n_envs=2, gamma=0.5)
    assert run.evaluation.mean == run.evaluate(20).mean == 10


def test_another_environment_for_evaluation_has_its_own_limit_masks_and_baseline(train):
    class Long(Cue):
        def action_masks(self):
            return [0, 1]

        def step(self, action):
            assert action == 1
            return super().step(action)[0], 1.0, False, self.age == 100, {}

    run = train(lambda: gym.wrappers.TimeLimit(Cue(), 10), eval_env=Long)
    assert run.evaluation.mean == run.random_play.mean == run.evaluate(2).mean == 100


def test_one_instance_may_be_named_for_evaluation_too(train):
    env = Cue()
    assert weights(train(env, steps=9000, eval_env=env)) == weights(train(env, steps=9000))


def test_masks_as_a_property_beside_an_integer_box(train):
    space = gym.spaces.Dict(op=Discrete(3), quantity=Box(0, 5, (1,), int))

    class Orders(Cue):
        action_masks = property(lambda self: {"op": [0, 0, 1]})

        def step(self, action):
            assert action["op"] == 2
            return super().step(action)

    assert train(lambda: Orders(action_space=space)).policy.act([0, 0], [1, 0, 0])["op"] == 0


def test_a_mask_that_probing_missed_stops_the_run(train):
    class Late(Cue):
        def step(self, action):
            return *super().step(action)[:4], {"action_mask": [1, 0]}

    with pytest.raises(trimtab.RunError, match="action_masks=true"):
        train(Late, probe_steps=0)


def test_an_endless_vector_environment_is_reset_at_our_limit(train):
    class Clock(Cue):
        def step(self, action):
            return super().step(action)[0], float(self.age), False, False, {}

    run = train(gym.vector.SyncVectorEnv([Clock] * 2), max_episode_steps=20)
    assert set(recorded(run, "episode_return")) == {210}


def test_the_old_api_may_be_registered_with_a_time_limit(train):
    spec = gym.envs.registration.EnvSpec("Old-v0", OldWalk, max_episode_steps=3)
    assert recorded(train(spec, "q-learning"), "episode_length").max() == 3


def test_a_compiled_environment_may_be_a_dataclass_that_changes(train):
    @dataclass
    class Paying(Chain):
        pay: float
        terminates, action_space = True, Discrete(2)

        def step(self, state, action, key):
            return state | 1, self.pay, state == 1

        def info(self, state):
            return {"nested": {"state": state}}

    env = Paying(1.0)
    assert train(env, "q-learning").evaluation.info == {"nested/state": 1}
    env.pay = 5.0
    run = train(env, "q-learning")
    assert (run.compiled, run.evaluation.mean, recorded(run, "episode_return")[-1]) == (
        True,
        10,
        10,
    )
