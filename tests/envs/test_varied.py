import json

import gymnasium as gym
import numpy as np
import pytest
from gymnasium.spaces import Box, Dict, Discrete, MultiBinary, MultiDiscrete, Tuple
from support import WORLDS, cli, stop_at, weights
from support.envs import Masked, OldWalk
from support.worlds import CompiledCorridor, CompiledEcho, Echo, Rebuilt, Reconfigured

import trimtab
from trimtab.envs import source
from trimtab.envs.ranges import Range


def last_infos(env, seeds):
    for seed in seeds:
        env.reset(seed=seed)
        yield env.step(0)[4]


@pytest.mark.parametrize(
    ("kind", "name"), [(Rebuilt, "pay"), (Reconfigured, "pay"), (CompiledEcho, "gain")]
)
def test_each_episode_draws_uniformly_from_its_seed(kind, name):
    env = trimtab.make_env(kind, **{name: Range(1, 3)})  # declared as a float
    values = [float(info[name]) for info in last_infos(env, [*range(300), 7])]
    assert values[-1] == values[7]
    assert len(set(values)) == 300
    np.testing.assert_allclose(np.quantile(values, [0, 0.25, 0.5, 1]), [1, 1.5, 2, 3], atol=0.15)


def test_whole_numbers_include_both_ends_and_pinning_one_argument_changes_no_other():
    both = trimtab.make_env(Rebuilt, pay=Range(0, 1), length=Range(2, 4))
    lengths = {both.unwrapped.length for _ in last_infos(both, range(60))}
    assert lengths == {2, 3, 4}
    assert all(type(length) is int for length in lengths)
    one = trimtab.make_env(Rebuilt, pay=Range(0, 1))
    assert [i["pay"] for i in last_infos(both, range(5))] == [
        i["pay"] for i in last_infos(one, range(5))
    ]


def test_an_argument_that_a_subclass_hands_on_keeps_its_kind():
    class Child(Rebuilt):
        def __init__(self, **args):
            super().__init__(**args)

    spans = source.find(Child, {"pay": Range(0, 1), "length": Range(1, 2)}).ranges
    assert (spans["pay"].whole, spans["length"].whole) == (False, True)


def test_reconfigure_saves_building_and_building_again_keeps_the_world():
    env, before = trimtab.make_env(Reconfigured, pay=Range(0, 1)), Reconfigured.built
    list(last_infos(env, range(5)))
    assert Reconfigured.built == before
    env = trimtab.make_env(Rebuilt, pay=Range(0, 1))
    assert len({info["world"] for info in last_infos(env, range(5))}) == 1


@pytest.mark.parametrize("delay", [0, 1, 3])
def test_an_action_arrives_that_many_steps_late(delay):
    sent = [11, 12, 13, 14, 15]
    expected = [sent[max(0, step - delay)] for step in range(5)]
    python, compiled = (trimtab.make_env(kind, added_delay=delay) for kind in (Echo, CompiledEcho))
    for _ in range(2):  # nothing is left over from the episode before
        python.reset(seed=0), compiled.reset(seed=0)
        paid = [(python.step(action), compiled.step(action))[1][1] for action in sent]
        assert python.unwrapped.got == paid == expected


def test_a_drawn_delay_takes_every_value():
    env, delays = trimtab.make_env(CompiledEcho, added_delay=Range(0, 2)), set()
    for seed in range(30):
        env.reset(seed=seed)
        delays.add(4 - int([env.step(action)[1] for action in range(5)][-1]))
    assert delays == {0, 1, 2}


@pytest.mark.parametrize("kind", [Echo, CompiledEcho])
def test_noise_has_the_given_deviation(kind):
    env = trimtab.make_env(kind, added_noise=0.5)
    first = env.reset(seed=1)[0]
    seen = np.array([env.step(0)[0] for _ in range(2000)])
    assert seen.std() == pytest.approx(0.5, rel=0.06)
    assert abs(seen.mean()) < 0.04
    assert env.reset(seed=1)[0].tolist() == first.tolist()


def test_noise_stays_in_any_space_and_can_differ_by_entry():
    space = Dict(
        picture=Box(0, 255, (6, 6), np.uint8),
        mode=Discrete(4, start=2),
        pair=Tuple([MultiBinary(3), MultiDiscrete([2, 5])]),
        pose=Box(-1, 1, (2,)),
    )
    shown = space.sample()
    levels = {"picture": 40, "mode": 0.4, "pair": 1, "pose": [0, 3]}
    env = trimtab.make_env(Echo, observation_space=space, shown=shown, added_noise=levels)
    env.reset(seed=0)
    seen = [env.step(0)[0] for _ in range(1000)]
    assert all(map(space.contains, seen))
    assert np.mean([x["mode"] != shown["mode"] for x in seen]) == pytest.approx(0.3, abs=0.05)
    assert {x["pose"][0] for x in seen} == {shown["pose"][0]}
    assert {x["pair"][1][1] for x in seen} == {0, 1, 2, 3, 4}


def test_a_delayed_action_never_breaks_a_mask(train):
    assert train(Masked, steps=512, n_steps=64, env_args={"added_delay": 2}).evaluation
    run = train("Taxi-v4", "q-learning", 2000, env_args={"added_delay": 1}, eval_episodes=2)
    assert run.compiled
    assert run.metrics["episode_return"][-1] >= -200  # an illegal pick-up costs 10


def test_the_old_api_and_an_instance_take_noise_and_delay(train):
    added = {"added_noise": 0.2, "added_delay": 1}
    run = train(OldWalk, "q-learning", 200, env_args=added)
    assert run.evaluate(run.evaluation.episodes).mean == run.evaluation.mean
    run = train(Reconfigured(), steps=64, n_steps=64, env_args=added, randomize={"pay": (1, 2)})
    assert run.evaluate(run.evaluation.episodes).mean == run.evaluation.mean
    assert run.evaluate(2, env_args={"pay": 7}).mean == 21


@pytest.mark.parametrize(
    ("env", "spans", "compiled"),
    [
        (f"{WORLDS}:Rebuilt", {"pay": (0, 2), "added_noise": (0, 1), "added_delay": "0:2"}, False),
        ("Pendulum-v1", {"g": (5, 15), "added_noise": (0, 0.1), "added_delay": (0, 2)}, True),
    ],
)
def test_resume_is_exact_whatever_the_workers(train, env, spans, compiled):
    options = {"randomize": spans, "n_steps": 64, "n_envs": 8, "eval_episodes": 3}
    whole, part = train(env, **options), train(env, callback=stop_at(1000), **options)
    trimtab.runs.trust._session.clear()
    resumed = trimtab.resume(part, quiet=True, workers=1 if compiled else 2)
    assert (resumed.exact, resumed.compiled) == (True, compiled)
    assert weights(resumed) == weights(whole)
    assert weights(train(env, config=whole.path)) == weights(whole)
    assert weights(train(env, **options | {"randomize": None})) != weights(whole)


def test_evaluation_draws_too_unless_a_value_is_given():
    words = "--randomize", "pay=1:2", "--steps", 512, "--set", "n_steps=64", "--out", "run"
    trained = cli("train", f"{WORLDS}:Reconfigured", *words, "--json")
    assert "pay 1 to 2" in trained.stderr
    evaluation = json.loads(trained.stdout)["evaluation"]
    assert 3 < evaluation["low"] < evaluation["high"] < 6
    assert trimtab.evaluate("run", evaluation["episodes"]).mean == evaluation["mean"]
    assert trimtab.evaluate("run", env_args={"pay": 7}).mean == 21
    again = {"config": "run", "env_args": {"pay": 7}, "quiet": True}
    assert trimtab.train(Reconfigured, **again).evaluation.mean == 21


@pytest.mark.parametrize("added", [{}, {"added_delay": 1}])
def test_a_compiled_environment_still_ends_its_own_episodes_under_a_longer_limit(train, added):
    run = train(CompiledCorridor, "q-learning", 1000, max_episode_steps=60, env_args=added)
    assert run.metrics["episode_length"][-1] == run.evaluation.mean_length == 25


def sized(size=2):
    return Echo(Box(-1, 1, (size,)), shown=np.zeros(size))


@pytest.mark.parametrize(
    ("env", "options", "message"),
    [
        (Rebuilt, {"randomize": {"pya": (0, 1)}}, "Did you mean pay"),
        (Rebuilt, {"randomize": {"pay": (2, 1)}}, "backwards"),
        (Rebuilt, {"randomize": {"pay": "0,5:1"}}, "two finite numbers"),
        (Rebuilt, {"randomize": {"pay": (0, np.inf)}}, "two finite numbers"),
        (Rebuilt, {"randomize": {"pay": (-1, 1)}}, "pay=-1.0.*must not be negative"),
        (Rebuilt, {"randomize": {"pay": (0, 1)}, "env_args": {"pay": 1}}, "once"),
        (Rebuilt(), {"randomize": {"pay": (0, 1)}}, "needs a reconfigure"),
        (sized, {"randomize": {"size": (1, 3)}}, "size=1.*observation_space"),
        (Rebuilt, {"env_args": {"added_delay": 0.1}}, "whole number"),
        (Rebuilt, {"randomize": {"sensor_noise": (0, 0.1)}}, "also takes added_noise"),
        (Rebuilt, {"env_args": {"added_noise": -1}}, "at least 0"),
        (Rebuilt, {"env_args": {"added_noise": {"pose": 1}}}, "no entry"),
        (lambda: gym.make_vec("CartPole-v1", 2), {"env_args": {"added_noise": 1}}, "vector"),
    ],
)
def test_what_cannot_be_varied_is_refused_before_any_work(train, tmp_path, env, options, message):
    with pytest.raises(trimtab.InputError, match=message):
        train(env, **options)
    assert not list(tmp_path.iterdir())
