"""SAC and TD3 on a MuJoCo task, side by side, for a given time: long_run.py [--minutes N]

They run their presets for a million steps, and stop when the time is up.
"""

import argparse
import time
from functools import partial

import numpy as np
from common import on_all_cores, print_machine, table, train

MARKS = (25_000, 50_000, 100_000, 150_000, 200_000, 300_000, 500_000, 1_000_000)


def curve(algo, env, minutes):
    deadline = time.monotonic() + 60 * minutes
    run = train(env, algo=algo, callback=lambda _: time.monotonic() < deadline)
    step, returns = run.metrics["step"], run.metrics["episode_return"]
    shown = [
        f"{np.nanmean(returns[(step > mark - 10_000) & (step <= mark)]):.0f}"
        if mark <= run.steps
        else ""
        for mark in MARKS
    ]
    return algo, *shown, f"{run.last_evaluation.mean:.0f} at {run.steps:,}"


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--env", default="HalfCheetah-v5")
    parser.add_argument("--minutes", type=float, default=60)
    print_machine()
    curves = on_all_cores(partial(curve, **vars(parser.parse_args())), ["sac", "td3"])
    table(["algorithm", *(f"{mark // 1000}k" for mark in MARKS), "last policy"], curves)
