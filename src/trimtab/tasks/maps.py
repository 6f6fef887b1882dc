"""A maze's map, generated or read: a grid of the characters below."""

import textwrap
from collections.abc import Sequence
from typing import Any

import numpy as np

from trimtab.arrays import Array
from trimtab.errors import InputError
from trimtab.tasks import arguments

WALL, FLOOR, START, GOAL, TRAP = "#.SGT"
LARGEST_SIDE = 101
LARGEST_FILE = 100_000  # bytes
_LEGEND = "Use # for a wall, . or a space for floor, S for the start, G for the goal, T for a trap."


def generate(size: int, traps: float, loops: float, seed: int) -> Array:
    """Rooms joined by Kruskal's algorithm, with the start and the goal in opposite corners."""
    rng, side = np.random.default_rng(seed), 2 * size + 1
    grid = np.full((side, side), WALL)
    grid[1::2, 1::2] = FLOOR
    region = np.arange(size * size).reshape(size, size)
    doors = [(r, c) for r in range(1, side - 1) for c in range(1 + r % 2, side - 1, 2)]
    shut = []
    for row, column in rng.permutation(doors):
        one, other = region[(row - 1) // 2, (column - 1) // 2], region[row // 2, column // 2]
        if one == other:
            shut.append((row, column))
        else:
            region[region == other], grid[row, column] = one, FLOOR
    for door in shut[len(shut) - round(loops * len(shut)) :]:
        grid[door] = FLOOR
    grid[1, 1], grid[-2, -2] = START, GOAL
    exits = sum(np.roll(grid != WALL, step, axis) * 1 for step in (-1, 1) for axis in (0, 1))
    dead_ends = rng.permutation(np.argwhere((grid == FLOOR) & (exits == 1)))
    grid[tuple(dead_ends[: round(traps * len(dead_ends))].T)] = TRAP
    return grid


def read(source: Any) -> Array:
    """From a file, or from a list of rows."""
    if isinstance(source, list | tuple) and all(isinstance(row, str) for row in source):
        return _parse(source, "The map")
    path = arguments.data_file("map", source)
    try:
        with path.open("rb") as file:
            content = file.read(LARGEST_FILE + 1)
        if len(content) > LARGEST_FILE:
            raise InputError(f"The map {path} is larger than {LARGEST_FILE:,} bytes.")
        return _parse(content.decode("utf-8-sig").splitlines(), f"The map {path}")
    except UnicodeDecodeError:
        raise InputError(f"The map {path} is not UTF-8 text. Save it as UTF-8.") from None
    except OSError as error:
        raise InputError(f"The map {path} cannot be read: {error.strerror}.") from None


def _parse(lines: Sequence[str], name: str) -> Array:
    flush = textwrap.dedent("\n".join(line.replace("\xa0", " ").rstrip() for line in lines))
    rows = {number: row for number, row in enumerate(flush.split("\n"), 1) if row}
    if not rows:
        raise InputError(f"{name} is empty. {_LEGEND}")
    if not any(row[1::2].strip() for row in rows.values()):  # a blank after every cell
        rows = {number: row[::2] for number, row in rows.items()}
    for number, row in rows.items():
        for strange in (each for each in row if each not in " #.SGTsgt"):
            raise InputError(f"{name} has {strange!r} in line {number}. {_LEGEND}")
    widths = [len(row) for row in rows.values()]
    if max(len(rows), *widths) > LARGEST_SIDE:
        raise InputError(f"{name} has more than {LARGEST_SIDE} rows or columns.")
    usual = max(widths, key=widths.count)
    for number, row in rows.items():
        if len(row) != usual:
            raise InputError(
                f"{name} has {len(row)} cells in line {number}, but {usual} in other lines. Make"
                " them equally long, and write floor at the end of a line as a dot."
            )
    grid = np.array([list(row.upper().replace(" ", FLOOR)) for row in rows.values()])
    for mark, meaning in ((START, "start"), (GOAL, "goal")):
        found = np.array(list(rows))[np.nonzero(grid == mark)[0]]
        if not len(found):
            raise InputError(f"{name} has no {meaning}. Mark one cell with {mark}.")
        if len(found) > 1:
            raise InputError(f"{name} has a second {meaning} in line {found[1]}. Keep one {mark}.")
    return grid
