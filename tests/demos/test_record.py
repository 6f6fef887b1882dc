import json
from pathlib import Path

import gymnasium as gym
import minari
import numpy as np
import pytest
from gymnasium.spaces import Box, Dict, Discrete, Text
from support import cli
from support.envs import Cue, Faulty, Masked, Walk

import trimtab


def test_minari_reads_what_a_run_played_and_it_can_be_played_again(train, tmp_path, monkeypatch):
    monkeypatch.setenv("MINARI_DATASETS_PATH", str(tmp_path))
    run = train("CartPole-v1", eval_episodes=0)
    done = cli("record", run.path, "--episodes", 3, "--out", "pole/first-v0", "--json")
    made, dataset = json.loads(done.stdout), minari.load_dataset("pole/first-v0")
    assert list(minari.list_local_datasets()) == [made["dataset_id"]] == ["pole/first-v0"]
    assert (made["episodes"], made["steps"]) == (dataset.total_episodes, dataset.total_steps)
    env, about = dataset.recover_environment(), dataset.storage.get_episode_metadata(range(3))
    for episode, seed in zip(dataset, (each["seed"] for each in about), strict=True):
        assert seed > 2**28  # above every seed that scores a run
        observations = [env.reset(seed=seed)[0]]
        for step, action in enumerate(episode.actions):
            assert action == run.policy.act(observations[-1])
            observation, *outcome, _ = env.step(action)
            observations.append(observation)
            assert outcome == [
                x[step] for x in (episode.rewards, episode.terminations, episode.truncations)
            ]
        np.testing.assert_array_equal(episode.observations, observations)
    with pytest.raises(trimtab.InputError, match="left untouched"):
        trimtab.record(run, 1, "pole/first-v0")
    assert minari.load_dataset("pole/first-v0").total_episodes == 3


def test_images_are_kept_exactly_and_texts_too():
    space = Dict(view=Box(0, 255, (32, 32, 3), np.uint8), says=Text(5))
    cues = [space.sample(), space.sample()]
    env = Cue(space, cues=cues)
    made = trimtab.record(env, 1, "set", baseline=lambda _: 0, features=["view"])
    seen = minari.MinariDataset(made.path / "data")[0].observations
    for view, says in zip(seen["view"], seen["says"], strict=True):
        assert any((view == cue["view"]).all() and says == cue["says"] for cue in cues)


def test_a_task_records_its_baseline():
    made = trimtab.record("trimtab/Maze-v0", 2, "set")
    assert (made.player, made.evaluation.info["is_success"]) == ("shortest-path", 1)


def test_a_function_gets_the_mask_and_the_mask_is_kept():
    made = trimtab.record(lambda _, mask: 5 + np.flatnonzero(mask)[-1], 1, "set", env=Masked)
    episode = minari.MinariDataset(made.path / "data")[0]
    assert made.evaluation.mean == -10
    assert episode.infos["action_mask"][:, 3].tolist() == episode.observations.tolist()


def test_actions_beyond_the_bounds_are_clipped_and_counted():
    made = trimtab.record(Walk, 1, "set", baseline=lambda _: 3.0, env_args={"continuous": True})
    assert (minari.MinariDataset(made.path / "data")[0].actions == 1).all()
    assert made.notes == [f"{made.steps} of the controller's actions were clipped to their bounds."]


def test_a_failure_leaves_no_half_data_set():
    with pytest.raises(trimtab.RunError, match="gearbox"):
        trimtab.record(Faulty, 200, "set", baseline=lambda _: 0, env_args={"fault": "raises"})
    assert not Path("set").exists()


@pytest.mark.parametrize(
    ("target", "options", "message"),
    [
        ("runs/gone", {}, "There is no run at"),
        ("CartPole-v1", {}, "has no baseline to record"),
        ("CartPole-v1", {"out": None}, "--out DIR"),
        ("CartPole-v1", {"episodes": 0}, "episodes must be"),
        ("CartPole-v1", {"baseline": lambda _: 2}, "outside its space"),
        ("trimtab/Maze-v0", {"sample": True}, "--sample is for a run"),
        ("trimtab/Maze-v0", {"gamma": 0.9}, "no option 'gamma'"),
        (gym.make_vec("CartPole-v1", 2), {"baseline": lambda _: 0}, "vector environment"),
        (Cue(Dict({"a/b": Discrete(2)})), {"baseline": lambda _: 0}, "cannot store"),
    ],
)
def test_bad_input_is_refused(target, options, message):
    with pytest.raises(trimtab.InputError, match=message):
        trimtab.record(target, **{"out": "set"} | options)
    assert not Path("set").exists()
