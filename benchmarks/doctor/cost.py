"""What recording and diagnosis cost, and how they scale: python benchmarks/doctor/cost.py"""

import contextlib
import io
import subprocess
import sys
import tempfile
from pathlib import Path
from unittest import mock

import numpy as np

import trimtab
from trimtab.diagnosis import trainers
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


def unrecorded_row(record, learner, training, work, gathered, budget):
    training.progress.tally.row_due = budget
    return {}


def share_of_training(scratch):
    """A warm run as it is, against one that records, diagnoses and prints nothing: best of 7."""
    off = {"add_round": lambda *_: None, "add_row": unrecorded_row}
    for env, algo, steps, compiled in RUNS:

        def seconds(quiet, run=(env, algo, steps), compiled=compiled):
            options = {"out": tempfile.mkdtemp(dir=scratch), "compiled": compiled, "quiet": quiet}
            with contextlib.redirect_stderr(io.StringIO()):
                return timed(trimtab.train, *run, **options)[0]

        pairs = []
        for _ in range(7):
            whole = seconds(quiet=False)
            with mock.patch.multiple(recording, **off):
                pairs.append((whole, seconds(quiet=True)))
        whole, bare = np.min(pairs, axis=0)
        name = f"{algo} on {env}, {'compiled' if compiled else 'Python'}"
        yield name, f"{steps:,}", f"{whole:.2f}", f"{1 - bare / whole:.1%}"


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
        doctoring = (
            timed(subprocess.run, command("doctor", path), capture_output=True) for _ in "abc"
        )
        seconds, page = np.median([each for each, _ in doctoring]), scratch / "report.html"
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
