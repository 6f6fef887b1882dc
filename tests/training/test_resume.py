import json
import os
import random
import signal
import subprocess
import time
from pathlib import Path

import numpy as np
import pytest
from support import ALGORITHMS, ENVS, cli, command, recorded, small, stop_at, weights
from support.envs import Catch, GlobalWalk, Masked, OldWalk, UnseededWalk, Walk

import trimtab
from trimtab.runs import folder, record, trust


def timeless(run):
    rows = record.read_rows(Path(run, folder.METRICS))
    return [row | {"seconds": 0} for row in rows], Path(run, folder.EPISODES).read_text()


def interrupt_at(step):
    return lambda metrics: metrics["step"] < step or signal.raise_signal(signal.SIGINT)


def assert_resumes_exactly(train, tmp_path, env, algo, steps, **options):
    whole = train(env, algo, steps, **options)
    with pytest.raises(trimtab.Interrupted, match="trimtab resume"):
        train(env, algo, steps, out=tmp_path / "cut", callback=interrupt_at(steps // 2), **options)
    resumed = trimtab.resume(tmp_path / "cut", quiet=True, workers=1)
    assert resumed.exact
    assert steps // 2 <= resumed.resumed_from < steps
    assert (weights(resumed), weights(resumed, "best")) == (weights(whole), weights(whole, "best"))
    assert timeless(resumed) == timeless(whole)
    assert resumed.evaluation == whole.evaluation


@pytest.mark.parametrize("compiled", [True, False])
@pytest.mark.parametrize("algo", ALGORITHMS)
def test_every_algorithm_resumes_bit_for_bit(train, tmp_path, algo, compiled):
    env = {"q-learning": "Taxi-v4", "sac": "Pendulum-v1", "td3": "Pendulum-v1"}.get(
        algo, "CartPole-v1"
    )
    settings = small(algo) | {
        "compiled": compiled,
        "preset": False,
        "eval_episodes": 3,
        "checkpoint_every": 500,
    }
    if "buffer_size" in settings:
        settings["buffer_size"] = 700  # so that the ring has wrapped
    steps = 2500 if "buffer_size" in settings else 6000
    assert_resumes_exactly(train, tmp_path, env, algo, steps, **settings)


@pytest.mark.parametrize(
    ("env", "algo", "settings"),
    [
        (Catch, "dqn", small("dqn") | {"history": 2, "buffer_size": 600, "n_envs": 2}),
        (Masked, "q-learning", {"history": 2, "n_envs": 3}),
        (GlobalWalk, "q-learning", {}),
        (OldWalk, "q-learning", {}),
    ],
)
def test_pixels_masks_history_and_global_randomness_resume(train, tmp_path, env, algo, settings):
    assert_resumes_exactly(train, tmp_path, env, algo, 2500, **settings)


@pytest.mark.parametrize("env", [UnseededWalk, Walk()])
def test_what_cannot_be_replayed_says_so_and_goes_on(train, env):
    run = train(env, "q-learning", 3000, callback=stop_at(1000))
    resumed = trimtab.resume(run, quiet=True)
    assert (resumed.exact, resumed.steps >= 3000) == (False, True)
    assert np.all(np.diff(resumed.metrics["step"]) > 0)


def test_a_finished_run_extends_and_its_schedules_restart(train):
    run = train(Walk, "q-learning", 2048, learning_rate=0.4)
    longer = trimtab.resume(run, 4096, quiet=True)
    assert (longer.resumed_from, longer.steps) == (2048, 4096)
    rates = recorded(longer, "learning_rate")
    np.testing.assert_allclose(rates[4:], rates[:4])
    assert trimtab.resume(run, quiet=True).steps == 4096
    with pytest.raises(trimtab.InputError, match="give --steps 5096"):
        trimtab.resume(run, 1000)


def test_an_unfinished_schedule_goes_on_from_where_it_stands(train):
    run = train(Walk, "q-learning", 2048, learning_rate=0.4, callback=stop_at(1024))
    rates = recorded(trimtab.resume(run, 5120, quiet=True), "learning_rate")
    assert np.all(np.diff(rates) < 0)
    assert rates[2] == pytest.approx(0.2 * 7 / 8, abs=0.005)


def test_replay_is_saved_in_chunks_that_are_never_rewritten(train, tmp_path):
    stamps = {}

    def look(_):
        for file in tmp_path.glob("*/checkpoints/replay-*"):
            assert stamps.setdefault(file.name, file.stat().st_mtime_ns) == file.stat().st_mtime_ns

    run = train(
        Walk,
        "dqn",
        5000,
        callback=look,
        checkpoint_every=500,
        **small("dqn") | {"buffer_size": 1000},
    )
    assert len(stamps) == 9
    assert len(list(run.path.glob("checkpoints/replay-*"))) == 3


def started(*words):
    process = subprocess.Popen(
        command(*words), stdout=subprocess.PIPE, stderr=subprocess.PIPE, text=True
    )
    assert "Training" in process.stderr.readline()
    return process


SLOW_WALK = ["train", f"{ENVS}:Walk", "--env-arg", "delay=0.0002", "--workers", 1]


@pytest.mark.parametrize("algo", ["ppo", "dqn"])
def test_kills_at_random_moments_change_nothing(algo):
    options = [
        *SLOW_WALK,
        "--algo",
        algo,
        "--steps",
        12_000,
        "--set",
        "checkpoint_every=500",
        "--set",
        "net_arch=[16]",
    ]
    assert cli(*options, "--out", "whole").returncode == 0
    rng, words = random.Random(0), [*options, "--out", "killed"]
    for _ in range(3):
        with started(*words) as process:
            time.sleep(rng.uniform(0.3, 1.2))
            process.kill()
        trimtab.load("killed")
        words = ["resume", "killed", "--workers", 1]
    assert json.loads(cli(*words, "--json").stdout)["exact"]
    assert weights("killed") == weights("whole")
    assert timeless("killed") == timeless("whole")


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM])
def test_a_signal_saves_and_exits_130_and_a_second_process_is_refused(number):
    with started(*SLOW_WALK, "--steps", "1e6", "--out", "run") as process:
        with pytest.raises(trimtab.InputError, match="Another process"):
            trimtab.resume("run")
        os.kill(process.pid, number)
        assert "trimtab resume run" in process.communicate(timeout=60)[1]
    assert process.returncode == 130
    resumed = trimtab.resume("run", quiet=True, workers=1, callback=lambda _: False)
    assert resumed.resumed_from > 0
    assert resumed.exact


def test_state_carried_between_episodes_is_not_called_exact(train):
    class Ageing(Walk):
        episodes = 0

        def step(self, action):
            place, reward, terminated, truncated, info = super().step(action)
            self.episodes += terminated or truncated
            return place, reward + self.episodes * terminated, terminated, truncated, info

    assert not trimtab.resume(
        train(Ageing, "q-learning", 3000, callback=stop_at(1000)), quiet=True
    ).exact


def test_arguments_that_cannot_be_saved_must_be_given_again(train, monkeypatch):
    args = {"continuous": np.False_, "delay": 0}
    run = train(f"{ENVS}:Walk", "q-learning", 3000, env_args=args, callback=stop_at(1000))
    monkeypatch.setattr(trust, "_session", {})
    for opens in (trimtab.resume, trimtab.evaluate):
        with pytest.raises(trimtab.InputError, match="not plain data: continuous"):
            opens(run, env=f"{ENVS}:Walk")
    assert trimtab.resume(run, env_args={"continuous": False}, quiet=True).exact
