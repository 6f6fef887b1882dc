import os
import time
from itertools import chain
from pathlib import Path

import psutil
import pytest
from support.envs import Walk

import trimtab
from trimtab.envs.controllers import Controller
from trimtab.studies import crew, matches
from trimtab.studies.matches import Match


def watched(fails_away=False, here=os.getpid()):  # noqa: B008  (a helper gets this one's value)
    """Walk, but at home it dawdles until another process has begun an episode."""
    env = Walk()
    reset = env.reset

    def waiting(**options):
        if os.getpid() != here:
            Path("joined").touch()
            assert not fails_away
        elif options["seed"] < 400 and not Path("joined").exists():
            time.sleep(0.1)
        return reset(**options)

    env.reset = waiting
    return env


@pytest.fixture
def run(train):
    return train(Walk, "q-learning", 500)


@pytest.mark.parametrize("fails_away", [False, True])
def test_helpers_join_a_long_evaluation_and_change_no_score(run, fails_away, monkeypatch):
    monkeypatch.setattr(crew, "WORTH_MOVING_USERS_CODE", 0.1)
    monkeypatch.setattr(crew.helpers, "usable_cores", lambda: 2)
    alone, before = run.evaluate(400, workers=1), psutil.Process().children()
    shared = run.evaluate(400, env=watched, env_args={"fails_away": fails_away})
    assert Path("joined").exists()
    assert shared == alone
    assert psutil.Process().children() == before


def test_a_short_evaluation_starts_no_process(run, monkeypatch):
    monkeypatch.delattr(crew.helpers, "Process")
    assert run.evaluate(50).episodes == 50


def test_an_instance_cannot_have_workers(run):
    with pytest.raises(trimtab.InputError, match="Workers need"):
        run.evaluate(env=Walk(), workers=2)


@pytest.mark.parametrize("processes", [1, 2, 16])
def test_parts_hold_each_episode_once_and_a_controllers_stay_together(processes):
    players = [None, Controller("mine"), None]
    listed = [Match("", None, player, range(7, 1010), 1e-5) for player in players]
    parts = list(matches.parts_of(listed, processes))
    for number in range(3):
        own = [part.seeds for part in parts if part.number == number]
        assert list(chain(*own)) == list(range(7, 1010))
        assert (len(own) == 1) == (number == 1 or processes == 1)
    assert processes == 1 or len(parts[-1].seeds) <= 10


def test_helpers_join_an_audit_and_change_nothing_in_it(monkeypatch):
    options = {"algo": "q-learning", "steps": 500, "quiet": True}
    alone = trimtab.audit(Walk, workers=1, **options)
    monkeypatch.setattr(crew, "WORTH_MOVING_USERS_CODE", 0.01)
    monkeypatch.setattr(crew.helpers, "usable_cores", lambda: 2)
    shared = trimtab.audit(watched, **options)
    assert Path("joined").exists()
    for one, other in zip(alone.policies, shared.policies, strict=True):
        assert one.model_dump(exclude={"run"}) == other.model_dump(exclude={"run"})
