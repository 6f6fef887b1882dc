"""Nonlinear predictors, each judged on episodes that it has not seen."""

from collections.abc import Callable
from functools import cache

import numpy as np
from threadpoolctl import ThreadpoolController

from trimtab.arrays import Array

Predict = Callable[[Array], Array]
MANY_BENDS = 1600


def standardised(values: Array, like: Array | None = None) -> Array:
    like = values if like is None else like
    spread = like.std(axis=0)
    return ((values - like.mean(axis=0)) / np.where(spread > 0, spread, 1)).clip(-8, 8)


def smooth(x: Array, y: Array, bends: int = 400) -> Predict:
    """Ridge regression on the inputs and on random bends of a few at a time, for many targets."""
    return _ridge(_bent(x.shape[1], bends), x, y)


def of_change(pairs: Array, y: Array) -> Predict:
    """Fits `y` as f(after) - f(before), where each row of `pairs` holds those two inputs."""
    bent, unit = _bent(pairs.shape[2], MANY_BENDS), np.diff(pairs, axis=1).std() or 1
    return _ridge(lambda pairs: (bent(pairs[:, 1]) - bent(pairs[:, 0])) / unit, pairs, y)


def _bent(width: int, bends: int) -> Callable[[Array], Array]:
    rng = np.random.default_rng(0)
    weights = rng.normal(size=(width, bends)) * (rng.random((width, bends)) < 3 / width)
    offsets = rng.normal(size=bends)
    return lambda x: np.column_stack(
        [np.ones(len(x)), 10 * x, np.maximum(x @ weights + offsets, 0)]
    )


def _ridge(features: Callable[[Array], Array], x: Array, y: Array) -> Predict:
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
