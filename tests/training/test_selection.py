import numpy as np
import pytest
from support import recorded, weights
from support.envs import Cue

from trimtab.envs.interface import Frame
from trimtab.envs.segment import Columns
from trimtab.runs.manifest import Evaluation
from trimtab.training.episodes import track
from trimtab.training.selection import Selection


def test_a_collapsed_run_hands_over_its_best_policy_and_reports_the_last(train):
    class Turncoat(Cue):
        """Pays for the opposite once the run is half over."""

        turned = False

        def reward(self, action):
            return -super().reward(action) if Turncoat.turned else super().reward(action)

    def turn(metrics):
        Turncoat.turned = metrics["step"] > 8000

    run = train(
        Turncoat,
        steps=30_000,
        gamma=0.5,
        eval_env=Cue,
        callback=turn,
        lr_schedule="constant",
        learning_rate=3e-3,
        ent_coef=0.3,
    )
    assert (run.evaluation.mean, run.last_evaluation.mean) == (10, -10)
    assert run.best_step < run.steps
    assert run.evaluate(5, which="last").mean == -10
    assert weights(run, "best") != weights(run, "last")
    assert recorded(run, "eval_return").max() == 10


def test_scoring_uses_other_episodes_than_training_and_selection(train):
    seen = []

    class Noted(Cue):
        def reset(self, *, seed=None, options=None):
            seen.append(seed)
            return super().reset(seed=seed)

    run = train(Noted, steps=4096, eval_episodes=20)
    assert run.best_step == run.steps
    assert [seed for seed in seen if seed < 2**28] == seen[-20:] == list(range(20))


def test_a_later_policy_wins_unless_it_is_clearly_worse():
    selection = Selection()
    assert selection.prefers([1, 5, 3, 4], step=1)
    assert selection.prefers([5, 1, 4, 2.9], step=2)
    assert not selection.prefers([0, 4, 2, 3], step=3)
    assert selection.best_step == 2


def test_the_interval_is_students():
    evaluation = Evaluation.of([1, 2, 3, 4, 5], [1] * 5)
    assert (evaluation.mean, evaluation.std) == (3, pytest.approx(2.5**0.5))
    assert (evaluation.low, evaluation.high) == pytest.approx((1.0368, 4.9632), abs=1e-4)


def test_episodes_are_summed_across_segments():
    rng = np.random.default_rng(0)
    reward, ended = rng.normal(size=(60, 3)), rng.random((60, 3)) < 0.2
    first = np.vstack([np.ones(3), ended[:-1]])
    expected, totals = [], np.zeros((3, 2))
    for time, env in np.ndindex(60, 3):
        totals[env] += reward[time, env], 1
        if ended[time, env]:
            expected.append(totals[env].copy())
            totals[env] = 0
    running, got, blank = np.zeros((3, 3)), [], Frame(None, None)
    for rows in np.split(np.arange(60), [1, 8, 30]):
        flags = ended[rows] * 1.0, 0.0 * ended[rows], first[rows], np.ones((len(rows), 3))
        finished = track(running, Columns(blank, blank, None, reward[rows], *flags))
        got += zip(finished.returns, finished.lengths, strict=True)
    np.testing.assert_allclose(got, expected)
