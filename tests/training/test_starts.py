import json

import gymnasium as gym
import numpy as np
import pytest
from gymnasium.spaces import Box
from support import ALGORITHMS, WORLDS, cli, recorded, small, stop_at, weights
from support.envs import Catch, Cue
from support.worlds import CompiledCorridor, Corridor, Echo, Noted

import trimtab
from trimtab.algorithms.guidance import scattered


def demonstrate(file, env, act, rewards=True, episodes=6):
    steps = []
    for seed in range(episodes):
        (observation, _), over = env.reset(seed=seed), False
        while not over:
            action = act(observation)
            following, reward, terminated, truncated, _ = env.step(action)
            steps.append((observation, action, terminated, truncated, reward))
            observation, over = following, terminated or truncated
    names = ["observations", "actions", "terminated", "truncated"] + ["rewards"] * rewards
    np.savez(file, **dict(zip(names, zip(*steps, strict=True), strict=False)))
    return file


def corridor(algo):
    """The corridor with the kind of action that the algorithm takes, and the way forward."""
    if algo not in ("sac", "td3"):
        return Corridor, 1

    def continuous():
        space = Box(-1, 1, (1,))
        return gym.wrappers.TransformAction(Corridor(), lambda a: int(a[0] > 0.3), space)

    return continuous, np.array([0.8], np.float32)


@pytest.mark.parametrize(
    "algo",
    [
        algo
        if algo in ("q-learning", "dqn", "ppo")
        else pytest.param(algo, marks=pytest.mark.extras)
        for algo in ALGORITHMS
    ],
)
def test_demonstrations_are_not_forgotten_and_resume_is_exact(train, tmp_path, algo):
    env, forward = corridor(algo)
    demos = demonstrate(tmp_path / "demos.npz", env(), lambda _: forward)
    options = small(algo) | {"demos": demos, "steps": 2048, "algo": algo}
    options |= {"n_steps": 64} if algo in ("ppo", "reinforce") else {}
    whole, part = train(env, **options), train(env, callback=stop_at(500), **options)
    assert whole.last_evaluation.mean == 1
    assert recorded(whole, "episode_return").mean() > 0.1  # luck alone finds nothing
    demos.unlink()
    resumed = trimtab.resume(part, quiet=True)
    assert resumed.exact
    assert weights(resumed) == weights(whole)


def test_the_policy_stands_still_while_the_critic_warms(train, tmp_path):
    demos = demonstrate(tmp_path / "demos.npz", Corridor(), lambda _: 1, rewards=False)
    options = {"demos": demos, "n_steps": 64, "critic_warmup_steps": 1024, **small("ppo")}
    run = train(CompiledCorridor, **options)
    moved = run.metrics["approx_kl"] > 1e-7
    assert moved.tolist() == [False, False, True, True]
    assert recorded(run, "value_loss")[0] > 0


def test_a_table_takes_the_best_that_was_demonstrated(train, tmp_path):
    """This demonstrator steps back more often than forward, so its clone never arrives."""
    pattern = iter([0, 0, 0, 0, 1, 1, 1, 1, 1] * 1000)
    dither = iter([1, 0, 1] * 1000)
    env = Corridor()
    demos = demonstrate(
        tmp_path / "demos.npz", env, lambda place: next(dither if place else pattern), episodes=2
    )
    run = train(Corridor, "q-learning", 32, demos=demos, gamma=0.9, learning_rate=0)
    table = trimtab.load(run, "last").q_table()
    for place in range(15):
        assert table[place][1] == pytest.approx(0.9 ** (14 - place), rel=1e-4)


@pytest.mark.extras
def test_pictures_in_demonstrations_reach_the_replayed_batch(train, tmp_path):
    demos = demonstrate(tmp_path / "demos.npz", Catch(), lambda _: 2)
    run = train(Catch, "dqn", 300, demos=demos, history=2, **small("dqn"))
    assert trimtab.load(run, "last").act(Catch().reset(seed=0)[0]) == 2


def test_every_demonstrated_row_is_drawn_about_as_often():
    for size in (7, 256, 1000):
        counts = np.bincount(scattered(np.arange(200 * size)) % size)
        assert 120 < counts.min() <= counts.max() < 280


@pytest.mark.parametrize("algo", ["q-learning", "dqn", "ppo"])
def test_init_begins_with_the_very_policy_and_its_settings(train, tmp_path, algo):
    demos = demonstrate(tmp_path / "demos.npz", Corridor(), lambda _: 1)
    options = small(algo) | ({"n_steps": 64} if algo == "ppo" else {})
    first = train(Corridor, algo, 512, demos=demos, gamma=0.9, **options)
    second = train(Corridor, "auto", 512, init=first, learning_rate=0, seed=1)
    assert (second.algo, second.settings["gamma"]) == (algo, 0.9)
    assert weights(second)[1] == weights(first, "best")[1]
    assert second.last_evaluation.mean == 1
    assert algo == "q-learning" or weights(second) == weights(first, "best")


def test_init_learns_a_changed_environment_and_resumes(train):
    options = {"n_steps": 64, "batch_size": 64, **small("ppo")}
    first = train(Cue, env_args={"answers": (0, 1)}, **options)
    changed = {"env_args": {"answers": (1, 0)}, "init": first.path, "steps": 6144}
    whole, part = train(Cue, **changed), train(Cue, callback=stop_at(1000), **changed)
    assert recorded(whole, "episode_return")[0] < -3
    assert whole.evaluation.mean == 10
    assert weights(trimtab.resume(part, quiet=True)) == weights(whole)
    # Judged by the old environment, it only gets worse, so it is handed over as it began.
    judged = train(Cue, eval_env=lambda: Cue(answers=(0, 1)), eval_every=6144, **changed)
    assert (judged.best_step, judged.evaluation.mean, judged.last_evaluation.mean) == (0, 10, -10)


def test_what_does_not_fit_the_earlier_policy_is_refused(train, tmp_path):
    first = train(Noted, steps=256, n_steps=32, features="sensors[1]")
    assert train(Noted, "auto", 256, init=first).manifest.features == ["sensors[1]"]
    before = set(tmp_path.iterdir())
    for env, options, message in [
        (Noted, {"algo": "dqn"}, "trimtab record"),
        (Noted, {"net_arch": [8]}, r"built with net_arch=\[64, 64\]"),
        (Noted, {"history": 2}, "history=1"),
        (Noted, {"features": "mode"}, r"sensors\[1\]"),
        (Echo, {}, r"observation_space of Echo is Box.*Dict"),
        (Noted, {"init": tmp_path / "nothing"}, "no run at"),
    ]:
        with pytest.raises(trimtab.InputError, match=message):
            train(env, **{"init": first} | options)
    assert set(tmp_path.iterdir()) == before


@pytest.mark.extras
def test_a_study_keeps_its_options_through_a_resume(tmp_path):
    demonstrate(tmp_path / "demos.npz", Corridor(), lambda _: 1)
    words = ["--demos", "demos.npz", "--objective", "place", "--randomize", "added_delay=0:1"]
    words += ["--potential", f"{WORLDS}:progress", "--steps", 500, "--seeds", 2, "--json"]
    first = cli("train", f"{WORLDS}:Corridor", *words, "--out", "study")
    (tmp_path / "study/seed-1").rename(tmp_path / "aside")
    again = cli("resume", tmp_path / "study", "--json", cwd=tmp_path / "aside")
    assert json.loads(again.stdout)["scores"] == json.loads(first.stdout)["scores"]
    assert weights(tmp_path / "study/seed-1") == weights(tmp_path / "aside")
    assert json.loads(again.stdout)["runs"][1]["evaluation"]["objective"]["key"] == "place"
