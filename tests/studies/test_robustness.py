import json
from pathlib import Path

import numpy as np
import pytest
import scipy
from support import cli

import trimtab
from trimtab.studies import breakage
from trimtab.views import heat_maps

GAUGE = f"{Path(__file__).with_name('gauge.py')}:Gauge"


@pytest.fixture(scope="module")
def runs(tmp_path_factory):
    place, options = tmp_path_factory.mktemp("runs"), {"steps": 8192, "quiet": True, "workers": 1}
    ideal = trimtab.train(GAUGE, out=place / "ideal", **options)
    varied = trimtab.train(
        GAUGE, out=place / "<b>varied", randomize={"bias": (-0.3, 0.3)}, **options
    )
    return ideal, varied


def test_each_cell_is_what_eval_gives_whatever_the_workers(runs):
    vary = {"bias": (-2, 2), "prize": "1:2"}
    found = trimtab.robustness(*runs, vary=vary, points=3, episodes=20, workers=2)
    assert found.axes == {"bias": [-2, 0, 2], "prize": [1, 2]}
    assert found == trimtab.robustness(runs, vary=vary, points=3, episodes=20, workers=1)
    for cell, run in zip(found.grid, np.repeat(runs, 6), strict=True):
        score = trimtab.evaluate(run, 20, seed=0, env_args=cell.args)
        assert (cell.mean, cell.success.mean) == (score.mean, score.info["is_success"])


def test_it_marks_what_was_trained_on_and_says_where_it_breaks(runs):
    words = ["--vary", "bias=-3,-2,0,0.25,2", "--out", "grid.html"]
    found = json.loads(cli("robustness", *(run.path for run in runs), *words, "--json").stdout)
    marks = [(cell["trained_on"], cell["broken"]) for cell in found["grid"]]
    broken, home, near = (False, True), (True, False), (False, False)
    assert marks == [broken, broken, home, near, broken, broken, broken, home, home, broken]
    assert found["policies"][0]["breaks"] == "breaks in 3 of 5 cells: bias <= -2; bias = 2"
    page = Path("grid.html").read_text()
    assert "<b>varied" not in page and "&lt;b&gt;varied" in page
    shown = cli("robustness", runs[1].path, *words, "--vary", "prize=1:2").stdout
    assert "[100]" in shown and "bias -0.3 to 0.3, prize=1" in shown


def test_runs_in_different_worlds_are_pointed_out(runs):
    assert "differ in bias" in trimtab.robustness(*runs, vary="prize=1:2").notes[0]
    held = trimtab.robustness(*runs, vary="prize=1:2", env_args={"bias": 0.1})
    assert held.notes == ["Held at bias=0.1."]


@pytest.mark.parametrize("vary", [["prize=0:1", "bias=0,3"], ["prize=0:1"]])
def test_an_objective_that_failing_episodes_lack_is_not_made_up(runs, vary, capsys):
    found = trimtab.robustness(runs[0], vary=vary, objective="min:seconds")
    home = {"prize": 1, "bias": 0}.items()
    assert all(cell.broken != (cell.args.items() <= home) for cell in found.grid)
    assert found.grid[0].measured("objective") is None
    assert "no number for seconds" in found.notes[-1]
    heat_maps.show(found)
    assert "worst  none (not given) at prize=0" in capsys.readouterr().out


def test_a_trained_value_between_cells_has_a_frame_that_can_be_seen(runs):
    found = trimtab.robustness(runs[0], vary=["bias=-1,1", "prize=0,4"], episodes=2)
    figure = heat_maps._heat_map(heat_maps._Reading(found), found.policies[0])
    (frame,) = figure["layout"]["shapes"]
    assert 0 < frame["x0"] < 0.25 < frame["x1"] < 0.5 and 0 < frame["y0"] < 0.5 < frame["y1"] < 1


def test_a_baseline_and_an_instance_take_part(runs):
    options = {"vary": {"bias": [0, 1.5, 3]}, "baseline": lambda seen: int(seen[0] > 0.75)}
    found = trimtab.robustness(runs[0], env=trimtab.make_env(GAUGE), **options)
    assert [cell.success.mean == 1 for cell in found.grid[3:]] == [True, True, False]


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ({}, "one or two"),
        ({"vary": ["bias=0:1", "prize=1:2", "added_noise=0:1"]}, "one or two"),
        ({"vary": ["bias=0:1", "bias=1:2"]}, "twice"),
        ({"vary": "bais=0:1"}, "Did you mean bias"),
        ({"vary": "bias=1:0"}, "backwards"),
        ({"vary": "bias=0.5"}, "LOW:HIGH"),
        ({"vary": "bias=0,5:1,5"}, "two finite numbers"),
        ({"vary": "label=a,b"}, "numbers as label=A,B,C, not 'a,b'"),
        ({"vary": "bias=0:1", "points": 10**9}, "points"),
        ({"vary": "bias=0:1", "points": 0}, "points"),
        ({"vary": {"bias": [[0, 1], [2]]}}, "two finite numbers"),
        ({"vary": "bias=0:1", "out": 5}, "must be a path"),
        ({"vary": "bias=0:1", "env_args": {"bias": 1}}, "Give it once"),
        ({"vary": "bias=0:1", "objective": "is_succes"}, "Did you mean is_success"),
        ({"vary": "bias=0:1", "out": __file__}, "left untouched"),
    ],
)
def test_bad_input_is_named(runs, options, cause):
    with pytest.raises(trimtab.InputError, match=cause):
        trimtab.robustness(runs[0], **options)


@pytest.mark.parametrize("hits", [0, 7, 20])
def test_the_share_has_wilsons_interval(hits):
    ours = breakage.share(np.arange(20) < hits)
    theirs = scipy.stats.binomtest(hits, 20).proportion_ci(method="wilson")
    assert (ours.low, ours.high) == pytest.approx(theirs, abs=1e-12)


def test_a_loss_must_be_both_large_and_clear():
    reference, noise = np.full(20, 10.0), np.tile([-9, 9], 10)
    losses = (0.5, 2, 2 + noise)
    assert [breakage.is_broken(reference - x, reference, 0, 0.1) for x in losses] == [0, 1, 0]


def test_broken_cells_are_told_as_boxes():
    broken = np.array([[0, 0, 1], [1, 1, 1], [1, 1, 1], [0, 0, 1]], bool)
    told = breakage.where({"a": [1, 2, 3, 4], "b": [0, 0.5, 1]}, broken)
    assert told == "breaks in 8 of 12 cells: a from 2 to 3; b = 1"
