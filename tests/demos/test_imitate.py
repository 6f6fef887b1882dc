import json
from pathlib import Path

import numpy as np
import pytest
from gymnasium.spaces import Box, Dict, Discrete, MultiBinary, MultiDiscrete
from support import ALGORITHMS, cli, recorded, weights
from support.envs import Catch, Cue, Masked, Recall, Walk

import trimtab
from trimtab.algorithms.cloning import HUBER, cloning_loss
from trimtab.demos import cloning
from trimtab.demos.loading import DemoSource
from trimtab.envs.interface import Interface
from trimtab.envs.setup import describe_spaces
from trimtab.nets.actor import Actor
from trimtab.nets.heads import Stochastic


def imitate(env, demos="set", out="clone", **options):
    return trimtab.imitate(env, demos, out, **{"quiet": True, "updates": 1000} | options)


def balance(observation):
    return int(np.dot(observation, [0.01, 0.05, 1, 0.5]) > 0)


def test_ten_episodes_teach_cartpole_and_leave_a_normal_run():
    trimtab.record("CartPole-v1", 10, "set", baseline=balance)
    done = cli("imitate", "CartPole-v1", "--demos", "set", "--out", "clone", "--json")
    result = json.loads(done.stdout)
    assert {"run", "algo", "steps", "updates", "seconds", "compiled", "findings"} <= result.keys()
    assert result["evaluation"]["mean"] >= 475
    assert 0 < result["updates"] < cloning.Recipe().most_updates
    assert result["cloning"]["steps"] == 5000
    assert trimtab.evaluate("clone", 5, seed=77).mean >= 475


@pytest.mark.parametrize("algo", ALGORITHMS)
def test_every_algorithms_policy_can_be_cloned(algo):
    acted = Box(2, 6, (1,)) if algo in ("sac", "td3") else MultiDiscrete([2, 3])
    env = Cue(Discrete(2), acted, cues=(0, 1))
    trimtab.record(env, 5, "set", baseline=lambda cue: env.answers[cue])
    policy = imitate(env, algo=algo).policy
    for cue in (0, 1):
        np.testing.assert_allclose(policy.act(cue), env.answers[cue], atol=0.05)


def test_nested_spaces_are_cloned():
    acted = Dict(push=Box(-3, 5, (2,)), gear=Discrete(3, start=1), lamps=MultiBinary(2))
    env = Cue(Dict(speed=Box(0, 1e3, (2,)), mode=Discrete(4)), acted)
    trimtab.record(env, 5, "set", baseline=lambda _: env.answers[env.cue])
    assert imitate(env).evaluation.mean > 9.8


def test_images_are_cloned():
    def chase(picture):
        return 1 + int(np.sign(picture[:4].max(axis=0).argmax() - picture[4].argmax()))

    trimtab.record(Catch, 60, "set", baseline=chase)
    assert imitate(Catch, updates=300).evaluation.mean == 1


def test_a_history_lets_the_clone_remember():
    class Memory:
        cue = None

        def act(self, observation):
            self.cue = observation if self.cue is None else self.cue
            return self.cue

    trimtab.record(Recall, 20, "set", baseline=Memory)
    assert imitate(Recall, history=3).evaluation.mean == 1
    assert imitate(Recall, out="forgetful", algo="ppo").cloning.held_out_error > 0


def test_a_clone_obeys_masks():
    trimtab.record(Masked, 5, "set", baseline=lambda _, mask: 5 + np.flatnonzero(mask)[-1])
    assert imitate(Masked, algo="dqn").evaluation.mean == -10


def walk_log(text=lambda text: text, name="log.csv"):
    rows = [f"{step // 6},{2 + step % 6},0.75,-0.5,{step % 6 == 5}" for step in range(30)]
    Path(name).write_text(text("\n".join(["episode,obs,action,reward,done", *rows])), "utf-8")
    return name


def test_a_spreadsheets_csv_gives_the_same_weights_and_rl_goes_on_from_them():
    def as_saved(text):
        return "\ufeffLog\n\n" + text.upper().replace(",", ";").replace(".", ",")

    options = {"env_args": {"continuous": True}, "net_arch": [32]}
    clean = imitate(Walk, walk_log(), **options)
    assert weights(clean) == weights(imitate(Walk, walk_log(as_saved, "b.csv"), "b", **options))
    assert weights(clean) != weights(imitate(Walk, "log.csv", "c", seed=1, **options))
    assert clean.policy.act(4) == pytest.approx(0.75, abs=0.01)
    Path("log.csv").unlink()
    resumed = trimtab.resume(clean, 2048, quiet=True)
    assert (resumed.steps, resumed.evaluation.info) == (2048, {})
    assert resumed.policy.act(4) > 0.5


def test_training_stops_when_the_held_out_episodes_stop_improving():
    rng = np.random.default_rng(0)
    noise = {"obs": rng.normal(size=(400, 4)), "action": rng.integers(2, size=400)}
    np.savez("noise.npz", episode=np.arange(400) // 20, **noise)
    run = imitate("CartPole-v1", "noise.npz", updates=None, eval_episodes=0)
    held_out = recorded(run, "held_out_loss")
    assert run.cloning.held_out_loss == held_out.min() < held_out[-1]
    assert len(held_out) == held_out.argmin() + 1 + cloning.PATIENCE
    assert run.cloning.held_out_error > 0.3  # it could learn the others by heart


@pytest.mark.parametrize(("episodes", "held"), [(3, 1), (5, 1), (20, 4)])
def test_whole_episodes_are_held_out(episodes, held):
    labels = np.repeat(np.arange(episodes), 1 + np.arange(episodes))
    np.savez("a.npz", obs=labels % 9, action=labels % 2, episode=labels)
    demos = DemoSource.of("a.npz").load(Interface(*describe_spaces(Walk())))
    for seed in range(10):
        flags = cloning.held_out_rows(demos, 0.2, seed)
        assert len(set(labels[flags])) == held
        assert not set(labels[flags]) & set(labels[~flags])


def test_the_loss_equals_its_terms_written_out():
    env = Cue(action_space=Dict(push=Box(-1, 1, (3,)), gear=Discrete(3)))
    actor = Actor(Interface(*describe_spaces(env)), Stochastic(3, (3,)), (8,))
    outputs, action = np.float32([[0.01, 0.5, 1.7, 2, 9, 1]]), np.float32([[0, -0.5, 1, 2]])
    loss = cloning_loss(actor, outputs, np.zeros(3), np.float32([[1, 0, 1]]), action)
    small, large, beyond_the_bound = 0.01**2 / 2 / HUBER, 1 - HUBER / 2, 0
    choice = -np.log(np.exp(1) / (np.exp(2) + np.exp(1)))
    assert loss[0] == pytest.approx(small + large + beyond_the_bound + choice, rel=1e-5)


def test_dagger_teaches_what_the_demonstrations_never_showed():
    def expert(place):
        return int(place % 3 != 0)

    Path("log.csv").write_text("obs,action\n" + "7,1\n" * 3)
    alone = imitate(Walk, "log.csv", "alone")
    taught = imitate(Walk, "log.csv", expert=expert, steps=600, rounds=3)
    assert [alone.policy.act(place) for place in range(5)] == [0] * 5
    assert [taught.policy.act(place) for place in range(5)] == list(map(expert, range(5)))
    assert 600 <= taught.steps < 640
    again = imitate(Walk, None, "again", expert=taught.path, steps=300, history=2, rounds=2)
    assert again.cloning.held_out_error < 0.1


@pytest.mark.parametrize("stop", [False, KeyboardInterrupt])
def test_a_stopped_cloning_keeps_its_policy(stop):
    def callback(row):
        if stop:
            raise stop
        return False

    arguments = {"env_args": {"continuous": True}, "net_arch": [32], "callback": callback}
    if stop:
        with pytest.raises(trimtab.Interrupted):
            imitate(Walk, walk_log(), **arguments)
    else:
        assert imitate(Walk, walk_log(), **arguments).updates == 250
    assert trimtab.load("clone").act(4) == pytest.approx(0.75, abs=0.1)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"demos": None}, "Give demonstrations"),
        ({"env": "CartPole-v1"}, r"shape \(1,\), but the environment's has shape \(4,\)"),
        ({"rounds": 2}, "needs --expert"),
        ({"expert": "runs/lost"}, "no run at runs"),
        ({"held_out": 1}, "held_out must be"),
        ({"seeds": 2}, "takes no seeds"),
        ({"expert": lambda _: "left"}, "failed on its first observation"),
    ],
)
def test_bad_input_is_refused_before_the_folder_exists(options, message):
    arguments = {"env": lambda: Walk(continuous=True), "demos": walk_log()} | options
    with pytest.raises(trimtab.InputError, match=message):
        imitate(**arguments)
    assert not Path("clone").exists()
