"""Maps a policy's action vector to an element of the environment's action space.

The vector holds the continuous entries first, with -1 and 1 at their bounds, and then the
index of each choice.
"""

from collections.abc import Callable, Mapping
from contextlib import suppress
from typing import Any, Literal, TypeAlias

import numpy as np

from trimtab.arrays import Array, namespace, on_host
from trimtab.envs.faults import BadValue
from trimtab.envs.spaces import Description, Field, assemble, field_name, fields, row_of
from trimtab.errors import InputError
from trimtab.tape import Tape

# What an algorithm can put out. It decides how integer Boxes and open bounds are treated.
Style: TypeAlias = Literal["any", "choices", "bounded"]

MAX_OUTPUTS = 100_000
# People write such numbers, or the dtype's maximum, for "no bound".
NO_REAL_BOUND, NO_REAL_BOUNDS = 1e15, 1e9  # on one side; on both
FEW_INTEGERS = 8  # up to this many, an integer Box is a choice; beyond, a rounded quantity


def _is_choice(field: Field, style: Style) -> bool:
    if field.kind != "Box":
        return True
    most = {"any": FEW_INTEGERS, "choices": MAX_OUTPUTS, "bounded": 0}[style]
    return field.is_integer and bool(field.counts.max() <= most)


class ActionCodec:
    def __init__(self, description: Description, style: Style) -> None:
        self.description = description
        self.fields = list(fields(description))
        if not self.fields or not all(field.size for field in self.fields):
            raise InputError("The environment's action_space, or a part of it, is empty.")
        self.choice_fields = [field for field in self.fields if _is_choice(field, style)]
        quantities = [field for field in self.fields if field not in self.choice_fields]
        self.choices = tuple(int(n) for field in self.choice_fields for n in field.counts)
        self.n_continuous = sum(field.size for field in quantities)
        self.width = self.n_continuous + len(self.choices)
        self.n_options = sum(self.choices)
        if self.n_continuous + self.n_options > MAX_OUTPUTS:
            raise InputError(
                f"The environment's action_space needs {self.n_continuous + self.n_options:,}"
                f" outputs; the limit is {MAX_OUTPUTS:,}. Split a large Discrete into a"
                " MultiDiscrete, or declare a quantity as a Box."
            )
        self.offsets = np.cumsum([0, *self.choices[:-1]])
        declared = [(f.kind != "Box", int(f.counts.sum())) for f in self.choice_fields]
        self._declared = np.array([flag for flag, n in declared for _ in range(n)], bool)
        self._columns, start = {}, 0
        for field in quantities + self.choice_fields:
            self._columns[field] = slice(start, start + field.size)
            start += field.size
        self._ranges = {field: _Range(field, style) for field in quantities}
        # How far each continuous entry can go before it stops changing the action.
        reach = [self._ranges[field].reach for field in quantities]
        self.reach = np.concatenate([[], *reach]).astype(np.float32)

    def _entry(self, column: int) -> tuple[Field, int]:
        spans = self._columns.items()
        return next(
            (f, column - span.start) for f, span in spans if span.start <= column < span.stop
        )

    def column_name(self, column: int) -> str:
        field, place = self._entry(column)
        return field.entry_name("action", place)

    def option(self, column: int, index: int) -> int:
        """The environment's own number for one option of a choice."""
        field, place = self._entry(column)
        return int(field.low[place]) + index

    def leaves(self, action: Array) -> list[Array]:
        """One batch for each field, from a batch of action vectors."""
        leaves = []
        for field in self.fields:
            part = action if len(self.fields) == 1 else action[:, self._columns[field]]
            if field in self._ranges:
                part = self._ranges[field].stretch(part)
            elif on_host(part):
                part = (part.astype(np.int64) + field.low).astype(field.dtype, copy=False)
            else:
                part = part.astype(np.int32) + field.low.astype(np.int32)
            leaves.append(part.reshape(len(part), *field.shape))
        return leaves

    def vectors(self, leaves: list[Array]) -> Array:
        """The inverse of `leaves`, on NumPy."""
        action = np.empty((len(leaves[0]), self.width), np.float32)
        for field, leaf in zip(self.fields, leaves, strict=True):
            part, span = leaf.reshape(len(action), field.size), self._ranges.get(field)
            action[:, self._columns[field]] = (
                span.shrink(part) if span else part.astype(np.int64) - field.low
            )
        return action

    def batch(self, action: Array) -> Any:
        """A batch of actions, nested as a vector environment takes them."""
        return assemble(self.description, iter(self.leaves(action)))

    def each(self, action: Array) -> list[Any]:
        """One element of the action space for each row. None shares memory with `action`."""
        return self.decoder(action)()

    def decoder(self, action: Array) -> Callable[[], list[Any]]:
        """A quick `each` for whatever the buffer `action` holds at the time."""
        tape = Tape()
        leaves = [leaf.value for leaf in self.leaves(tape.input(action))]
        splitters = list(map(_splitter, self.fields, leaves))
        operations, flat = tape.operations, "parts" not in self.description

        def decode() -> list[Any]:
            for operation in operations:
                operation()
            if flat:
                return splitters[0]()
            rows = zip(*(split() for split in splitters), strict=True)
            return [assemble(self.description, iter(row)) for row in rows]

        return decode

    def random(self, rng: np.random.Generator, mask: Array) -> Array:
        """One uniformly random legal action for each row of masks."""
        continuous = rng.uniform(-1, 1, (len(mask), self.n_continuous))
        scores = (1 + rng.random(mask.shape)) * mask
        spans = zip(self.offsets, self.choices, strict=False)
        picks = [scores[:, start : start + n].argmax(axis=1, keepdims=True) for start, n in spans]
        return np.concatenate([continuous, *picks], axis=1, dtype=np.float32)

    def flat_mask(self, mask: Any) -> Array:
        """One flag for each option of each choice, from any usual way to write them."""
        return self.widened(_flatten_mask(mask, self.description))

    def widened(self, flat: Array) -> Array:
        """A mask need not cover small integer Boxes, which are choices only by our decision."""
        if flat.size == self.n_options:
            return flat != 0
        if flat.size != self._declared.sum():
            problem = (
                f"has shape {flat.shape}, but the action space has {self._declared.sum()} options"
            )
            raise BadValue("the action mask", problem)
        return (flat[self._declared.cumsum() - 1] != 0) | ~self._declared

    def mask_rows(self, masks: Any, size: int) -> list[Any]:
        """One mask for each environment, from a sequence of masks or from a mask of batches."""
        if isinstance(masks, tuple) and len(masks) == size:
            with suppress(BadValue):
                return list(map(self.flat_mask, masks))
        return [row_of(masks, index) for index in range(size)]

    def notes(self) -> list[str]:
        """What the user should know of how far actions can reach."""
        return [
            f"{field_name('action', field.path)} has no usable bound, so this algorithm reaches"
            f" only {low.min():.3g} to {high.max():.3g}. Declare the real bounds, or use ppo."
            for field, span in self._ranges.items()
            if span.any_open and span.gain > 1
            for low, high in [span.stretch(np.array([[-1], [1]], np.float32))]
        ]

    def has_legal_action(self, masks: Array) -> Array:
        return np.maximum.reduceat(masks, self.offsets, axis=-1).all(axis=-1)


def _splitter(field: Field, leaf: Array) -> Callable[[], list[Any]]:
    if field.kind == "Discrete":
        return leaf.tolist  # type: ignore[no-any-return]
    rows = [leaf[row, ...] for row in range(len(leaf))]
    if len(rows) == 1:
        return lambda copy=rows[0].copy: [copy()]  # type: ignore[misc]
    return lambda: list(map(np.ndarray.copy, rows))


def _flatten_mask(mask: Any, description: Description) -> Array:
    if isinstance(mask, Mapping):
        parts = [_flatten_mask(mask.get(key), part) for key, part in description.get("parts", [])]
    elif mask is None:
        parts = [np.ones(int(f.counts.sum())) for f in fields(description) if f.kind != "Box"]
    elif isinstance(mask, tuple | list) and not all(np.isscalar(flag) for flag in mask):
        inner = [part for _, part in description.get("parts", [])]
        inner = inner if len(inner) == len(mask) else [description] * len(mask)
        parts = list(map(_flatten_mask, mask, inner))
    else:
        return np.ravel(mask)
    return np.concatenate([[], *parts])


class _Range:
    """Stretches [-1, 1] over a Box. Where a bound is missing, sinh reaches any magnitude."""

    def __init__(self, field: Field, style: Style) -> None:
        self.field = field
        low, high = field.low.astype(float), field.high.astype(float)
        # Within these, every value survives the cast.
        largest = 2.0**62 if field.is_integer else float(np.finfo(field.dtype).max)
        self.low, self.high = np.maximum(low, -largest), np.minimum(high, largest)
        vast = 2.0**31 - 2 if field.is_integer else NO_REAL_BOUND
        both = (low <= -NO_REAL_BOUNDS) & (high >= NO_REAL_BOUNDS)
        # A range that is huge but clear of zero, such as 1e20 to 2e20, is meant as written.
        open_below = (both | (low <= -vast)) & (low < 1e3 * np.minimum(self.high, 0).clip(-1e300))
        open_above = (both | (high >= vast)) & (
            high > 1e3 * np.maximum(self.low, 0).clip(max=1e300)
        )
        self.open = open_below | open_above
        self.any_open = bool(self.open.any())
        # An open range starts one unit inside its only bound, or at 0 if that is further in.
        unit = np.maximum(1, np.maximum(self.low, -self.high))
        inside = np.clip(0, self.low + unit, self.high - unit)
        half = self.high / 2 - self.low / 2 + field.is_integer / 2
        self.middle = np.where(self.open, inside, self.low / 2 + self.high / 2)
        self.half = np.where(self.open, unit, half)
        self.gain, reach = (4.0, 1.0) if style == "bounded" else (1.0, 12.0)
        self.reach = np.where(self.open, reach, 1.0)
        if field.dtype == np.float32:
            for name in ("low", "high", "middle", "half"):
                setattr(self, name, getattr(self, name).astype(np.float32))

    def shrink(self, value: Array) -> Array:
        action = (value.astype(float) - self.middle) / np.where(self.half > 0, self.half, 1)
        return np.where(self.open, np.arcsinh(action) / self.gain, action)

    def stretch(self, action: Array) -> Array:
        xp = namespace(action)
        if self.any_open:
            far = xp.sinh(self.gain * xp.clip(action, -self.reach, self.reach))
            action = xp.where(self.open, far, action)
        value = action if (self.half == 1).all() else action * self.half  # each call counts
        value = (value + self.middle if self.middle.any() else value).clip(self.low, self.high)
        if self.field.is_integer:
            value = xp.round(value)
        if xp is np and self.field.dtype == np.int64:  # float64 may have rounded a large bound
            return np.clip(value.astype(np.int64), self.field.low, self.field.high)
        if xp is np:
            return value.astype(self.field.dtype, copy=False)
        return value.astype(np.int32 if self.field.is_integer else np.float32)
