"""What an export computes: from a batch of raw observations to a batch of actions."""

from itertools import accumulate
from typing import Any, NamedTuple

import numpy as np

from trimtab.arrays import Array
from trimtab.envs import spaces
from trimtab.envs.interface import Frame, Interface
from trimtab.envs.spaces import Description, Field
from trimtab.exports.symbols import Symbol, as_symbol
from trimtab.nets.actor import Actor, Weights
from trimtab.nets.table import Table


class Program(NamedTuple):
    inputs: dict[str, Symbol]
    outputs: dict[str, Symbol]


def trace(actor: Actor, weights: Weights, dtype: Any) -> Program:
    """Follow the policy's own code. `dtype` is that of the observations."""
    interface, inputs = actor.interface, {}

    def given(name: str, shape: tuple[int, ...], dtype: Any = np.float32) -> Symbol:
        inputs[name] = Symbol("input", np.zeros((1, *shape), dtype), name=name)
        return inputs[name]

    observation = given("observation", shape_of(interface.observation_space), dtype)
    mask = given("mask", (interface.actions.n_options,)) if interface.masked else None
    frame = _seen(interface, observation.reshape(1, -1), mask)
    if interface.history > 1:
        frame = _recalled(interface, given("history", (history_width(interface),)), frame)
    params = actor.network.unpack(weights.params)
    params = list(map(as_symbol, params)) if isinstance(actor.network, Table) else params
    action, _ = actor.act(params, weights.scaling, frame, None, None)
    outputs = {"action": laid_out(interface.action_space, interface.actions.leaves(action))}
    if interface.history > 1:
        outputs["next_history"] = packed(interface, frame, action)
    return Program(inputs, outputs)


def columns(space: Description) -> list[tuple[Field, slice]]:
    """Where each field lies, once all are flattened and set side by side."""
    fields = list(spaces.fields(space))
    ends = accumulate(field.size for field in fields)
    return [(field, slice(end - field.size, end)) for field, end in zip(fields, ends, strict=True)]


def shape_of(space: Description) -> tuple[int, ...]:
    """A plain space keeps its shape. A Dict or a Tuple becomes one row."""
    return (columns(space)[-1][1].stop,) if "parts" in space else tuple(space["shape"])


def laid_out(space: Description, leaves: list[Array]) -> Array:
    """One array for a batch, from one for each field."""
    if "parts" not in space:
        return leaves[0]
    dtypes = [leaf.dtype for leaf in leaves]
    whole = all(dtype.kind != "f" for dtype in dtypes)
    # float32 holds whole numbers up to 2**24, which few spaces pass.
    fields = list(spaces.fields(space))
    wide = np.float64 in dtypes or any(
        f.is_integer and np.abs([f.low, f.high], dtype=float).max(initial=0) > 2**24 for f in fields
    )
    dtype = np.int64 if whole else np.float64 if wide else np.float32
    return np.concatenate([leaf.reshape(len(leaf), -1) for leaf in leaves], axis=1, dtype=dtype)


def _seen(interface: Interface, row: Array, mask: Array | None) -> Frame:
    codec = interface.observations
    spans = {field.path: span for field, span in columns(interface.observation_space)}
    places = np.arange(row.shape[1])
    places = np.concatenate([places[:0], *(places[spans[f.path]] for f in codec.fields)])
    values = row[:, places if codec.picks is None else places[codec.picks]]
    if codec.origin.any() or (codec.unit != 1).any():
        values = (values - codec.origin) / codec.unit
    vector = np.concatenate([values, *([] if mask is None else [mask])], axis=1, dtype=np.float32)
    planes = [
        row[:, spans[image.field.path]]
        .reshape(1, *image.field.shape)
        .transpose(0, *(axis + 1 for axis in image.axes))
        .reshape(1, -1)
        for image in codec.images
    ]
    return Frame(vector, np.concatenate(planes, axis=1, dtype=np.float32) if planes else None)


def history_width(interface: Interface) -> int:
    return 1 + interface.n_values + interface.actions.width + interface.n_pixels


def packed(interface: Interface, frame: Frame, action: Array) -> Array:
    """A history as one row. It starts with a 1, so that zeros stand for an episode's start."""
    parts = [np.ones((1, 1)), frame.vector[:, : interface.n_values], action]
    pixels = [] if frame.pixels is None else [frame.pixels]
    return np.concatenate(parts + pixels, axis=1, dtype=np.float32)


def _recalled(interface: Interface, history: Symbol, seen: Frame) -> Frame:
    values_end = 1 + interface.n_values
    action_end = values_end + interface.actions.width
    pixels = history[:, action_end:] if interface.n_pixels else None
    before = Frame(history[:, 1:values_end], pixels)
    later = interface.advance(before, history[:, values_end:action_end], seen)
    goes_on = history[:, :1] > 0
    pairs = zip(later, interface.begin(seen), strict=True)
    return Frame(*(None if x is None else np.where(goes_on, x, first) for x, first in pairs))
