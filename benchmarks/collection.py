"""What workers gain, and what the guards cost. Run it on an idle machine."""

import statistics
import time
from functools import partial
from unittest import mock

import gymnasium as gym
import numpy as np
from common import print_machine, table, train

from trimtab.envs import pool
from trimtab.nets import actor


class Slow(gym.Wrapper):
    def __init__(self, busy=0.0, wait=0.0):
        super().__init__(gym.make("CartPole-v1"))
        self.busy, self.wait = busy, wait

    def step(self, action):
        until = time.thread_time() + self.busy
        while time.thread_time() < until:
            pass
        if self.wait:
            time.sleep(self.wait)
        return super().step(action)


def steady_rate(env, **options):
    """Steps per second after the first round, learning and recording included."""
    metrics = train(env, algo="ppo", eval_episodes=0, probe_steps=0, **options).metrics
    return np.ptp(metrics["step"]) / np.ptp(metrics["seconds"])


def rows():
    for name, env, count, n_steps in (
        ("1 ms of CPU a step", partial(Slow, busy=1e-3), 2, 128),
        ("waits 10 ms a step", partial(Slow, wait=1e-2), 8, 32),
    ):
        alone, shared = (
            steady_rate(env, steps=32 * n_steps, n_steps=n_steps, workers=n) for n in (1, count)
        )
        yield (
            f"{name}: {count} workers against 1",
            f"{shared:,.0f}",
            f"{alone:,.0f}",
            f"{shared / alone:.2f}",
        )

    cartpole = partial(steady_rate, "CartPole-v1", steps=60_000, compiled=False, workers=1)
    pairs = []
    for _ in range(7):
        guarded = cartpole()
        with mock.patch.object(pool, "all_finite", id), mock.patch.object(actor, "all_finite", id):
            pairs.append((guarded, cartpole()))
    guarded, bare = map(statistics.median, zip(*pairs, strict=True))
    yield (
        "CartPole: guards on against off",
        f"{guarded:,.0f}",
        f"{bare:,.0f}",
        f"{guarded / bare:.3f}",
    )


if __name__ == "__main__":
    print_machine()
    table(["case", "steps/s", "against", "ratio"], rows())
