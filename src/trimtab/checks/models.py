"""Nonlinear predictors, each judged on episodes that it has not seen."""

from collections.abc import Callable
from functools import cache

import numpy as np
from threadpoolctl import ThreadpoolController

from trimtab.arrays import Array

Predict = Callable[[Array], Array]


def standardised(values: Array) -> Array:
    spread = values.std(axis=0)
    return ((values - values.mean(axis=0)) / np.where(spread > 0, spread, 1)).clip(-8, 8)


def smooth(x: Array, y: Array, bends: int = 400) -> Predict:
    """Ridge regression on the inputs and on random bends of a few at a time, for many targets."""
    rng, width = np.random.default_rng(0), x.shape[1]
    weights = rng.normal(size=(width, bends)) * (rng.random((width, bends)) < 3 / width)
    offsets = rng.normal(size=bends)

    def features(x: Array) -> Array:
        return np.column_stack([np.ones(len(x)), 10 * x, np.maximum(x @ weights + offsets, 0)])

    known = features(x)
    solution = np.linalg.solve(known.T @ known + 10 * np.eye(known.shape[1]), known.T @ y)
    return lambda x: features(x) @ solution


def sharp(x: Array, y: Array, rounds: int = 50) -> Predict:
    """Boosted trees, for one target with edges and thresholds."""
    from sklearn.ensemble import HistGradientBoostingRegressor  # slow, and often not needed

    options = {"max_iter": rounds, "learning_rate": 0.2, "early_stopping": False, "random_state": 0}
    alone = _thread_pools().wrap(limits=1)
    predict: Predict = alone(alone(HistGradientBoostingRegressor(**options).fit)(x, y).predict)
    return predict


@cache
def _thread_pools() -> ThreadpoolController:
    """Call this after importing scikit-learn, which brings a pool of its own."""
    return ThreadpoolController()


def error(truth: Array, guess: Array) -> Array:
    return ((truth - guess) ** 2).mean(axis=0)
