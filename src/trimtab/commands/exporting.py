"""`export`: a policy as one file that runs without trimtab."""

import time
import warnings
from dataclasses import replace
from pathlib import Path
from typing import Any, Literal

import numpy as np
from pydantic import Field

import trimtab
from trimtab import seeds
from trimtab.commands import evaluation, outputs
from trimtab.commands.evaluation import Which
from trimtab.commands.options import Place
from trimtab.envs import rollouts
from trimtab.envs.setup import Setup
from trimtab.errors import InputError, RunError, import_extra
from trimtab.exports import agreement, manual, program, to_onnx, to_torch
from trimtab.exports.agreement import Agreement, Witness
from trimtab.exports.manual import Port
from trimtab.runs import folder, snapshots
from trimtab.runs.policy import from_snapshot
from trimtab.runs.studies import Result

_FORMATS = {".onnx": "onnx", ".pt": "torch", ".pt2": "torch", ".pth": "torch"}
# The check ends with the episode that passes any of these.
CHECK_STEPS, CHECK_PIXELS, CHECK_SECONDS = 1000, 20_000_000, 10.0


class Exported(Result):
    run: str
    which: str
    format: str
    file: str
    bytes: int
    inputs: list[Port]
    outputs: list[Port]
    check: Agreement
    usage: str  # Python that loads the file and acts with it
    module: Any = Field(None, exclude=True, repr=False)  # for torch: a torch.nn.Module

    def __fspath__(self) -> str:
        return self.file


def export(
    run: Place,
    format: Literal["onnx", "torch"] | None = None,
    out: Place | None = None,
    *,
    which: Which = "best",
    float64: bool = False,
    env: Any = None,
    env_args: dict[str, Any] | None = None,
) -> Exported:
    """Write a run's policy as one file, if that file acts as the policy does.

    Args:
        run: A run's folder, or what `train` returned.
        format: "onnx" or "torch". By default `out`'s suffix decides, and otherwise it is ONNX.
        out: The file. For torch, the suffix .pt2 gives a `torch.export` archive, and any other
            TorchScript. The default is policy.onnx or policy.pt in the run's folder.
        which: The "best" policy, or the "last".
        float64: Take observations as float64, for values that float32 would blur.
        env: The environment for the check, if the run may not or cannot build it.
        env_args: Keyword arguments for it.
    """
    path = folder.existing(run)
    format, file = _target(path, format, out)
    snapshot = snapshots.for_policy(path)
    manifest = snapshot.manifest
    if manifest.policy["custom"]:
        raise InputError(
            "This run uses a network of your own, and only built-in networks export. To act with"
            " it, use trimtab.load(run, network=...). For a file, clone it into a built-in network:"
            " trimtab.record(run, 100, 'demos', network=...), then trimtab.imitate(ENV,"
            " demos='demos'), and export that run."
        )
    policy = from_snapshot(snapshot, which, None)
    import_extra(format, format)
    if format == "onnx":
        to_onnx.runtime()
    witness = Witness(policy)
    real = _observe(witness, path, which, env, env_args)

    interface, dtype = policy.actor.interface, np.float64 if float64 else np.float32
    traced = program.trace(policy.actor, policy.weights, dtype)
    origin = {"version": trimtab.__version__, "env": manifest.env.label, "algo": manifest.algo}
    about = manual.metadata(interface, traced, **origin)
    kind = "pt2" if file.suffix.lower() == ".pt2" else format
    if format == "onnx":
        data = to_onnx.serialised(traced, about)
        runner = to_onnx.runner(data)
    else:
        data = to_torch.serialised(traced, about, kind == "pt2")
        runner = to_torch.runner(data, kind == "pt2")
    try:
        check = agreement.check(runner, witness, dtype, real)
    except agreement.Differs as difference:
        blurred = interface.origin is not None and not float64
        hint = " Some observations need more digits than float32 has: pass --float64." * blurred
        raise RunError(
            f"The export failed its check, so it was not written: {difference}.{hint}"
        ) from None
    outputs.write(file, data)
    return Exported(
        run=str(path),
        which=which,
        format=format,
        file=str(file),
        bytes=len(data),
        **manual.ports(interface, traced),
        check=check,
        usage=manual.usage(interface, traced, file, kind),
        module=to_torch.module(traced) if format == "torch" else None,
    )


def _target(run: Path, format: Any, out: Any) -> tuple[Any, Path]:
    given = None if out is None else outputs.path_of(out)
    implied = _FORMATS.get(given.suffix.lower()) if given else None
    format = str(format or implied or "onnx").lower()
    if format not in _FORMATS.values():
        raise InputError(f"--format must be onnx or torch, not {format!r:.80}.")
    if implied not in (None, format):
        raise InputError(f"--format is {format}, but {out} is the name of a file for {implied}.")
    file = given or run / ("policy.onnx" if format == "onnx" else "policy.pt")
    outputs.check_replaceable(file, manual.MARK, "an earlier export")
    return format, file


def _observe(witness: Witness, run: Path, which: str, env: Any, env_args: Any) -> bool:
    """Let the policy act. Gives whether that was in its real environment."""
    try:
        _, _, setup = evaluation.opened(run, which, env, env_args, None)
        if setup.traits.vector:
            raise InputError("Its environment is a vector environment. Name a single one as --env.")
        if setup.source.is_instance and env is None:
            raise InputError("Its environment is an instance, which moves only if given as env=.")
        _play(witness, setup)
    except InputError as error:
        if env is not None or env_args:
            raise
        warnings.warn(f"The check uses random observations, not real ones. {error}", stacklevel=3)
        witness.imagine(_check_steps(witness))
        return False
    return True


def _check_steps(witness: Witness) -> int:
    pixels = witness.policy.actor.interface.n_pixels
    return max(4, min(CHECK_STEPS, CHECK_PIXELS // max(pixels, 1)))


def _play(witness: Witness, setup: Setup) -> None:
    steps, deadline = _check_steps(witness), time.monotonic() + CHECK_SECONDS
    setup = replace(setup, traits=replace(setup.traits, limit=min(setup.traits.limit, steps // 2)))
    first = seeds.first_scoring_seed(setup.traits.seed)
    with evaluation.built(setup, 1, None) as envs:
        for _ in rollouts.episodes(setup, envs[0], witness, range(first, first + steps)):
            if len(witness.calls) >= steps or time.monotonic() > deadline:
                return
