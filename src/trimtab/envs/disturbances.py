"""Sensor noise and action delay, for any spaces. The arithmetic runs on NumPy and JAX alike."""

from collections.abc import Iterator, Mapping
from typing import Any

import numpy as np

from trimtab.arrays import Array, Namespace
from trimtab.envs.actions import ActionCodec
from trimtab.envs.ranges import Range
from trimtab.envs.spaces import Description, Field, field_name, fields
from trimtab.errors import InputError

# Arguments that any environment takes, because trimtab itself carries them out.
NOISE, DELAY = "added_noise", "added_delay"
MAX_DELAY = 1000


def check_delay(value: Any) -> None:
    for end in (value.low, value.high) if isinstance(value, Range) else (value,):
        if not (isinstance(end, int | float | np.number) and end in range(MAX_DELAY + 1)):
            raise InputError(
                f"{DELAY} counts steps, so it must be a whole number from 0 to {MAX_DELAY:,},"
                f" not {end!r:.80}."
            )


class Noise:
    """A number gets Gaussian noise. A discrete entry is, by some chance, any of its values."""

    def __init__(self, observed: Description) -> None:
        self.fields = [field for field in fields(observed) if field.size]

    def levels(self, given: Any) -> list[Array]:
        """One level for each field, or for each of its entries, from a number, list or dict."""
        known = {
            field.path[:depth] for field in self.fields for depth in range(len(field.path) + 1)
        }
        for path in set(_paths(given)) - known:
            raise InputError(f"{NOISE} names {field_name('observation', path)}, which is no entry.")
        return [self._level(field, given) for field in self.fields]

    @staticmethod
    def _level(field: Field, given: Any) -> Array:
        for key in field.path:
            given = given.get(key, 0) if isinstance(given, Mapping) else given
        try:
            level = np.broadcast_to(np.asarray(given, float), field.shape).ravel()
        except (TypeError, ValueError):
            level = np.array([np.nan])
        if not (np.isfinite(level) & (level >= 0)).all():
            raise InputError(
                f"{NOISE} for {field_name('observation', field.path)} must be a number of at"
                f" least 0, or such numbers in the shape {field.shape}, not {given!r:.80}."
            )
        return level

    def added(self, xp: Namespace, observation: Any, levels: list[Array], random: Any) -> Any:
        """`random` has `standard_normal(size)` and `random(size)`, as NumPy's generators do."""
        for field, level in zip(self.fields, levels, strict=True):
            true = xp.asarray(field.pick(observation))
            seen = _noisy(xp, field, true.reshape(field.size), level, random).reshape(true.shape)
            if xp is np:
                seen = int(seen.item()) if field.kind == "Discrete" else seen.astype(field.dtype)
            observation = _replaced(observation, field.path, seen)
        return observation


def _paths(given: Any, path: tuple[Any, ...] = ()) -> Iterator[tuple[Any, ...]]:
    yield path
    for key, part in given.items() if isinstance(given, Mapping) else ():
        yield from _paths(part, (*path, key))


def _noisy(xp: Namespace, field: Field, true: Array, level: Array, random: Any) -> Array:
    if field.kind != "Box" or field.dtype == bool:
        any_value = field.low + xp.floor(random.random(field.size) * field.counts)
        return xp.where(random.random(field.size) < level, any_value, true).astype(true.dtype)
    seen = true + level * random.standard_normal(field.size)
    seen = xp.round(seen) if field.is_integer else seen
    # A sensor saturates at its bounds, but a value outside them must stay there, to be seen.
    low, high = (end.astype(float) for end in (field.low, field.high))
    return xp.minimum(xp.maximum(seen, xp.minimum(low, true)), xp.maximum(high, true))


def _replaced(whole: Any, path: tuple[Any, ...], part: Any) -> Any:
    if not path:
        return part
    new = _replaced(whole[path[0]], path[1:], part)
    if isinstance(whole, Mapping):
        return {**whole, path[0]: new}
    return (*whole[: path[0]], new, *whole[path[0] + 1 :])


def is_legal(xp: Namespace, codec: ActionCodec, action: Any, flags: Array) -> Array:
    """Whether a flat mask allows an element of the action space."""
    picks = [xp.ravel(field.pick(action)) - field.low for field in codec.choice_fields]
    return flags[codec.offsets + xp.concatenate(picks).astype(np.int32)].all()
