"""Arrays while a program is compiled: views of memory, and formulas that are not worked out yet."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from itertools import count
from math import prod
from typing import Any, NamedTuple, TypeAlias

import numpy as np

Shape: TypeAlias = tuple[int, ...]
DType: TypeAlias = np.dtype[Any]
LANES = 16  # numbers in a vector, whatever the processor's registers hold


class Unsupported(Exception):
    """The program does something that is left to XLA."""


@dataclass(eq=False)
class Buffer:
    n_bytes: int
    slot: int | None = None  # its place among the arrays that the caller passes
    number: int = field(default_factory=count().__next__)  # gives sets of buffers an order


class Shift(NamedTuple):
    """A move along an axis by a number that only the running program knows."""

    by: "View"
    most: int
    stride: int


@dataclass(frozen=True)
class View:
    """Entries of a buffer, or one literal throughout. Strides and offsets count entries."""

    source: Buffer | bytes
    dtype: DType
    shape: Shape
    strides: Shape
    offset: int = 0
    shifts: tuple[Shift, ...] = ()

    @staticmethod
    def dense(shape: Shape, dtype: DType, slot: int | None = None) -> "View":
        strides = [prod(shape[axis + 1 :]) * (n > 1) for axis, n in enumerate(shape)]
        return View(Buffer(prod(shape) * dtype.itemsize, slot), dtype, shape, tuple(strides))

    @staticmethod
    def temporary(shape: Shape, dtype: DType) -> "View":
        """With a long axis innermost, so that vectors are full."""
        if not shape or shape[-1] >= LANES:
            return View.dense(shape, dtype)
        longest = int(np.argmax(shape))
        order = [*(axis for axis in range(len(shape)) if axis != longest), longest]
        stored = View.dense(tuple(shape[axis] for axis in order), dtype)
        return stored.transposed(np.argsort(order).tolist())

    @staticmethod
    def literal(value: Any, shape: Shape) -> "View":
        return View(value.tobytes(), value.dtype, shape, (0,) * len(shape))

    @property
    def leaves(self) -> list["View"]:
        return [self]

    @cached_property
    def buffers(self) -> frozenset[Buffer]:
        own = {self.source} if isinstance(self.source, Buffer) else set()
        return frozenset(own.union(*(shift.by.buffers for shift in self.shifts)))

    @property
    def is_whole(self) -> bool:
        """Whether it shows each entry of its buffer exactly once."""
        spans = sorted((s, n) for s, n in zip(self.strides, self.shape, strict=True) if n > 1)
        return (
            isinstance(self.source, Buffer)
            and not self.shifts
            and self.source.n_bytes == prod(self.shape) * self.dtype.itemsize
            and all(s == prod(n for _, n in spans[:i]) for i, (s, _) in enumerate(spans))
        )

    def _with(self, shape: Sequence[int], strides: Sequence[int], **changes: Any) -> "View":
        strides = [stride * (n > 1) for stride, n in zip(strides, shape, strict=True)]
        return replace(self, shape=tuple(shape), strides=tuple(strides), **changes)

    def transposed(self, order: Sequence[int] = (1, 0)) -> "View":
        return self._with([self.shape[a] for a in order], [self.strides[a] for a in order])

    def broadcast(self, shape: Shape, axes: Sequence[int]) -> "View":
        strides = dict(zip(axes, self.strides, strict=True))
        return self._with(shape, [strides.get(axis, 0) for axis in range(len(shape))])

    def sliced(self, starts: Sequence[int], shape: Shape, steps: Sequence[int] = ()) -> "View":
        offset = self.offset + sum(a * b for a, b in zip(starts, self.strides, strict=True))
        strides = [a * b for a, b in zip(steps or [1] * len(shape), self.strides, strict=True)]
        return self._with(shape, strides, offset=offset)

    def flipped(self, axes: Sequence[int]) -> "View":
        starts = [(n - 1) * (axis in axes) for axis, n in enumerate(self.shape)]
        steps = [-1 if axis in axes else 1 for axis in range(len(starts))]
        return self.sliced(starts, self.shape, steps)

    def window(self, starts: Sequence["View"], shape: Shape) -> "View":
        """As in JAX, a start that would lead outside is moved back in."""
        shifts = [
            Shift(start, whole - n, stride)
            for start, whole, n, stride in zip(
                starts, self.shape, shape, self.strides, strict=False
            )
            if whole > n and stride
        ]
        return self._with(shape, self.strides, shifts=(*self.shifts, *shifts))

    def row(self, index: "View") -> "View":
        shifts = self.window([index], (1, *self.shape[1:])).shifts
        return self._with(self.shape[1:], self.strides[1:], shifts=shifts)

    def reshaped(self, shape: Shape) -> "View | None":
        """None if that takes a copy."""
        runs: list[tuple[int, int]] = []  # stretches of evenly spaced entries
        for n, stride in zip(self.shape, self.strides, strict=True):
            if n > 1:
                joins = runs and runs[-1][1] == n * stride
                runs.append((n * runs.pop()[0] if joins else n, stride))
        strides, left, stride = [], 1, 0
        for n in reversed(shape):
            if n > 1 and left == 1:
                left, stride = runs.pop()
            if left % n:
                return None
            strides.append(stride)
            left, stride = left // n, stride * n
        return self._with(shape, strides[::-1])


@dataclass(frozen=True, eq=False)
class Formula:
    """An operation on each entry of operands of one shape, or the matrix `product` of two views."""

    op: str
    operands: tuple["Value", ...]
    dtype: DType
    shape: Shape

    @cached_property
    def parts(self) -> list["Formula"]:
        """Each formula within it once, and then itself."""
        inner = [p for x in self.operands if isinstance(x, Formula) for p in x.parts]
        return [*dict.fromkeys(inner), self]

    @cached_property
    def leaves(self) -> list[View]:
        """The views that are read entry by entry, which a product's factors are not."""
        operands = [x for part in self.parts if part.op != "product" for x in part.operands]
        return list(dict.fromkeys(x for x in operands if isinstance(x, View)))

    @cached_property
    def buffers(self) -> frozenset[Buffer]:
        return frozenset().union(*(x.buffers for x in self.operands))


Value: TypeAlias = View | Formula


def products_in(*values: Value) -> list[Formula]:
    parts = [part for value in values if isinstance(value, Formula) for part in value.parts]
    return [part for part in dict.fromkeys(parts) if part.op == "product"]


def moved(value: Value, move: Callable[[View], View | None]) -> Value | None:
    """`value` with its entries rearranged, or None if it must be worked out first."""
    done: dict[Value, Any] = {leaf: move(leaf) for leaf in value.leaves}
    if None in done.values():
        return None
    for part in value.parts if isinstance(value, Formula) else ():
        if part.op != "product":
            operands = tuple(done[x] for x in part.operands)
            done[part] = Formula(part.op, operands, part.dtype, operands[0].shape)
            continue
        probe = View.dense(part.shape, part.dtype)
        if move(probe) != probe.transposed():
            return None
        factors = tuple(x.transposed() for x in part.operands[::-1] if isinstance(x, View))
        done[part] = Formula("product", factors, part.dtype, part.shape[::-1])
    return done[value]  # type: ignore[no-any-return]
