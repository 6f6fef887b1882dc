"""Builds a program as a PyTorch module, saves that, and runs the result."""

import io
import json
import warnings
from collections.abc import Callable
from typing import Any

import numpy as np

from trimtab.arrays import Array
from trimtab.errors import import_extra
from trimtab.exports.program import Program
from trimtab.exports.symbols import Symbol, in_order

ABOUT = "about.json"
_RENAMED = {"equal": "eq", "rint": "round"}


class _Graph:
    def __init__(self) -> None:
        self.torch = import_extra("torch", "torch")
        self.graph, self.root = self.torch.fx.Graph(), self.torch.nn.Module()

    def tensor(self, array: Array) -> Any:
        return self.torch.from_numpy(np.array(array, order="C"))

    def cast(self, x: Any, symbol: Symbol) -> Any:
        return self.graph.call_method("to", (x, getattr(self.torch, symbol.dtype.name)))

    def layer(self, weight: Array, bias: Array, stride: Any = None) -> Any:
        nn, (outputs, inputs, *kernel) = self.torch.nn, weight.shape
        # On the meta device, building a layer draws none of the user's random numbers.
        layer = (
            nn.Conv2d(inputs, outputs, tuple(kernel), stride, device="meta")
            if kernel
            else nn.Linear(inputs, outputs, device="meta")
        )
        layer.weight, layer.bias = (nn.Parameter(self.tensor(x)) for x in (weight, bias))
        return layer

    def add(self, symbol: Symbol, *x: Any) -> Any:
        torch, graph, options = self.torch, self.graph, symbol.options
        call = graph.call_function
        match symbol.op:
            case "constant":
                name = f"constant_{len([*self.root.buffers()])}"
                self.root.register_buffer(name, self.tensor(symbol.value))
                return graph.get_attr(name)
            case "dense" | "conv":
                name = f"{symbol.op}_{len([*self.root.children()])}"
                self.root.add_module(name, self.layer(**options))
                return graph.call_module(name, x)
            case "cast":
                return self.cast(x[0], symbol)
            case "reshape":
                return call(torch.reshape, (*x, options["shape"]))
            case "transpose":
                return call(torch.permute, (*x, options["axes"]))
            case "slice":
                start, end = options["start"], options["end"]
                return call(torch.narrow, (*x, 1, start, end - start))
            case "take":
                return call(torch.index_select, (x[0], options["axis"], x[1]))
            case "concatenate":
                return call(torch.cat, (list(x), options["axis"]))
            case "argmax" | "sum":
                return call(getattr(torch, symbol.op), (*x, *options.values()))
        return call(getattr(torch, _RENAMED.get(symbol.op, symbol.op)), x)


def module(program: Program) -> Any:
    """A `torch.nn.Module` whose layers are `Linear` and `Conv2d`."""
    built = _Graph()
    given = {name: built.graph.placeholder(name) for name in program.inputs}
    nodes = {id(x): built.cast(given[name], x) for name, x in program.inputs.items()}
    for symbol in in_order(program.outputs.values()):
        if symbol.op != "input":
            nodes[id(symbol)] = built.add(symbol, *(nodes[id(x)] for x in symbol.operands))
    results = tuple(nodes[id(symbol)] for symbol in program.outputs.values())
    built.graph.output(results if len(results) > 1 else results[0])
    return built.torch.fx.GraphModule(built.root, built.graph, "Policy").eval()


def serialised(program: Program, about: dict[str, Any], as_pt2: bool) -> bytes:
    """TorchScript, or the newer archive of `torch.export`."""
    torch, file, extra = import_extra("torch", "torch"), io.BytesIO(), {ABOUT: json.dumps(about)}
    policy = module(program).requires_grad_(False)
    # torch.export takes a batch of one for a fixed size.
    example = tuple(torch.from_numpy(x.value.repeat(2, 0)) for x in program.inputs.values())
    with warnings.catch_warnings(action="ignore"):
        if as_pt2:
            batch = {0: torch.export.Dim("batch")}
            traced = torch.export.export(policy, example, dynamic_shapes=[batch] * len(example))
            torch.export.save(traced, file, extra_files=extra)
        else:
            torch.jit.save(torch.jit.trace(policy, example, check_trace=False), file, extra)
    return file.getvalue()


def runner(data: bytes, as_pt2: bool) -> Callable[[dict[str, Array]], list[Array]]:
    torch, file = import_extra("torch", "torch"), io.BytesIO(data)
    with warnings.catch_warnings(action="ignore"):
        policy = torch.export.load(file).module() if as_pt2 else torch.jit.load(file)

    def run(inputs: dict[str, Array]) -> list[Array]:
        results = policy(*map(torch.from_numpy, inputs.values()))
        return [x.numpy() for x in (results if isinstance(results, tuple) else [results])]

    return run
