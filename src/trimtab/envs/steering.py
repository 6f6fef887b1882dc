"""What a learner is paid in the place of the environment's reward, or on top of it."""

from dataclasses import dataclass
from math import isfinite
from typing import Any

import numpy as np

from trimtab.arrays import Array, Namespace, namespace
from trimtab.envs import habits
from trimtab.envs.faults import BadValue, Fault
from trimtab.envs.importing import Function
from trimtab.envs.interface import Interface
from trimtab.envs.segment import Columns, Segment
from trimtab.errors import InputError, did_you_mean


@dataclass(frozen=True)
class Objective:
    """The entry of `info` whose value at an episode's end is what the user really wants."""

    key: str
    sign: int = 1  # -1 if lower is better

    @staticmethod
    def parse(text: Any) -> "Objective":
        given = text.strip() if isinstance(text, str) else ""
        way, _, key = (
            given.partition(":") if given[:4].lower() in ("min:", "max:") else ("", "", given)
        )
        if not key.strip():
            raise InputError(
                "The objective is a key of the environment's info, or min:KEY if lower is better,"
                f" not {text!r:.80}."
            )
        return Objective(key.strip(), -1 if way.lower() == "min" else 1)

    def __str__(self) -> str:
        return "min:" * (self.sign < 0) + self.key

    def require_among(self, seen: list[str], where: str) -> None:
        if self.key not in seen:
            raise InputError(
                f"The objective {self.key!r} was never a number in {where}."
                f"{did_you_mean(self.key, seen)} Numbers seen there: {', '.join(seen) or 'none'}."
            )

    def read(self, info: Any) -> float | None:
        if not isinstance(info, dict):
            return None
        value = info.get(self.key)
        if type(value) in (int, float, bool):
            return float(value)  # type: ignore[arg-type]
        return habits.numeric_entries(info if value is None else {self.key: value}).get(self.key)


@dataclass(frozen=True)
class Steering:
    """Each state has two levels, the objective and the potential. Pay follows from their change."""

    objective: Objective | None = None
    potential: Function | None = None
    replaces: bool = False  # the objective takes the reward's place, and is not added to it

    def mixed(self, reward: Array, reached: Array, weight: Array) -> Array:
        return reached if self.replaces else reward + weight * reached

    def traced_levels(self, xp: Namespace, observation: Any, info: dict[str, Array]) -> Array:
        reached = (
            self.objective.sign * xp.float32(info[self.objective.key]) if self.objective else 0
        )
        height = xp.reshape(self.potential.target(observation), ()) if self.potential else 0
        return xp.stack([xp.where(xp.isfinite(reached), reached, 0), height], dtype=np.float32)

    def taught(
        self, interface: Interface, segment: Segment, levels: Array, settings: Any
    ) -> Segment:
        """The segment with the rewards to learn from. `levels` is (..., before and after, 2)."""
        steps, before, after = Columns.of(interface, segment), levels[..., 0, :], levels[..., 1, :]
        reward = steps.reward
        if self.objective:
            reward = self.mixed(reward, after[..., 0] - before[..., 0], settings.objective_weight)
        if self.potential:
            # Ng, Harada and Russell 1999. At a time limit the value is bootstrapped, and has the
            # potential subtracted, so only termination sets the potential to 0.
            ahead = namespace(reward).where(steps.terminated > 0, 0, settings.gamma * after[..., 1])
            reward = reward + (ahead - before[..., 1])
        return steps._replace(reward=reward * steps.real).packed()


class Gauges:
    """Watches a pool, and holds the levels of the state that each environment is in."""

    def __init__(self, steering: Steering, size: int) -> None:
        self._objective, self._potential = steering.objective, steering.potential
        self.levels = np.zeros((size, 2))

    def __call__(self, index: int, observation: Any, info: Any, first: bool) -> None:
        if self._objective:
            value = self._objective.read(info)
            if value is not None or first:  # an entry that is left out keeps its value
                known = value is not None and isfinite(value)
                self.levels[index, 0] = self._objective.sign * (value or 0) if known else 0
        if self._potential:
            self.levels[index, 1] = height_of(self._potential, observation)


def height_of(potential: Function, observation: Any) -> float:
    try:
        height = habits.one_number(potential.target(observation), "its result")
        if not isfinite(height):
            raise BadValue.not_finite("its result", height)
    except (Exception, SystemExit) as error:
        raise Fault.of(error, f"the potential {potential.label}") from error
    return height
