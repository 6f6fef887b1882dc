"""The robot's classical baseline: it steers for the free direction that gains most on the goal."""

from typing import NamedTuple

import numpy as np

from trimtab.arrays import Array, namespace
from trimtab.tasks import robot
from trimtab.tasks.task import Controller

_DIRECTIONS = np.radians(np.linspace(-100, 100, 41), dtype=np.float32)
_OFFSETS = robot.RAYS - _DIRECTIONS[:, None]
_ALONG, _BESIDE = np.cos(_OFFSETS), np.abs(np.sin(_OFFSETS))
_AHEAD = len(_DIRECTIONS) // 2


class Gains(NamedTuple):
    """The defaults come from `benchmarks/reactive_gains.py`."""

    clearance: float = 0.304  # half the width of the lane that must be free
    look_ahead: float = 2.946
    goal_weight: float = 0.189
    straight_weight: float = 0.106
    steering: float = 1.918
    damping: float = 0.164
    stop_distance: float = 0.328
    speed_per_metre: float = 0.862
    slow_in_turns: float = 0.702
    creep: float = 0.163


TUNED = Gains()


def continuous(observation: Array, gains: Gains = TUNED) -> Array:
    xp = namespace(observation)
    distance, cos, sin, _, turn = observation[:5]
    ranges = observation[-len(robot.RAYS) :]
    # How far the robot could drive in each direction, before a sensed point is in its lane.
    in_lane = (ranges * _BESIDE < gains.clearance) & (_ALONG > 0.2) & (ranges < distance)
    free = xp.where(in_lane, ranges * _ALONG, robot.REACH).min(axis=1)
    off_goal = xp.abs(_DIRECTIONS - xp.atan2(sin, cos))
    costs = gains.goal_weight * off_goal + gains.straight_weight * np.abs(_DIRECTIONS)
    aim = xp.asarray(_DIRECTIONS)[(xp.minimum(free, gains.look_ahead) - costs).argmax()]
    safe = xp.clip(gains.speed_per_metre * (free[_AHEAD] - gains.stop_distance), gains.creep, 1)
    throttle = safe * xp.maximum(1 - gains.slow_in_turns * xp.abs(aim), 0)
    steering = xp.clip(gains.steering * aim - gains.damping * turn, -1, 1)
    return xp.stack([throttle, steering]).astype(np.float32)


def discrete() -> Controller:
    """Takes the nearest discrete command, and makes up for the difference in the next ones."""
    owed = np.zeros(2)

    def control(observation: Array) -> int:
        wanted = continuous(observation) + owed
        nearest = int(np.square(robot.DISCRETE_COMMANDS - wanted).sum(axis=1).argmin())
        owed[:] = wanted - robot.DISCRETE_COMMANDS[nearest]
        return nearest

    return control
