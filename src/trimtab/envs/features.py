"""Reads which part of an observation the user wants kept."""

import re
from collections.abc import Iterator
from typing import Any, TypeAlias

import numpy as np

from trimtab.arrays import Array
from trimtab.envs.spaces import UNREAD, Description, Field, Path, field_name, fields
from trimtab.errors import InputError, did_you_mean

# Each field that is used, as its path and its flat indices, or None for all of them.
Kept: TypeAlias = list[list[Any]]

_INDEX = re.compile(r"-?\d+|(-?\d+)?:(-?\d+)?")


def items_of(given: Any) -> list[str]:
    """From text with commas, or a list of keys, indices, ranges and slices."""
    if isinstance(given, str):
        items = [item.strip() for item in re.findall(r"(?:\[[^]]*\]|[^,])+", given)]
    elif isinstance(given, slice | range) and given.step in (None, 1):
        items = [f"{given.start or ''}:{'' if given.stop is None else given.stop}"]
    elif isinstance(given, int | np.integer) and not isinstance(given, bool):
        items = [str(given)]
    elif isinstance(given, list | tuple | range | np.ndarray):
        items = [item for part in given for item in items_of(part)]
    else:
        items = []
    if not any(items):
        raise InputError(
            f"features takes keys, indices and ranges, such as pos,lidar[0:8] or 0,2,4:8, not"
            f" {given!r:.80}."
        )
    return [item for item in items if item]


def kept(observed: Description, items: list[str]) -> Kept:
    every = {field.path: field for field in fields(observed)}
    chosen: dict[Path, Array] = {}
    for item in items:
        for path, indices in _selected(observed, (), item, item):
            flags = chosen.setdefault(path, np.zeros(every[path].shape, bool))
            flags[_index(every[path], indices, item)] = True
    return [
        [list(path), None if chosen[path].all() else np.flatnonzero(chosen[path]).tolist()]
        for path in every
        if path in chosen
    ]


def _selected(
    description: Description, path: Path, rest: str, item: str
) -> Iterator[tuple[Path, str]]:
    """The fields that the rest of an item names, each with the text of its indices."""
    name = field_name("observation", path)
    if description["kind"] == UNREAD:
        raise InputError(
            f"The feature {item!r} keeps {name}, which is {description['text']}. trimtab cannot"
            " read that: name only the other entries."
        )
    parts = {str(key): (key, part) for key, part in description.get("parts", [])}
    if not path and rest not in parts and not any(key == "observation" for key in parts):
        rest = re.sub(r"^observation(?=\[)", "", rest)  # as messages and findings spell an entry
    if "parts" not in description:
        yield path, rest
        return
    first, rest = _first_key(rest, parts)
    if not first:
        names = list(parts)
    elif first in parts:
        names = [first]
    elif description["kind"] == "Tuple" and _INDEX.fullmatch(first):
        names = np.ravel(np.array(list(parts))[_axis(first, len(parts), name, item)]).tolist()
    else:
        raise InputError(
            f"The feature {item!r} is not in the observation.{did_you_mean(first, parts)}"
            f" {name} has: {', '.join(parts)}."
        )
    for key, part in map(parts.__getitem__, names):
        yield from _selected(part, (*path, key), rest, item)


def _first_key(text: str, known: Any) -> tuple[str, str]:
    """Takes `a.b`, `a[0]` and `['a']['b']` apart. A key may itself hold dots and brackets."""
    text = text.removeprefix(".")
    for key in sorted(known, key=len, reverse=True):
        if re.match(rf"{re.escape(key)}($|[.\[])", text):
            return key, text[len(key) :]
    match = re.match(r"\[([^]]*)\]|[^.\[]*", text)
    assert match is not None
    return (match[1] or match[0]).strip("'\" ") or text, text[match.end() :]


def _index(field: Field, text: str, item: str) -> tuple[Any, ...]:
    name, shape = field_name("observation", field.path), field.shape
    axes = [axis for axis in re.split(r"[][,.]", text.replace(" ", "")) if axis]
    if len(axes) > len(shape) or not all(map(_INDEX.fullmatch, axes)):
        raise InputError(
            f"The feature {item!r} is not in the observation: {name} is an array of shape {shape},"
            " so it takes indices and ranges, such as 0,2,4:8."
        )
    return tuple(_axis(axis, size, name, item) for axis, size in zip(axes, shape, strict=False))


def _axis(text: str, size: int, name: str, item: str) -> int | slice:
    ends = [int(end) if end else None for end in text.split(":")]
    index: Any = slice(*ends) if len(ends) == 2 else ends[0]
    inside = all(-size <= (end or 0) < size + (len(ends) == 2) for end in ends)
    if not inside or (len(ends) == 2 and not range(size)[index]):
        raise InputError(
            f"The feature {item!r} is empty or out of range: that axis of {name} has the indices"
            f" 0 to {size - 1}, and a range A:B stops before B."
        )
    return index  # type: ignore[no-any-return]
