"""What an export says of itself: its inputs and outputs, and the lines that use it."""

from pathlib import Path
from typing import Any

from pydantic import Field

from trimtab.envs import spaces
from trimtab.envs.interface import Interface
from trimtab.exports.program import Program, columns
from trimtab.runs.manifest import Data

MARK = "A policy exported by trimtab"
_ABOUT = {
    "observation": "raw, as the environment gives it",
    "mask": "1 for each legal option, and 0 for the others",
    "history": "zeros at an episode's start, and then the last call's next_history",
    "action": "as the environment takes it",
    "next_history": "the next call's history",
}


class Port(Data):
    """An input or an output. `columns` places each part of a Dict or a Tuple in the row."""

    name: str
    dtype: str
    shape: list[int | str]
    about: str
    columns: dict[str, tuple[int, int]] = Field(default_factory=dict)


def ports(interface: Interface, program: Program) -> dict[str, list[Port]]:
    nested = {
        name: {spaces.field_name(name, f.path): (at.start, at.stop) for f, at in columns(space)}
        for name, space in _spaces(interface).items()
        if "parts" in space
    }
    return {
        side: [
            Port(
                name=name,
                dtype=symbol.dtype.name,
                shape=["batch", *symbol.shape[1:]],
                about=_ABOUT[name] + ", with its parts flattened side by side" * (name in nested),
                columns=nested.get(name, {}),
            )
            for name, symbol in symbols.items()
        ]
        for side, symbols in program._asdict().items()
    }


def _spaces(interface: Interface) -> dict[str, spaces.Description]:
    return {"observation": interface.observation_space, "action": interface.action_space}


def metadata(interface: Interface, program: Program, **origin: Any) -> dict[str, Any]:
    listed = {
        side: [port.model_dump(exclude_defaults=True) for port in each]
        for side, each in ports(interface, program).items()
    }
    described = {f"{name}_space": space for name, space in _spaces(interface).items()}
    return {"about": MARK, **origin, **described, **listed}


def usage(interface: Interface, program: Program, path: Path, kind: str) -> str:
    """Python that defines `act`, and `reset` if the policy has a history."""
    file, recalls = repr(str(path)), "history" in program.inputs
    dtype = program.inputs["observation"].dtype.name
    steps, row = ["global history"] * recalls, "observation"
    if "parts" in interface.observation_space:
        parts = [spaces.field_name(row, f.path) for f in spaces.fields(interface.observation_space)]
        steps.append(f"parts = [{', '.join(parts)}]")
        row = "np.concatenate([np.ravel(part) for part in parts])"
    elif set(shape := tuple(interface.observation_space["shape"])) == {1}:
        row = f"np.reshape(observation, {shape})"  # an environment may give the bare number
    steps.append(f"observation = np.array([{row}], np.{dtype})")
    flags = "np.hstack(mask)" if len(interface.actions.choices) > 1 else "mask"
    steps += [f"mask = np.array([{flags}], np.float32)"] * interface.masked
    results = "action, history" if recalls else "action"
    if kind == "onnx":
        library, load = "onnxruntime", f"onnxruntime.InferenceSession({file})"
        given = ", ".join(f'"{name}": {name}' for name in program.inputs)
        steps.append(f"{results} = policy.run(None, {{{given}}}){'' if recalls else '[0]'}")
    else:
        library = "torch"
        load = f"torch.export.load({file}).module()" if kind == "pt2" else f"torch.jit.load({file})"
        given = ", ".join(f"torch.as_tensor({name})" for name in program.inputs)
        steps.append(f"{results} = policy({given})")
    lines = ["import numpy as np", f"import {library}", "", f"policy = {load}", ""]
    if recalls:
        blank = f"np.zeros({program.inputs['history'].shape}, np.float32)"
        lines += ["def reset():  # at the start of each episode", "    global history"]
        lines += [f"    history = {blank}", ""]
    lines += [f"def act(observation{', mask' * interface.masked}):"]
    lines += [f"    {step}" for step in steps]
    action = "action" if kind == "onnx" else "action.numpy()"
    if "parts" not in interface.action_space:
        return "\n".join([*lines, f"    return {_first(interface.action_space, action)}"])
    picks = (_part(field, span) for field, span in columns(interface.action_space))
    nested = spaces.assemble(interface.action_space, map(_Code, picks))
    return "\n".join([*lines, f"    row = {action}[0]", f"    return {nested!r}"])


class _Code(str):
    """Stands unquoted in the repr of a dict or a tuple."""

    def __repr__(self) -> str:
        return str(self)


def _first(space: spaces.Description, batch: str) -> str:
    if space["kind"] == "Discrete":
        return f"int({batch}[0])"
    return f"{batch}[0]" if space["shape"] else f"{batch}[0, ...]"


def _part(field: spaces.Field, span: slice) -> str:
    if field.kind == "Discrete":
        return f"int(row[{span.start}])"
    shaped = "" if len(field.shape) == 1 else f".reshape({field.shape})"
    return f"row[{span.start}:{span.stop}]{shaped}.astype({field.dtype.name!r})"
