"""Kills runs at random moments, resumes them, and compares with runs that were never stopped.

Each process is killed at a uniformly random time after its run exists, with checkpoints so
frequent that many kills land in a write.
"""

import argparse
import json
import random
import subprocess
import tempfile
import time
from pathlib import Path

from common import command, on_all_cores, print_machine, run_command, table

import trimtab

CASES = [
    ("Taxi-v4", "q-learning", 300_000, True),
    ("Taxi-v4", "q-learning", 100_000, False),
    ("CartPole-v1", "dqn", 30_000, True),
    ("CartPole-v1", "dqn", 20_000, False),
    ("CartPole-v1", "reinforce", 200_000, True),
    ("CartPole-v1", "reinforce", 100_000, False),
    ("CartPole-v1", "a2c", 200_000, True),
    ("CartPole-v1", "a2c", 100_000, False),
    ("Pendulum-v1", "ppo", 200_000, True),
    ("Hopper-v5", "ppo", 30_000, False),
    ("Pendulum-v1", "sac", 12_000, True),
    ("Hopper-v5", "sac", 8000, False),
    ("Pendulum-v1", "td3", 15_000, True),
    ("Pendulum-v1", "td3", 10_000, False),
]


def fingerprint(run):
    weights = [
        part.tobytes() for which in ("best", "last") for part in trimtab.load(run, which).weights
    ]
    rows = [
        json.loads(line) | {"seconds": 0}
        for line in (run / "metrics.jsonl").read_text().splitlines()
    ]
    return weights, rows, (run / "episodes.csv").read_text()


def trial(case):
    (env, algo, steps, compiled), wanted = case
    rng, kills, same = random.Random(str(case)), 0, True
    start = ["train", env, "--algo", algo, "--steps", steps, "--workers", 1]
    for setting in (
        f"compiled={compiled}",
        "preset=false",
        "checkpoint_every=500",
        "eval_episodes=2",
    ):
        start += ["--set", setting]
    with tempfile.TemporaryDirectory() as folder:
        whole = Path(folder, "whole")
        seconds = json.loads(
            run_command(command(*start, "--out", whole, "--json"), cwd=folder).stdout
        )["seconds"]
        while kills < wanted:
            run = Path(folder, f"killed-{kills}-{time.monotonic_ns()}")
            words, finished = [*start, "--out", run], False
            while not finished:
                with subprocess.Popen(
                    command(*words), stderr=subprocess.PIPE, text=True, cwd=folder
                ) as process:
                    next(line for line in process.stderr if line.startswith("Training"))
                    try:
                        patience = rng.uniform(0, seconds / 3) if kills < wanted else None
                        same &= process.wait(patience) == 0
                        finished = True
                    except subprocess.TimeoutExpired:
                        process.kill()
                        kills += 1
                trimtab.load(run)
                words = ["resume", run, "--workers", 1]
            same &= fingerprint(run) == fingerprint(whole)
    return env, algo, "compiled" if compiled else "Python", kills, "yes" if same else "NO"


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--kills", type=int, default=100)
    total = parser.parse_args().kills
    shares = [len(range(index, total, len(CASES))) for index in range(len(CASES))]
    print_machine()
    table(
        ["environment", "algorithm", "collector", "kills", "same weights and metrics"],
        on_all_cores(trial, zip(CASES, shares, strict=True)),
    )
