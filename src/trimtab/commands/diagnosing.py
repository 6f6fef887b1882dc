"""`doctor`."""

from collections.abc import Callable
from os import PathLike
from typing import Any

from trimtab.diagnosis import doctor as diagnosis
from trimtab.diagnosis import reading
from trimtab.errors import InputError
from trimtab.runs import folder
from trimtab.runs.findings import Diagnosis


def doctor(
    path: str | PathLike[str],
    verify: bool = False,
    *,
    seeds: int | None = None,
    out: str | PathLike[str] | None = None,
    env: Any = None,
    env_args: dict[str, Any] | None = None,
    eval_env: Any = None,
    network: Callable[..., Any] | None = None,
    potential: Any = None,
    jobs: int | None = None,
    quiet: bool = False,
) -> Diagnosis:
    """Say why a run is not learning. `path` may also be a TensorBoard log, or a folder of runs.

    With `verify`, each fix is trained beside the run's own settings on new seeds, in `out` or
    else inside the run. `seeds` is by default 5, or 10 if that leaves a likely gain unclear.
    `env`, `env_args`, `eval_env`, `network` and `potential` are as for `resume`.
    """
    places = reading.places(path)
    if verify and len(places) > 1:
        raise InputError(f"--verify takes one run, such as {places[0]}.")
    if verify and not folder.holds_run(places[0]):
        raise InputError(
            f"{places[0]} is another trainer's run, so trimtab cannot train it again. Leave out"
            " --verify, and try the fix there."
        )
    found = [diagnosis.diagnose(reading.read(place)) for place in places]
    if len(found) > 1:
        return together(str(path), found)
    if verify:
        from trimtab.commands.verifying import verified

        again = env, env_args, eval_env, network, potential
        found[0].verification = verified(found[0], seeds, again, out, jobs, quiet)
    return found[0]


def together(name: str, found: list[Diagnosis]) -> Diagnosis:
    ill, algos = sum(not each.passed for each in found), {each.algo for each in found}
    return Diagnosis(
        run=name,
        trainer=", ".join(dict.fromkeys(each.trainer for each in found)),
        algo=algos.pop() if len(algos) == 1 else None,
        steps=max(each.steps for each in found),
        findings=[finding for each in found for finding in each.findings],
        skipped={code: why for each in found for code, why in each.skipped.items()},
        summary=f"{ill or 'None'} of {len(found)} runs {'have' if ill > 1 else 'has'} findings",
        runs=found,
    )
