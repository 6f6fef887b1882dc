"""`audit`: whether a reward pays for what the user wants."""

import time
from collections.abc import Callable, Mapping
from dataclasses import replace
from pathlib import Path
from typing import Any

from trimtab.commands import options, outputs
from trimtab.demos.played import PolicyPlayer
from trimtab.envs.setup import close_all
from trimtab.envs.steering import Objective
from trimtab.errors import InputError
from trimtab.runs import files, folder
from trimtab.runs.audits import Audit, Contender
from trimtab.runs.manifest import Interval
from trimtab.studies.audit import conduct, players, verdicts
from trimtab.studies.audit.contest import Contest, Showing
from trimtab.studies.audit.inquiry import Inquiry
from trimtab.studies.breakage import SUCCESS
from trimtab.training.plan import new_plan
from trimtab.views.studies import StudyDisplay
from trimtab.views.summary import duration

RESULT = "audit.json"
STEPS, COMPILED_STEPS = 200_000, 500_000
OFF_POLICY_STEPS = 30_000


def audit(
    env: Any,
    objective: str | None = None,
    *,
    algo: str | None = None,
    steps: int | float | None = None,
    seed: int | None = None,
    out: options.Place | None = None,
    env_args: dict[str, Any] | None = None,
    randomize: Mapping[str, Any] | None = None,
    features: Any = None,
    baseline: Any = None,
    config: options.Place | None = None,
    workers: int | None = None,
    network: Callable[..., Any] | None = None,
    quiet: bool = False,
    **settings: Any,
) -> Audit:
    """Set the pay of constant, random and trained policies against the objective.

    `objective` is the key of `info` whose value at an episode's end should be high, or "min:KEY".
    The default is `is_success`, if the environment gives it. `steps` is the budget of each of up
    to four trainings, and `out` the folder that keeps them. The rest is as for `train`.
    """
    began = time.monotonic()
    named = {"objective": objective, "randomize": randomize, "features": features}
    named |= {"algo": algo, "steps": steps, "seed": seed, "baseline": baseline, "workers": workers}
    given = options.merged(config, settings, **named)
    for name in given.keys() & {"learn_from", "objective_weight", "potential", "seeds"}:
        raise InputError(f"audit judges the environment's own reward, so it takes no {name}.")
    place = None if out is None else _free(outputs.path_of(out))
    request = options.request(env, given, env_args, None, network)
    plan, notes = new_plan(request), []
    close_all(plan.held)
    if plan.setup.traits.vector:
        raise InputError(f"audit needs a single environment, and {request.env.label} is a vector.")
    if plan.held:  # only one can exist at a time, so each stage builds its own
        plan.setup = replace(plan.setup, source=request.env)
    random_play = plan.manifest.random_play
    if request.objective is None and random_play and SUCCESS in random_play.info:
        request = replace(request, objective=Objective(SUCCESS))
        notes.append(f"The environment gives {SUCCESS}, so that is the objective.")
    usual = max(COMPILED_STEPS, plan.manifest.steps) if plan.manifest.compiled else STEPS
    usual = OFF_POLICY_STEPS if plan.manifest.algo in ("sac", "td3") else usual
    budget = request.steps or usual
    request = replace(request, steps=budget, algo=plan.manifest.algo)

    path, display = folder.create(place, f"{request.env.label}-audit"), StudyDisplay(quiet)
    display.note(f"Auditing {request.env.label}, with {request.algo} for {budget:,} steps")
    if (seconds := budget * plan.manifest.step_seconds[0]) > 60 and not plan.manifest.compiled:
        display.note(f"The steps of each training take about {duration(seconds)}: see --steps.")
    contest = Inquiry(request, plan, path, lambda text: display.note(f"  trying {text}")).run()
    findings, exploiter = verdicts.judge(contest)
    if exploiter and exploiter.run is None and isinstance(exploiter.player, PolicyPlayer):
        exploiter.run = path / "constant"
        like = folder.read_manifest(path / "reward")
        players.keep(exploiter.player.policy, exploiter.name, like, exploiter.run)
    ranked = sorted(contest.finalists, key=lambda showing: -showing.mean("value"))
    result = Audit(
        env=request.env.label,
        objective=str(request.objective) if request.objective else None,
        algo=request.algo,
        steps=budget,
        gamma=contest.gamma,
        findings=findings,
        skipped={},
        policies=[_contender(contest, showing) for showing in ranked],
        exploit=str(exploiter.run) if exploiter and exploiter.run else None,
        notes=notes + verdicts.remarks(contest, findings),
        folder=str(path),
        seconds=time.monotonic() - began,
    )
    files.write_json(path / RESULT, result.as_json())
    return result


def _free(path: Path) -> Path:
    folder.check_free(path)
    if any(path.glob("*")):
        raise InputError(f"{path} is not empty, and is left untouched. Choose another --out.")
    return path


def _contender(contest: Contest, showing: Showing) -> Contender:
    acts = conduct.actions(contest.setup.interface.actions, showing)
    return Contender(
        name=showing.name,
        kind=showing.kind,
        evaluation=showing.played.evaluation(contest.objective),
        value=Interval.of(showing.each("value").tolist()),
        settled=showing.is_steady,
        terminated=showing.mean("terminated"),
        conduct=f"{acts}; it {conduct.endings(showing)}",
        terms=showing.term_values,
        run=str(showing.run) if showing.run else None,
    )
