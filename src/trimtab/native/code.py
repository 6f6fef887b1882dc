"""Writes the body of an LLVM function, in terms of short vectors."""

import struct
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any, TypeAlias

import numpy as np

from trimtab.native.values import DType

FLOAT, INT, UINT, BOOL = map(np.dtype, ("float32", "int32", "uint32", "bool"))
TYPES: dict[DType, str] = {FLOAT: "float", INT: "i32", UINT: "i32", BOOL: "i1"}
Index: TypeAlias = int | str  # a number, or the name of an i64


def type_of(dtype: DType, n: int, stored: bool = False) -> str:
    one = "i8" if stored and dtype == BOOL else TYPES[dtype]
    return one if n == 1 else f"<{n} x {one}>"


class Code:
    def __init__(self) -> None:
        self.entry: list[str] = []  # what is needed everywhere, such as variables
        self.lines: list[str] = []
        self.declarations: set[str] = set()
        self._count = 0

    def text(self) -> str:
        return "\n".join([*self.entry, *self.lines, "ret void"])

    def name(self, prefix: str = "%v") -> str:
        self._count += 1
        return f"{prefix}{self._count}"

    def do(self, *lines: str) -> None:
        self.lines += lines

    def let(self, instruction: str) -> str:
        name = self.name()
        self.lines.append(f"{name} = {instruction}")
        return name

    def variable(self, kind: str) -> str:
        name = self.name()
        self.entry.append(f"{name} = alloca {kind}")
        return name

    def counting(self, count: int, step: int = 1, unrolled: bool = False) -> Iterator[Index]:
        """What is written for each index that this gives is the body of a loop."""
        if unrolled or count <= 1:
            yield from range(0, count * step, step)
            return
        top, bottom, done = (self.name("loop") for _ in range(3))
        before, index, following = self.name("before"), self.name(), self.name()
        self.do(f"br label %{before}", f"{before}:", f"br label %{top}", f"{top}:")
        self.do(f"{index} = phi i64 [0, %{before}], [{following}, %{bottom}]")
        yield index
        self.do(f"br label %{bottom}", f"{bottom}:", f"{following} = add nsw i64 {index}, {step}")
        again = self.let(f"icmp ne i64 {following}, {count * step}")
        self.do(f"br i1 {again}, label %{top}, label %{done}", f"{done}:")

    def only_if(self, condition: str) -> Iterator[None]:
        then, done = self.name("then"), self.name("done")
        self.do(f"br i1 {condition}, label %{then}, label %{done}", f"{then}:")
        yield
        self.do(f"br label %{done}", f"{done}:")

    def offset(self, pointer: str, dtype: DType, *moves: tuple[Index, int]) -> str:
        """A pointer that lies further on by each index times its stride."""
        fixed = sum(index * stride for index, stride in moves if isinstance(index, int))
        counts: list[Index] = [
            self.let(f"mul nsw i64 {index}, {stride}")
            for index, stride in moves
            if isinstance(index, str) and stride
        ]
        for count in [*counts, fixed] if fixed else counts:
            kind = type_of(dtype, 1, stored=True)
            pointer = self.let(f"getelementptr {kind}, ptr {pointer}, i64 {count}")
        return pointer

    def constant(self, value: Any, dtype: DType, n: int) -> "Lanes":
        if dtype == FLOAT:  # LLVM spells a float by the bits of the same double
            one = "0x" + struct.pack(">d", float(np.float32(value))).hex()
        else:
            one = str(int(value))
        spelled = one if n == 1 else f"splat ({TYPES[dtype]} {one})"
        return Lanes(self, spelled, dtype, n, bool(value == value))

    def load(self, pointer: str, dtype: DType, n: int = 1, stride: int = 1) -> "Lanes":
        if n > 1 and stride != 1:
            kind, whole = type_of(dtype, n), "poison"
            for lane in range(n if stride else 1):
                one = self.load(self.offset(pointer, dtype, (lane, stride)), dtype)
                whole = self.let(f"insertelement {kind} {whole}, {one}, i64 {lane}")
            lanes = Lanes(self, whole, dtype, n)
            return lanes if stride else lanes.shuffled([0] * n)
        kind = type_of(dtype, n, stored=True)
        loaded = self.let(f"load {kind}, ptr {pointer}, align {dtype.itemsize}")
        if dtype == BOOL:
            loaded = self.let(f"icmp ne {kind} {loaded}, zeroinitializer")
        return Lanes(self, loaded, dtype, n)

    def store(self, pointer: str, x: "Lanes", stride: int = 1) -> None:
        if x.n > 1 and stride != 1:
            for lane in range(x.n):
                self.store(self.offset(pointer, x.dtype, (lane, stride)), x.shuffled([lane]))
            return
        kind = type_of(x.dtype, x.n, stored=True)
        name = self.let(f"zext {x} to {kind}") if x.dtype == BOOL else x.name
        self.do(f"store {kind} {name}, ptr {pointer}, align {x.dtype.itemsize}")


@dataclass(frozen=True)
class Lanes:
    """`n` numbers in registers. Python's operators write the instructions that they stand for."""

    code: Code
    name: str
    dtype: DType
    n: int
    is_number: bool = False  # known not to be NaN

    def __str__(self) -> str:
        return f"{type_of(self.dtype, self.n)} {self.name}"

    def _new(self, instruction: str, dtype: DType | None = None, n: int = 0) -> "Lanes":
        dtype = self.dtype if dtype is None else dtype
        return Lanes(self.code, self.code.let(instruction), dtype, n or self.n)

    def like(self, other: Any) -> "Lanes":
        if isinstance(other, Lanes):
            return other
        return self.code.constant(other, self.dtype, self.n)

    def pick(self, floating: str, signed: str, unsigned: str = "") -> str:
        return {FLOAT: floating, INT: signed}.get(self.dtype, unsigned or signed)

    def binary(self, instruction: str, other: Any) -> "Lanes":
        return self._new(f"{instruction} {self}, {self.like(other).name}")

    def compared(self, relation: str, other: Any) -> "Lanes":
        floating = "fcmp une" if relation == "ne" else f"fcmp o{relation}"
        signs = ("", "") if relation in ("eq", "ne") else ("s", "u")
        instruction = self.pick(floating, *(f"icmp {sign}{relation}" for sign in signs))
        return self._new(f"{instruction} {self}, {self.like(other).name}", BOOL)

    def cast(self, instruction: str, dtype: DType) -> "Lanes":
        return self._new(f"{instruction} {self} to {type_of(dtype, self.n)}", dtype)

    def intrinsic(self, name: str, *others: "Lanes", dtype: DType | None = None) -> "Lanes":
        """One of LLVM's own functions. It is named after its types, the result's first."""
        dtypes = [self.dtype] if dtype is None else [dtype, self.dtype]
        vector = f"v{self.n}" if self.n > 1 else ""
        name += "".join(f".{vector}{'f32' if each == FLOAT else TYPES[each]}" for each in dtypes)
        function, args = f"{type_of(dtypes[0], self.n)} @llvm.{name}", [self, *others]
        kinds = ", ".join(type_of(x.dtype, x.n) for x in args)
        self.code.declarations.add(f"declare {function}({kinds})")
        return self._new(f"call {function}({', '.join(map(str, args))})", dtypes[0])

    def shuffled(self, lanes: Sequence[int], other: Any = None) -> "Lanes":
        """The lanes with these numbers. Those of `other` follow this one's."""
        if len(lanes) == 1:
            return self._new(f"extractelement {self}, i64 {lanes[0]}", n=1)
        if self.n == 1:
            one = self.like(0 if other is None else other)
            pair = self.code.let(f"insertelement <2 x {TYPES[self.dtype]}> poison, {self}, i64 0")
            kind = type_of(self.dtype, 2)
            return self._new(f"insertelement {kind} {pair}, {one}, i64 1", n=2).shuffled(lanes)
        second = self if other is None else self.like(other)
        picks = f"<{len(lanes)} x i32> <{', '.join(f'i32 {lane}' for lane in lanes)}>"
        return self._new(f"shufflevector {self}, {second}, {picks}", n=len(lanes))

    def where(self, condition: "Lanes", otherwise: Any) -> "Lanes":
        return self._new(f"select {condition}, {self}, {self.like(otherwise)}")

    def __add__(self, other: Any) -> "Lanes":
        return self.binary(self.pick("fadd contract", "add"), other)

    def __sub__(self, other: Any) -> "Lanes":
        return self.binary(self.pick("fsub contract", "sub"), other)

    def __mul__(self, other: Any) -> "Lanes":
        return self.binary(self.pick("fmul contract", "mul"), other)

    def __truediv__(self, other: Any) -> "Lanes":
        return self.binary("fdiv", other)

    def __neg__(self) -> "Lanes":
        return self._new(f"fneg {self}") if self.dtype == FLOAT else self.like(0) - self

    def __and__(self, other: Any) -> "Lanes":
        return self.binary("and", other)

    def __or__(self, other: Any) -> "Lanes":
        return self.binary("or", other)

    def __xor__(self, other: Any) -> "Lanes":
        return self.binary("xor", other)

    def __lshift__(self, other: Any) -> "Lanes":
        return self.binary("shl", other)

    def __rshift__(self, other: Any) -> "Lanes":
        return self.binary(self.pick("", "ashr", "lshr"), other)

    def __lt__(self, other: Any) -> "Lanes":
        return self.compared("lt", other)

    def __gt__(self, other: Any) -> "Lanes":
        return self.compared("gt", other)
