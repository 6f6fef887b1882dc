"""A wheeled robot that finds a goal among obstacles. Units are metres, seconds and radians."""

from collections.abc import Callable
from dataclasses import dataclass
from itertools import product
from math import pi
from typing import ClassVar

import numpy as np
from gymnasium import spaces

from trimtab.arrays import Array, Namespace
from trimtab.tasks import arguments, canvas
from trimtab.tasks.task import Controller, State, Task, normal

TICK = 0.1  # between commands
WIDTH, HEIGHT = 10.0, 6.0
RADIUS, GOAL_RADIUS = 0.2, 0.4
OBSTACLE_RADII = 0.25, 0.5
TOP_SPEED, TOP_REVERSE, TOP_TURN = 2.0, 0.5, 3.0
# Half of the weight rests on the two driven wheels, and the rest on casters.
GRIP = 0.5 * 9.81
HALF_TRACK = 0.15
TURN_GRIP = GRIP * HALF_TRACK / (RADIUS**2 / 2)  # their torque over the inertia of a disc
MOTOR_RESPONSE = float(1 - np.exp(-TICK / 0.1))  # of a speed loop with that time constant
LONGEST_LATENCY = 0.5
RAYS = np.radians(np.linspace(-105, 105, 15), dtype=np.float32)
REACH = 3.0  # of a range sensor
PRIZE, CRASH_COST = 10.0, 30.0  # a metre of progress pays 1
TIME_COST = 0.5  # for each second

DISCRETE_COMMANDS = np.array(list(product((0, 0.5, 1), (-1, -0.3, 0, 0.3, 1))), np.float32)
_DELAYS = np.arange(round(LONGEST_LATENCY / TICK) + 1, dtype=np.float32)
_FARTHEST = 20.0
_ROOM = np.array([WIDTH, HEIGHT], np.float32)
_COS, _SIN = np.cos(RAYS), np.sin(RAYS)


@dataclass(eq=False, kw_only=True)
class RobotNav(Task):
    """A command is a speed and a rate of turn, each from -1 to 1.

    The observation is the goal's distance and the cosine and sine of its bearing, the speed, the
    rate of turn, the sideways slide, the last command, and the ranges.
    """

    friction: float = 1.0
    sensor_noise: float = 0.0
    action_latency: float = 0.0
    continuous: bool = True
    obstacles: int = 10

    metadata = {"render_modes": ["rgb_array"], "render_fps": round(1 / TICK)}  # noqa: RUF012
    knobs: ClassVar = {
        "friction": (0, 2),
        "sensor_noise": (0, 1),
        "action_latency": (0, LONGEST_LATENCY),
    }
    draws_per_step = 5 + len(RAYS)  # noise for the goal's place, the motion and the ranges

    def __post_init__(self) -> None:
        super().__post_init__()
        self.obstacles = arguments.count("obstacles", self.obstacles, 0, 20)
        self.draws_at_start = self.draws_per_step + 3 + 3 * self.obstacles
        low = [0, -1, -1, *[-_FARTHEST] * 3, -1, -1] + [0] * len(RAYS)
        high = [_FARTHEST, 1, 1, *[_FARTHEST] * 3, 1, 1] + [REACH] * len(RAYS)
        self.observation_space = spaces.Box(np.array(low, np.float32), np.array(high, np.float32))
        self.action_space = (
            spaces.Box(-1, 1, (2,))
            if arguments.choice("continuous", self.continuous, (True, False))
            else spaces.Discrete(len(DISCRETE_COMMANDS))
        )

    def begin(self, xp: Namespace, draws: Array) -> State:
        """The robot starts at one end and the goal lies at the other, both clear of obstacles."""
        noise, draws = draws[: self.draws_per_step], draws[self.draws_per_step :]
        across, along, size = draws[3:].reshape(3, self.obstacles)
        (smallest, largest), zero = OBSTACLE_RADII, xp.float32(0)
        return {
            "position": xp.stack([zero + 0.75, 0.75 + (HEIGHT - 1.5) * draws[0]]),
            "goal": xp.stack([zero + WIDTH - 0.75, 0.75 + (HEIGHT - 1.5) * draws[1]]),
            "heading": pi * (2 * draws[2] - 1),
            "velocity": xp.zeros(2, np.float32),
            "turn": zero,
            "centres": xp.stack([2 + (WIDTH - 4) * along, HEIGHT * across]),
            "radii": smallest + (largest - smallest) * size,
            "commands": xp.zeros((len(_DELAYS), 2), np.float32),  # the newest first
            "noise": normal(xp, noise),
            "terms": dict.fromkeys(("progress", "time", "goal", "crash"), zero),
        }

    def advance(self, xp: Namespace, state: State, action: Array, draws: Array) -> State:
        knobs = state["knobs"]
        command = (
            _clip(xp, action, -1, 1) if self.continuous else xp.asarray(DISCRETE_COMMANDS)[action]
        )
        commands = xp.concatenate([command[None], state["commands"][:-1]])
        # A late command takes over within a tick, so each counts for the share that it is in force.
        shares = xp.maximum(1 - xp.abs(knobs["action_latency"] / TICK - _DELAYS), 0)
        throttle, steering = (shares[:, None] * commands).sum(axis=0)

        most = knobs["friction"] * TURN_GRIP * TICK
        spin_up = MOTOR_RESPONSE * (TOP_TURN * steering - state["turn"])
        turn = state["turn"] + _clip(xp, spin_up, -most, most)
        heading = state["heading"] + TICK * (state["turn"] + turn) / 2

        # The wheels pull towards the commanded speed and stop any slide, as far as they grip.
        forward, before = xp.stack([xp.cos(heading), xp.sin(heading)]), state["velocity"]
        speed, wanted = (before * forward).sum(), xp.maximum(TOP_SPEED * throttle, -TOP_REVERSE)
        change = (speed + MOTOR_RESPONSE * (wanted - speed)) * forward - before
        grip = knobs["friction"] * GRIP * TICK
        velocity = before + change * xp.minimum(1, grip / (_length(xp, change) + 1e-9))
        position = state["position"] + TICK * (before + velocity) / 2

        gaps = _length(xp, state["centres"] - position[:, None]) - state["radii"]
        to_walls = xp.minimum(position, _ROOM - position)
        crashed = (gaps < RADIUS).any() | (to_walls < RADIUS).any()
        left = _length(xp, state["goal"] - position)
        terms = {
            "progress": _length(xp, state["goal"] - state["position"]) - left,
            "time": xp.float32(-TIME_COST * TICK),
            "goal": xp.float32(PRIZE * ((left < GOAL_RADIUS) & ~crashed)),
            "crash": xp.float32(0 - CRASH_COST * crashed),
        }
        moved = {"position": position, "heading": heading, "velocity": velocity, "turn": turn}
        return moved | {"commands": commands, "noise": normal(xp, draws), "terms": terms}

    def is_over(self, state: State) -> Array:
        return (state["terms"]["goal"] > 0) | (state["terms"]["crash"] < 0)

    def outcome(self, state: State) -> dict[str, Array]:
        return {"is_success": state["terms"]["goal"] > 0}

    def observe(self, xp: Namespace, state: State) -> Array:
        cos, sin = xp.cos(state["heading"]), xp.sin(state["heading"])
        noise = state["knobs"]["sensor_noise"] * state["noise"]
        (x, y), (x_speed, y_speed) = state["goal"] - state["position"], state["velocity"]
        ahead, aside = cos * x + sin * y + noise[0], cos * y - sin * x + noise[1]
        distance = xp.sqrt(ahead**2 + aside**2 + 1e-6)
        speed, turn = cos * x_speed + sin * y_speed + noise[2], state["turn"] + noise[3]
        slide = cos * y_speed - sin * x_speed + noise[4]
        ranges = _clip(xp, _ranges(xp, state) + noise[5:], 0, REACH)
        own = xp.stack([distance, ahead / distance, aside / distance, speed, turn, slide])
        return xp.concatenate([own, state["commands"][0], ranges])

    @property
    def baselines(self) -> dict[str, Callable[[], Controller]]:
        from trimtab.tasks import reactive

        return {"reactive": (lambda: reactive.continuous) if self.continuous else reactive.discrete}

    def draw(self, state: State) -> Array:
        margin = 0.12
        picture = canvas.Canvas(WIDTH + 2 * margin, HEIGHT + 2 * margin, 60)
        robot, heading = state["position"] + margin, state["heading"]
        picture.disc(state["goal"] + margin, GOAL_RADIUS, canvas.GREEN)
        for angle, reading in zip(
            heading + RAYS, self.observe(np, state)[-len(RAYS) :], strict=True
        ):
            end = robot + reading * np.array([np.cos(angle), np.sin(angle)])
            picture.line([robot, end], 0.015, canvas.AMBER if reading < REACH else canvas.FAINT)
        for centre, radius in zip(state["centres"].T + margin, state["radii"], strict=True):
            picture.disc(centre, radius, canvas.INK)
        for x, y in ((0, 0), (WIDTH + margin, HEIGHT + margin)):
            picture.box((x, 0), (margin, HEIGHT + 2 * margin), canvas.INK)
            picture.box((0, y), (WIDTH + 2 * margin, margin), canvas.INK)
        picture.disc(robot, RADIUS, canvas.RED if state["terms"]["crash"] else canvas.BLUE)
        nose = robot + RADIUS * np.array([np.cos(heading), np.sin(heading)])
        picture.line([robot, nose], 0.06, canvas.PAPER)
        return picture.pixels()


def _ranges(xp: Namespace, state: State) -> Array:
    """From the robot's centre along each ray, to the first obstacle or wall."""
    cos, sin = xp.cos(state["heading"]), xp.sin(state["heading"])
    dx, dy = cos * _COS - sin * _SIN, sin * _COS + cos * _SIN
    x, y = state["position"]
    to_wall = xp.minimum(
        xp.where(dx > 0, WIDTH - x, x) / (xp.abs(dx) + 1e-9),
        xp.where(dy > 0, HEIGHT - y, y) / (xp.abs(dy) + 1e-9),
    )
    to_x, to_y = (state["centres"] - state["position"][:, None])[..., None]
    along, beside = to_x * dx + to_y * dy, to_x * dy - to_y * dx
    inside = state["radii"][:, None] ** 2 - beside**2
    hits = xp.where((inside > 0) & (along > 0), along - xp.sqrt(xp.abs(inside)), np.inf)
    return xp.minimum(to_wall, hits.min(axis=0, initial=np.inf))


def _length(xp: Namespace, vectors: Array) -> Array:
    return xp.sqrt(vectors[0] ** 2 + vectors[1] ** 2)


def _clip(xp: Namespace, values: Array, low: Array, high: Array) -> Array:
    return xp.minimum(xp.maximum(values, low), high)  # NumPy's own clip is several times slower
