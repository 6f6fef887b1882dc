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
    digits = xp.clip(digits.astype(np.int32), 0, np.int32(counts) - 1)
    if len(counts) == 1:
        return digits[..., 0]
    strides = np.int32([prod(counts[place + 1 :]) for place in range(len(counts))])
    return (digits * strides).sum(axis=-1)


def all_digits(counts: tuple[int, ...], indices: Array) -> Array:
    """The inverse of `mixed_radix`."""
    return np.stack(np.unravel_index(indices, counts), axis=1)
