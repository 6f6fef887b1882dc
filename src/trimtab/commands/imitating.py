"""`imitate`."""

import math
import warnings
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from os import PathLike
from pathlib import Path
from typing import Any

from trimtab.commands import options
from trimtab.commands.options import Callback, Place
from trimtab.commands.results import Run
from trimtab.envs import controllers
from trimtab.envs.controllers import Controller
from trimtab.errors import InputError
from trimtab.runs import folder
from trimtab.runs.manifest import Evaluation
from trimtab.runs.policy import load
from trimtab.settings import spelling
from trimtab.settings.resolve import whole_number
from trimtab.training.plan import Plan, new_plan
from trimtab.views.cloning import Cloning, CloningDisplay

ROUNDS, DAGGER_STEPS = 5, 20_000
MAX_ROUNDS = 1000


@dataclass(repr=False, kw_only=True)
class Clone(Run):
    """A run that was cloned. Its `steps` are those that DAgger took."""

    cloning: Cloning

    def as_json(self) -> dict[str, Any]:
        return super().as_json() | {"cloning": self.cloning.model_dump()}


def imitate(
    env: Any,
    demos: Place | None = None,
    out: Place | None = None,
    *,
    columns: Mapping[str, Any] | None = None,
    clip_actions: bool | None = None,
    expert: Any = None,
    rounds: int | None = None,
    steps: int | float | None = None,
    updates: int | float | None = None,
    held_out: float | None = None,
    algo: str | None = None,
    seed: int | None = None,
    env_args: dict[str, Any] | None = None,
    eval_env: Any = None,
    config: Place | None = None,
    network: Callable[..., Any] | None = None,
    callback: Callback | None = None,
    quiet: bool = False,
    **settings: Any,
) -> Clone:
    """Clone a policy from demonstrations, score it, and leave the run in a folder.

    Args:
        env: As for `train`, like every argument that is not listed here.
        demos: A Minari data set (folder or local id), an .npz, a CSV log, or a folder of logs.
        columns: The user's own names for the columns, such as `{"action": ["left", "right"]}`.
        clip_actions: Clip demonstrated actions to their bounds, instead of refusing them.
        expert: For DAgger: "file.py:function", a callable, a task's baseline by name, or a run.
        rounds: How often DAgger lets the clone play. The default is 5.
        steps: DAgger's budget of environment steps. The default is 20,000.
        updates: The most gradient steps that a cloning may take.
        held_out: The share of episodes that is held out to stop early. The default is 0.2.
        algo: The algorithm whose kind of policy is cloned, and with which `resume` goes on.
    """
    own = {"demos": demos, "columns": columns, "clip_actions": clip_actions}
    given = options.merged(config, settings, algo=algo, seed=seed, **own)
    for name in given.keys() & {"seeds", "jobs", "ray", "send"}:
        raise InputError(f"imitate makes one run on this machine, so it takes no {name}.")
    given.pop("steps", None)  # a config's budget is for RL
    venue = options.venue(out, None, None, (), callback)
    if venue.out:
        folder.check_free(venue.out)
    request = options.request(env, given, env_args, eval_env, network)
    if request.demos is None and expert is None:
        raise InputError(
            "Give demonstrations with --demos PATH, or an expert to ask with --expert."
        )
    if expert is None and rounds is not None:
        raise InputError("--rounds is for DAgger, which needs --expert file.py:function.")
    if expert is None and steps is not None:
        warnings.warn(
            "Cloning takes no environment steps, so --steps has no effect without --expert."
            " To clone and go on with RL: trimtab train --demos",
            stacklevel=2,
        )
    count = ROUNDS if rounds is None else whole_number(rounds, "rounds", 1, MAX_ROUNDS)
    lessons = count, options.steps(spelling.canonical({"steps": steps})["steps"]) or DAGGER_STEPS
    teacher, recipe = None if expert is None else _expert(expert), _recipe(updates, held_out)
    plan = new_plan(request)
    plan.manifest.steps = 0
    for name in spelling.canonical(settings).keys() & {"learning_rate", "batch_size"}:
        recipe[name] = getattr(plan.settings, name)

    from trimtab.training.imitation import Imitation, Tuition

    with CloningDisplay(quiet) as display:
        display.open(plan.manifest, _about(plan), teacher.label if teacher else None)
        tuition = Tuition(teacher, *lessons) if teacher else None
        session = Imitation(plan, display, venue.callback, 1, recipe=recipe, tuition=tuition)
        path = session.start(venue.out)
        about = _about(plan)
        assert about is not None and session.cloned is not None
        about.held_out_loss, about.held_out_error = (
            None if math.isnan(x) else x for x in session.cloned[-2:]
        )
        run = Run.of(path, plan.manifest, network=plan.objects.network)
        clone = Clone(**vars(run), cloning=about)
        display.close(plan.manifest, path, about)
    return clone


def _expert(given: Any) -> Controller:
    if not isinstance(given, str | PathLike):
        return controllers.find(given)
    path = Path(given).expanduser()
    is_folder = len(path.parts) > 1 and ":" not in path.name and path.suffix != ".py"
    if is_folder or folder.holds_run(path):
        return Controller(str(Path(given)), controllers.find(load(given)).function)
    return controllers.find(given)


def _recipe(updates: Any, held_out: Any) -> dict[str, Any]:
    recipe: dict[str, Any] = {}
    if updates is not None:
        recipe["most_updates"] = whole_number(updates, "updates", 1, options.MAX_STEPS)
    if held_out is not None:
        if not (isinstance(held_out, int | float) and 0 <= held_out <= 0.9):
            raise InputError(f"held_out must be a share from 0 to 0.9, not {held_out!r}.")
        recipe["held_out"] = held_out
    return recipe


def _about(plan: Plan) -> Cloning | None:
    if (demos := plan.demos) is None:
        return None
    score = Evaluation.of(demos.returns.tolist(), demos.lengths.tolist())
    return Cloning(
        episodes=demos.n_episodes,
        steps=len(demos),
        demonstrator=score if demos.has_rewards else None,
    )
