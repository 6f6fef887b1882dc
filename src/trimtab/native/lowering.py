"""From a graph to steps: decides what is fused, what is stored, and what is changed in place."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from math import prod
from operator import methodcaller

import numpy as np

from trimtab.arrays import Array
from trimtab.native import kernels
from trimtab.native.arithmetic import neutral
from trimtab.native.code import BOOL, INT
from trimtab.native.graph import Graph, Node, Var
from trimtab.native.steps import Repeat, Step, Switch, While
from trimtab.native.values import LANES, Formula, Value, View, moved, products_in

_MOST_PARTS = 200


@dataclass
class Shared:
    """What all blocks of a program have in common."""

    registers: int
    n_slots: int  # those before the constants'
    constants: list[Array] = field(default_factory=list)

    def view_of(self, constant: Array) -> View:
        first = constant.flat[0] if constant.size else constant.dtype.type(0)
        if (constant == first).all() or constant.size == 1:
            return View.literal(first, constant.shape)
        self.constants.append(np.ascontiguousarray(constant))
        return View.dense(constant.shape, constant.dtype, self.n_slots + len(self.constants) - 1)


def _fusable(graph: Graph) -> set[Var]:
    """Results that only one kernel needs, and that can so be left for it to work out."""
    users: dict[Var, set[Node | None]] = defaultdict(set)
    kernel_of: dict[Node | None, object] = {}
    fusable = set()
    for var in graph.outputs:
        users[var].add(None)
    for node in reversed(graph.nodes):
        mine = users[node.outputs[0]]
        joined = {kernel_of[user] if user and user.kind == "each" else user for user in mine}
        if len(joined) == 1:
            fusable.add(node.outputs[0])
        kernel_of[node] = joined.pop() if len(joined) == 1 else node
        for var in node.reads:
            users[var].add(node)
    return fusable


class Block:
    """Lowers one graph. Before a buffer is overwritten, all that still reads it is stored."""

    def __init__(self, graph: Graph, known: dict[Var, View], shared: Shared) -> None:
        self._graph, self._shared = graph, shared
        self._steps: list[Step] = []
        self._uses = Counter([*graph.outputs, *(v for node in graph.nodes for v in node.reads)])
        self._live: dict[Var, Value] = {
            var: known[var] if var in known else shared.view_of(var.constant)
            for var in graph.captured
        }

    def lowered(self, inputs: Sequence[View], targets: Sequence[View]) -> list[Step]:
        """Steps that write the outputs. Inputs that are also targets are theirs to change."""
        graph, fusable = self._graph, _fusable(self._graph)
        self._own = {view.source for view in targets if view in inputs}
        self._targets = dict(zip(graph.outputs, targets, strict=True))
        self._define(graph.inputs, inputs)
        for node in graph.nodes:
            self._define(node.outputs, getattr(self, f"_{node.kind}")(node))
            if node.outputs[0] in self._live and node.outputs[0] not in fusable:
                self._keep(node.outputs[0])
        for var, target in zip(graph.outputs, targets, strict=True):
            if (value := self._take(var)) != target:
                self._vacate(target)
                self._write(target, value if _can_overwrite(target, value) else self._stored(value))
        return self._steps

    # Who needs what

    def _define(self, names: Sequence[Var], values: Iterable[Value]) -> None:
        self._live |= {var: x for var, x in zip(names, values, strict=True) if self._uses[var]}

    def _take(self, var: Var) -> Value:
        self._uses[var] -= 1
        return self._live[var] if self._uses[var] else self._live.pop(var)

    def _readers(self, view: View) -> list[Var]:
        return [var for var, value in self._live.items() if view.source in value.buffers]

    def _vacate(self, view: View) -> None:
        for var in self._readers(view):
            self._live[var] = self._stored(self._live[var])

    def _keep(self, var: Var) -> None:
        """Work it out now: if it is an output, then straight into its place if that is free."""
        value, target = self._live[var], self._targets.get(var)
        if isinstance(value, View):
            return
        if target and set(self._readers(target)) <= {var} and _can_overwrite(target, value):
            self._write(target, value)
            self._live[var] = target
        else:
            self._live[var] = self._stored(value)

    def _view(self, var: Var) -> View:
        self._keep(var)
        view = self._take(var)
        assert isinstance(view, View)
        return view

    def _changeable(self, var: Var) -> View:
        """Its entries, in a buffer that nothing else needs."""
        value = self._take(var)
        is_own = isinstance(value, View) and value.source in self._own and value.is_whole
        if not (isinstance(value, View) and is_own) or var in self._live:
            return self._stored(value)
        self._vacate(value)
        return value

    def _new(self, like: Var | Value, dense: bool = False) -> View:
        view = (View.dense if dense else View.temporary)(like.shape, like.dtype)
        self._own.add(view.source)
        return view

    def _stored(self, value: Value, dense: bool = False) -> View:
        view = self._new(value, dense)
        self._write(view, value)
        return view

    def _without_product(self, value: Value) -> Value:
        return self._stored(value) if products_in(value) else value

    def _write(self, target: View, value: Value) -> None:
        registers = self._shared.registers
        if not prod(target.shape):
            return
        if isinstance(value, Formula) and _by_rows(target) and not products_in(value):
            value = moved(value, self._turned) or value
        if not products_in(value):
            self._steps.append(kernels.mapping(target, value, registers))
            return
        if not _by_rows(products_in(value)[0].operands[1]):
            target, value = target.transposed(), moved(value, View.transposed) or value
        assert isinstance(value, Formula)
        self._steps.append(kernels.multiplication(target, value, registers))

    def _turned(self, view: View) -> View:
        """A large matrix that lies by columns is quicker to transpose than to read across."""
        is_large = len(view.shape) == 2 and min(view.shape) >= LANES
        across = is_large and view.strides[0] == 1 and view.strides[1] > 1
        return self._stored(view, dense=True) if across else view

    def _reduced(self, like: Var, value: Value, op: str, axes: Sequence[int]) -> View:
        if not prod(value.shape):
            return View.literal(np.array(neutral(op, like.dtype)).astype(like.dtype), like.shape)
        result = self._new(like)
        kept = [axis for axis in range(len(value.shape)) if axis not in axes]
        spread = result.broadcast(value.shape, kept)
        self._steps.append(kernels.mapping(spread, value, self._shared.registers, op, axes))
        return result

    # One method for each kind of node

    def _each(self, node: Node) -> list[Value]:
        for var in node.inputs:
            value = self._live[var]
            if isinstance(value, Formula) and len(value.parts) > _MOST_PARTS:
                self._keep(var)
        for var in reversed(node.inputs):
            several = len(products_in(*(self._live[each] for each in node.inputs))) > 1
            if several and products_in(self._live[var]):
                self._keep(var)
        out = node.outputs[0]
        return [Formula(node.detail, tuple(map(self._take, node.inputs)), out.dtype, out.shape)]

    def _move(self, node: Node) -> list[Value]:
        move, var = methodcaller(*node.detail), node.inputs[0]
        value = self._view(var) if node.detail[0] == "broadcast" else self._take(var)
        if (result := moved(value, move)) is None:
            result = move(self._stored(value, dense=True))
        return [result]

    def _dynamic_slice(self, node: Node) -> list[Value]:
        whole, *starts = self._views(node.inputs)
        return [whole.window(starts, node.outputs[0].shape)]

    def _views(self, names: Sequence[Var]) -> list[View]:
        # None is taken until all are stored, since storing reuses what nothing live reads.
        for var in names:
            self._keep(var)
        return list(map(self._view, names))

    def _dynamic_update_slice(self, node: Node) -> list[Value]:
        for var in node.inputs[2:]:
            self._keep(var)
        whole = self._changeable(node.inputs[0])
        starts, part = self._views(node.inputs[2:]), self._take(node.inputs[1])
        self._write(whole.window(starts, part.shape), part)
        return [whole]

    def _concatenate(self, node: Node) -> list[Value]:
        whole, starts = self._new(node.outputs[0]), [0] * len(node.outputs[0].shape)
        for var in node.inputs:
            self._write(whole.sliced(starts, var.shape), self._take(var))
            starts[node.detail] += var.shape[node.detail]
        return [whole]

    def _reduce(self, node: Node) -> list[Value]:
        value = self._without_product(self._take(node.inputs[0]))
        return [self._reduced(node.outputs[0], value, *node.detail)]

    def _product(self, node: Node) -> list[Value]:
        (left, right), out = self._views(node.inputs), node.outputs[0]
        m, n = out.shape
        if n >= LANES and m >= 4 and not _by_rows(right):
            right = self._stored(right, dense=True)
        if _by_rows(right) or _by_rows(left.transposed()):
            return [Formula("product", (left, right), out.dtype, out.shape)]
        if m >= 4 and right.strides[0] > 1 and left.strides[1] == 1:
            right = self._stored(right.transposed(), dense=True).transposed()
        space = m, n, left.shape[1]
        factors = left.broadcast(space, (0, 2)), right.broadcast(space, (2, 1))
        return [self._reduced(out, Formula("mul", factors, out.dtype, space), "add", [2])]

    def _inner(self, node: Node) -> list["Block"]:
        """Call it after the carries are set apart, so that none of them is also read as given."""
        return [
            Block(graph, {var: self._view(var) for var in graph.captured}, self._shared)
            for graph in node.graphs
        ]

    def _prepare(self, node: Node, carried: int) -> list[View]:
        for var in node.reads[carried:]:
            self._keep(var)
        return list(map(self._changeable, node.inputs[:carried]))

    def _loop(self, node: Node) -> Sequence[Value]:
        carries, flag = self._prepare(node, len(node.inputs)), View.dense((), BOOL)
        test, body = self._inner(node)
        blocks = [test.lowered(carries, [flag]), body.lowered(carries, carries)]
        self._steps.append(While(blocks, flag))
        return carries

    def _scan(self, node: Node) -> Sequence[Value]:
        (carried, length, backwards), counter = node.detail, View.dense((), INT)
        carries, given = self._prepare(node, carried), self._views(node.inputs[carried:])
        made = [self._new(var, dense=True) for var in node.outputs[carried:]]
        rows = [
            [(view.flipped([0]) if backwards else view).row(counter) for view in views]
            for views in (given, made)
        ]
        block = self._inner(node)[0].lowered(carries + rows[0], carries + rows[1])
        self._steps.append(Repeat([block], counter, length))
        return carries + made

    def _switch(self, node: Node) -> Sequence[Value]:
        self._prepare(node, 0)
        which, results = self._view(node.inputs[0]), list(map(self._new, node.outputs))
        self._steps.append(Switch([b.lowered([], results) for b in self._inner(node)], which))
        return results


def _by_rows(factor: Value) -> bool:
    return (
        isinstance(factor, View)
        and len(factor.shape) == 2
        and factor.shape[1] >= LANES
        and factor.strides[1] == 1
    )


def _can_overwrite(target: View, value: Value) -> bool:
    """Whether no entry is read from the target's buffer after it was written."""
    if target.source not in value.buffers:
        return True
    others = [leaf for leaf in value.leaves if leaf != target]
    return not products_in(value) and all(target.source not in leaf.buffers for leaf in others)
