"""Records the array code of acting as a graph of a few plain operations.

A symbol's first axis is the batch. It is traced with one row, and no operation may depend on that.
"""

from collections.abc import Callable, Iterable, Sequence
from typing import Any

import numpy as np
from numpy.lib.mixins import NDArrayOperatorsMixin

from trimtab.arrays import Array
from trimtab.nets.layers import Conv, Dense, activate
from trimtab.nets.network import through


class Symbol(NDArrayOperatorsMixin):
    """The result of `op` on `operands`, which are symbols. `value` is an example of it."""

    def __init__(self, op: str, value: Array, *operands: "Symbol", **options: Any) -> None:
        self.op, self.value, self.operands, self.options = op, np.asarray(value), operands, options
        self.shape, self.ndim, self.dtype = self.value.shape, self.value.ndim, self.value.dtype

    def __len__(self) -> int:
        return len(self.value)

    def __bool__(self) -> bool:
        raise TypeError("Exported code cannot branch on an array's contents.")

    def __array_namespace__(self) -> Any:
        return np

    def __array_function__(self, function: Any, types: Any, args: Any, options: Any) -> Any:
        return _FUNCTIONS[function](*args, **options)

    def __array_ufunc__(self, ufunc: Any, method: str, *args: Any) -> "Symbol":
        kinds = [type(x) if type(x) in (int, float) else as_symbol(x).dtype for x in args]
        dtypes = ufunc.resolve_dtypes((*kinds, None))
        operands = [as_symbol(x, dtype) for x, dtype in zip(args, dtypes[:-1], strict=True)]
        value = getattr(ufunc, method)(*(x.value for x in operands))
        if (
            ufunc is np.maximum
            and value.dtype == np.float32
            and type(args[1]) is int
            and not args[1]
        ):
            return Symbol("relu", value, operands[0])
        return Symbol(ufunc.__name__, value, *operands)

    def __getitem__(self, index: Any) -> "Symbol":
        if isinstance(index, Symbol):
            return Symbol("take", self.value[index.value], self, index, axis=0)
        # Indexing an array of places shows where each entry of a row comes from.
        places = np.arange(self.value.size).reshape(self.shape)[index]
        wanted, flat = places.ravel(), self.reshape(1, self.value.size)
        if wanted.size and (np.diff(wanted) != 1).any():
            flat = Symbol("take", flat.value[:, wanted], flat, as_symbol(wanted), axis=1)
        elif wanted.size < self.value.size:
            start = int(wanted[0]) if wanted.size else 0
            flat = Symbol(
                "slice", flat.value[:, wanted], flat, start=start, end=start + wanted.size
            )
        return flat.reshape(*places.shape)

    def astype(self, dtype: Any, copy: bool = False) -> "Symbol":
        if self.dtype == dtype:
            return self
        value = self.value.astype(dtype)
        return as_symbol(value) if self.op == "constant" else Symbol("cast", value, self)

    def reshape(self, *shape: int) -> "Symbol":
        value = self.value.reshape(shape)
        source = self.operands[0] if self.op == "reshape" else self
        if value.shape == source.shape:
            return source
        return Symbol("reshape", value, source, shape=[-1, *value.shape[1:]])

    def transpose(self, *axes: int) -> "Symbol":
        value, source, order = self.value.transpose(axes), self, list(axes)
        if self.op == "transpose":
            source, order = self.operands[0], [self.options["axes"][axis] for axis in axes]
        return source if order == sorted(order) else Symbol("transpose", value, source, axes=order)

    def clip(self: Any, low: Any, high: Any) -> Any:
        return np.minimum(np.maximum(self, low), high)

    def argmax(self, axis: int, keepdims: bool = False) -> "Symbol":
        value = self.value.argmax(axis, keepdims=keepdims)
        return Symbol("argmax", value, self, axis=axis, keepdims=keepdims)

    def sum(self, axis: int) -> "Symbol":
        value = self.value.sum(axis)
        return Symbol("sum", value, self.astype(value.dtype), axis=axis)

    def all(self, axis: int) -> Any:
        return self.sum(axis) == self.shape[axis]


def as_symbol(x: Any, dtype: Any = None) -> Symbol:
    if isinstance(x, Symbol):
        return x if dtype is None else x.astype(dtype)
    return Symbol("constant", np.array(x, dtype, order="C"))


def _where(condition: Any, *branches: Any) -> Symbol:
    dtype = np.result_type(*(x.value if isinstance(x, Symbol) else x for x in branches))
    operands = [as_symbol(condition), *(as_symbol(x, dtype) for x in branches)]
    return Symbol("where", np.where(*(x.value for x in operands)), *operands)


def _concatenate(parts: Sequence[Any], axis: int, dtype: Any = None) -> Symbol:
    dtype = dtype or np.result_type(*(as_symbol(x).dtype for x in parts))
    operands = [x for x in (as_symbol(part, dtype) for part in parts) if x.value.size]
    if not operands:
        return as_symbol(parts[0], dtype)
    # A constant has one row, and gets the batch's rows from zeros shaped after an input.
    if any(x.op == "constant" for x in operands):
        given = next(x for x in in_order(map(as_symbol, parts)) if x.op == "input")
        zeros = (given.reshape(1, -1)[:, :1] > np.inf).astype(dtype)
        operands = [zeros + x if x.op == "constant" else x for x in operands]
    value = np.concatenate([x.value for x in operands], axis)
    return Symbol("concatenate", value, *operands, axis=axis) if operands[1:] else operands[0]


_FUNCTIONS: dict[Any, Callable[..., Any]] = {
    np.where: _where,
    np.concatenate: _concatenate,
    np.clip: Symbol.clip,
    np.round: np.rint,
    np.tile: lambda x, times: _concatenate([x] * times[1], axis=1),
}


@through.register
def _(x: Symbol, layer: Dense | Conv, weight: Array, bias: Array) -> Array:
    """A layer stays one operation, with its weights and channels laid out as both formats want."""
    value = layer(weight, bias, x.value)
    if isinstance(layer, Dense):
        y = Symbol("dense", value, x.reshape(1, -1), weight=weight.T, bias=bias)
        return activate(layer.activation, y)
    options = {"weight": weight.transpose(3, 2, 0, 1), "bias": bias, "stride": layer.stride}
    y = Symbol("conv", value.transpose(0, 3, 1, 2), x.transpose(0, 3, 1, 2), **options)
    return activate("relu", y).transpose(0, 2, 3, 1)


def in_order(results: Iterable[Symbol]) -> list[Symbol]:
    """All that the results depend on, each after its operands."""
    done: dict[int, Symbol] = {}
    waiting = list(results)
    while waiting:
        missing = [x for x in waiting[-1].operands if id(x) not in done]
        if missing:
            waiting += reversed(missing)
        else:
            done.setdefault(id(waiting[-1]), waiting[-1])
            waiting.pop()
    return list(done.values())
