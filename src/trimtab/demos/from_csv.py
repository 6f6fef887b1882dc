"""Reads a CSV log with one row for each step."""

import re
from collections.abc import Iterator
from itertools import accumulate, pairwise
from pathlib import Path

import numpy as np

from trimtab.arrays import Array
from trimtab.demos import roles
from trimtab.demos.log import Log, Seen, boundaries, check_memory, misfit, parts_of, split
from trimtab.envs.interface import Interface
from trimtab.envs.spaces import Field
from trimtab.errors import InputError
from trimtab.tables import Table, key

BYTES_PER_CELL = 24  # while it is read
_NUMBERED = re.compile(r"(.*?)_?(\d+(?:_\d+)*)")


def read(
    path: Path, interface: Interface, own: roles.Chosen, limit: int | None, usable_bytes: float
) -> Log:
    header = _Header(path, interface, own)
    table, names = header.table, header.names()
    labels = names.pop("episode", [])
    # Beside other marks of episodes, the count of steps is only a check, and may hold anything.
    counts = names.pop("step", []) if labels or names.keys() & roles.FLAGS else []
    every = [name for columns in names.values() for name in columns]
    check_memory(str(path), table.likely_rows, BYTES_PER_CELL * len(every), usable_bytes)
    # The row after an episode's last step may hold nothing but the observation that it led to.
    cells = table.read(every, labels + counts, may_be_empty=set(every) - set(names["obs"]))
    edges = list(accumulate(map(len, names.values())))[:-1]
    values = dict(zip(names, np.split(cells.numbers, edges, axis=1), strict=True))
    closing = np.isnan(values["action"]).all(axis=1)
    if closing[0] or (closing[1:] & closing[:-1]).any():
        closing[:] = False
    _refuse_gaps(table, names, values, cells.rows, closing)
    steps, closers = np.flatnonzero(~closing), np.flatnonzero(closing)
    closed = closers - 1 - np.arange(len(closers))  # the steps that those rows follow

    def place(step: int) -> str:
        return f"{path}, row {cells.rows[steps[step]]}"

    marks = {role: values[role][steps, 0] for role in names if role not in roles.WIDE}
    for role in marks.keys() & {"terminated", "truncated", "done"}:
        marks[role][closed] = np.fmax(marks[role][closed], values[role][closers, 0])
    if counts:
        marks["step"] = cells.texts[steps, -1]
    stray = np.zeros(len(closers), bool)
    if labels:
        for row in cells.rows[cells.texts[:, 0] == ""][:1]:
            raise table.fault(row, "the cell is empty. Fill it in.", labels[0])
        marks["episode"] = cells.texts[steps, 0]
        stray |= cells.texts[closers, 0] != marks["episode"][closed]
    if "reward" in marks:
        stray |= np.nan_to_num(values["reward"][closers, 0]) != 0
    last, terminated = boundaries(marks, len(steps), limit, place)
    for row in cells.rows[closers[stray | ~last[closed]]][:1]:
        raise table.fault(row, _EMPTY, names["action"][0])

    observed = parts_of("obs", interface)
    masks = np.nan_to_num(values["mask"], nan=1) if "mask" in values else None
    seen = Seen(split(values["obs"], observed), masks)
    actions = split(values["action"][steps], parts_of("action", interface))
    log = Log(place, seen, actions, last, terminated, marks.get("reward"))
    if len(closers):
        log.seen, log.endings, log.before_endings = seen.at(steps), seen.at(closers), closed
        if len(closers) < last.sum():
            log.notes.append(
                f"{len(closers):,} of {last.sum():,} episodes in {path.name} end with a row that"
                f" has no action, such as row {cells.rows[closers[0]]}. Those rows are not cloned."
            )
    if "next_obs" in values:
        log.follow(Seen(split(values["next_obs"][steps], observed)))
    if unread := [name for name in table.names if name and name not in {*every, *labels, *counts}]:
        log.notes.append(f"These columns of {path.name} are not read: {', '.join(unread):.200}.")
    return log


_EMPTY = (
    "the cell is empty. Each row needs the action taken on its observation, and the reward for"
    " that; only an episode's last row may hold just an observation."
)


def _refuse_gaps(
    table: Table, names: dict[str, list[str]], values: dict[str, Array], rows: Array, closing: Array
) -> None:
    for role, columns in names.items():
        for step, column in np.argwhere(np.isnan(values[role]) & ~closing[:, None])[:1]:
            way_out = f"Fill it in, or do without the column: --columns {role}="
            problem = _EMPTY if role == "action" else f"the cell holds no number. {way_out}"
            raise table.fault(rows[step], problem, columns[column])


class _Header:
    """Finds each role's columns, in the order of the space's entries."""

    def __init__(self, path: Path, interface: Interface, own: roles.Chosen) -> None:
        self.interface, self.own = interface, own
        stems = {key(name) for role in roles.SPELLINGS for name in roles.spellings(role, own)}
        for role in ("obs", "action"):
            for part in parts_of(role, interface):
                stems |= set(map(key, self._stems(role, part)))
        self.table = Table(path, lambda name: name in stems or _stem_and_index(name)[0] in stems)
        self._numbered: dict[str, list[tuple[tuple[int, ...], str]]] = {}
        for name in self.table.names:
            stem, index = _stem_and_index(key(name))
            if index:
                self._numbered.setdefault(stem, []).append((index, name))

    def names(self) -> dict[str, list[str]]:
        found: dict[str, list[str]] = {}
        for role in roles.SPELLINGS:
            if role == "mask" and not self.interface.masked:
                continue
            if names := self._columns(role):
                found[role] = names
            elif self.own.get(role):
                self.table.named(self.own[role][0])
            elif role in ("obs", "action"):
                raise self._missing(role, role, sum(p.size for p in parts_of(role, self.interface)))
        for name in set(found["obs"]) & set(found["action"]):
            problem = (
                "it would be both observed and the action. Begin the names with obs_ and action_."
            )
            raise self.table.fault(self.table.header_row, problem, name)
        return found

    def _columns(self, role: str) -> list[str]:
        spellings = roles.spellings(role, self.own)
        if role not in roles.WIDE:
            return [name] if (name := self.table.find(*spellings)) else []
        listed = len(self.own.get(role, ())) > 1
        names = list(map(self.table.named, spellings)) if listed else self._first_of(spellings)
        if role == "mask":
            return names
        parts = parts_of(role, self.interface)
        if not listed and any(map(_has_keys, parts)):
            by_key = [self._first_of(tuple(self._stems(role, part))) for part in parts]
            if all(by_key) or (any(by_key) and not names):
                return [
                    name
                    for pair in zip(parts, by_key, strict=True)
                    for name in self._fitting(role, *pair)
                ]
        size = sum(part.size for part in parts)
        if names and len(names) != size:
            raise self._misfit(role, (), names, parts[0].shape if len(parts) == 1 else (size,))
        return names

    def _fitting(self, role: str, part: Field, names: list[str]) -> list[str]:
        if part.size and not names:
            raise self._missing(role, next(self._stems(role, part)), part.size)
        if len(names) != part.size:
            raise self._misfit(role, part.path, names, part.shape)
        return names

    def _stems(self, role: str, part: Field) -> Iterator[str]:
        path = "_".join(map(str, part.path))
        yield from (f"{prefix}_{path}" for prefix in roles.spellings(role, self.own))
        if role not in self.own and _has_keys(part):
            yield f"next_{path}" if role == "next_obs" else path

    def _first_of(self, stems: tuple[str, ...]) -> list[str]:
        """The columns that number the first stem that has any, or else just bear its name."""
        for stem in stems:
            root, lead = _stem_and_index(key(stem))
            numbered = sorted(
                (index[len(lead) :], name)
                for index, name in self._numbered.get(root, ())
                if index[: len(lead)] == lead and len(index) > len(lead)
            )
            if numbered:
                self._refuse_gap(numbered)
                return [name for _, name in numbered]
            if name := self.table.find(stem):
                return [name]
        return []

    def _refuse_gap(self, numbered: list[tuple[tuple[int, ...], str]]) -> None:
        """Entries are counted from 0 or from 1, each once."""
        if max(numbered[0][0]) > 1:
            problem = f"the numbering begins at {numbered[0][1]!r}, not at 0 or 1."
            raise self.table.fault(self.table.header_row, problem)
        for (before, earlier), (index, name) in pairwise(numbered):
            if before == index or (before[:-1] == index[:-1] and index[-1] > before[-1] + 1):
                problem = "name one entry" if before == index else "have no column between them"
                raise self.table.fault(
                    self.table.header_row, f"{earlier!r} and {name!r} {problem}."
                )

    def _misfit(
        self, role: str, path: tuple[object, ...], names: list[str], shape: tuple[int, ...]
    ) -> InputError:
        span = f"column {names[0]}" if len(names) == 1 else f"columns {names[0]} to {names[-1]}"
        origin = f"{self.table.path} (row {self.table.header_row}, {span})"
        error = misfit(origin, role, path, (len(names),), shape)
        return InputError(f"{error} Each entry takes one column.")

    def _missing(self, role: str, stem: str, size: int) -> InputError:
        wanted = f"the column {stem}" if size == 1 else f"the columns {stem}_0 to {stem}_{size - 1}"
        return InputError(
            f"{self.table.path} lacks {wanted}. {self.table.listing()} To use other names, list"
            f" them in the space's order: --columns {role}=NAME,NAME,..."
        )


def _has_keys(part: Field) -> bool:
    return any(isinstance(step, str) for step in part.path)


def _stem_and_index(name: str) -> tuple[str, tuple[int, ...]]:
    match = _NUMBERED.fullmatch(name)
    return (match[1], tuple(map(int, match[2].split("_")))) if match else (name, ())
