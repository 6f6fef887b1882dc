"""A lookup table in the place of a network."""

from dataclasses import dataclass
from math import prod

import numpy as np

from trimtab.arrays import Array, namespace


@dataclass(frozen=True)
class Table:
    """One row for each state. `counts` gives the number of values of each observed entry."""

    counts: tuple[int, ...]
    outputs: int

    @property
    def size(self) -> int:
        return prod(self.counts) * self.outputs

    def unpack(self, flat: Array) -> list[Array]:
        return [flat.reshape(-1, self.outputs)]

    def row(self, vector: Array) -> Array:
        return mixed_radix(vector[..., : len(self.counts)], self.counts)


def mixed_radix(digits: Array, counts: tuple[int, ...]) -> Array:
    """The index of each combination of digits, with the last digit counting fastest."""
    xp = namespace(digits)
    digits = xp.clip(digits.astype(np.int32), 0, np.array(counts, np.int32) - 1)
    if len(counts) == 1:
        return digits[..., 0]
    return (digits * _strides(counts)).sum(axis=-1)


def digits_of(index: Array, counts: tuple[int, ...]) -> Array:
    """The inverse of `mixed_radix`."""
    column = index[:, None]
    return column if len(counts) == 1 else column // _strides(counts) % np.array(counts, np.int32)


def _strides(counts: tuple[int, ...]) -> Array:
    return np.array([prod(counts[place + 1 :]) for place in range(len(counts))], np.int32)
