"""Turns an observation of any space into one vector of numbers and one of pixels."""

from collections.abc import Callable
from typing import Any

import numpy as np

from trimtab.arrays import Array, Namespace, all_finite
from trimtab.envs.faults import BadValue
from trimtab.envs.features import Kept
from trimtab.envs.spaces import Description, Field, field_name, fields
from trimtab.errors import InputError

MAX_FEATURES = 200_000
MAX_PIXELS = 16_000_000
SMALLEST_IMAGE = 5


class Image:
    """How one field is read as (channels, height, width)."""

    def __init__(self, field: Field, axes: tuple[int, ...]) -> None:
        self.field, self.axes = field, axes
        *channels, height, width = (field.shape[axis] for axis in axes)
        self.shape = (int(np.prod(channels)), height, width)

    @classmethod
    def of(cls, field: Field) -> "Image | None":
        shape = field.shape
        if field.kind not in ("Box", "MultiBinary") or len(shape) not in (2, 3, 4):
            return None
        axes = tuple(range(len(shape)))
        # The channel axis is the shorter end. In a stack of colour frames it follows the stack.
        if len(shape) > 2 and shape[-1] < shape[-3]:
            axes = (*axes[:-3], axes[-1], *axes[-3:-1])
        side = min(shape[axes[-1]], shape[axes[-2]])
        # A matrix of floats is more often a table of readings than a picture.
        is_table = len(shape) == 2 and field.dtype != np.uint8 and side < 32
        return None if is_table or side < SMALLEST_IMAGE else cls(field, axes)


class ObservationCodec:
    """Lays fields side by side. Discrete entries stay whole numbers, counted from 0.

    `origin` and `unit` re-express values that float32 could not hold precisely.
    """

    def __init__(
        self,
        description: Description,
        origin: list[float] | None,
        unit: list[float] | None,
        tabular: bool = False,
        kept: Kept | None = None,
    ) -> None:
        part_of = {tuple(path): entries for path, entries in kept or ()}
        every = [f for f in fields(description) if f.size and (not kept or f.path in part_of)]
        whole = [field for field in every if not part_of.get(field.path)]
        self.images = [image for image in map(Image.of, whole) if image]
        self.fields = [f for f in every if all(f is not image.field for image in self.images)]
        starts = np.cumsum([0, *(field.size for field in self.fields)])
        # Which entries of the fields, laid side by side, are kept. None stands for all.
        self.picks: Array | None = None
        if len(whole) < len(every):
            each = (np.array(part_of[f.path] or range(f.size)) for f in self.fields)
            self.picks = np.concatenate(list(map(np.add, starts, each)))
        self.width = int(starts[-1]) if self.picks is None else len(self.picks)
        self.n_pixels = sum(image.field.size for image in self.images)
        as_bytes = all(
            i.field.is_integer and i.field.low.min() >= 0 and i.field.high.max() <= 255
            for i in self.images
        )
        self.pixel_dtype = np.dtype(np.uint8 if as_bytes else np.float32)

        def columns(value: Any) -> Array:
            joined = np.concatenate([[], *(np.broadcast_to(value(f), f.size) for f in self.fields)])
            return joined if self.picks is None else joined[self.picks]

        # For each column: the number of values if it is one-hot encoded, otherwise 0.
        self.categories = columns(lambda f: f.counts if "Discrete" in f.kind else 0)
        # For each column: the number of values, which is infinite for a real number.
        self.counts = columns(lambda f: f.counts if f.is_integer else np.inf)
        start = columns(lambda f: np.where(f.counts < 2**24, f.low, 0) if f.is_integer else 0)
        self.origin = start + (origin or 0)
        self.unit = np.ones(self.width) * (unit or 1)
        self._rescales = bool(self.origin.any() or (self.unit != 1).any())
        self._refuse_extremes()
        one_hot = (self.categories > 0) | tabular
        self._least = np.where(one_hot, 0, -np.inf).astype(np.float32)
        self.largest = (
            np.where(one_hot, self.counts - 1, np.inf).astype(np.float32) if one_hot.any() else None
        )
        # An array of this shape needs no conversion, which is the common and hot case.
        as_given = not self._rescales and self.picks is None
        plain = as_given and len(every) == 1 and self.fields and not every[0].path
        self.plain_shape = every[0].shape if plain and len(every[0].shape) == 1 else None
        self.is_one_number = bool(plain and not every[0].shape)
        places = zip(self.fields, map(slice, starts.tolist(), starts[1:].tolist()), strict=True)
        self._places = list(places) if as_given else []

    def _refuse_extremes(self) -> None:
        features = int(np.maximum(self.categories, 1).sum())
        if not features and not self.n_pixels:
            raise InputError("The environment's observation_space is empty.")
        if features > MAX_FEATURES or self.n_pixels > MAX_PIXELS:
            raise InputError(
                f"The environment's observation_space has {features:,} inputs and"
                f" {self.n_pixels:,} pixels; the limits are {MAX_FEATURES:,} and {MAX_PIXELS:,}."
                " A Discrete(n) takes n inputs: declare a quantity as a Box instead."
            )

    def column_name(self, column: int) -> str:
        column = column if self.picks is None else int(self.picks[column])
        for field in self.fields:
            if column < field.size:
                return field.entry_name("observation", column)
            column -= field.size
        raise IndexError(column)

    def outside(self, values: Array) -> Array:
        """Which discrete entries are none of their space's values."""
        return (values < self._least) | (values > self.largest)

    def check(self, values: Array, ranges: bool = True) -> None:
        """Name the first entry of an encoded observation that cannot be learned from."""
        for column in np.flatnonzero(~np.isfinite(values)):
            raise BadValue.not_finite(self.column_name(int(column)), values[column])
        if ranges and self.largest is not None:
            for column in np.flatnonzero(self.outside(values)):
                low = self.origin[column]
                span = f"{low:g} to {low + self.largest[column]:g}"
                problem = f"is {values[column] + low:g}, outside its space's {span}"
                raise BadValue(self.column_name(int(column)), problem, "out-of-space")

    def check_pixels(self, pixels: Array) -> None:
        if pixels.dtype != np.uint8 and not all_finite(pixels):
            raise BadValue.not_finite("the observation's image", pixels[~np.isfinite(pixels)][0])

    def write(self, observation: Any, values: Array, pixels: Array | None) -> None:
        """Encode an observation from Python into existing rows, checking every field."""
        for field, place in self._places:
            values[place] = field.checked(observation).ravel()
        if self.fields and not self._places:
            values[:] = self._values(np, [f.checked(observation) for f in self.fields], float)
        if pixels is not None:
            pictures = [self._picture(i.field, i.field.checked(observation)) for i in self.images]
            pixels[:] = self._pixels(np, pictures)

    def write_batch(
        self, leaf_of: Callable[[Field], Array], values: Array, pixels: Array | None
    ) -> None:
        """Encode many observations, given as one array of shape (rows, *shape) for each field."""
        if self.fields:
            leaves = [leaf_of(field).reshape(len(values), -1) for field in self.fields]
            values[:] = self._chosen(np.concatenate(leaves, axis=1, dtype=float))
        if pixels is not None:
            batches = [self._picture(i.field, leaf_of(i.field)) for i in self.images]
            for row, *pictures in zip(pixels, *batches, strict=True):
                row[:] = self._pixels(np, pictures)

    def _picture(self, field: Field, picture: Array) -> Array:
        if self.pixel_dtype == np.uint8 and picture.dtype not in (np.uint8, bool):
            _check_fits_bytes(field, picture)
        return picture

    def trace(self, xp: Namespace, observation: Any) -> tuple[Array, Array | None]:
        """Encode an observation inside a compiled program."""
        leaves = [xp.asarray(field.pick(observation)) for field in self.fields]
        values = self._values(xp, leaves, np.float32) if leaves else xp.zeros(0, np.float32)
        if not self.images:
            return values, None
        pixels = self._pixels(xp, [image.field.pick(observation) for image in self.images])
        return values, pixels.astype(self.pixel_dtype)

    def _values(self, xp: Namespace, leaves: list[Array], dtype: type) -> Array:
        return self._chosen(xp.concatenate([leaf.ravel() for leaf in leaves], dtype=dtype))

    def _chosen(self, values: Array) -> Array:
        values = values if self.picks is None else values[..., self.picks]
        return (values - self.origin) / self.unit if self._rescales else values

    def _pixels(self, xp: Namespace, leaves: list[Array]) -> Array:
        planes = [x.transpose(i.axes).ravel() for x, i in zip(leaves, self.images, strict=True)]
        return planes[0] if len(planes) == 1 else xp.concatenate(planes)


def _check_fits_bytes(field: Field, image: Array) -> None:
    """Stored as bytes, an image from 0 to 1 would turn black without a word."""
    fits = ((image >= 0) & (image <= 255)).all()
    if not fits or (image.max() <= 1 and (image % 1).any()):
        problem = (
            f"holds {image.dtype} values from {image.min():g} to {image.max():g}, but its space"
            f" declares whole numbers from {field.low.min()} to {field.high.max()}"
        )
        raise BadValue(field_name("observation", field.path), problem)
