"""What a user is told before training begins, and after it."""

import time

import gymnasium as gym
import numpy as np
import pytest
from gymnasium.wrappers import vector
from support import ENVS

import trimtab
from trimtab.commands import options
from trimtab.diagnosis import doctor
from trimtab.runs import folder
from trimtab.studies.audit import players
from trimtab.training.plan import new_plan
from trimtab.views import progress, summary


def planned(env, **given):
    return new_plan(options.request(env, given, None, None, None)).manifest


@pytest.mark.parametrize("wrapper", ["NormalizeObservation", "NormalizeReward", "ClipAction"])
def test_a_wrapper_that_harms_here_is_named(wrapper):
    def make():
        return gym.wrappers.TimeLimit(getattr(gym.wrappers, wrapper)(gym.make("Pendulum-v1")), 9)

    assert (
        planned(make, algo="ppo", probe_steps=20)
        .notes[0]
        .startswith(f"Remove the wrapper {wrapper}:")
    )


@pytest.mark.parametrize("wrapper", [vector.DictInfoToList, vector.NormalizeObservation])
def test_gymnasiums_vector_wrappers_can_be_played_past_our_limit(wrapper):
    env = wrapper(gym.make_vec("CartPole-v1", 2, "sync"))
    played = planned(env, max_episode_steps=5, probe_steps=100).random_play
    assert played.cut_short
    assert played.mean == played.mean_length <= 5


def test_a_long_wait_is_announced_with_a_shorter_budget():
    manifest = planned(f"{ENVS}:Walk", algo="ppo")
    assert not any("first look" in line for line in summary.opening(manifest, 0, "cpu", 1))
    manifest.step_seconds = 0.012, 0.012
    last = summary.opening(manifest, 0, "cpu", 2)[-1]
    assert "12 ms, so this will take about 20 min. For a first look, give --steps 20000" in last


def test_only_a_slow_start_is_explained(monkeypatch, capsys):
    monkeypatch.setattr(progress, "SILENT_SECONDS", 0.2)
    for text, seconds in (("quick", 0), ("slow", 0.8)):
        with progress.Display(quiet=False).if_slow(text):
            time.sleep(seconds)
    assert capsys.readouterr().err == "slow\n"


def test_the_end_of_a_run_that_only_python_can_build(train, monkeypatch, capsys):
    diagnosed, diagnose = [], doctor.diagnose
    monkeypatch.setattr(progress, "EXAMINED_AT", ())
    monkeypatch.setattr(doctor, "diagnose", lambda run: diagnosed.append(run) or diagnose(run))
    args = {"terminates": np.array([True])}
    run = train(f"{ENVS}:PythonChain", "q-learning", env_args=args, quiet=False)
    run.as_json()
    assert len(diagnosed) == 1
    shown = capsys.readouterr().err
    assert "score  1 (the same in all" in shown
    assert "trimtab eval" not in shown

    for file in folder.checkpoints(run.path):
        file.unlink()
    with pytest.raises(trimtab.InputError, match=r"no checkpoints.*--init"):
        trimtab.resume(run)


def test_a_policy_that_was_never_trained_cannot_be_resumed(tmp_path):
    plan = new_plan(options.request(f"{ENVS}:Walk", {}, None, None, None))
    name, policy = next(players.constants(plan.setup.interface))
    players.keep(policy, name, plan.manifest, tmp_path / "constant")
    with pytest.raises(trimtab.InputError, match="It was never trained"):
        trimtab.resume(tmp_path / "constant")
