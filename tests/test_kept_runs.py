"""Runs that released versions wrote still load and resume. See docs/run-folder.md."""

import json
import shutil
from pathlib import Path

import numpy as np
import pytest
from support import ALGORITHMS

import trimtab
from trimtab.runs import files, folder

KEPT = Path(__file__).with_name("kept")
RUNS = sorted(file.parent for file in KEPT.glob(f"format-*/*/{folder.MANIFEST}"))
pytestmark = pytest.mark.filterwarnings("error::trimtab.runs.snapshots.DamageWarning")


class Kept:
    """A copy of a kept run, and what the version that wrote it made of it."""

    def __init__(self, original, place):
        self.path = shutil.copytree(original, place / original.name)
        self.expected = json.loads(original.with_suffix(".json").read_text())
        self.manifest = folder.read_manifest(original)
        self.env = self.manifest.env.name
        self.named = {"env": self.env} if ":" in self.env else {}


@pytest.fixture(params=RUNS, ids=lambda path: f"{path.parent.name}-{path.name}")
def kept(request, tmp_path, monkeypatch):
    monkeypatch.syspath_prepend(KEPT)
    return Kept(request.param, tmp_path)


@pytest.mark.parametrize("version", range(1, files.FORMAT + 1))
def test_each_format_keeps_every_algorithm_and_both_collectors(version):
    runs = [folder.read_manifest(path) for path in RUNS if path.parent.name == f"format-{version}"]
    assert {run.algo for run in runs} >= set(ALGORITHMS)
    assert {run.compiled for run in runs} == {True, False}


@pytest.mark.parametrize("which", ["best", "last"])
def test_it_gives_its_recorded_actions(kept, which):
    policy, space = trimtab.load(kept.path, which), trimtab.make_env(kept.env).observation_space
    decisions, actions = kept.expected["decisions"][which], []
    for step in decisions:
        if step["starts"]:
            policy.reset()
        actions.append(policy.act(space.from_jsonable(step["observation"])[0], step["mask"]))
    np.testing.assert_allclose(actions, [step["action"] for step in decisions], atol=1e-5)


def test_it_gets_its_recorded_score(kept):
    score = trimtab.evaluate(kept.path, 5, seed=0, **kept.named)
    assert score.mean == pytest.approx(kept.expected["evaluation"], rel=1e-3)


def test_it_is_diagnosed(kept):
    seen = trimtab.doctor(kept.path)
    assert (seen.algo, seen.steps) == (kept.manifest.algo, kept.expected["steps"])


def test_it_resumes_as_it_would_have(kept):
    expected = kept.expected["resumed"]
    before = trimtab.load(kept.path, "last").weights.params
    run = trimtab.resume(kept.path, expected["steps"], workers=1, quiet=True, **kept.named)
    assert run.resumed_from == kept.expected["steps"]
    assert (run.steps, run.updates) == (expected["steps"], expected["updates"])
    assert np.all(np.diff(run.metrics["step"]) > 0)
    # Replaying Gymnasium's physics is exact only where sines round as they did then.
    assert run.exact or (not run.compiled and kept.env in ("CartPole-v1", "Pendulum-v1"))
    if run.exact:  # a lost optimiser state or replay buffer would send the weights elsewhere
        after, wanted = trimtab.load(run, "last").weights.params, np.float32(expected["params"])
        tried = np.abs(before) < 1e6  # a Q-table marks the actions that it has not tried
        error, moved = (np.linalg.norm((wanted - each)[tried]) for each in (after, before))
        assert error < 0.02 * moved
