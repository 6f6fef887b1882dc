"""Writes a program's steps as an LLVM module.

Its `run` takes a table of pointers: the arena, the mailbox, and then each array in its slot.
"""

from collections import Counter
from collections.abc import Sequence
from importlib.resources import files

import numpy as np

from trimtab.native import memory
from trimtab.native.code import BOOL, Code
from trimtab.native.kernels import SMALL
from trimtab.native.steps import Call, Fork, Repeat, Step, Stretch, Switch, While
from trimtab.native.values import Buffer, View

FIRST_SLOT = 2
_RUNTIME = files(__package__).joinpath("runtime.ll").read_text()


class Module:
    def __init__(self, block: list[Step]) -> None:
        self._kernels: dict[str, str] = {}
        self._definitions: list[str] = []
        self._declarations: set[str] = set()
        self._functions: list[_Function] = []
        self.forks = False
        self.function(block)  # the first is the entry: see runtime.ll
        users = Counter(buffer for function in self._functions for buffer in function.buffers)
        # LLVM keeps what is small, and known to one function alone, in registers.
        wanted = {
            x for x, n in users.items() if x.slot is None and (n > 1 or x.n_bytes > 4 * SMALL)
        }
        self._places = memory.places(block, wanted)
        self.arena_bytes = max((end for _, end in self._places.values()), default=0)

    def text(self) -> str:
        functions = [function.definition(self._places) for function in self._functions]
        return "\n".join([_RUNTIME, *sorted(self._declarations), *self._definitions, *functions])

    def function(self, block: Sequence[Step] = ()) -> "_Function":
        function = _Function(self, f"@f{len(self._functions)}")
        self._functions.append(function)
        function.block(block)
        return function

    def kernel(self, call: Call) -> str:
        """Its name. Kernels that differ only in their pointers are compiled once."""
        if call.body not in self._kernels:
            name = self._kernels[call.body] = f"@k{len(self._kernels)}"
            pointers = ", ".join(f"ptr %p{i}" for i in range(len(call.views)))
            manner = "alwaysinline" if call.inline else "noinline"
            head = f"define internal void {name}({pointers}) {manner} nounwind"
            self._definitions.append(f"{head} {{\n{call.body}\n}}")
            self._declarations |= call.declarations
        return self._kernels[call.body]


class _Function(Code):
    def __init__(self, module: Module, symbol: str) -> None:
        super().__init__()
        self._module, self.symbol = module, symbol
        self.buffers: dict[Buffer, str] = {}

    def definition(self, places: dict[Buffer, memory.Span]) -> str:
        def slot(name: str, number: int) -> str:
            place = f"{name}.slot = getelementptr ptr, ptr %table, i64 {number}"
            return f"{place}\n{name} = load ptr, ptr {name}.slot"

        lines = [slot("%arena", 0), slot("%mail", 1)]
        for buffer, name in self.buffers.items():
            if buffer.slot is not None:
                lines.append(slot(name, FIRST_SLOT + buffer.slot))
            elif buffer in places:
                lines.append(f"{name} = getelementptr i8, ptr %arena, i64 {places[buffer][0]}")
            else:
                lines.append(f"{name} = alloca [{buffer.n_bytes} x i8], align 4")
        head = f"define internal void {self.symbol}(ptr %table) noinline nounwind {{"
        return "\n".join([head, *lines, self.text(), "}"])

    def _pointer(self, view: View) -> str:
        assert isinstance(view.source, Buffer)
        start = self.buffers.setdefault(view.source, f"%b{len(self.buffers)}")
        moves = [(self._index(by, most), stride) for by, most, stride in view.shifts]
        return self.offset(start, view.dtype, (view.offset, 1), *moves)

    def _index(self, view: View, most: int) -> int | str:
        if not isinstance(view.source, Buffer):
            return min(max(int(np.frombuffer(view.source, view.dtype)[0]), 0), most)
        index = self.load(self._pointer(view), view.dtype)
        index = index.where(index > 0, 0)
        return self.let(f"zext {index.where(index < most, most)} to i64")

    def block(self, steps: Sequence[Step]) -> None:
        for step in steps:
            match step:
                case Call():
                    pointers = ", ".join(f"ptr {self._pointer(view)}" for view in step.views)
                    self.do(f"call void {self._module.kernel(step)}({pointers})")
                case Repeat(blocks=[body], control=View() as counter):
                    for index in self.counting(step.count):
                        number = self.let(f"trunc i64 {index} to i32")
                        self.do(f"store i32 {number}, ptr {self._pointer(counter)}")
                        self.block(body)
                case While(blocks=[test, body], control=View() as flag):
                    top = self.name("while")
                    self.do(f"br label %{top}", f"{top}:")
                    self.block(test)
                    for _ in self.only_if(self.load(self._pointer(flag), BOOL).name):
                        self.block(body)
                        self.do(f"br label %{top}", f"{self.name('unreached')}:")
                case Switch(control=View() as which):
                    index = self._index(which, len(step.blocks) - 1)
                    for case, branch in enumerate(step.blocks):
                        for _ in self.only_if(self.let(f"icmp eq i64 {index}, {case}")):
                            self.block(branch)
                case _:
                    assert isinstance(step, Fork)
                    self._fork(step)

    def _fork(self, fork: Fork) -> None:
        """Offers the second thread's stretches to the helper, or runs them as they are needed."""
        self._module.forks = True
        ours, theirs = (
            [
                (x.after, self._module.function(x.blocks[0]).symbol)
                for x in block
                if isinstance(x, Stretch)
            ]
            for block in fork.blocks
        )
        task = self._module.function()
        for number, (after, symbol) in enumerate(theirs, 1):
            task.do(f"call void @await(ptr %mail, i64 1, i64 {after})")
            task.do(f"call void {symbol}(ptr %table)")
            task.do(f"call void @announce(ptr %mail, i64 2, i64 {number})")
        self.do(f"call void @offer(ptr %mail, ptr {task.symbol}, ptr %table)")
        alone, seen = "", 0
        for number, (after, symbol) in enumerate([*ours, (len(theirs), "")], 1):
            if after > seen:
                alone = alone or self.let("call i1 @take(ptr %mail)")
                for _ in self.only_if(alone):
                    self.do(*(f"call void {other}(ptr %table)" for _, other in theirs[seen:after]))
                for _ in self.only_if(self.let(f"xor i1 {alone}, true")):
                    self.do(f"call void @await(ptr %mail, i64 2, i64 {after})")
                seen = after
            if symbol:
                self.do(f"call void {symbol}(ptr %table)")
                self.do(f"call void @announce(ptr %mail, i64 1, i64 {number})")
