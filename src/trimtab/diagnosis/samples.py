"""What a row of samples holds, whichever trainer it comes from."""

from collections.abc import Callable
from typing import Any

import numpy as np

from trimtab.arrays import Array

MOST_ACTION_ENTRIES = 32


def significant(values: Array) -> Any:
    """As lists, with five digits of the largest."""
    values = np.nan_to_num(np.asarray(values, float))
    largest = np.abs(values).max()
    return values.round(4 - int(np.floor(np.log10(largest))) if largest else 0).tolist()


def extreme_inputs(mean: Array, spread: Array, name: Callable[[int], str]) -> list[dict[str, Any]]:
    """Of a network's inputs: the largest, and those that vary most and least."""
    varying = np.flatnonzero(spread > 1e-7 * np.abs(mean))
    if not len(varying):
        return []
    columns = np.hypot(mean, spread).argmax(), spread.argmax(), varying[spread[varying].argmin()]
    return [
        {"name": name(column), "mean": float(mean[column]), "std": float(spread[column])}
        for column in dict.fromkeys(map(int, columns))
    ]
