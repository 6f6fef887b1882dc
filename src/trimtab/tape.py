"""Records array code once, and replays it on fixed NumPy buffers.

On arrays of a few numbers, nearly all of NumPy's time goes to allocating, broadcasting and the
Python around each call. A replay has none of those, so the same code that JAX compiles also
acts in a few microseconds, in a process that never imports JAX.
"""

from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np
from numpy._core.umath import clip as _clip  # type: ignore[attr-defined]
from numpy.lib.mixins import NDArrayOperatorsMixin

_SMALL = 4096  # up to this many numbers, an operand is spread over the batch as well as the row
_FEW = 16


class Tape:
    """Operations that depend on its inputs. Those on `slower` tapes' inputs alone go there."""

    def __init__(self, slower: "Tape | None" = None) -> None:
        self.rank: int = slower.rank + 1 if slower else 0
        self.operations: list[Callable[[], Any]] = []

    def input(self, buffer: Any) -> Any:
        """A stand-in for a buffer, whose contents may change between replays."""
        return None if buffer is None else Taped(buffer, self)

    def replay(self) -> None:
        for operation in self.operations:
            operation()


class Taped(NDArrayOperatorsMixin):
    """An array on a tape. `value` is the buffer that each replay fills."""

    def __init__(self, value: Any, tape: Tape) -> None:
        self.value, self.tape = value, tape

    def __len__(self) -> int:
        return len(self.value)

    def __bool__(self) -> bool:
        raise TypeError("Taped code cannot branch on an array's contents.")

    def __array_namespace__(self) -> Any:
        return np

    def __getitem__(self, index: Any) -> Any:
        return record(np.ndarray.__getitem__, self, index)

    def __getattr__(self, name: str) -> Any:
        if name in ("shape", "ndim", "size", "dtype"):
            return getattr(self.value, name)
        if name == "T":
            return self.transpose()
        if name.startswith("_"):
            raise AttributeError(name)
        return partial(record, getattr(np.ndarray, name), self)

    def clip(self, low: Any, high: Any) -> Any:
        return _clip(self, low, high)

    def __array_function__(self, function: Any, types: Any, args: Any, options: Any) -> Any:
        return record(function, *args, **options)

    def __array_ufunc__(self, ufunc: Any, method: str, *args: Any, **options: Any) -> Any:
        options.pop("out", None)  # `a += b` gets a buffer of its own, which comes to the same
        if method != "__call__" or options:
            return record(getattr(ufunc, method), *args, **options)
        tape, values = _fastest_tape(args), _values(args)
        result = np.asarray(ufunc(*values), order="C")
        if ufunc is np.vecmat and len(result) == 1:
            operation = partial(values[0][0].dot, values[1], result[0])
        else:
            if ufunc.signature is None:
                dtypes = ufunc.resolve_dtypes((*map(_dtype, values), None))
                pairs = zip(args, dtypes[:-1], strict=True)
                values = [_spread(*pair, result.shape, tape) for pair in pairs]
            # A keyword doubles the cost of a call, but these two insist on it.
            by_name = ufunc in (np.maximum, np.minimum)
            operation = (
                partial(ufunc, *values, out=result) if by_name else partial(ufunc, *values, result)
            )
        tape.operations.append(operation)
        return Taped(result, tape)


def record(function: Callable[..., Any], *args: Any, **options: Any) -> Any:
    """Call any function of arrays. If some are taped, a replay calls it again."""
    tapes, values = _tapes(args), _values(args)
    result = function(*values, **options)
    if not tapes:
        return result
    tape = _fastest_tape(args)
    result = np.asarray(result)
    if not np.may_share_memory(result, values[0] if isinstance(values[0], np.ndarray) else 0):
        result = np.array(result, order="C")
        tape.operations += _refilling(result, function, values, options)
    return Taped(result, tape)


def _refilling(result: Any, function: Any, values: Any, options: Any) -> list[Callable[[], Any]]:
    """Operations that fill `result` again. The usual ones write straight into it."""
    if function in (np.ndarray.astype, np.ndarray.reshape):
        return _copying(result.reshape(values[0].shape), values[0])
    if function is np.ndarray.argmax:
        return [partial(function, *values, out=result, **options)]
    if function is np.concatenate and options.get("axis") == 1:
        parts = values[0]
        places = np.split(result, np.cumsum([part.shape[1] for part in parts])[:-1], axis=1)
        pairs = zip(places, parts, strict=True)
        return [partial(place.__setitem__, ..., part) for place, part in pairs if part.size]
    if function is np.ndarray.__getitem__ and _picks_columns(*values):
        return [partial(values[0].take, values[1][1], 1, result, "wrap")]
    again = partial(function, *values, **options)
    return [lambda: result.__setitem__(..., again())]


def _copying(target: Any, source: Any) -> list[Callable[[], Any]]:
    """NumPy's inner loop runs along the last axes. A few scattered channels go one at a time."""
    if source.size > _SMALL:
        n_short = np.sum(np.cumprod(source.shape[::-1]) <= _FEW)
        pixel = source[(*[0] * (source.ndim - n_short), ...)]
        if not pixel.flags.c_contiguous:
            planes = [(..., *channel) for channel in np.ndindex(pixel.shape)]
            return [partial(target.__setitem__, plane, source[plane]) for plane in planes]
    return [partial(target.__setitem__, ..., source)]


def _picks_columns(array: Any, index: Any) -> bool:
    if array.ndim != 2 or type(index) is not tuple or len(index) != 2:
        return False
    rows, columns = index
    every_row = rows is ... or (type(rows) is slice and rows == slice(None))
    return every_row and isinstance(columns, np.ndarray) and columns.dtype.kind == "i"


def _tapes(args: Any) -> list[Tape]:
    if isinstance(args, list | tuple):
        return [tape for arg in args for tape in _tapes(arg)]
    return [args.tape] if isinstance(args, Taped) else []


def _fastest_tape(args: Any) -> Tape:
    return max(_tapes(args), key=lambda tape: tape.rank)


def _values(args: Any) -> Any:
    if type(args) in (list, tuple):
        return type(args)(map(_values, args))
    return args.value if isinstance(args, Taped) else args


def _dtype(value: Any) -> Any:
    return type(value) if type(value) in (int, float) else np.asarray(value).dtype


def _spread(arg: Any, dtype: Any, shape: tuple[int, ...], tape: Tape) -> Any:
    """An operand in the shape of the result or its rows, if that can be done off this tape."""
    value = _values(arg)
    if np.size(value) == np.prod(shape) and isinstance(value, np.ndarray):
        view = value.reshape(shape)
        if isinstance(arg, Taped) and np.may_share_memory(view, value):
            return view
    if isinstance(arg, Taped) and arg.tape is tape:
        return value
    if np.prod(shape) > _SMALL:
        shape = np.broadcast_shapes(np.shape(value), shape[1:])
    spread = np.empty(shape, dtype)
    spread[...] = value
    if isinstance(arg, Taped):
        arg.tape.operations.append(partial(np.copyto, spread, value))
    return spread
