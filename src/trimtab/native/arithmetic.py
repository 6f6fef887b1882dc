"""What each of JAX's entry-by-entry primitives does to vectors, edge cases as in XLA."""

import operator
from collections.abc import Callable, Sequence
from functools import partial, reduce
from math import factorial, inf, log, nan
from typing import Any

from trimtab.native.code import BOOL, FLOAT, INT, UINT, Lanes
from trimtab.native.values import DType

_LOG2_HEAD = 0.693359375  # so short that its product with an exponent is exact
_ROUNDER = 1.5 * 2**23  # adding it leaves the nearest whole number in a float's lowest bits
_ROOT_HALF_BITS = 0x3F3504F3


def _extreme(relation: str, a: Lanes, other: Any) -> Lanes:
    """A NaN on either side comes through, so that divergence is seen."""
    b = a.like(other)
    if b.is_number:
        a, b = b, a
    wins = a.compared(relation, b)
    return a.where(wins if a.is_number or a.dtype != FLOAT else wins | a.compared("ne", a), b)


maximum, minimum = partial(_extreme, "gt"), partial(_extreme, "lt")


def _polynomial(x: Lanes, coefficients: Sequence[float]) -> Lanes:
    return reduce(lambda total, c: total * x + c, coefficients[-2::-1], x.like(coefficients[-1]))


def _exp_parts(x: Lanes) -> tuple[Lanes, Lanes]:
    """A power of two and a small number, such that `exp(x) = power * (1 + small)`."""
    rounded = x * (1 / log(2)) + _ROUNDER
    exponent = rounded - _ROUNDER
    rest = x - exponent * _LOG2_HEAD - exponent * (log(2) - _LOG2_HEAD)
    power = ((rounded.cast("bitcast", INT) + 127) << 23).cast("bitcast", FLOAT)
    return power, rest * _polynomial(rest, [1 / factorial(k) for k in range(1, 8)])


def _exp(x: Lanes) -> Lanes:
    power, small = _exp_parts(minimum(maximum(x, -88), 89))  # to 0 and to infinity
    return power * (small + 1)


def _expm1_within(x: Lanes, bound: float) -> Lanes:
    power, small = _exp_parts(minimum(maximum(x, -bound), bound))
    return power * small + (power - 1)


def _tanh(x: Lanes) -> Lanes:
    grown = _expm1_within(x + x, 20)
    return grown / (grown + 2)


def _log(x: Lanes) -> Lanes:
    bits = x.cast("bitcast", INT)
    exponent = (bits - _ROOT_HALF_BITS) >> 23
    near_one = (bits - (exponent << 23)).cast("bitcast", FLOAT)
    s = (near_one - 1) / (near_one + 1)
    usual = s * _polynomial(s * s, [2 / k for k in (1, 3, 5, 7, 9)])
    usual += exponent.cast("sitofp", FLOAT) * log(2)
    unusual = x.like(-inf).where(x.compared("eq", 0), x.where(x > 0, nan))
    return usual.where((x > 0) & (x < inf), unusual)


def _log1p(x: Lanes) -> Lanes:
    total = x + 1  # the ratio below makes up for its rounding
    return x.where(total.compared("eq", 1) | x.compared("eq", inf), _log(total) * (x / (total - 1)))


def _divided(remainder: bool, a: Lanes, b: Lanes) -> Lanes:
    if a.dtype == FLOAT:
        return a.binary("frem" if remainder else "fdiv", b)
    by_zero = b.compared("eq", 0)  # the processor would trap, as on an overflow
    traps = by_zero
    if a.dtype == INT:
        traps |= b.compared("eq", -1) & a.compared("eq", -(2**31))
    instruction = a.pick("", "s", "u") + ("rem" if remainder else "div")
    result = a.binary(instruction, b.like(1).where(traps, b))
    return (a if remainder else a.like(-1)).where(by_zero, result)


def _shifted(instruction: str, x: Lanes, by: Lanes) -> Lanes:
    return x.binary(instruction, by & 31).where((by & ~31).compared("eq", 0), 0)


def _converted(x: Lanes, dtype: DType) -> Lanes:
    if dtype == x.dtype:
        return x
    if dtype == BOOL:
        return x.compared("ne", 0)
    if dtype == FLOAT:
        return x.cast(x.pick("", "sitofp", "uitofp"), dtype)
    if x.dtype == FLOAT:
        return x.intrinsic("fptoui.sat" if dtype == UINT else "fptosi.sat", dtype=dtype)
    return x.cast("zext" if x.dtype == BOOL else "bitcast", dtype)


def _selected(which: Lanes, *cases: Lanes) -> Lanes:
    chosen = cases[0]
    for number, case in enumerate(cases[1:], 1):
        chosen = case.where(which if which.dtype == BOOL else which.compared("ge", number), chosen)
    return chosen


def _threefry(half: int, key0: Lanes, key1: Lanes, a: Lanes, b: Lanes) -> Lanes:
    """Threefry-2x32 with 20 rounds (Salmon et al. 2011), which is JAX's generator."""
    keys = key0, key1, key0 ^ key1 ^ 0x1BD11BDA
    a, b = a + key0, b + key1
    for block in range(1, 6):
        for turn in (13, 15, 26, 6) if block % 2 else (17, 29, 16, 24):
            a += b
            b = (b << turn | b >> 32 - turn) ^ a
        a, b = a + keys[block % 3], b + keys[(block + 1) % 3] + block
    return b if half else a


def _abs(x: Lanes) -> Lanes:
    return x.intrinsic("fabs") if x.dtype == FLOAT else (-x).where(x < 0, x)


def _intrinsic(name: str) -> Callable[..., Lanes]:
    """Of floats, though an exponent may be given as an integer."""
    return lambda x, *others: x.intrinsic(name, *(_converted(y, FLOAT) for y in others))


def _comparison(relation: str) -> Callable[..., Lanes]:
    return lambda a, b: a.compared(relation, b)


CONVERSIONS: dict[str, Callable[..., Lanes]] = {  # these are told the result's type too
    "convert_element_type": _converted,
    "bitcast_convert_type": lambda x, dtype: x.cast("bitcast", dtype),
}
OPERATIONS: dict[str, Callable[..., Lanes]] = {
    **CONVERSIONS,
    **{name: getattr(operator, f"__{name}__") for name in "add sub mul neg and or xor".split()},  # noqa: SIM905
    **{name: _comparison(name) for name in ("eq", "ne", "lt", "le", "gt", "ge")},
    **{name: _intrinsic(name) for name in ("sqrt", "sin", "cos", "pow", "floor", "ceil", "round")},
    "round_even": _intrinsic("roundeven"),
    "add_any": operator.add,
    "div": partial(_divided, False),
    "rem": partial(_divided, True),
    "not": lambda x: x ^ (1 if x.dtype == BOOL else -1),
    "max": maximum,
    "min": minimum,
    "clamp": lambda low, x, high: minimum(maximum(x, low), high),
    "abs": _abs,
    "sign": lambda x: x.like(1).where(x > 0, x.like(-1).where(x < 0, x)),
    "is_finite": lambda x: _abs(x) < inf,
    "square": lambda x: x * x,
    "one_minus_square": lambda x: (x + 1) * (x.like(1) - x),
    "exp": _exp,
    "expm1": lambda x: x.like(inf).where(x > 88, _expm1_within(x, 88)),
    "tanh": _tanh,
    "logistic": lambda x: x.like(1) / (_exp(-x) + 1),
    "log": _log,
    "log1p": _log1p,
    "shift_left": partial(_shifted, "shl"),
    "shift_right_logical": partial(_shifted, "lshr"),
    "select_n": _selected,
    "threefry0": partial(_threefry, 0),
    "threefry1": partial(_threefry, 1),
}


def neutral(op: str, dtype: DType) -> Any:
    """What a reduction starts from."""
    low, high = {FLOAT: (-inf, inf), INT: (-(2**31), 2**31 - 1), BOOL: (0, 1)}.get(dtype, (0, -1))
    return {"mul": 1, "max": low, "min": high, "and": 1 if dtype == BOOL else -1}.get(op, 0)
