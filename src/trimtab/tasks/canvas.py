"""Smooth shapes and text, in a task's own coordinates, with y downwards."""

from collections.abc import Iterable
from functools import cache
from typing import Any, TypeAlias

import numpy as np

from trimtab.arrays import Array
from trimtab.errors import import_extra

PAPER, INK, FAINT = "#f7f6f2", "#30363f", "#dddbd3"
BLUE, GREEN, RED, AMBER = "#2f6fd0", "#2e9e5b", "#d6453d", "#e9a93a"
_FINE = 2  # drawn this much larger and then reduced, which smooths the edges

Point: TypeAlias = Any  # x and y


@cache
def _font(size: int) -> Any:
    return import_extra("PIL.ImageFont", "render").load_default(size)


class Canvas:
    def __init__(self, width: float, height: float, pixels_per_unit: float) -> None:
        self._scale = pixels_per_unit * _FINE
        size = [round(side * pixels_per_unit) * _FINE for side in (width, height)]
        self._image = import_extra("PIL.Image", "render").new("RGB", size, PAPER)
        self._pen = import_extra("PIL.ImageDraw", "render").Draw(self._image)

    def _flat(self, *points: Point) -> list[float]:
        return [float(value) * self._scale for point in points for value in point]

    def box(self, corner: Point, size: Point, colour: str) -> None:
        self._pen.rectangle(self._flat(corner, np.add(corner, size)), colour)

    def disc(self, centre: Point, radius: float, colour: str) -> None:
        self._pen.ellipse(self._flat(np.subtract(centre, radius), np.add(centre, radius)), colour)

    def line(self, points: Iterable[Point], width: float, colour: str) -> None:
        self._pen.line(self._flat(*points), colour, max(1, round(width * self._scale)))

    def text(self, left: Point, words: str, height: float, colour: str = INK) -> None:
        self._pen.text(self._flat(left), words, colour, _font(round(height * self._scale)), "lm")

    def pixels(self) -> Array:
        return np.array(self._image.reduce(_FINE))
