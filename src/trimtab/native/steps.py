"""A program as steps over buffers: calls of kernels, and the control flow around them."""

from dataclasses import dataclass
from functools import cached_property
from math import prod
from typing import TypeAlias

from trimtab.native.values import Buffer, View

_USUAL_TRIPS = 16  # most loops' lengths are only known when they run


@dataclass(eq=False)
class Call:
    body: str
    declarations: set[str]
    views: list[View]  # the first is written, and the others are read
    cycles: float  # an estimate
    inline: bool

    @cached_property
    def touched(self) -> frozenset[Buffer]:
        return frozenset().union(*(view.buffers for view in self.views))

    @cached_property
    def written(self) -> frozenset[Buffer]:
        assert isinstance(self.views[0].source, Buffer)
        return frozenset([self.views[0].source])

    def n_bytes_of(self, buffer: Buffer) -> int:
        """About how much of it is touched."""
        views = [view for view in self.views if view.source is buffer]
        counts = (prod(n for n, s in zip(v.shape, v.strides, strict=True) if s) for v in views)
        return 4 * max(counts, default=1)


@dataclass(eq=False)
class Nest:
    """A step with blocks of steps inside it."""

    blocks: list[list["Step"]]
    control: View | None = None

    @cached_property
    def touched(self) -> frozenset[Buffer]:
        own = self.control.buffers if self.control else frozenset()
        return own.union(*(step.touched for block in self.blocks for step in block))

    @cached_property
    def written(self) -> frozenset[Buffer]:
        return frozenset().union(*(step.written for block in self.blocks for step in block))

    def n_bytes_of(self, buffer: Buffer) -> int:
        return buffer.n_bytes

    @property
    def cycles(self) -> float:
        return sum(step.cycles for block in self.blocks for step in block)


class Switch(Nest):
    """Runs the block whose number is `control`."""


class While(Nest):
    """Runs the first block, and then, while that has set `control`, the second and the first."""

    @property
    def cycles(self) -> float:
        return _USUAL_TRIPS * super().cycles


@dataclass(eq=False)
class Repeat(Nest):
    """Runs its block `count` times, with `control` counting."""

    count: int = 0

    @property
    def cycles(self) -> float:
        each = super().cycles + 3
        # Heavy loops are all taken to be as long, so that they compare with a `While`.
        return each * (self.count if each < 2000 else min(self.count, _USUAL_TRIPS))


@dataclass(eq=False)
class Stretch(Nest):
    """Steps of one thread, which can start once so many of the other's stretches are done."""

    after: int = 0


@dataclass(eq=False)
class Fork(Nest):
    """Two blocks of stretches, for two threads."""

    together: float = 0

    @property
    def cycles(self) -> float:
        return self.together


Step: TypeAlias = Call | Nest
