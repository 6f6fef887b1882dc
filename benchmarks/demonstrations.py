"""How many steps ten poor demonstrations save: python benchmarks/demonstrations.py [CASE...]

A run has reached the mark at its first periodic evaluation that scores as much. The figures do
not depend on time.
"""

import sys
import tempfile
from collections.abc import Callable
from dataclasses import dataclass, field
from pathlib import Path

import numpy as np
from common import table, train

import trimtab

SEEDS = range(5)
EVAL_EVERY = 2000


def clumsy_driver(env, rng):
    """Pushes the way that the car rolls, but a quarter of its moves are random."""
    return lambda seen: 2 * int(seen[1] >= 0) if rng.random() > 0.25 else int(rng.integers(3))


def sticky_joystick(env, rng):
    """Knows the way, but its stick mostly pulls up or slips. It never steps into a trap."""
    maze, best = env.unwrapped, env.unwrapped.baselines["shortest-path"]()

    def act(cell):
        move = rng.choice([best(cell), 0, rng.integers(4)], p=[0.4, 0.45, 0.15])
        return best(cell) if maze.is_trap[maze.leads_to[cell, move]] else int(move)

    return act


def timid_swinger(env, rng):
    """Pumps energy in with a quarter of the torque, and balances near the top."""

    def act(seen):
        cos, sin, spin = seen
        if cos > 0.93:
            return np.clip([-6 * np.arctan2(sin, cos) - 1.2 * spin], -2, 2)
        return np.array([0.5 * np.sign(1 - cos - spin**2 / 30) * (1 if spin >= 0 else -1)])

    return act


@dataclass
class Case:
    env: str
    demonstrator: Callable
    mark: float
    steps: int  # the budget with demonstrations
    steps_alone: int
    settings: dict = field(default_factory=dict)


CASES = {
    "mountain-car": Case(
        "MountainCar-v0", clumsy_driver, -110, 200_000, 2_000_000, {"preset": False}
    ),
    "mountain-car-dqn": Case(
        "MountainCar-v0", clumsy_driver, -110, 100_000, 500_000, {"preset": False, "algo": "dqn"}
    ),
    "maze": Case("trimtab/Maze-v0", sticky_joystick, 100, 100_000, 3_000_000),
    "pendulum": Case("Pendulum-v1", timid_swinger, -200, 100_000, 100_000),
}


def steps_to(mark, run):
    reached = run.metrics["step"][run.metrics["eval_return"] >= mark]
    return reached[0] if len(reached) else np.inf


def one_seed(case, seed, folder):
    env = trimtab.make_env(case.env)
    demonstrator = case.demonstrator(env, np.random.default_rng(seed))
    common = {"seed": seed}
    demos = folder / "demos"
    trimtab.record(case.env, 10, demos, baseline=demonstrator, **common)
    common |= case.settings
    clone = trimtab.imitate(case.env, demos, folder / "clone", quiet=True, **common)
    common |= {"eval_every": EVAL_EVERY}
    helped = train(case.env, steps=case.steps, demos=demos, baseline=demonstrator, **common)
    alone = train(
        case.env,
        steps=case.steps_alone,
        baseline="none",
        callback=lambda row: not row.get("eval_return", -np.inf) >= case.mark,
        **common,
    )
    shown = helped.evaluation.baselines[0].evaluation
    scores = [
        f"{each.mean:.1f} in {each.mean_length:.0f} steps"
        if "Maze" in case.env
        else f"{each.mean:.1f}"
        for each in (shown, clone.evaluation, helped.evaluation)
    ]
    needed = [
        f"{steps:,.0f}" if np.isfinite(steps := steps_to(case.mark, run)) else f"over {run.steps:,}"
        for run in (helped, alone)
    ]
    return [*scores, *needed]


def rows(names):
    for name in names:
        for seed in SEEDS:
            with tempfile.TemporaryDirectory() as folder:
                yield [name, seed, *one_seed(CASES[name], seed, Path(folder))]


if __name__ == "__main__":
    header = ["case", "seed", "demonstrator", "clone", "after RL", "steps with", "steps without"]
    table(header, rows(sys.argv[1:] or CASES))
