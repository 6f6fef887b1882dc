"""What Ray adds to each task and each segment, on a cluster of this machine alone."""

import os
import statistics
import tempfile

import numpy as np
from common import print_machine, table, timed, train

import trimtab
from trimtab.training import cluster

SEGMENT = {"algo": "ppo", "compiled": False, "eval_episodes": 0}


def seconds_per_round(steps, **options):
    return statistics.median(
        np.diff(train("Pendulum-v1", steps=steps, **options).metrics["seconds"])
    )


def seconds_per_task(**where):
    def study(seeds):
        with tempfile.TemporaryDirectory() as folder:
            options = {"steps": 2048, "eval_episodes": 1, "seeds": seeds, "jobs": 1, "quiet": True}
            return timed(trimtab.train, "Pendulum-v1", out=folder, **options, **where)[0]

    study(1)
    return (study(41) - study(1)) / 40


def rows():
    local, remote = seconds_per_task(), seconds_per_task(ray="auto")
    yield (
        "a task: one tiny run, whose folder travels",
        f"{1e3 * local:.0f} ms",
        f"{1e3 * remote:.0f} ms",
    )
    # Segments of two steps, so that nearly all their time is the round trip.
    tiny = SEGMENT | {"n_envs": 2, "n_steps": 1, "n_epochs": 1}
    alone = seconds_per_round(4000, **tiny, workers=1)
    local, remote = (seconds_per_round(4000, **tiny, workers=2, **w) for w in ({}, {"ray": "auto"}))
    yield (
        "a segment's round trip, for each worker",
        *(f"{1e3 * (x - alone) / 250 / 2:.2f} ms" for x in (local, remote)),
    )
    learning = seconds_per_round(100_000, algo="ppo", preset=False, eval_episodes=0)
    yield (
        "PPO's learner, for each step of a default segment",
        *[f"{1e6 * learning / 2048:.1f} µs"] * 2,
    )


if __name__ == "__main__":
    print_machine()
    with cluster.kept_to_this_machine():
        import ray

        quiet = {"logging_level": "error", "log_to_driver": False}
        ray.init(
            "local",
            num_cpus=os.cpu_count(),
            include_dashboard=False,
            _node_ip_address="127.0.0.1",
            **quiet,
        )
        try:
            table(["cost", "local", "Ray"], rows())
        finally:
            ray.shutdown()
