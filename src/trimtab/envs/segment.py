"""Experience, as both collectors deliver it and every algorithm takes it."""

from typing import Any, NamedTuple

import numpy as np

from trimtab.arrays import Array, namespace
from trimtab.envs.interface import Frame, Interface

N_SCALARS = 5


class Segment(NamedTuple):
    """Transitions, usually shaped (steps, environments).

    All but the pixels share one float32 table, so that a segment is a single array to send,
    store or sample from. `Columns` names its parts.
    """

    table: Array
    pixels: Array | None
    next_pixels: Array | None

    def at(self, index: Array | slice | int) -> "Segment":
        return Segment(self.table[index], *(x if x is None else x[index] for x in self[1:]))

    def put(self, index: Any, part: "Segment") -> None:
        for whole, piece in zip(self, part, strict=True):
            if whole is not None:
                whole[index] = piece

    @staticmethod
    def blank(interface: Interface, *batch: int) -> "Segment":
        table = np.zeros((*batch, table_width(interface)), np.float32)
        return Segment(table, interface.blank(*batch).pixels, interface.blank(*batch).pixels)


def table_width(interface: Interface) -> int:
    return 2 * interface.width + interface.actions.width + N_SCALARS


class Columns(NamedTuple):
    """The parts of a segment. Flags are 0 or 1."""

    frame: Frame
    next_frame: Frame  # what the step led to, before any reset
    action: Array
    reward: Array
    terminated: Array
    truncated: Array
    first: Array  # the step begins an episode
    real: Array  # 0 where a vector environment spent the step on resetting

    @staticmethod
    def of(interface: Interface, segment: Segment) -> "Columns":
        table, width = segment.table, interface.width
        return Columns(
            Frame(table[..., :width], segment.pixels),
            Frame(table[..., width : 2 * width], segment.next_pixels),
            table[..., 2 * width : -N_SCALARS],
            *(table[..., column] for column in range(-N_SCALARS, 0)),
        )

    def packed(self) -> Segment:
        xp = namespace(self.action)
        scalars = [xp.expand_dims(part, -1) for part in self[-N_SCALARS:]]
        parts = [self.frame.vector, self.next_frame.vector, self.action, *scalars]
        table = xp.concatenate(parts, axis=-1, dtype=np.float32)
        return Segment(table, self.frame.pixels, self.next_frame.pixels)

    @property
    def ended(self) -> Array:
        return self.terminated + self.truncated > 0
