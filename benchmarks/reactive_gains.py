"""Tunes the gains of the robot's reactive baseline, for return over the randomised range."""

import jax
import numpy as np
from scipy.optimize import differential_evolution

from trimtab.tasks import reactive
from trimtab.tasks.robot import RobotNav

RANGES = {"friction": (0.5, 1), "sensor_noise": (0, 0.1), "action_latency": (0, 0.1)}
BOUNDS = reactive.Gains(
    clearance=(0.2, 0.7),
    look_ahead=(0.5, 3),
    goal_weight=(0.1, 3),
    straight_weight=(0, 2),
    steering=(0.3, 4),
    damping=(0, 0.5),
    stop_distance=(0, 1),
    speed_per_metre=(0.2, 3),
    slow_in_turns=(0, 3),
    creep=(0, 0.5),
)
EPISODES, LIMIT = 300, 300
TWIN = RobotNav(obstacles=11).twin()  # a little more cluttered than by default


def episode_return(gains, key, world):
    def step(carry):
        state, age, total, _ = carry
        command = reactive.continuous(TWIN.observe(state), reactive.Gains(*gains))
        state, reward, over = TWIN.step(state, command, jax.random.fold_in(key, age))
        return state, age + 1, total + reward, over | (age + 1 == LIMIT)

    start = TWIN.reconfigure(TWIN.reset(key), **world), 0, 0.0, False
    return jax.lax.while_loop(lambda carry: ~carry[3], step, start)[2]


if __name__ == "__main__":
    rng, keys = np.random.default_rng(0), jax.random.split(jax.random.key(0), EPISODES)
    worlds = {name: rng.uniform(*ends, EPISODES) for name, ends in RANGES.items()}
    returns = jax.jit(jax.vmap(episode_return, (None, 0, 0)))
    best = differential_evolution(
        lambda gains: -float(returns(gains, keys, worlds).mean()),
        BOUNDS,
        popsize=4,
        maxiter=25,
        tol=0,
        polish=False,
        rng=0,
    )
    print(f"return {-best.fun:.2f}: {reactive.Gains(*best.x.round(3).tolist())}")
