"""A maze with traps, under three rewards."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, ClassVar

import numpy as np
from gymnasium import spaces

from trimtab.arrays import Array, Namespace
from trimtab.errors import InputError
from trimtab.tasks import arguments, canvas, maps
from trimtab.tasks.task import Controller, State, Task

PRIZE = 100.0  # for the goal, and against a trap
LONGEST_PATH = 500  # half of the time limit
MOVES = np.array([(-1, 0), (0, 1), (1, 0), (0, -1)])  # up, right, down, left


@dataclass(eq=False, kw_only=True)
class Maze(Task):
    """The observation is the agent's cell, as row * width + column."""

    reward: str = "sparse"
    size: int = 8
    traps: float = 1.0
    loops: float = 0.05
    maze_seed: int = 0
    map: Any = None
    distance_cost: float = 0.1
    gamma: float = 0.99

    metadata = {"render_modes": ["rgb_array"], "render_fps": 8}  # noqa: RUF012
    knobs: ClassVar = {"distance_cost": (0, 100), "gamma": (0, 1)}

    def __post_init__(self) -> None:
        super().__post_init__()
        arguments.choice("reward", self.reward, ("sparse", "distance", "potential"))
        self.grid = self._grid()
        cells, places = self.grid.ravel(), np.indices(self.grid.shape).reshape(2, -1).T
        self.start, self.goal = (int(np.argmax(cells == mark)) for mark in (maps.START, maps.GOAL))
        self.is_trap = cells == maps.TRAP
        # Rows and columns to the goal, through any wall: what is known without solving the maze.
        self.distance = np.abs(places - places[self.goal]).sum(axis=1).astype(np.float32)
        aims = np.clip(places[:, None] + MOVES, 0, places[-1]) @ (self.grid.shape[1], 1)
        stays = np.arange(len(cells))[:, None]
        self.leads_to = np.where(cells[aims] == maps.WALL, stays, aims).astype(np.int32)
        self.steps_left = self._steps_left()
        self.observation_space = spaces.Discrete(len(cells))
        self.action_space = spaces.Discrete(len(MOVES))

    def _grid(self) -> Array:
        if self.map is None:
            return maps.generate(
                arguments.count("size", self.size, 2, maps.LARGEST_SIDE // 2),
                arguments.number("traps", self.traps, 0, 1),
                arguments.number("loops", self.loops, 0, 1),
                arguments.count("maze_seed", self.maze_seed, 0, 2**32),
            )
        self._refuse_beside("map", "size", "traps", "loops", "maze_seed")
        return maps.read(self.map)

    def _steps_left(self) -> Array:
        """From each cell to the goal, by breadth-first search. Every move can be undone."""
        steps, frontier = np.full(self.grid.size, np.inf), np.array([self.goal])
        depth = 0
        while len(frontier):
            steps[frontier], depth = depth, depth + 1
            near = np.unique(self.leads_to[frontier])
            frontier = near[np.isinf(steps[near]) & ~self.is_trap[near]]
        if np.isinf(steps[self.start]):
            raise InputError("In this map, walls and traps cut the start off from the goal.")
        if steps[self.start] > LONGEST_PATH:
            raise InputError(
                f"The shortest path has {steps[self.start]:.0f} steps. The most is {LONGEST_PATH}."
            )
        return steps

    def begin(self, xp: Namespace, draws: Array) -> State:
        names = ["goal", "trap"] + [self.reward] * (self.reward != "sparse")
        terms = dict.fromkeys(names, xp.float32(0))
        return {"cell": xp.int32(self.start), "terms": terms}

    def advance(self, xp: Namespace, state: State, action: Array, draws: Array) -> State:
        cell, knobs = xp.asarray(self.leads_to)[state["cell"], action], state["knobs"]
        won, lost = cell == self.goal, xp.asarray(self.is_trap)[cell]
        terms = {"goal": PRIZE * won, "trap": 0 - PRIZE * lost}
        distance = xp.asarray(self.distance)
        if self.reward == "distance":
            terms["distance"] = -knobs["distance_cost"] * distance[cell]
        elif self.reward == "potential":
            # The potential is what a cell would be worth with no wall in the way. It is 0 once
            # the episode has ended, or shaping would change the best policy (Ng et al. 1999).
            gamma = knobs["gamma"]
            before = PRIZE * gamma ** (distance[state["cell"]] - 1)
            terms["potential"] = PRIZE * gamma ** distance[cell] * ~(won | lost) - before
        return {"cell": cell, "terms": {name: xp.float32(x) for name, x in terms.items()}}

    def is_over(self, state: State) -> Array:
        return (state["terms"]["goal"] > 0) | (state["terms"]["trap"] < 0)

    def observe(self, xp: Namespace, state: State) -> Array:
        return int(state["cell"]) if xp is np else state["cell"]

    def outcome(self, state: State) -> dict[str, Array]:
        return {"is_success": state["cell"] == self.goal}

    @property
    def baselines(self) -> dict[str, Callable[[], Controller]]:
        best_move = self.steps_left[self.leads_to].argmin(axis=1)
        return {"shortest-path": lambda: lambda cell: int(best_move[cell])}

    def draw(self, state: State) -> Array:
        height, width = self.grid.shape
        picture = canvas.Canvas(width, height, min(48, max(6, 420 // max(height, width))))
        for corner in np.argwhere(self.grid.T == maps.WALL):
            picture.box(corner, (1, 1), canvas.INK)
        for corner in np.argwhere(self.grid.T == maps.TRAP):
            for stroke in ([(0.22, 0.22), (0.78, 0.78)], [(0.22, 0.78), (0.78, 0.22)]):
                picture.line(corner + stroke, 0.17, canvas.RED)
        start, goal, agent = (
            np.array(divmod(int(cell), width)[::-1])
            for cell in (self.start, self.goal, state["cell"])
        )
        picture.box(start + 0.1, (0.8, 0.8), canvas.FAINT)
        picture.box(goal + 0.1, (0.8, 0.8), canvas.GREEN)
        picture.disc(agent + 0.5, 0.33, canvas.BLUE)
        return picture.pixels()
