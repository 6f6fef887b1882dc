"""Helpers that several tests share."""

import subprocess
import sys
from pathlib import Path

import numpy as np

import trimtab
from trimtab.runs import files, folder

ROOT = Path(__file__).parents[2]
ENVS = str(Path(__file__).with_name("envs.py"))
WORLDS = str(Path(__file__).with_name("worlds.py"))
ALGORITHMS = ["q-learning", "dqn", "reinforce", "a2c", "ppo", "sac", "td3"]


def command(*words):
    return [sys.executable, "-m", "trimtab", *map(str, words)]


def cli(*words, **options):
    return subprocess.run(command(*words), capture_output=True, text=True, timeout=300, **options)


def small(algo):
    """Settings under which an algorithm is soon learning."""
    if algo in ("dqn", "sac", "td3"):
        return {"learning_starts": 100, "batch_size": 32, "net_arch": [32], "buffer_size": 5000}
    return {} if algo == "q-learning" else {"net_arch": [32]}


def weights(run, which="last"):
    """A policy's numbers as bytes, for comparisons bit for bit."""
    return [part.tobytes() for part in trimtab.load(run, which).weights]


def state(run):
    """The arrays of a run's newest checkpoint."""
    return files.read_arrays(folder.checkpoints(Path(run))[0])[0]


def recorded(run, name):
    values = run.metrics[name]
    return values[~np.isnan(values)]


def stop_at(step):
    return lambda metrics: metrics["step"] < step
