"""Scores over seeds, on the real environments: learning.py [SUITE or ENV...] [--seeds N]

A run gets no option but its algorithm, its seed and, where one is listed, its budget.
"""

import argparse
import tempfile
from functools import partial
from itertools import islice
from typing import NamedTuple

import gymnasium as gym
import numpy as np
from common import on_all_cores, print_machine, table

import trimtab


class Task(NamedTuple):
    env: str
    algo: str
    target: float
    steps: int | None = None
    wrapped: bool = False  # in a class of our own, so that there is no preset and no twin
    env_args: dict | None = None
    episodes: int = 200


class Own(gym.Wrapper):
    def __init__(self, env_id):
        super().__init__(gym.make(env_id))


SUITES = {
    "ppo": (10, [
        Task("CartPole-v1", "ppo", 495),
        Task("Pendulum-v1", "ppo", -175),
        Task("Acrobot-v1", "ppo", -90),
        Task("MountainCar-v0", "ppo", -115),
        Task("MountainCarContinuous-v0", "ppo", 90),
        Task("CartPole-v1", "ppo", 475, 198_000, wrapped=True),
        Task("Pendulum-v1", "ppo", -200, 198_000, wrapped=True),
    ]),
    "ladder": (5, [
        Task("FrozenLake-v1", "q-learning", 1, env_args={"is_slippery": False}),
        Task("FrozenLake-v1", "q-learning", 0.7, episodes=2000),
        Task("Taxi-v4", "q-learning", 7.5, episodes=1000),
        Task("CliffWalking-v1", "q-learning", -13),
        Task("CartPole-v1", "dqn", 475),
        Task("Acrobot-v1", "dqn", -90),
        Task("MountainCar-v0", "dqn", -115),
        Task("CartPole-v1", "reinforce", 475),
        Task("CartPole-v1", "a2c", 475),
        Task("Pendulum-v1", "a2c", -250),
        Task("Pendulum-v1", "sac", -170),
        Task("Pendulum-v1", "td3", -170),
    ]),
    "simulators": (3, [
        Task("LunarLander-v3", "dqn", 200, episodes=50),
        Task("LunarLander-v3", "ppo", 250, episodes=50),
        Task("Hopper-v5", "ppo", 2400, episodes=20),
        Task("HalfCheetah-v5", "ppo", 4000, episodes=20),
    ]),
}  # fmt: skip


def scores(case):
    """The steps trained, and the scores of the best policy and of the last."""
    task, seed = case
    env = partial(Own, task.env) if task.wrapped else task.env
    with tempfile.TemporaryDirectory() as folder:
        # The final score is left out here, as it is taken below over more episodes.
        options = {"env_args": task.env_args, "workers": 1, "eval_episodes": 1, "quiet": True}
        run = trimtab.train(env, task.algo, task.steps, seed, folder, **options)
        best = last = run.evaluate(task.episodes, seed=1000).mean
        if run.best_step != run.steps:
            last = run.evaluate(task.episodes, seed=1000, which="last").mean
    return run.steps, best, last


def rows(plan):
    results = on_all_cores(scores, [(task, seed) for task, n in plan for seed in range(n)])
    for task, n in plan:
        steps, best, last = np.transpose(list(islice(results, n)))
        name = task.env + (" in a class" if task.wrapped else "")
        name += "".join(f" {key}={value}" for key, value in (task.env_args or {}).items())
        reached = f"{np.sum(best >= task.target)} of {n}"
        means = (f"{x:.4g}" for x in (best.mean(), best.min(), last.mean()))
        yield name, task.algo, f"{steps.max():,.0f}", task.target, reached, *means


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("names", nargs="*", default=["ppo", "ladder"])
    parser.add_argument("--seeds", type=int)
    args = parser.parse_args()
    chosen = [
        (task, args.seeds or n)
        for suite, (n, tasks) in SUITES.items()
        for task in tasks
        if {suite, task.env} & {*args.names}
    ]
    print_machine()
    table(
        [
            "environment",
            "algorithm",
            "steps",
            "target",
            "seeds that reach it",
            "mean",
            "worst",
            "last policy",
        ],
        rows(chosen),
    )
