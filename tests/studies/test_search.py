"""What `tune` asks of Optuna, with training replaced by a formula."""

from concurrent.futures import Future
from pathlib import Path
from types import SimpleNamespace

import optuna
import pytest

import trimtab
from trimtab.studies import search, spaces
from trimtab.studies.spaces import Choice, Range
from trimtab.studies.tasks import Failure
from trimtab.training.request import Request


@pytest.fixture
def searched(monkeypatch):
    """`score` and `rung` are functions of the settings. A score of None is a failure."""

    def run(space, start, trials, score, rung=None, seed=0):
        runs = {}

        def submit(task, path):
            runs[path], future = task, Future()
            future.set_result(Failure("diverged") if score(**task.given) is None else None)
            return future

        monkeypatch.setattr(search.tasks, "is_finished", lambda path: runs[path].until == 1)
        monkeypatch.setattr(search.folder, "read_manifest", lambda path: runs[path].given)
        monkeypatch.setattr(search.summaries, "score_of", lambda given, _: score(**given))
        monkeypatch.setattr(search, "_recent_return", lambda path: rung(**runs[path].given))
        study = SimpleNamespace(
            path=Path(),
            manifest=SimpleNamespace(trials=[], seconds=0),
            executor=SimpleNamespace(slots=1, submit=submit),
            observer=SimpleNamespace(tried=lambda *_: None, note=print),
            save=lambda: None,
            task=lambda request, _, until: SimpleNamespace(given=request.given, until=until),
        )
        request = Request(None, "ppo", 1, seed, {})
        found = search.Search(study, request, space, start, False, [0], bool(rung))
        found.run(trials, float("inf"))
        return found

    return run


def test_no_settings_are_tried_twice_and_a_spent_space_ends_the_search(searched, capsys):
    space = {"x": Range(1, 4, whole=True), "y": Choice(("a", "b"))}
    found = searched(space, {"x": 2, "y": "b"}, 20, lambda x, y: x)
    assert sorted(tuple(t.settings.values()) for t in found.trials) == [
        (x, y) for x in range(1, 5) for y in "ab"
    ]
    assert "No untried settings" in capsys.readouterr().out


def test_the_search_steers_away_from_failures(searched):
    def score(x):
        return x if x < 0.5 else None

    runs = [searched({"x": Range(0, 1)}, {"x": 0.1}, 30, score, seed=seed) for seed in range(3)]
    late = [trial.state for found in runs for trial in found.trials[15:]]
    assert late.count("failed") < len(late) / 2


def test_a_start_that_is_no_number_lends_its_score_to_no_point(searched):
    found = searched({"x": Range(0, 1)}, {"x": "auto"}, 8, lambda x: 9 if x == "auto" else x)
    assert found.trials[0].settings == {"x": "auto"}
    assert found._searcher.best_trial.params == {}


def test_trials_with_no_return_yet_do_not_switch_pruning_off(searched):
    returns = iter([search._UNKNOWN] * 4 + [5, 5, 1])
    found = searched({"x": Range(0, 1)}, {"x": 0.5}, 4, lambda x: x, lambda x: next(returns))
    assert [trial.state for trial in found.trials] == ["complete"] * 3 + ["pruned"]


def test_the_users_own_optuna_keeps_its_logging(searched):
    searched({"x": Range(0, 1)}, {"x": 0.5}, 1, lambda x: x)
    assert optuna.logging.get_verbosity() == optuna.logging.INFO


def test_a_range_of_whole_numbers_is_one_that_optuna_takes():
    (found,) = spaces.parse_ranges("dqn", {"learning_starts": "0.5:100"}).values()
    assert found.distribution(optuna) == optuna.distributions.IntDistribution(1, 100, log=True)
    for given in ("1.2:1.8", (1, float("inf"))):
        with pytest.raises(trimtab.InputError, match="n_epochs"):
            spaces.parse_ranges("ppo", {"n_epochs": given})
