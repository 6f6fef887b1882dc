"""The loops that work a formula out: entry by entry, as a reduction, or around a matrix product."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from itertools import accumulate
from itertools import product as pairs
from math import prod
from typing import Any

import numpy as np

from trimtab.native.arithmetic import CONVERSIONS, OPERATIONS, neutral
from trimtab.native.code import FLOAT, Code, Index, Lanes, type_of
from trimtab.native.steps import Call
from trimtab.native.values import LANES, Buffer, Formula, Value, View, moved, products_in

Place = dict[int, Index]  # an index for each axis
SMALL = 32  # up to this many entries are written out one by one, and stay in registers
_EXTRA_CYCLES = {"sin": 300, "cos": 300, "rem": 100, "div": 4, "sqrt": 5}
_EXTRA_CYCLES |= dict.fromkeys(["exp", "expm1", "tanh", "log", "log1p"], 8)


class _Kernel(Code):
    """A function with one pointer for each view that it touches, and the target's first."""

    def __init__(self, target: View) -> None:
        super().__init__()
        self.target, self._pointers = target, {target: "%p0"}

    def address(self, view: View, place: Place) -> str:
        pointer = self._pointers.setdefault(view, f"%p{len(self._pointers)}")
        moves = [(index, view.strides[axis]) for axis, index in place.items()]
        return self.offset(pointer, view.dtype, *moves)

    def read(self, view: View, place: Place, axis: int | None, n: int) -> Lanes:
        if not isinstance(view.source, Buffer):
            return self.constant(np.frombuffer(view.source, view.dtype)[0], view.dtype, n)
        stride = 0 if axis is None else view.strides[axis]
        return self.load(self.address(view, place), view.dtype, n, stride)

    def write(self, place: Place, axis: int, x: Lanes) -> None:
        self.store(self.address(self.target, place), x, self.target.strides[axis])

    def evaluate(self, value: Value, place: Place, axis: int, n: int, tile: Any = None) -> Lanes:
        """`n` entries along an axis. `tile` holds those of the product within it."""
        done: dict[Value, Lanes] = {x: self.read(x, place, axis, n) for x in value.leaves}
        for part in value.parts if isinstance(value, Formula) else ():
            if part.op == "product":
                done[part] = tile
            else:
                told = [part.dtype] if part.op in CONVERSIONS else []
                done[part] = OPERATIONS[part.op](*(done[x] for x in part.operands), *told)
        return done[value]

    def call(self, cycles: float, inline: bool = False) -> Call:
        return Call(self.text(), self.declarations, list(self._pointers), cycles, inline)


def _cycles(value: Value, target: View, axis: int) -> float:
    """Roughly, for each entry, if vectors run along this axis."""
    n, parts = min(LANES, value.shape[axis]), value.parts if isinstance(value, Formula) else []
    memory = sum(1 if view.strides[axis] in (0, 1) else n for view in (*value.leaves, target))
    return (1 + memory / 2 + sum(0.4 + _EXTRA_CYCLES.get(part.op, 0) for part in parts)) / n


def _merged(target: View, value: Value, reduced: Sequence[int]) -> tuple[View, Value, int]:
    """Both with as few axes as can be, and the number of the kept ones, which come first."""
    views, shape = [target, *value.leaves], value.shape
    groups: list[list[int]] = []
    for axis in sorted(
        (axis for axis, n in enumerate(shape) if n > 1),
        key=lambda a: (a in reduced, *(-abs(view.strides[a]) for view in views)),
    ):
        outer = groups[-1][-1] if groups else None
        if outer is not None and all(
            v.strides[outer] == v.strides[axis] * shape[axis] for v in views
        ):
            groups[-1].append(axis)
        else:
            groups.append([axis])

    def merge(view: View) -> View:
        sizes = tuple(prod(shape[axis] for axis in group) for group in groups)
        strides = tuple(view.strides[group[-1]] for group in groups)
        return replace(view, shape=sizes or (1,), strides=strides or (0,))

    flat = moved(value, merge)
    assert flat is not None
    return merge(target), flat, sum(g[0] not in reduced for g in groups) if groups else 1


def mapping(
    target: View, value: Value, registers: int, op: str = "", reduced: Sequence[int] = ()
) -> Call:
    """Writes `value`, or its reduction by `op`, for which `target` has strides of 0."""
    target, value, n_kept = _merged(target, value, reduced)
    shape, axes = value.shape, range(len(value.shape))
    is_copy = isinstance(value, View) and n_kept == len(shape) == 2 and min(shape) >= LANES
    if is_copy and isinstance(value, View) and value.strides[0] == target.strides[1] == 1:
        return _transposition(target, value, registers // 2)
    along = min(reversed(axes), key=lambda axis: _cycles(value, target, axis))
    lanes = LANES
    if n_kept < len(shape):  # several sums at once, since each must wait for its last addition
        is_dense = all(view.strides[along] in (0, 1) for view in (target, *value.leaves))
        lanes *= 4 if is_dense and (shape[along] % (4 * LANES) == 0 or shape[along] > 512) else 1
        lanes = min(lanes, 1 << (shape[along] - 1).bit_length())
    code, is_small = _Kernel(target), prod(shape) <= SMALL

    def places(remaining: Sequence[int], place: Place, n: int) -> Iterator[tuple[Place, int]]:
        if not remaining:
            yield place, n
            return
        axis, step = remaining[0], lanes if remaining[0] == along else 1
        whole, rest = divmod(shape[axis], step)
        for index in code.counting(whole, step, is_small):
            yield from places(remaining[1:], place | {axis: index}, step if axis == along else n)
        if rest:
            yield from places(remaining[1:], place | {axis: whole * step}, rest)

    for place, n in places(axes[:n_kept], {}, 1):
        if n_kept == len(shape):
            code.write(place, along, code.evaluate(value, place, along, n))
            continue
        width, start = n if along < n_kept else lanes, neutral(op, value.dtype)
        running = code.variable(type_of(value.dtype, width, stored=True))
        code.store(running, code.constant(start, value.dtype, width))
        for inner, m in places(axes[n_kept:], place, n):
            term = code.evaluate(value, inner, along, m)
            if m < width:
                term = term.shuffled([min(lane, m) for lane in range(width)], start)
            code.store(running, OPERATIONS[op](code.load(running, value.dtype, width), term))
        total = code.load(running, value.dtype, width)
        while total.n > n:
            halves = range(total.n // 2), range(total.n // 2, total.n)
            total = OPERATIONS[op](*map(total.shuffled, halves))
        code.write(place, along, total)
    return code.call(prod(shape) * _cycles(value, target, along), is_small)


def _tiles(code: Code, length: int, size: int) -> Iterator[Index]:
    """The last one is moved back to fit, and so does some work again."""
    for start in code.counting(-(-length // size), size):
        if length % size:
            fits = code.let(f"icmp slt i64 {start}, {length - size}")
            start = code.let(f"select i1 {fits}, i64 {start}, i64 {length - size}")
        yield start


def _transposition(target: View, source: View, side: int) -> Call:
    code, half, dtype = _Kernel(target), side // 2, source.dtype
    zips = [[k + i // 2 + i % 2 * side for i in range(side)] for k in (0, half)]
    for row in _tiles(code, target.shape[0], side):
        for column in _tiles(code, target.shape[1], side):
            corners = [code.address(view, {0: row, 1: column}) for view in (source, target)]
            starts = (code.offset(corners[0], dtype, (i, source.strides[1])) for i in range(side))
            lines = [code.load(start, dtype, side) for start in starts]
            for _ in range(side.bit_length() - 1):
                lines = [lines[i].shuffled(z, lines[i + half]) for i in range(half) for z in zips]
            for i, line in enumerate(lines):
                code.store(code.offset(corners[1], dtype, (i, target.strides[0])), line)
    return code.call(prod(target.shape) / 6)


def multiplication(target: View, value: Formula, registers: int) -> Call:
    """Writes a formula with one product in it, a tile of sums in registers at a time.

    The rows of the right factor must lie in one piece each. `target` must not be read.
    """
    left, right = products_in(value)[0].operands
    assert isinstance(left, View) and isinstance(right, View)
    (m, depth), n, size = left.shape, right.shape[1], registers // 2

    def cycles(tile: tuple[int, int]) -> float:
        """Two multiplications or loads start in a cycle, and each sum waits four for the last."""
        rows, vectors = tile
        each = max(rows * vectors / 2, (rows + vectors) * 0.8, 4) + 0.5
        return -(-m // rows) * -(-n // (vectors * size)) * each

    tiles = pairs(range(1, min(m, 8) + 1), range(1, min(n // size, 8) + 1))
    best = min((t for t in tiles if (t[0] + 1) * t[1] + 2 <= registers), key=cycles)
    # LLVM only handles vectors well whose length is a power of two.
    widths = [size << bit for bit in range(4) if best[1] >> bit & 1]
    code, pieces = _Kernel(target), dict(zip(accumulate([0, *widths]), widths, strict=False))
    sums = {
        (row, piece): code.variable(type_of(FLOAT, width))
        for row in range(best[0])
        for piece, width in pieces.items()
    }
    for first_column in _tiles(code, n, sum(widths)):
        for first_row in _tiles(code, m, best[0]):
            rows = [code.let(f"add nsw i64 {first_row}, {row}") for row in range(best[0])]
            columns = {piece: code.let(f"add nsw i64 {first_column}, {piece}") for piece in pieces}
            for (_, piece), total in sums.items():
                code.store(total, code.constant(-0.0, FLOAT, pieces[piece]))
            for k in code.counting(depth):
                lines = {x: code.read(right, {0: k, 1: columns[x]}, 1, pieces[x]) for x in pieces}
                for (row, piece), total in sums.items():
                    factor = code.read(left, {0: rows[row], 1: k}, None, pieces[piece])
                    before = code.load(total, FLOAT, factor.n)
                    code.store(total, factor.intrinsic("fma", lines[piece], before))
            for (row, piece), total in sums.items():
                place: Place = {0: rows[row], 1: columns[piece]}
                tile = code.load(total, FLOAT, pieces[piece])
                code.write(place, 1, code.evaluate(value, place, 1, tile.n, tile))
    return code.call(depth * cycles(best) + m * n * _cycles(value, target, 1))
