import json
import shutil
from types import SimpleNamespace

import gymnasium as gym
import numpy as np
import pytest
from support import WORLDS, cli, recorded, stop_at, weights
from support.worlds import (
    CompiledCorridor,
    CompiledShirker,
    Corridor,
    Echo,
    Rebuilt,
    Shirker,
    progress,
    untraceable_progress,
)

import trimtab
from trimtab.envs.segment import Columns
from trimtab.runs import trust
from trimtab.training import recording

QUICK = {"n_steps": 32, "batch_size": 64, "net_arch": [32], "learning_rate": 0.003}


def test_an_objective_is_scored_beside_the_return_and_changes_no_weight(train):
    run = train(Shirker, objective="min:left", **QUICK)
    assert (run.evaluation.mean, run.evaluation.objective.mean) == (5, 5)
    assert run.evaluate(3).objective.lower_is_better
    assert run.evaluate(3, objective="Done").objective.mean == 0
    assert len(recorded(run, "info/left"))
    assert weights(run) == weights(train(Shirker, **QUICK))


@pytest.mark.parametrize("env", [Shirker, CompiledShirker])
@pytest.mark.parametrize(
    "options",
    [
        {"objective": "Done", "learn_from": "objective"},
        {"objective": "min:left", "objective_weight": 3},
    ],
)
def test_learning_from_the_objective_leaves_scores_in_the_reward(train, env, options):
    run = train(env, **options, **QUICK)
    assert (run.evaluation.mean, run.evaluation.info["Done"]) == (0, 5)
    assert recorded(run, "episode_return")[-1] < 2


@pytest.mark.parametrize(
    ("env", "options", "message"),
    [
        (Shirker, {"objective": "done"}, "Did you mean Done.*Done, left"),
        (Echo, {"objective": "x"}, "seen there: none"),  # no episode ever ends
        (Shirker, {"objective": "min:"}, "min:KEY"),
        (Shirker, {"learn_from": "objective"}, "--objective"),
        (Corridor, {"potential": f"{WORLDS}:progres"}, "Did you mean progress"),
        (Corridor, {"potential": lambda place: [1, 2]}, "potential lambda.*one number"),
        (Corridor, {"potential": lambda place: np.nan}, "not finite"),
        (Corridor, {"baseline": "forwards"}, "forward, back"),
        (Corridor, {"baseline": lambda place: 3}, "outside its space"),
        (Corridor, {"baseline": lambda place: 1 / 0}, "ZeroDivisionError"),
        (Corridor, {"config": {"baseline": "forward"}, "eval_episodes": 0}, "needs an evaluation"),
    ],
)
def test_refusals_come_before_any_work(train, tmp_path, env, options, message):
    with pytest.raises(trimtab.InputError, match=message):
        train(env, **options)
    assert not list(tmp_path.iterdir())


def height(place):
    return 3.0 + place * place


def near_the_goal():
    env = gym.wrappers.TimeLimit(Corridor(), 3)
    reset = env.reset

    def start(seed=None, options=None):
        reset(seed=seed)
        env.unwrapped.place = 14
        return 14, {}

    env.reset = start
    return env


class CompiledNearTheGoal(CompiledCorridor):
    max_episode_steps = 3

    def reset(self, key):
        return 14


def vector(mode):
    return lambda: gym.vector.SyncVectorEnv([near_the_goal] * 8, autoreset_mode=mode)


@pytest.mark.parametrize(
    "env", [near_the_goal, CompiledNearTheGoal, *map(vector, gym.vector.AutoresetMode)]
)
def test_shaping_is_right_at_termination_and_at_time_limits(train, monkeypatch, env):
    seen = SimpleNamespace()
    add_round = recording.add_round

    def keep(record, learner, training, gathered, budget):
        parts = gathered.segment, gathered.taught
        seen.paid, seen.taught = (Columns.of(learner.interface, part) for part in parts)
        add_round(record, learner, training, gathered, budget)

    monkeypatch.setattr(recording, "add_round", keep)
    run = train(env, "q-learning", 320, potential=height, gamma=0.9)
    steps = seen.paid
    assert steps.terminated.any()
    assert steps.truncated.any()
    for at in zip(*np.nonzero(steps.real), strict=True):
        ahead = 0 if steps.terminated[at] else 0.9 * height(steps.next_frame.vector[at][0])
        expected = steps.reward[at] + ahead - height(steps.frame.vector[at][0])
        assert seen.taught.reward[at] == pytest.approx(expected, abs=1e-4)
    assert 0 < recorded(run, "episode_return")[-1] <= 1


@pytest.mark.parametrize(("env", "algo"), [(Corridor, "q-learning"), (CompiledCorridor, "ppo")])
def test_shaping_finds_a_reward_that_luck_does_not(train, env, algo):
    options = {"n_steps": 64} if algo == "ppo" else {}
    assert train(env, algo, 6000, **options).evaluation.mean == 0
    assert train(env, algo, 6000, potential=progress, **options).evaluation.mean == 1


def test_a_potential_that_jax_cannot_trace_runs_in_python(train):
    run = train(CompiledCorridor, "q-learning", 500, potential=untraceable_progress)
    assert not run.compiled
    assert "cannot trace" in " ".join(run.manifest.notes)


def test_a_shaped_run_resumes_exactly_and_a_strangers_runs_no_code(train, tmp_path):
    options = {"potential": f"{WORLDS}:progress", "steps": 3000, "algo": "q-learning"}
    whole = train("FrozenLake-v1", compiled=False, **options)
    part = train("FrozenLake-v1", compiled=False, callback=stop_at(1000), **options)
    copy = shutil.copytree(part.path, tmp_path / "copy")
    trust._session.clear()
    assert weights(trimtab.resume(part, quiet=True, workers=2)) == weights(whole)
    assert weights(train("FrozenLake-v1", "q-learning", 3000, config=whole.path)) == weights(whole)
    trust._marker(part.manifest).unlink()
    assert trimtab.evaluate(copy, 2)
    with pytest.raises(trimtab.InputError, match="--potential"):
        trimtab.resume(copy, quiet=True)
    with pytest.raises(trimtab.InputError, match="--potential"):
        train("FrozenLake-v1", "q-learning", 3000, config=copy)
    resumed = trimtab.resume(copy, potential=options["potential"], quiet=True)
    assert weights(resumed) == weights(whole)


def test_a_variant_that_names_a_potential_is_told_how_to_compare_it():
    with pytest.raises(trimtab.InputError, match="--variant potential=none"):
        trimtab.compare(Corridor, variants=["defaults", f"potential={WORLDS}:progress"])


@pytest.mark.parametrize("line", ['potential = "a.py:f"', 'baseline = "a.py:f"'])
def test_a_config_names_no_code(train, tmp_path, line):
    (tmp_path / "config.toml").write_text(line)
    with pytest.raises(trimtab.InputError, match="not a setting"):
        train(Corridor, config=tmp_path / "config.toml")


def test_a_baseline_plays_the_very_same_episodes(train):
    run = train(Rebuilt, randomize={"pay": (0, 9)}, baseline=lambda obs: 0, steps=256, **QUICK)
    (baseline,) = run.evaluation.baselines
    assert run.evaluation.std > 1
    assert baseline.difference.episodes == run.evaluation.episodes
    assert baseline.difference.std < 1e-5


def test_a_tasks_baselines_are_shown_unless_others_are_named(train):
    run = train(Corridor, "q-learning", 500, objective="place")
    scores = {each.name: each.evaluation.mean for each in run.evaluation.baselines}
    assert scores == {"forward": 1, "back": 0}
    assert run.evaluation.baselines[0].difference.mean == -1
    assert run.evaluation.baselines[0].objective_difference.high < 0
    assert [each.name for each in run.evaluate(2, baseline="back").baselines] == ["back"]
    assert run.evaluate(2, baseline="none").baselines == []

    class Counting:
        """A class is built anew for each episode."""

        steps = 0

        def act(self, place, info):
            self.steps += 1
            assert info.get("place", place) == place
            return int(self.steps <= 15)

    assert run.evaluate(3, baseline=Counting).baselines[0].evaluation.mean == 1


def test_the_command_line_shows_the_objective_and_the_baseline():
    words = "--algo", "reinforce", "--set", "baseline=false", "--steps", 1000, "--out", "run"
    rival = "--baseline", f"{WORLDS}:forward"
    trained = cli("train", f"{WORLDS}:Shirker", *words, "--objective", "Done", *rival, "--json")
    result = json.loads(trained.stdout)
    assert result["settings"]["baseline"] is False
    assert result["evaluation"]["baselines"][0]["evaluation"]["objective"]["mean"] == 5
    shown = cli("eval", "run", *rival).stdout
    assert "objective" in shown
    assert "forward scores 0" in shown


def test_runs_pool_with_their_objectives_and_baselines(train):
    options = {"randomize": {"pay": (0, 9)}, "objective": "pay", "baseline": lambda obs: 0}
    runs = [train(Rebuilt, steps=256, seed=seed, **options, **QUICK) for seed in (0, 1)]
    first, second = (run.evaluation for run in runs)
    pooled = trimtab.Evaluation.over_runs([first, second])
    assert pooled.objective.mean == (first.objective.mean + second.objective.mean) / 2
    assert pooled.baselines[0].evaluation.mean == pytest.approx(pooled.mean)
    assert pooled.baselines[0].difference.episodes == first.episodes + second.episodes
    plain = train(Rebuilt, steps=256, **QUICK)
    assert len(trimtab.compare(*runs, plain, quiet=True).variants) == 2
