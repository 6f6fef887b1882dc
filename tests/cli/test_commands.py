import json
import os
import pty
import subprocess
import sys

import pytest
from PIL import Image
from support import ENVS, cli, command

import trimtab


def test_help_imports_neither_jax_nor_numpy():
    words = [sys.executable, "-X", "importtime", "-m", "trimtab", "--help"]
    done = subprocess.run(words, capture_output=True, text=True)
    assert "train" in done.stdout
    assert " jax" not in done.stderr
    assert " numpy" not in done.stderr


def test_the_main_job_from_start_to_end():
    done = cli("train", "Pendulum-v1", "--steps", "2e4", "--out", "my run")
    assert (done.returncode, done.stdout) == (0, "")
    for part in (
        "Chose ppo",
        "Preset:",
        "steps/s",
        "95 % interval",
        "random",
        "trimtab play 'my run'",
    ):
        assert part in done.stderr
    assert "\033" not in done.stderr

    score = json.loads(cli("eval", "my run", "--episodes", 7, "--json").stdout)["evaluation"]
    assert score["low"] < score["mean"] < score["high"]
    assert (score["episodes"], score["mean"]) == (7, trimtab.evaluate("my run", 7).mean)

    assert "policy.gif" in cli("play", "my run", "--gif", "policy.gif").stdout
    assert Image.open("policy.gif").n_frames > 100

    resumed = json.loads(cli("resume", "my run", "--steps", "30_000", "--json").stdout)
    assert (resumed["resumed_from"], resumed["exact"], resumed["steps"] >= 30_000) == (
        20_480,
        True,
        True,
    )


@pytest.mark.parametrize("workers", [1, 2])
def test_json_is_all_that_standard_output_holds(workers):
    done = cli("train", f"{ENVS}:Chatty", "--steps", 600, "--workers", workers, "--json")
    keys = {"run", "algo", "steps", "updates", "seconds", "compiled", "evaluation", "findings"}
    assert json.loads(done.stdout).keys() >= keys
    assert "from C" in done.stderr
    assert "from Python" in done.stderr


@pytest.mark.parametrize(
    ("words", "cause"),
    [
        (["train", "Pendulum-v0"], "Use Pendulum-v1"),
        (["train", "CartPole-v1", "--set", "gamma"], "KEY=VALUE"),
        (["train", "CartPole-v1", "--set", "out=x"], "not a setting"),
        (["train", "CartPole-v1", "--steps", "many"], "whole number"),
        (["train", "Pendulum-v1", "--algo", "dqn"], "These can"),
        (["train", "\033[2J"], "No environment"),
        (["eval", "nowhere"], "does not exist"),
        (["resume", "."], "not a run"),
        (["settings", "dqm"], "Did you mean dqn"),
    ],
)
def test_bad_input_exits_2_with_no_traceback(words, cause, tmp_path):
    done = cli(*words)
    assert (done.returncode, done.stdout) == (2, "")
    assert cause in done.stderr
    assert "Traceback" not in done.stderr
    assert "\033" not in done.stderr
    assert not list(tmp_path.iterdir())


def test_a_failed_run_exits_1_with_the_users_traceback_only():
    done = cli("train", f"{ENVS}:Faulty", "--env-arg", "fault=raises", "--steps", 8000, "--json")
    assert (done.returncode, done.stdout) == (1, "")
    assert "raise Unpicklable" in done.stderr
    assert "instances.py" not in done.stderr


def test_a_terminal_gets_a_live_curve_and_no_flood(tmp_path):
    ours, theirs = pty.openpty()
    words = command("train", f"{ENVS}:Chatty", "--steps", 5000, "--out", "run")
    process = subprocess.Popen(
        words, stdout=theirs, stderr=theirs, env=os.environ | {"TERM": "xterm", "PYTHONUTF8": "1"}
    )
    os.close(theirs)
    shown = b""
    with (
        os.fdopen(ours, "rb", buffering=0) as terminal,
        pytest.raises(OSError, match="Input/output"),
    ):
        while True:
            shown += terminal.read(65536)
    assert process.wait() == 0
    assert "█" in shown.decode()
    assert b"from Python" not in shown
    assert "from Python" in (tmp_path / "run" / "output.log").read_text()


def test_play_opens_a_window_or_says_why_not(train, monkeypatch):
    run = train("CartPole-v1", steps=1, learning_rate=0)
    assert trimtab.play(run).mean == trimtab.evaluate(run, 1).mean
    with pytest.raises(trimtab.InputError, match="draws no picture"):
        trimtab.play(train(f"{ENVS}:Walk", "q-learning"), "walk.gif")
    monkeypatch.setitem(sys.modules, "PIL.Image", None)
    with pytest.raises(trimtab.InputError, match=r"pip install .*pygame-ce"):
        trimtab.play(run, "policy.gif")


def test_gymnasiums_warnings_are_shown_as_plain_text(tmp_path):
    code = "import gymnasium as gym\ndef make():\n gym.logger.warn('Mind the gap')\n"
    (tmp_path / "env.py").write_text(code + " return gym.make('FrozenLake-v1')")
    assert "warning: Mind the gap\n" in cli("check", "env.py:make", "--time", 1).stderr
