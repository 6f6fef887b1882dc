"""The doctor on runs that really went wrong."""

import json
import shlex
from pathlib import Path

import gymnasium as gym
import numpy as np
import pytest
from support import cli

import trimtab
from trimtab.runs import folder


class Hall(gym.Env):
    """Ten steps, paid for action 1 unless the reward is `sparse`."""

    observation_space, action_space = gym.spaces.Box(0, 1e6, (1,)), gym.spaces.Discrete(2)

    def __init__(self, fault="", spare=0):
        self.fault, self.total = fault, 0

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.age = 0
        return self.np_random.random(1, np.float32), {}

    def step(self, action):
        self.age, self.total = self.age + 1, self.total + 1
        reward = 0.0 if self.fault == "sparse" else float(action)
        reward = np.nan if self.fault == "nan" and self.total > 700 else reward
        seen = np.float32([self.age]) if self.fault == "clock" else self.np_random.random(1)
        ends = self.age == 10
        terminal = self.fault in ("terminal", "clock")
        return seen, reward, ends and terminal, ends and not terminal, {}


def codes(findings):
    return [each.code for each in findings if each.cause is None]


def test_from_a_lost_run_to_a_proven_fix():
    done = cli(
        "train", "CartPole-v1", "--steps", 30_000, "--set", "learning_rate=3", "--out", "a b"
    )
    assert done.returncode == 0
    assert done.stderr.index("this run looks lost") < done.stderr.index("100 %")
    assert "error[updates-too-large]" in done.stderr

    done = cli("doctor", "a b", "--verify", "--jobs", 1, "--json")
    found = json.loads(done.stdout)
    assert (done.returncode, found["findings"][0]["code"]) == (1, "updates-too-large")
    (fix,) = found["verification"]["fixes"]
    assert fix["helped"]
    assert 100 < fix["low"] < fix["gain"] < fix["high"]
    assert 0 not in found["verification"]["seeds"]

    done = cli(*shlex.split(found["verification"]["command"])[1:], "--out", "cured")
    assert "looks lost" not in done.stderr
    done = cli("doctor", "cured")
    assert (done.returncode, "error" in done.stdout, "No fault found" in done.stdout) == (
        0,
        False,
        True,
    )


def test_a_fix_that_does_not_help_is_not_recommended(train):
    run = train(Hall, steps=10_000, env_args={"fault": "sparse"})
    assert codes(run.findings) == ["sparse-reward"]
    checked = trimtab.doctor(run, verify=True, seeds=3, jobs=1, quiet=True).verification
    assert [fix.helped for fix in checked.fixes] == [False]
    assert checked.command is None


def test_verifying_keeps_what_defines_the_run(train):
    options = {"randomize": {"spare": (1, 3)}, "potential": lambda obs: 0.0, "eval_episodes": 0}
    run = train(Hall, steps=5000, env_args={"fault": "sparse"}, **options)
    checked = trimtab.doctor(run, verify=True, seeds=3, jobs=1, quiet=True).verification
    again = folder.read_manifest(next(Path(checked.study).glob("*/seed-1"))).env
    assert (again.ranges, again.args, again.potential is None) == (
        {"spare": (1, 3)},
        "{'fault': 'sparse'}",
        False,
    )


def test_a_healthy_run_gets_one_line(train):
    run = train(Hall, steps=40_000)
    assert run.findings == []
    assert cli("doctor", run.path).stdout.count("\n") == 1
    assert trimtab.doctor(run.path / "tensorboard").run == str(run.path)
    assert trimtab.doctor(run, verify=True, quiet=True).verification is None


@pytest.mark.parametrize(("fault", "noted"), [("terminal", True), ("clock", False)])
def test_a_time_limit_reported_as_termination_is_noted(train, fault, noted):
    run = train(Hall, steps=10_000, env_args={"fault": fault})
    assert ("timeout-as-terminal" in codes(run.findings)) == noted


def test_a_run_that_a_fault_stopped(train):
    with pytest.raises(trimtab.RunError):
        train(Hall, steps=20_000, env_args={"fault": "nan"}, out="run", probe_steps=100)
    assert codes(trimtab.doctor("run").findings) == ["non-finite"]


def test_a_run_that_diverged(train):
    with pytest.raises(trimtab.RunError, match="diverged"):
        train("Pendulum-v1", "a2c", 50_000, out="run", learning_rate=1e6)
    first = trimtab.doctor("run").findings[0]
    assert (first.code, first.severity) == ("updates-too-large", "error")


def test_a_folder_of_runs(train, tmp_path):
    for fault in ("", "sparse"):
        train(Hall, steps=10_000, env_args={"fault": fault}, out=f"all/run{fault}")
    found = trimtab.doctor("all")
    assert [each.passed for each in found.runs] == [True, False]
    assert not found.passed
    with pytest.raises(trimtab.InputError, match="takes one run"):
        trimtab.doctor("all", verify=True)


def test_a_run_too_short_to_judge(train):
    found = train(Hall, steps=100).diagnosis
    assert found.findings == []
    assert "not-learning" in found.skipped


@pytest.mark.parametrize("path", ["missing", "."])
def test_what_is_no_run_is_refused(path):
    done = cli("doctor", path)
    assert (done.returncode, "no run" in done.stderr) == (2, True)
