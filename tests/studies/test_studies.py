import json
import shlex
import subprocess
from pathlib import Path

import gymnasium as gym
import numpy as np
import pytest
from support import ENVS, WORLDS, cli, command, weights
from support.envs import Cue, Walk
from support.worlds import Echo

import trimtab
from trimtab import compiling
from trimtab.studies import spaces

WALK = {"algo": "q-learning", "steps": 2000, "quiet": True, "jobs": 1}


def test_seeds_are_ordinary_runs_whichever_process_trains_them(train):
    result = train("CartPole-v1", seed=3, seeds=3, jobs=2)
    assert [run.path.name for run in result.runs] == ["seed-3", "seed-4", "seed-5"]
    for run in result.runs[:2]:
        assert weights(run) == weights(train("CartPole-v1", seed=run.manifest.seed))
    assert result.scores == [run.evaluation.mean for run in result.runs]
    assert result.low < result.iqm < result.high


def test_a_study_grows_but_is_never_mixed_with_another(train):
    first = train(Walk, seeds=2, **WALK)
    stamp = (first.runs[0].path / "run.json").stat().st_mtime_ns
    assert len(train(Walk, seeds=3, out=first.path, **WALK).runs) == 3
    assert (first.runs[0].path / "run.json").stat().st_mtime_ns == stamp
    for other in ({"seeds": 3, "gamma": 0.5}, {}):
        with pytest.raises(trimtab.InputError, match="untouched"):
            train(Walk, out=first.path, **WALK | other)


def test_an_instance_trains_its_seeds_in_turn(train):
    assert len(train(Walk(), seeds=2, **WALK | {"jobs": 2}).runs) == 2


@pytest.mark.parametrize("fault", ["raises", "exits", "hangs"])
def test_a_failing_run_is_recorded_and_the_rest_go_on(fault):
    result = trimtab.compare(
        f"{ENVS}:Faulty",
        variants=["env.fault=none", f"env.fault={fault}"],
        seeds=1,
        steps=4096,
        env_args={"at": 300},
        net_arch=[8],
        step_timeout=3,
        checkpoint_every=None,  # from a later one, a retry's new instances would reach the end
        jobs=2,
        quiet=True,
    )
    sound, broken = result.variants
    assert (len(sound.scores), len(broken.scores), len(broken.failed)) == (1, 0, 1)
    assert "1 of 1 runs of" in result.verdict
    assert trimtab.compare(result.study, quiet=True).verdict == result.verdict


def test_a_variant_may_hold_an_object():
    variants = ["defaults", {"env.action_space": gym.spaces.Discrete(3)}]
    options = {"algo": "a2c", "max_episode_steps": 5, "seeds": 1, "jobs": 1, "quiet": True}
    result = trimtab.compare(Echo, variants=variants, steps=40, net_arch=[8], **options)
    assert [variant.scores for variant in result.variants] == [[0], [0]]


def test_compare_finds_a_real_difference_and_no_other():
    variants = ["defaults", "learning_rate=0", {"learning_rate": 0.3}]
    result = trimtab.compare(Walk, variants=variants, seeds=5, **WALK)
    by_name = {frozenset((pair.better, pair.worse)): pair for pair in result.pairs}
    assert by_name[frozenset(("defaults", "learning_rate=0"))].clear
    assert by_name[frozenset(("defaults", "learning_rate=0.3"))].probability == 0.5
    assert result.winner is None
    assert result.verdict.startswith("no single winner")
    again = trimtab.compare(result.study, quiet=True)
    assert again.pairs == result.pairs


def test_compare_reads_folders_of_runs_and_single_runs(train, tmp_path):
    good, bad = (train(Walk, seeds=4, learning_rate=rate, **WALK) for rate in (0.3, 0))
    assert trimtab.compare(good, bad, quiet=True).winner == str(good.path)
    loose = trimtab.compare([*good.runs, *bad.runs, good.runs[0]], out="page.html", quiet=True)
    assert (loose.winner, len(loose.variants[0].scores)) == ("learning_rate=0.3", 4)
    assert trimtab.compare(good, bad, out="page.html", quiet=True).report == "page.html"
    (tmp_path / "page.html").write_text("mine")
    with pytest.raises(trimtab.InputError, match="left untouched"):
        trimtab.compare(good, bad, out="page.html", quiet=True)
    assert trimtab.compare(good.runs[0], bad.runs[0], quiet=True).verdict.startswith(
        "no clear difference"
    )
    with pytest.raises(trimtab.InputError, match="different environments"):
        trimtab.compare(good, train(Cue))


def test_compare_on_the_command_line():
    words = [
        "compare",
        "FrozenLake-v1",
        "--variant",
        "gamma=0.9",
        "--variant",
        "gamma=0.9",
        "--seeds",
        3,
    ]
    done = cli(*words, "--steps", 3000, "--json")
    result = json.loads(done.stdout)
    assert (len(result["variants"]), result["verdict"]) == (2, "no clear difference")
    assert "no clear difference" in done.stderr


@pytest.mark.parametrize(
    ("call", "options", "cause"),
    [
        (trimtab.compare, {"variants": ["gamma=0.9"]}, "at least two"),
        (trimtab.compare, {"variants": ["", "gama=0.9"]}, "Did you mean gamma"),
        (trimtab.compare, {"variants": ["", "seed=1"]}, "same seeds"),
        (trimtab.compare, {}, "--variant"),
        (trimtab.tune, {"grid": {"gamma": "0.9,1.5"}}, "gamma=1.5"),
        (trimtab.tune, {"ranges": {"gamma": "0.9:0.8"}}, "LOW below HIGH"),
        (trimtab.tune, {"ranges": {"gamma": (0.5, 0.9)}, "gamma": 0.7}, "both fixed and searched"),
        (trimtab.tune, {"time": "soon"}, "10m"),
        (trimtab.train, {"seeds": 0}, "seeds must be"),
        (trimtab.train, {"seeds": 2, "eval_episodes": 0}, "rests on scores"),
    ],
)
def test_a_bad_study_is_refused_before_any_work(call, options, cause, tmp_path):
    with pytest.raises(trimtab.InputError, match=cause):
        call(Walk, jobs=1, **options)
    assert not list(tmp_path.iterdir())


def test_tune_mends_a_bad_start_and_compiles_only_once(train, tmp_path, monkeypatch):
    (tmp_path / "bad.toml").write_text("gamma = 0\nlearning_rate = 0")
    compiled, jit = [], compiling.jit
    monkeypatch.setattr(compiling, "jit", lambda f, *a, **k: compiled.append(f) or jit(f, *a, **k))
    result = trimtab.tune(Walk, 14, config="bad.toml", train_freq=3, **WALK)
    # The update, the comparison of Q-values with returns, and acting if that is compiled.
    assert len(compiled) == 2 + compiling.has_native()
    assert {trial.state for trial in result.trials} == {"complete", "pruned"}
    assert result.trials[0].settings["gamma"] == 0
    tuned, _, start = result.confirmation.variants
    assert tuned.low > start.high
    assert min(tuned.seeds) >= 1000
    again = train(Walk, None, None, config=result.best.config, seed=tuned.seeds[0])
    assert again.settings["train_freq"] == 3
    assert weights(again) == weights(tuned.runs[0])


def test_the_command_after_a_search_trains_what_was_tuned(capsys):
    Path("log.csv").write_text("place,key\n0,1\n1,1\n2,1\n")
    result = trimtab.tune(
        f"{WORLDS}:Corridor",
        grid={"gamma": [0.9]},
        trial_seeds=1,
        seeds=1,
        potential=f"{WORLDS}:progress",
        demos="log.csv",
        columns={"observation": "place", "action": "key"},
        **WALK | {"quiet": False},
    )
    tuned = result.confirmation.variants[0]
    printed = capsys.readouterr()
    words = shlex.split((printed.out + printed.err).rpartition("trimtab train ")[2])
    assert cli("train", *words, "--seed", tuned.seeds[0], "--out", "again").returncode == 0
    assert weights("again") == weights(tuned.runs[0])


def test_a_grid_tries_every_cell_and_survives_a_failing_one(capsys):
    grid = {"gamma": "0.5,0.9", "n_envs": [2, 8]}
    options = {
        "env_args": {"fault": "nan", "at": 400},
        "n_steps": 64,
        "net_arch": [8],
        "steps": 1024,
        "eval_episodes": 2,
    }
    result = trimtab.tune(f"{ENVS}:Faulty", grid=grid, trial_seeds=1, seeds=2, jobs=1, **options)
    assert [trial.state for trial in result.trials] == ["failed", "complete"] * 2
    assert "NaN" in result.trials[0].error
    assert "gamma \\ n_envs" in capsys.readouterr().err
    assert '"heatmap"' in Path(result.report).read_text()[-20_000:]


def test_a_time_budget_ends_the_search():
    assert len(trimtab.tune(Walk, time=0.001, seeds=1, **WALK).trials) == 1


def test_ranges_as_people_write_them():
    given = {
        "learning_rate": "1e-5:1e-2",
        "n_epochs": "2:10",
        "net_arch": "[8,8],[16]",
        "gamma": (0.9, 0.99),
    }
    assert spaces.parse_ranges("ppo", given) == {
        "learning_rate": spaces.Range(1e-5, 1e-2, "log"),
        "n_epochs": spaces.Range(2, 10, whole=True),
        "net_arch": spaces.Choice(([8, 8], [16])),
        "gamma": spaces.Range(0.9, 0.99),
    }


@pytest.mark.parametrize("words", [["train", "--seeds", 6], ["tune", "--trials", 6, "--seeds", 1]])
def test_a_killed_study_goes_on_where_it_stopped(words):
    words = [*words, f"{ENVS}:Walk", "--env-arg", "delay=0.0001", "--steps", 3000, "--out", "study"]
    with subprocess.Popen(command(*words), stderr=subprocess.PIPE, text=True) as process:
        next(line for line in process.stderr if "2/6" in line or "trial 1" in line)
        process.kill()
    manifests = Path("study").rglob("run.json")
    done = {file: file.stat().st_mtime_ns for file in manifests if '"finished"' in file.read_text()}
    result = json.loads(cli("resume", "study", "--json").stdout)
    assert done
    assert all(file.stat().st_mtime_ns == stamp for file, stamp in done.items())
    assert len(result.get("trials") or result["scores"]) == 6
    assert not result.get("failed")
    assert {trial["state"] for trial in result.get("trials", [])} <= {"complete", "pruned"}


def write_env(text=""):
    Path("mine.py").write_text(f"import runpy\nWalk = runpy.run_path({ENVS!r})['Walk']\n{text}")


def test_runs_from_before_an_edit_are_not_mixed_with_later_ones(train):
    write_env()
    study = train("mine.py:Walk", seeds=1, **WALK)
    write_env("# edited")
    with pytest.raises(trimtab.InputError, match="has changed"):
        train("mine.py:Walk", seeds=2, out=study.path, **WALK)
    assert trimtab.resume(study, env="mine.py:Walk", jobs=1, quiet=True).scores == study.scores


def test_failed_trials_are_tried_again_on_resume():
    outage = Path("outage")

    def make():
        if outage.exists() and Path("study").exists():
            raise RuntimeError("licence server down")
        return Walk()

    outage.touch()
    with pytest.raises(trimtab.RunError, match="licence server down"):
        trimtab.tune(make, ranges={"gamma": np.array([0.5, 0.9])}, seeds=1, out="study", **WALK)
    outage.unlink()
    trials = trimtab.resume("study", jobs=1, quiet=True).trials
    assert [(t.settings["gamma"], t.state) for t in trials] == [
        (0.5, "complete"),
        (0.9, "complete"),
    ]


def test_a_variant_sets_one_entry_of_a_dict_argument():
    seen = set()

    def build(config):
        seen.add((config["lanes"], config["cars"]))
        return Walk()

    options = WALK | {"steps": 100, "env_args": {"config": {"lanes": 1, "cars": 5}}}
    trimtab.compare(build, variants=["defaults", "env.config.lanes=3"], seeds=1, **options)
    assert seen == {(1, 5), (3, 5)}
