"""Turns a function into machine code."""

from collections.abc import Callable
from pathlib import Path
from typing import Any

import jax

from trimtab.arrays import Tree
from trimtab.native import assembly, cache, graph, lowering, machine, schedule
from trimtab.native.values import View


def build(
    function: Callable[..., Any], args: Tree, replaced: range, chip: machine.Processor, folder: Path
) -> machine.Built:
    """The first results go into the arrays among `args` whose numbers are `replaced`."""
    with jax.enable_x64(False), jax.disable_jit(False):
        closed, shapes = jax.make_jaxpr(function, return_shape=True)(*args)
        flat = graph.graph_of(closed)
    inputs = [View.dense(x.shape, x.dtype, slot) for slot, x in enumerate(flat.inputs)]
    reused, fresh = [inputs[i] for i in replaced], flat.outputs[len(replaced) :]
    pairs = zip(reused, flat.outputs, strict=False)
    assert all((a.shape, a.dtype) == (b.shape, b.dtype) for a, b in pairs)
    targets = [View.dense(x.shape, x.dtype, slot) for slot, x in enumerate(fresh, len(inputs))]
    shared = lowering.Shared(chip.registers, len(inputs) + len(targets))
    steps = lowering.Block(flat, {}, shared).lowered(inputs, reused + targets)
    module = assembly.Module(schedule.forked(steps))
    text = module.text()
    return machine.Built(
        cache.kept(folder, (text, chip), lambda: machine.object_code(text, chip)),
        chip,
        module.arena_bytes,
        module.forks,
        shared.constants,
        [(x.shape, x.dtype) for x in inputs],
        [(x.shape, x.dtype) for x in fresh],
        jax.tree.map(lambda _: 0, shapes),
    )
