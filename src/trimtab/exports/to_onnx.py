"""Writes a program as ONNX, and runs the result."""

import json
import os
from collections.abc import Callable
from itertools import count
from types import ModuleType
from typing import Any

import numpy as np

from trimtab.arrays import Array
from trimtab.errors import import_extra
from trimtab.exports.program import Program
from trimtab.exports.symbols import Symbol, in_order

OPSET, IR_VERSION = 17, 8  # old enough for the runtimes that devices ship with
_SAME = {
    "add": "Add",
    "subtract": "Sub",
    "multiply": "Mul",
    "divide": "Div",
    "floor_divide": "Div",  # only ever of whole numbers that are not negative
    "remainder": "Mod",
    "equal": "Equal",
    "greater": "Greater",
    "maximum": "Max",
    "minimum": "Min",
    "relu": "Relu",
    "tanh": "Tanh",
    "rint": "Round",
    "where": "Where",
    "take": "Gather",
    "concatenate": "Concat",
    "argmax": "ArgMax",
}


class _Graph:
    def __init__(self) -> None:
        self.onnx = import_extra("onnx", "onnx")
        self.nodes: list[Any] = []
        self.constants: list[Any] = []
        self._numbers = count()

    def constant(self, value: Any, dtype: Any = None) -> str:
        name = f"constant_{next(self._numbers)}"
        self.constants.append(self.onnx.numpy_helper.from_array(np.asarray(value, dtype), name))
        return name

    def node(self, op: str, *inputs: str, output: str = "", **attributes: Any) -> str:
        output = output or f"{op.lower()}_{next(self._numbers)}"
        # ONNX Runtime 1.20 names the nodes that it fuses after these, and refuses two of one name.
        self.nodes.append(self.onnx.helper.make_node(op, inputs, [output], output, **attributes))
        return output

    def kind(self, symbol: Symbol) -> int:
        return int(self.onnx.helper.np_dtype_to_tensor_dtype(symbol.dtype))

    def port(self, name: str, symbol: Symbol, text: str) -> Any:
        shape = ["batch", *symbol.shape[1:]]
        return self.onnx.helper.make_tensor_value_info(name, self.kind(symbol), shape, text)

    def add(self, symbol: Symbol, *x: str) -> str:
        node, options = self.node, symbol.options

        def whole(*names: str) -> list[str]:
            return [self.constant(np.ravel(options[name]), np.int64) for name in names]

        match symbol.op:
            case "input":
                return str(options["name"])
            case "constant":
                return self.constant(symbol.value)
            case "cast":
                return node("Cast", *x, to=self.kind(symbol))
            case "reshape":
                return node("Reshape", *x, *whole("shape"))
            case "transpose":
                return node("Transpose", *x, perm=options["axes"])
            case "slice":
                return node("Slice", *x, *whole("start", "end"), self.constant([1], np.int64))
            case "sum":
                return node("ReduceSum", *x, *whole("axis"), keepdims=0)
            case "expm1":
                return node("Sub", node("Exp", *x), self.constant(1, symbol.dtype))
            case "sinh":  # ONNX Runtime has none for float64
                both = node("Sub", node("Exp", *x), node("Exp", node("Neg", *x)))
                return node("Mul", both, self.constant(0.5, symbol.dtype))
            case "dense" | "conv":
                weights = self.constant(options["weight"]), self.constant(options["bias"])
                if symbol.op == "dense":
                    return node("Gemm", *x, *weights, transB=1)
                return node("Conv", *x, *weights, strides=options["stride"])
        attributes: Any = {name: int(value) for name, value in options.items()}
        return node(_SAME[symbol.op], *x, **attributes)


def serialised(program: Program, about: dict[str, Any]) -> bytes:
    graph, names = _Graph(), dict[int, str]()
    for symbol in in_order(program.outputs.values()):
        names[id(symbol)] = graph.add(symbol, *(names[id(x)] for x in symbol.operands))
    for name, symbol in program.outputs.items():
        graph.node("Identity", names[id(symbol)], output=name)
    texts = {port["name"]: port["about"] for port in about["inputs"] + about["outputs"]}
    inputs, outputs = (
        [graph.port(name, symbol, texts[name]) for name, symbol in ports.items()]
        for ports in program
    )
    helper = graph.onnx.helper
    model = helper.make_model(
        helper.make_graph(graph.nodes, "policy", inputs, outputs, graph.constants),
        opset_imports=[helper.make_opsetid("", OPSET)],
        ir_version=IR_VERSION,
        producer_name="trimtab",
    )
    helper.set_model_props(model, {key: json.dumps(value) for key, value in about.items()})
    graph.onnx.checker.check_model(model)
    return bytes(model.SerializeToString())


def runtime() -> ModuleType:
    # Its official builds report to Microsoft, unless this is set when they are imported.
    os.environ.setdefault("ORT_DISABLE_TELEMETRY", "1")
    return import_extra("onnxruntime", "onnx")


def runner(data: bytes) -> Callable[[dict[str, Array]], list[Array]]:
    session = runtime().InferenceSession(data, providers=["CPUExecutionProvider"])
    return lambda inputs: list(session.run(None, inputs))
