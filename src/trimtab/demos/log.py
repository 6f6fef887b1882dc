"""Demonstrations as a file holds them, and where their episodes begin and end."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np

from trimtab.arrays import Array
from trimtab.demos.roles import BOUNDARIES, FLAGS
from trimtab.envs.interface import Interface
from trimtab.envs.spaces import Field, field_name, fields
from trimtab.errors import InputError

_BOTH_ENDINGS = {"terminated", "truncated"}


class Seen(NamedTuple):
    """Observations, as one batch for each field of the space, and their flat action masks."""

    leaves: list[Array]
    mask: Array | None = None

    def at(self, rows: Array) -> "Seen":
        mask = None if self.mask is None else self.mask[rows]
        return Seen([leaf[rows] for leaf in self.leaves], mask)


@dataclass
class Log:
    """Arrays with one row for each step, in the environment's own units."""

    place: Callable[[int], str]  # of a step in its file, for messages
    seen: Seen
    actions: list[Array]
    last: Array  # the step ends an episode
    terminated: Array
    rewards: Array | None = None
    endings: Seen | None = None  # what the last steps led to, where the file has it
    before_endings: Array = field(default_factory=lambda: np.zeros(0, int))  # those steps
    notes: list[str] = field(default_factory=list)

    def refuse(self, steps: Array, problem: str | Callable[[int], str]) -> None:
        """Stop at the first of these steps, if there is any."""
        if len(steps):
            others = f" {len(steps) - 1:,} more steps have such a fault." * (len(steps) > 1)
            sentence = problem if isinstance(problem, str) else problem(steps[0])
            raise InputError(f"{self.place(steps[0])}: {sentence}{others}")

    def follow(self, following: Seen) -> None:
        """Take each step's next observation. Where the next row has another, an episode ended."""
        for leaf, after in zip(self.seen.leaves, following.leaves, strict=True):
            rows = np.flatnonzero((after[:-1] != leaf[1:]).any(axis=tuple(range(1, leaf.ndim))))
            close = np.isclose(after[rows], leaf[rows + 1], 1e-6, 0)
            self.last[rows[~close.all(axis=tuple(range(1, leaf.ndim)))]] = True
        self.before_endings = np.flatnonzero(self.last)
        self.endings = following.at(self.before_endings)


def parts_of(role: str, interface: Interface) -> list[Field]:
    """The arrays that a role is made of."""
    if role == "action":
        return interface.actions.fields
    return list(fields(interface.observation_space))


def misfit(
    origin: str, role: str, path: tuple[object, ...], found: Sequence[int], wanted: Sequence[int]
) -> InputError:
    name = field_name(role.replace("obs", "observation"), path)
    return InputError(
        f"The demonstrations do not fit the environment: in {origin} each {name} has shape"
        f" {tuple(found)}, but the environment's has shape {tuple(wanted)}."
    )


def check_memory(origin: str, steps: int, step_bytes: float, usable_bytes: float) -> None:
    if steps * step_bytes > usable_bytes:
        raise InputError(
            f"{origin} needs about {steps * step_bytes / 1e9:,.1f} GB of memory, and"
            f" {usable_bytes / 1e9:.1f} GB can be used."
            f" {int(usable_bytes / step_bytes):,} of its {steps:,} steps would fit."
        )


def shaped(origin: str, role: str, part: Field, array: Array) -> Array:
    """A batch of one field. Axes of length 1 change nothing."""
    array = np.asarray(array)
    if array.dtype.kind not in "fiub" or not array.ndim:
        name = field_name(role, part.path)
        raise InputError(
            f"In {origin}, {name} is not an array of numbers with a row for each step."
        )
    if [n for n in array.shape[1:] if n != 1] != [n for n in part.shape if n != 1]:
        raise misfit(origin, role, part.path, array.shape[1:], part.shape)
    return array.reshape(len(array), *part.shape)


def split(table: Array, parts: list[Field]) -> list[Array]:
    """The fields that stand side by side in a table's columns."""
    pieces = np.split(table, np.cumsum([part.size for part in parts])[:-1], axis=1)
    return [x.reshape(len(x), *part.shape) for x, part in zip(pieces, parts, strict=True)]


def boundaries(
    marks: dict[str, Array], count: int, limit: int | None, place: Callable[[int], str]
) -> tuple[Array, Array]:
    """Which steps end an episode, and which of those terminate it, from the roles that say so."""
    flags = dict.fromkeys(FLAGS, np.zeros(count, bool))
    for role in (role for role in FLAGS if role in marks):
        for step in np.flatnonzero((marks[role] != 0) & (marks[role] != 1))[:1].tolist():
            raise InputError(f"{place(step)}: {role} is {marks[role][step]:g}, not 0 or 1.")
        flags[role] = marks[role] == 1
    last = flags["terminated"] | flags["truncated"] | flags["done"]
    last[:-1] |= flags["first"][1:]
    last[-1] = True
    if "episode" in marks:
        last[_changes(marks["episode"], last, place)] = True
    if "step" in marks:
        last[_restarts(marks, last, place)] = True
    if "terminated" in marks:
        return last, flags["terminated"]
    terminated = flags["done"] & ~flags["truncated"]
    if "truncated" not in marks:
        # `done` does not tell a time limit from an ending, but the length does.
        ends = np.flatnonzero(last)
        terminated[ends[np.diff(ends, prepend=-1) == limit]] = False
    return last, terminated


def _restarts(marks: dict[str, Array], last: Array, place: Callable[[int], str]) -> Array:
    """The steps after which the count of steps falls, though nothing else ends an episode."""
    try:
        counts = marks["step"].astype(float)
    except ValueError:  # dates or names of stages, which count nothing
        return np.zeros(0, int)
    is_marked = marks.keys() & {"episode", "done", "first"} or marks.keys() >= _BOTH_ENDINGS
    if marks.keys() & BOUNDARIES and not (counts.round() == counts).all():
        return np.zeros(0, int)  # a timestep can also be a duration
    falls = np.flatnonzero((counts[1:] < counts[:-1]) & ~last[:-1])
    for step in (falls if is_marked else falls[1:][np.diff(falls) == 1])[:1].tolist():
        raise InputError(
            f"{place(step + 1)}: step {counts[step + 1]:.12g} follows step {counts[step]:.12g}"
            " within one episode. Sort the rows by episode and step or, if that column does not"
            " count steps, do without it: --columns step="
        )
    return falls


def _changes(labels: Array, last: Array, place: Callable[[int], str]) -> Array:
    """The steps after which another episode's label follows."""
    for step in np.flatnonzero(labels != labels)[:1].tolist():
        raise InputError(f"{place(step)}: episode is NaN. Give each episode a number.")
    changes = np.flatnonzero(labels[1:] != labels[:-1])
    unfinished = set()
    for step in changes.tolist():
        if not last[step]:
            unfinished.add(labels[step])
        if labels[step + 1] in unfinished:
            raise InputError(
                f"{place(step + 1)}: episode {labels[step + 1]} goes on after rows of another."
                " Sort the rows by episode, and give each episode a number of its own."
            )
    return changes
