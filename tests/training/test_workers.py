import subprocess
import sys
import time
from functools import partial

import psutil
import pytest
from support import ENVS, command, small, stop_at, weights
from support.envs import Catch, Faulty, GlobalWalk, Masked, Walk

import trimtab
from trimtab.envs import source
from trimtab.envs.setup import Setup
from trimtab.nets.actor import Actor
from trimtab.training import helpers, workers
from trimtab.training.host import Job


@pytest.mark.parametrize(
    ("env", "algo", "settings"),
    [
        ("Pendulum-v1", "ppo", {"compiled": False}),
        (lambda: GlobalWalk(), "q-learning", {}),
        (Masked, "a2c", {"history": 2}),
        (Catch, "dqn", small("dqn") | {"n_envs": 4}),
    ],
)
def test_the_number_of_workers_changes_only_speed(train, env, algo, settings):
    alone = train(env, algo, 4096, **settings)
    shared = train(env, algo, 4096, workers=3, **settings)
    assert (weights(shared), weights(shared, "best")) == (weights(alone), weights(alone, "best"))
    assert shared.evaluation == alone.evaluation
    assert not psutil.Process().children()


def test_a_run_resumes_exactly_on_other_workers(train):
    settings = {"steps": 3000, "eval_every": None}
    part = train(Walk, "q-learning", workers=2, callback=stop_at(1000), **settings)
    assert trimtab.resume(part, workers=4, quiet=True).exact
    assert weights(part) == weights(train(Walk, "q-learning", **settings))


def test_a_script_needs_no_main_guard(tmp_path):
    script = f"""
import sys; sys.path.append({ENVS.removesuffix("support/envs.py")!r})
import gymnasium as gym, trimtab
from support.envs import Walk
class Local(Walk): pass
gym.register("Local-v0", "__main__:Local")
print("began")
for env in (Local, "Local-v0"):
    trimtab.train(env, steps=500, workers=2, quiet=True)
"""
    (tmp_path / "script.py").write_text(script)
    done = subprocess.run(
        [sys.executable, "script.py"], capture_output=True, text=True, timeout=120
    )
    assert (done.returncode, done.stdout, done.stderr) == (0, "began\n", "")


def test_a_dead_worker_is_replaced_and_nothing_changes(train, tmp_path):
    crashed = train(
        Faulty, steps=8000, workers=2, env_args={"fault": "exits", "once": str(tmp_path / "once")}
    )
    assert (tmp_path / "once").exists()
    assert weights(crashed) == weights(train(Faulty, steps=8000, env_args={"fault": None}))


@pytest.mark.parametrize(
    ("fault", "at", "message"),
    [("exits", 230, "exit status 7"), ("hangs", 300, "hung"), ("raises", 300, "the gearbox broke")],
)
def test_a_worker_that_keeps_failing_is_reported(train, tmp_path, fault, at, message):
    with pytest.raises(trimtab.RunError, match=message):
        train(
            partial(Faulty, fault, at), steps=4000, workers=2, step_timeout=3, out=tmp_path / "run"
        )
    trimtab.load(tmp_path / "run")
    assert not psutil.Process().children()


def test_no_worker_outlives_a_killed_parent():
    words = [
        "train",
        f"{ENVS}:Faulty",
        "--env-arg",
        "fault=hangs",
        "--env-arg",
        "at=100",
        "--set",
        "probe_steps=0",
    ]
    with subprocess.Popen(
        command(*words, "--workers", 2), stderr=subprocess.PIPE, text=True
    ) as parent:
        assert "2 workers" in parent.stderr.readline()
        children = psutil.Process(parent.pid).children()
        time.sleep(1)
        parent.kill()
    assert len(children) == 2
    _, alive = psutil.wait_procs(children, timeout=15)
    assert all(process.status() == psutil.STATUS_ZOMBIE for process in alive)


def test_workers_that_cannot_be_had_change_nothing_or_are_refused(train, capsys):
    for env, advice in ((Walk, "n_envs=2"), ("FrozenLake-v1", "compiled=false")):
        asked = train(env, "q-learning", workers=2, n_envs=1, quiet=False)
        assert advice in capsys.readouterr().err
        assert weights(asked) == weights(train(env, "q-learning", n_envs=1))
    with pytest.raises(trimtab.InputError, match="build for itself"):
        train(Walk(), workers=2)


def test_workers_are_used_only_where_they_pay(monkeypatch):
    monkeypatch.setattr(helpers, "usable_cores", lambda: 4)
    job = Job(Setup(source.find(Walk), None, None), None, Actor(None, None, None), 0, n_envs=8)
    count = partial(workers.worthwhile, job, 200_000)
    assert count(2048, (5e-6, 5e-6)) == 1  # cheap
    assert count(8, (1e-4, 1e-4)) == 1  # too many round trips
    assert count(2048, (1e-3, 1e-3)) == 4  # computes
    assert count(2048, (1e-2, 1e-5)) == 8  # waits
