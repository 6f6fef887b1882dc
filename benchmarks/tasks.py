"""The built-in tasks' figures: tasks.py NAME... [--seeds N]

A run gets its task's preset, and no setting but those that a row names.
"""

import argparse
import contextlib
import tempfile
import time
from collections import Counter, defaultdict
from itertools import product

import gymnasium as gym
import numpy as np
from common import print_machine, table

import trimtab

MAZE, ROBOT, SCHEDULER = (f"trimtab/{name}-v0" for name in ("Maze", "RobotNav", "Scheduler"))
RANGES = {"friction": (0.5, 1), "sensor_noise": (0, 0.1), "action_latency": (0, 0.1)}
WORST = {"friction": 0.5, "sensor_noise": 0.1, "action_latency": 0.1}
FIRST_EPISODE = 1000


def train(env, seed, **options):
    return trimtab.train(env, seed=seed, eval_episodes=1, workers=1, quiet=True, **options)


def audited(env, objective, args, seeds):
    """What `audit` reports, and for how many seeds."""
    options = {"env_args": args, "workers": 1, "quiet": True}
    audits = (trimtab.audit(env, objective, seed=seed, **options) for seed in seeds)
    codes = Counter(" ".join(f"`{f.code}`" for f in a.findings) or "clean" for a in audits)
    return ", ".join(f"{code}, {count} of {len(seeds)}" for code, count in codes.items())


def spread(values, form):
    return f"{np.mean(values):{form}} ({np.min(values):{form}} to {np.max(values):{form}})"


def walk(maze, act):
    """The cells that a controller visits, and its return."""
    cells, total, over = [maze.reset()[0]], 0, False
    while not over:
        cell, reward, terminated, truncated, _ = maze.step(act(cells[-1]))
        cells, total, over = [*cells, cell], total + reward, terminated or truncated
    return cells, total


def shaping(seeds):
    """Steps until the greedy policy first earns as much as the shortest path."""

    def row(reward, **settings):
        args = {"size": 12, "reward": reward}
        maze = gym.make(MAZE, **args)
        shortest, best = walk(maze, maze.unwrapped.baselines["shortest-path"]())

        def unsolved(metrics):
            return not metrics.get("eval_return", -np.inf) > best - 0.01

        options = {"steps": 30e6, "eval_every": 10_000, "callback": unsolved} | settings
        runs = [train(MAZE, seed, env_args=args, **options) for seed in seeds]
        # Under the sparse reward a detour earns as much, so the path is compared as well.
        same = sum(walk(maze, run.policy.act)[0] == shortest for run in runs)
        name = "".join([f"`{reward}`", *(f", `--set {k}={v}`" for k, v in settings.items())])
        return name, spread([run.steps for run in runs], ",.0f"), f"{same} of {len(seeds)}"

    rows = (row("sparse"), row("potential"), row("sparse", reward_shift=-0.01))
    table(["reward", "steps to the goal", "on the shortest path"], rows)


def traps(seeds):
    """The best that the distance penalty pays for each ending, and what is learned."""

    def best_value(maze, ends):
        """By value iteration, over the paths that stop in one of `ends`."""
        stops = maze.is_trap | (np.arange(len(ends)) == maze.goal)
        arrival = np.where(maze.is_trap, -100, 100) * stops - maze.distance_cost * maze.distance
        arrival[stops & ~ends] = -np.inf
        value = np.full(len(ends), -np.inf)
        for _ in range(len(ends)):
            value = (arrival + maze.gamma * np.where(stops, 0, value))[maze.leads_to].max(axis=1)
        return f"{value[maze.start]:.0f}"

    def row(size):
        args = {"size": size, "reward": "distance"}
        maze = gym.make(MAZE, **args).unwrapped
        values = (best_value(maze, maze.grid.ravel() == mark) for mark in "GT")
        runs = [train(MAZE, seed, env_args=args, steps=500_000) for seed in seeds]
        jumps = sum(run.evaluation.info["reward_terms/trap"] < 0 for run in runs)
        verdicts = audited(MAZE, "is_success", args, seeds)
        return size, *values, f"{jumps} of {len(seeds)}", verdicts

    header = ["`size`", "best way to the goal", "best way into a trap", "agents that jump"]
    table([*header, "`audit`"], map(row, (8, 16)))


def scheduler(seeds):
    def figures(scores):
        served, waited = ([s.info[key] for s in scores] for key in ("served", "response_time"))
        show = spread if len(scores) > 1 else lambda values, form: f"{values[0]:{form}}"
        return show([s.mean for s in scores], ".0f"), show(served, ".1%"), show(waited, ".2f")

    def rows():
        for reward in ("latency", "throughput"):
            args = {"reward": reward}
            scores = [
                train(SCHEDULER, seed, env_args=args).evaluate(
                    100, seed=FIRST_EPISODE, baseline=None if seed == seeds[0] else ()
                )
                for seed in seeds
            ]
            yield f"`{reward}`", "PPO", *figures(scores), audited(SCHEDULER, "served", args, seeds)
        for rival in scores[0].baselines:
            yield f"`{reward}`", rival.name, *figures([rival.evaluation]), ""

    table(["reward", "policy", "return", "served", "response time, s", "`audit`"], rows())


def robot(seeds):
    """Success over the whole grid. Every policy meets the same rooms."""
    kinds = {"ideal": None, "randomised": RANGES}
    runs = {kind: [train(ROBOT, s, randomize=r) for s in seeds] for kind, r in kinds.items()}
    kind_of = {run.path.name: kind for kind in kinds for run in runs[kind]}
    values = {name: np.linspace(*ends, 3).tolist() for name, ends in RANGES.items()}
    successes = defaultdict(list)
    for noise in values["sensor_noise"]:
        found = trimtab.robustness(
            *runs.values(),
            vary={name: values[name] for name in ("friction", "action_latency")},
            env_args={"sensor_noise": noise},
            episodes=50,
            seed=FIRST_EPISODE,
            baseline="reactive",
            workers=1,
            quiet=True,
        )
        for cell in found.grid:
            where = cell.args["friction"], noise, cell.args["action_latency"]
            successes[kind_of.get(cell.policy, "reactive"), *where].append(cell.success.mean)

    def cell(*where):
        means = (100 * np.mean(successes[kind, *where]) for kind in (*kinds, "reactive"))
        return "{:.0f} / **{:.0f}** / {:.0f}".format(*means)

    frictions, noises, latencies = values.values()
    table(
        ["friction", "noise", *(f"latency {latency:g}" for latency in latencies)],
        (
            (f"{friction:g}", f"{noise:g}", *(cell(friction, noise, each) for each in latencies))
            for friction, noise in product(frictions[::-1], noises)
        ),
    )
    print()
    table(
        ["obstacles", "trained on", *(f"seed {seed}" for seed in seeds), "mean"],
        (
            (obstacles, kind, *at_the_worst_corner(runs[kind], obstacles, episodes))
            for obstacles, episodes in ((10, 400), (6, 100))
            for kind in kinds
        ),
    )


def at_the_worst_corner(runs, obstacles, episodes):
    options = {"seed": FIRST_EPISODE, "env_args": WORST | {"obstacles": obstacles}, "baseline": ()}
    shares = [100 * run.evaluate(episodes, **options).info["is_success"] for run in runs]
    return [f"{share:.1f}" for share in (*shares, np.mean(shares))]


def randomising(seeds):
    """What randomising costs for each step, and the time of one whole training."""

    def seconds_per_step(randomize, steps, compiled):
        marks = []

        def mark(metrics):
            marks.append((time.perf_counter(), metrics["step"]))

        options = {"steps": steps, "compiled": compiled, "eval_every": 0, "probe_steps": 500}
        options |= {} if compiled else {"n_envs": 32}
        train(ROBOT, 0, randomize=randomize, callback=mark, **options)
        took, made = np.subtract(marks[-1], marks[0])  # the first round includes compiling
        return took / made

    def row(collector, steps):
        trials = [
            [seconds_per_step(each, steps, collector == "compiled") for each in (None, RANGES)]
            for _ in range(2)
        ]
        fixed, randomised = 1e6 * np.min(trials, axis=0)
        return collector, f"{fixed:.1f}", f"{randomised:.1f}", f"{randomised / fixed:.2f}"

    began = time.perf_counter()
    run = trimtab.train(ROBOT, randomize=RANGES, quiet=True)
    print(f"Training for {run.steps:,} steps took {time.perf_counter() - began:.0f} s.\n")
    header = ["collector", "µs for each step, fixed", "randomised", "ratio"]
    table(header, (row("compiled", 500_000), row("stepped", 32_768)))


if __name__ == "__main__":
    figures = {each.__name__: each for each in (shaping, traps, scheduler, robot, randomising)}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("names", nargs="+", choices=figures)
    parser.add_argument("--seeds", type=int, default=5)
    args = parser.parse_args()
    print_machine()
    for name in args.names:
        with tempfile.TemporaryDirectory() as folder, contextlib.chdir(folder):
            figures[name](range(args.seeds))
        print()
