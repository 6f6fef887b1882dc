"""What recording and diagnosis cost, and how they scale: python benchmarks/doctor/cost.py"""

import contextlib
import io
import sys
import tempfile
import time
from pathlib import Path
from subprocess import CalledProcessError

import numpy as np

import trimtab
from trimtab.diagnosis import doctor, folders, trainers
from trimtab.runs import tensorboard
from trimtab.training import recording

sys.path.append(str(Path(__file__).parents[1]))
from common import command, print_machine, run_command, table, timed

LONG = 100_000_000
RUNS = [
    ("Pendulum-v1", "ppo", 100_000, True),
    ("Pendulum-v1", "ppo", 1_000_000, True),
    ("Pendulum-v1", "ppo", 100_000, False),
    ("CartPole-v1", "dqn", 60_000, True),
    ("Pendulum-v1", "sac", 10_000, True),
]


def share_of_training(scratch):
    """The time inside recording, the live examinations and the last, with programs compiled."""
    spent = []

    def clocked(function):
        def call(*args):
            seconds, result = timed(function, *args)
            spent.append(seconds)
            return result

        return call

    parts = (recording, "add_round"), (recording, "add_row"), (doctor, "diagnose")
    for module, name in (*parts, (folders, "of_run")):
        setattr(module, name, clocked(getattr(module, name)))
    for number, (env, algo, steps, compiled) in enumerate(RUNS):
        for attempt in range(2):
            spent.clear()
            options = {"out": scratch / f"{number}-{attempt}", "compiled": compiled}
            with contextlib.redirect_stderr(io.StringIO()):
                seconds, _ = timed(trimtab.train, env, algo, steps, **options)
        how = "compiled" if compiled else "Python"
        yield (
            f"{algo} on {env}, {how}",
            f"{steps:,}",
            f"{seconds:.2f}",
            f"{sum(spent) / seconds:.1%}",
        )


def foreign_log(path, trainer):
    """At least the scalars that the trainer writes for PPO, with episodes of 200 steps."""
    path.mkdir()
    rng, is_sb3 = np.random.default_rng(0), trainer == trainers.SB3
    tags = [
        tag for tag in trainers.TAGS[trainer] if not any(x in tag for x in ("/q", "td_", "alpha"))
    ]
    each_episode = [] if is_sb3 else tags[:2]
    with (path / "events.out.tfevents.0").open("wb") as file:
        for names, gap in (
            (tags[len(each_episode) :], 2048 if is_sb3 else 512),
            (each_episode, 200),
        ):
            for step in range(gap, LONG, gap):
                file.writelines(tensorboard.scalars(step, {name: rng.random()}) for name in names)
    return path


def long_runs(scratch):
    own = trimtab.train(
        "CartPole-v1",
        "ppo",
        LONG,
        out=scratch / "long",
        quiet=True,
        n_envs=1024,
        n_steps=32,
        n_epochs=1,
        batch_size=8192,
    )
    logs = {name: foreign_log(scratch / name, name) for name in trainers.TAGS}
    for name, path in {"trimtab": own.path, **logs}.items():
        began = time.perf_counter()
        with contextlib.suppress(CalledProcessError):  # it exits 1 on a finding
            run_command(command("doctor", path))
        seconds, page = time.perf_counter() - began, scratch / "report.html"
        reporting, _ = timed(run_command, command("report", path, "--out", page))
        yield name, f"{seconds:.2f}", f"{reporting:.2f}", f"{page.stat().st_size / 1e6:.1f}"


if __name__ == "__main__":
    print_machine()
    with tempfile.TemporaryDirectory() as folder:
        table(
            ["run", "steps", "seconds", "recording and diagnosis"], share_of_training(Path(folder))
        )
        print()
        table(["100M steps of", "doctor, s", "report, s", "report, MB"], long_runs(Path(folder)))
