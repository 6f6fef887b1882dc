"""Gymnasium spaces as plain data, and as a flat list of fields."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from typing import Any, TypeAlias

import numpy as np
from gymnasium import spaces

from trimtab.arrays import Array
from trimtab.envs.faults import BadValue
from trimtab.errors import InputError

Description: TypeAlias = dict[str, Any]
Space: TypeAlias = spaces.Space[Any]
Path: TypeAlias = tuple[Any, ...]

KINDS = ("Box", "Discrete", "MultiDiscrete", "MultiBinary", "Dict", "Tuple")
UNREAD = "Unread"  # the kind of a part that no policy can be shown, such as text


def of(env: Any, prefix: str = "") -> tuple[Any, Any]:
    """An environment's observation space and action space."""
    found = []
    for name in ("observation_space", "action_space"):
        space = getattr(env, prefix + name, None)
        found.append(getattr(env, name, None) if space is None else space)
        if found[-1] is None:
            raise InputError(
                f"The environment has no {name}. Set self.{name} in its __init__, to a space"
                " from gymnasium.spaces."
            )
    return found[0], found[1]


def field_name(root: str, path: Path) -> str:
    return root + "".join(f"[{key!r}]" for key in path)


def describe(space: Any, name: str, lenient: bool = False) -> Description:
    """A space as JSON data. Kinds go by class name, so the old Gym's spaces are read too."""
    kind = next((c.__name__ for c in type(space).__mro__ if c.__name__ in KINDS), None)
    if kind is None or not hasattr(space, "sample"):
        if lenient and "[" in name:
            return {"kind": UNREAD, "text": type(space).__name__}
        raise InputError(
            f"The environment's {name} is {type(space).__name__} ({space!r:.80}), which trimtab"
            f" cannot train on. It takes {', '.join(KINDS)} from gymnasium.spaces, nested to any"
            " depth: encode the value as numbers in one of those."
        )
    if kind in ("Dict", "Tuple"):
        items = space.spaces.items() if kind == "Dict" else enumerate(space.spaces)
        parts = [[key, describe(part, field_name(name, (key,)), lenient)] for key, part in items]
        if not all(isinstance(key, str | int) for key, _ in parts):
            raise InputError(f"The keys of the environment's {name} must be strings or integers.")
        return {"kind": kind, "parts": parts}
    if kind == "Box":
        low, high = space.low, space.high
    elif kind == "MultiBinary":
        low, high = 0, 1
    else:
        low = np.asarray(getattr(space, "start", 0), np.int64)
        high = low + np.asarray(space.n if kind == "Discrete" else space.nvec, np.int64) - 1
    return {
        "kind": kind,
        "shape": [int(size) for size in space.shape],
        "dtype": np.dtype(space.dtype).name,
        "low": _bound_as_data(low),
        "high": _bound_as_data(high),
    }


def _bound_as_data(bound: Array) -> list[Any]:
    flat = np.ravel(bound)
    distinct = flat[:1] if (flat == flat[:1]).all() else flat
    # JSON has no infinity.
    return [str(value) if abs(value) == np.inf else value for value in distinct.tolist()]


@dataclass(frozen=True, eq=False)
class Field:
    """One array in a space. `low` and `high` are flat and inclusive, in the field's dtype."""

    path: Path
    kind: str
    shape: tuple[int, ...]
    dtype: np.dtype[Any]
    low: Array
    high: Array

    @property
    def size(self) -> int:
        return int(self.low.size)

    @property
    def is_integer(self) -> bool:
        return self.dtype.kind != "f"

    @property
    def counts(self) -> Array:
        """How many whole values each entry can take, as floats so that none overflows."""
        return self.high.astype(float) - self.low.astype(float) + 1

    def entry_name(self, root: str, place: int) -> str:
        index = [int(i) for i in np.unravel_index(place, self.shape)]
        return field_name(root, self.path) + (str(index) if index else "")

    def pick(self, element: Any) -> Any:
        for key in self.path:
            element = element[key]
        return element

    def checked(self, element: Any, root: str = "observation") -> Array:
        """This field of an element from Python, as numbers in its shape."""
        try:
            value = self.pick(element)
        except (KeyError, IndexError, TypeError):
            problem = f"is missing from the {type(element).__name__} that was given"
            raise BadValue(field_name(root, self.path), problem) from None
        try:
            array = np.asarray(value)
        except (ValueError, TypeError, RuntimeError):
            array = np.asarray(None)
        if array.dtype.kind not in "fiub":
            problem = f"is {value!r:.80}, but its space declares numbers of shape {self.shape}"
            raise BadValue(field_name(root, self.path), problem)
        if array.shape != self.shape:
            # Axes of length 1 change nothing: a bare float for a (1,) Box, say.
            if array.squeeze().shape != tuple(size for size in self.shape if size != 1):
                problem = f"has shape {array.shape}, but its space declares shape {self.shape}"
                raise BadValue(field_name(root, self.path), problem)
            array = array.reshape(self.shape)
        return array


def fields(description: Description, path: Path = ()) -> Iterator[Field]:
    if description["kind"] == UNREAD:
        return
    if "parts" in description:
        for key, part in description["parts"]:
            yield from fields(part, (*path, key))
        return
    shape, dtype = tuple(description["shape"]), np.dtype(description["dtype"])
    size = int(np.prod(shape))
    low, high = (
        np.broadcast_to(np.array([_number(x) for x in description[end]], dtype), size)
        for end in ("low", "high")
    )
    yield Field(path, description["kind"], shape, dtype, low, high)


def _number(value: Any) -> Any:
    return float(value) if isinstance(value, str) else value


def assemble(description: Description, leaves: Iterator[Any]) -> Any:
    """Nest one value for each field as the space does."""
    if "parts" not in description:
        return None if description["kind"] == UNREAD else next(leaves)
    parts = {key: assemble(part, leaves) for key, part in description["parts"]}
    return parts if description["kind"] == "Dict" else tuple(parts.values())


class Unread(spaces.Space[Any]):
    """Stands for a part that a policy ignores, so that any value will do."""

    def __init__(self, text: str) -> None:
        super().__init__()
        self._text = text

    def contains(self, x: Any) -> bool:
        return True

    def sample(self, mask: Any = None, probability: Any = None) -> None:
        return None

    def __repr__(self) -> str:
        return f"Unread({self._text})"


def build(description: Description) -> Space:
    """The Gymnasium space that a description stands for."""
    kind = description["kind"]
    if kind == UNREAD:
        return Unread(description["text"])
    if kind == "Dict":
        return spaces.Dict([(key, build(part)) for key, part in description["parts"]])
    if kind == "Tuple":
        return spaces.Tuple(build(part) for _, part in description["parts"])
    field = next(fields(description))
    low, high = field.low.reshape(field.shape), field.high.reshape(field.shape)
    dtype = field.dtype.type
    if kind == "Box":
        return spaces.Box(low, high, field.shape, dtype)
    counts = field.counts.astype(np.int64).reshape(field.shape)
    if kind == "Discrete":
        return spaces.Discrete(int(counts), start=int(low), dtype=dtype)
    if kind == "MultiDiscrete":
        return spaces.MultiDiscrete(counts, dtype, start=low)
    return spaces.MultiBinary(field.shape[0] if len(field.shape) == 1 else field.shape)


def layout(description: Description) -> list[tuple[Any, ...]]:
    """What two spaces must share for one policy to work in both. Box bounds may differ."""
    return sorted(
        (
            str(f.path),
            f.kind,
            f.shape,
            *(() if f.kind == "Box" else (f.low.tolist(), f.high.tolist())),
        )
        for f in fields(description)
    )


def read_row(description: Description, batch: Any, index: int) -> Any:
    """As `row_of`, with None for each unread part, whose batch may have any form."""
    if "parts" not in description:
        return None if description["kind"] == UNREAD else row_of(batch, index)
    parts = {key: read_row(part, batch[key], index) for key, part in description["parts"]}
    return parts if description["kind"] == "Dict" else tuple(parts.values())


def row_of(batch: Any, index: int) -> Any:
    """One element of a batch that is nested as its space is."""
    if isinstance(batch, Mapping):
        return {key: row_of(part, index) for key, part in batch.items()}
    if isinstance(batch, tuple):
        return tuple(row_of(part, index) for part in batch)
    # A batch of texts, which no policy reads, is a tuple too.
    return batch if batch is None or isinstance(batch, str) else batch[index]
