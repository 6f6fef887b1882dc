"""Demonstrations in the shape that algorithms take."""

from dataclasses import dataclass
from pathlib import Path

import numpy as np

from trimtab.arrays import Array
from trimtab.envs.interface import Interface
from trimtab.envs.segment import Columns, Segment
from trimtab.runs import files


@dataclass(frozen=True)
class Demonstrations:
    """One row for each step, with the episodes one after another.

    Every row has a frame and an action to clone. Where nobody logged what the step led to, `real`
    is 0 and the row before it is truncated, so that the segment can be replayed as it is.
    """

    interface: Interface
    segment: Segment
    has_rewards: bool
    notes: tuple[str, ...] = ()

    def __len__(self) -> int:
        return len(self.segment.table)

    @property
    def steps(self) -> Columns:
        return Columns.of(self.interface, self.segment)

    @property
    def starts(self) -> Array:
        return np.flatnonzero(self.steps.first)

    @property
    def n_episodes(self) -> int:
        return len(self.starts)

    @property
    def lengths(self) -> Array:
        return np.diff(self.starts, append=len(self))

    @property
    def returns(self) -> Array:
        return np.add.reduceat(self.steps.reward.astype(float), self.starts)

    @staticmethod
    def joined(parts: list["Demonstrations"]) -> "Demonstrations":
        if len(parts) == 1:
            return parts[0]
        arrays = zip(*(part.segment for part in parts), strict=True)
        return Demonstrations(
            parts[0].interface,
            Segment(*(None if each[0] is None else np.concatenate(each) for each in arrays)),
            all(part.has_rewards for part in parts),
            tuple(dict.fromkeys(note for part in parts for note in part.notes)),
        )

    def save(self, file: Path) -> None:
        arrays = {name: x for name, x in self.segment._asdict().items() if x is not None}
        files.write_arrays(file, arrays, {"has_rewards": self.has_rewards})

    @staticmethod
    def saved(file: Path, interface: Interface) -> "Demonstrations":
        arrays, about = files.read_arrays(file)
        segment = Segment(*map(arrays.get, Segment._fields))
        return Demonstrations(interface, segment, about["has_rewards"])
