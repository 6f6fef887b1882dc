"""A traced JAX function as a flat graph of a few kinds of node, with no repeated or dead work."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from functools import partial, reduce
from math import prod
from typing import Any

import jax
import numpy as np
from jax.extend.core import Literal

from trimtab.native.arithmetic import OPERATIONS
from trimtab.native.code import TYPES
from trimtab.native.expansions import EXPANSIONS
from trimtab.native.values import DType, Shape, Unsupported

_CALLS = {"jit": "jaxpr", "custom_jvp_call": "call_jaxpr", "custom_vjp_call": "call_jaxpr"}
_NO_OPS = {"optimization_barrier", "stop_gradient", "copy", "random_wrap", "random_unwrap"}
_FOR_KEYS = {"unstack", "squeeze", "slice"}  # a key is one more axis, of two numbers
_REDUCTIONS = {"sum": "add", "prod": "mul", "max": "max", "min": "min", "and": "and", "or": "or"}
_LONG = 256


@dataclass(eq=False)
class Var:
    shape: Shape
    dtype: DType
    constant: Any = None


@dataclass(eq=False)
class Node:
    """`kind` names the method of `lowering.Block` that takes it."""

    kind: str
    inputs: Sequence[Var]
    outputs: list[Var]
    detail: Any = None
    graphs: Sequence["Graph"] = ()

    @property
    def reads(self) -> list[Var]:
        return [*self.inputs, *(var for graph in self.graphs for var in graph.captured)]


@dataclass(eq=False)
class Graph:
    inputs: list[Var]
    nodes: list[Node] = field(default_factory=list)
    outputs: list[Var] = field(default_factory=list)
    captured: list[Var] = field(default_factory=list)  # from the graphs around it


def var_like(aval: Any) -> Var:
    if jax.numpy.issubdtype(aval.dtype, jax.dtypes.prng_key):
        if str(aval.dtype) != "key<fry>":
            raise Unsupported(f"random keys of type {aval.dtype}")
        return Var((*aval.shape, 2), np.dtype(np.uint32))
    if aval.dtype not in TYPES:
        raise Unsupported(f"numbers of type {aval.dtype}")
    return Var(tuple(aval.shape), np.dtype(aval.dtype))


def graph_of(closed: Any, given: Sequence[Var] = ()) -> Graph:
    """The jaxpr's first arguments are `given` from outside, and the rest become inputs."""
    graph = Graph([var_like(aval) for aval in closed.in_avals[len(given) :]])
    builder = _Builder()
    graph.outputs = builder.inline(closed, [*given, *graph.inputs])
    needed = dict.fromkeys(graph.outputs)
    for node in reversed(builder.nodes):
        if any(var in needed for var in node.outputs):
            graph.nodes.append(node)
            needed |= dict.fromkeys(node.reads)
    graph.nodes.reverse()
    own = {*graph.inputs, *(var for node in graph.nodes for var in node.outputs)}
    graph.captured = [var for var in needed if var not in own]
    return graph


class _Builder:
    def __init__(self) -> None:
        self.nodes: list[Node] = []
        self._known: dict[Any, Var] = {}

    def inline(self, closed: Any, args: Sequence[Var]) -> list[Var]:
        jaxpr = closed.jaxpr
        named = dict(zip(jaxpr.invars, args, strict=True))
        for name, value in zip(jaxpr.constvars, closed.consts, strict=True):
            named[name] = self._constant(value, var_like(name.aval))

        def read(atom: Any) -> Var:
            is_literal = isinstance(atom, Literal)
            return self._constant(atom.val, var_like(atom.aval)) if is_literal else named[atom]

        for equation in jaxpr.eqns:
            name, inputs = equation.primitive.name, list(map(read, equation.invars))
            outputs = [var_like(atom.aval) for atom in equation.outvars]
            atoms = *equation.invars, *equation.outvars
            has_keys = any(atom.aval.dtype not in TYPES for atom in atoms)
            if has_keys and not (name in _CALLS or name in _FOR_KEYS or name.startswith("random_")):
                raise Unsupported(f"{name} of random keys")
            if any(prod(var.shape) for var in outputs):
                outputs = self._apply(name, inputs, outputs, equation.params)
            outputs = [x if prod(x.shape) else self._constant(0, x) for x in outputs]
            named.update(zip(equation.outvars, outputs, strict=True))
        return list(map(read, jaxpr.outvars))

    def _constant(self, value: Any, like: Var) -> Var:
        array = np.broadcast_to(np.asarray(value, like.dtype), like.shape)
        made = Var(like.shape, like.dtype, array)
        if array.size > _LONG:
            return made
        return self._known.setdefault((like.shape, like.dtype, array.tobytes()), made)

    def _node(
        self, kind: str, inputs: Sequence[Var], shape: Shape, detail: Any, dtype: Any = None
    ) -> Var:
        dtype = inputs[0].dtype if dtype is None else dtype
        key = kind, *inputs, shape, detail, dtype
        if key not in self._known:
            self._known[key] = Var(shape, dtype)
            self.nodes.append(Node(kind, inputs, [self._known[key]], detail))
        return self._known[key]

    def _move(self, x: Var, shape: Shape, method: str, *args: Any) -> Var:
        return self._node("move", [x], shape, (method, *args))

    def _reshape(self, x: Var, shape: Shape) -> Var:
        return x if x.shape == shape else self._move(x, shape, "reshaped", shape)

    def _transpose(self, x: Var, order: Sequence[int]) -> Var:
        if list(order) == sorted(order):
            return x
        return self._move(x, tuple(x.shape[a] for a in order), "transposed", tuple(order))

    def _broadcast(self, x: Var, shape: Shape, axes: Sequence[int]) -> Var:
        if prod(x.shape) == prod(shape):
            return self._reshape(x, shape)
        return self._move(x, shape, "broadcast", shape, tuple(axes))

    def _slices(self, x: Var, axis: int, sizes: Sequence[int]) -> list[Var]:
        pieces, start = [], 0
        for size in map(int, sizes):
            starts = tuple(start * (a == axis) for a in range(len(x.shape)))
            shape = (*x.shape[:axis], size, *x.shape[axis + 1 :])
            pieces.append(self._move(x, shape, "sliced", starts, shape))
            start += size
        return pieces

    def _each(self, op: str, inputs: Sequence[Var], like: Var) -> Var:
        spread = [self._broadcast(x, like.shape, range(len(x.shape))) for x in inputs]
        return self._node("each", spread, like.shape, op, like.dtype)

    def _apply(self, name: str, xs: list[Var], outs: list[Var], p: dict[str, Any]) -> list[Var]:
        if name in _CALLS:
            return self.inline(p[_CALLS[name]], xs)
        if name in _NO_OPS:
            return xs
        if name in EXPANSIONS:
            return self._expand(partial(EXPANSIONS[name], **p), xs)
        if name in ("while", "scan", "cond"):
            self.nodes.append(_control(name, xs, outs, p))
            return outs
        if name == "split":
            return self._slices(xs[0], p["axis"], p["sizes"])
        if name == "unstack":
            pieces = self._slices(xs[0], p["axis"], [1] * len(outs))
            return [self._reshape(piece, outs[0].shape) for piece in pieces]
        if name == "iota_2x32_shape":  # the high and low halves of each entry's number
            numbers = np.arange(prod(p["shape"])).reshape(p["shape"])
            return [self._constant(0, outs[0]), self._constant(numbers, outs[1])]
        if name == "threefry2x32":
            return [self._each(f"threefry{half}", xs, out) for half, out in enumerate(outs)]
        return [self._single(name, xs, outs[0], p)]

    def _expand(self, function: Callable[..., Any], xs: list[Var]) -> list[Var]:
        likes = [jax.ShapeDtypeStruct(x.shape, x.dtype) for x in xs]
        return self.inline(jax.make_jaxpr(function)(*likes), xs)

    def _single(self, name: str, xs: list[Var], out: Var, p: dict[str, Any]) -> Var:
        x, shape = xs[0] if xs else out, out.shape
        match name:
            case "iota":
                return self._constant(np.indices(shape, sparse=True)[p["dimension"]], out)
            case "reshape" | "squeeze":
                order = p.get("dimensions") if name == "reshape" else None
                return self._reshape(self._transpose(x, order or ()), shape)
            case "transpose":
                return self._transpose(x, p["permutation"])
            case "broadcast_in_dim":
                return self._broadcast(x, shape, p["broadcast_dimensions"])
            case "slice":
                starts, steps = (tuple(map(int, p[k] or ())) for k in ("start_indices", "strides"))
                keys = len(shape) - len(starts)
                steps += (1,) * keys * bool(steps)
                return self._move(x, shape, "sliced", starts + (0,) * keys, shape, steps)
            case "rev":
                return self._move(x, shape, "flipped", tuple(p["dimensions"]))
            case "dynamic_slice" | "dynamic_update_slice":
                return self._node(name, xs, shape, None)
            case "concatenate":
                return self._node(name, xs, shape, p["dimension"])
            case "stack":
                piece = (*shape[: p["axis"]], 1, *shape[p["axis"] + 1 :])
                pieces = [self._reshape(x, piece) for x in xs]
                return self._node("concatenate", pieces, shape, p["axis"])
            case "dot_general" if x.dtype == xs[1].dtype == out.dtype == np.float32:
                return self._reshape(self._dot(x, xs[1], p["dimension_numbers"]), shape)
            case "convert_element_type" if x.dtype == out.dtype:
                return x
            case "bitcast_convert_type" if x.shape != shape:
                raise Unsupported("a bitcast to another size")
            case "div" if x.dtype == np.float32 and not xs[1].shape and prod(shape) > _LONG:
                factor = self._each("div", [self._constant(1, xs[1]), xs[1]], xs[1])
                return self._each("mul", [x, factor], out)
            case "integer_pow":
                factors = [x] * abs(p["y"]) or [self._constant(1, x)]
                power = reduce(lambda a, b: self._each("mul", [a, b], out), factors)
                return (
                    self._each("div", [self._constant(1, x), power], out) if p["y"] < 0 else power
                )
            case "round":
                return self._each("round_even" if p["rounding_method"] else "round", xs, out)
        if (kind := name.removeprefix("reduce_")) != name and kind in _REDUCTIONS:
            return self._node("reduce", xs, shape, (_REDUCTIONS[kind], tuple(map(int, p["axes"]))))
        if name in OPERATIONS and p.get("out_dtype") is None:
            return self._each(name, xs, out)
        raise Unsupported(name)

    def _dot(self, a: Var, b: Var, dimensions: Any) -> Var:
        """The result's entries in their order, but as a matrix or a stack of them."""
        (summed_a, summed_b), (batch_a, batch_b) = dimensions
        if not prod(a.shape):
            raise Unsupported("a product of empty arrays")

        def stacked(x: Var, batch: Sequence[int], summed: Sequence[int]) -> Var:
            kept = [axis for axis in range(len(x.shape)) if axis not in (*batch, *summed)]
            groups = [batch, kept, summed] if batch else [kept, summed]
            shape = tuple(prod(x.shape[axis] for axis in group) for group in groups)
            return self._reshape(self._transpose(x, [*batch, *kept, *summed]), shape)

        a, b = stacked(a, batch_a, summed_a), stacked(b, batch_b, summed_b)
        shape = (*a.shape[:-1], b.shape[-2])
        if not batch_a:
            return self._node("product", [a, self._transpose(b, (1, 0))], shape, None)
        space = Var((*shape, a.shape[-1]), a.dtype)
        factors = [self._broadcast(x, space.shape, (0, i, 3)) for i, x in ((1, a), (2, b))]
        return self._node("reduce", [self._each("mul", factors, space)], shape, ("add", (3,)))


def _control(name: str, xs: list[Var], outs: list[Var], p: dict[str, Any]) -> Node:
    if name == "cond":
        return Node("switch", xs[:1], outs, None, [graph_of(b, xs[1:]) for b in p["branches"]])
    if name == "while":
        tested, given = p["cond_nconsts"], p["cond_nconsts"] + p["body_nconsts"]
        test = graph_of(p["cond_jaxpr"], xs[:tested])
        if test.outputs[0].shape:
            raise Unsupported("a batch of loops")
        body = graph_of(p["body_jaxpr"], xs[tested:given])
        return Node("loop", xs[given:], outs, None, [test, body])
    if "ft_in" in p:  # since JAX 0.11
        given, carried, _ = (len(list(part)) for part in p["ft_in"].unpack())
    else:
        given, carried = p["num_consts"], p["num_carry"]
    detail = carried, p["length"], p["reverse"]
    return Node("scan", xs[given:], outs, detail, [graph_of(p["jaxpr"], xs[:given])])
