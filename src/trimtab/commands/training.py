"""`train` and `resume`."""

import shlex
from collections.abc import Callable, Mapping, Sequence
from contextlib import ExitStack
from dataclasses import replace
from os import PathLike
from pathlib import Path
from typing import TYPE_CHECKING, Any, overload

from trimtab.commands import options
from trimtab.commands.options import Callback, Place
from trimtab.commands.results import Run
from trimtab.errors import InputError
from trimtab.runs import folder, snapshots, trust
from trimtab.studies.venue import Venue
from trimtab.training import bundles, cluster
from trimtab.training.plan import Plan, new_plan, resumed_plan
from trimtab.training.request import Request
from trimtab.views.progress import Display

if TYPE_CHECKING:
    from trimtab.commands.seeds import Seeds


@overload
def train(env: Any, *args: Any, seeds: None = None, **options: Any) -> Run: ...
@overload
def train(env: Any, *args: Any, seeds: int, **options: Any) -> "Seeds": ...
def train(  # type: ignore[misc]
    env: Any,
    algo: str | None = None,
    steps: int | float | None = None,
    seed: int | None = None,
    out: Place | None = None,
    *,
    env_args: dict[str, Any] | None = None,
    randomize: Mapping[str, Any] | None = None,
    features: Any = None,
    objective: str | None = None,
    potential: Any = None,
    baseline: Any = None,
    init: Place | None = None,
    demos: Place | None = None,
    columns: Mapping[str, Any] | None = None,
    clip_actions: bool | None = None,
    eval_env: Any = None,
    config: Place | None = None,
    seeds: int | None = None,
    jobs: int | None = None,
    ray: str | None = None,
    send: Sequence[Place] = (),
    workers: int | None = None,
    network: Callable[..., Any] | None = None,
    callback: Callback | None = None,
    quiet: bool = False,
    **settings: Any,
) -> "Run | Seeds":
    """Train a policy, score it, and leave the run in a folder.

    Args:
        env: A Gymnasium id, "file.py:Name", "package.module:Name", a class, a factory, an
            instance or a vector environment.
        algo: "auto" (the default), "q-learning", "dqn", "reinforce", "a2c", "ppo", "sac" or "td3".
        steps: The budget of environment steps. It is rounded up to a whole segment.
        seed: The same seed and settings give the same weights. The default is 0.
        out: The run's folder. The default is a new one under runs/.
        env_args: Keyword arguments for the environment's constructor.
            Any environment also takes `added_noise` and `added_delay`.
        randomize: For each argument a range `(low, high)`, drawn afresh for each episode.
        features: The keys, indices and ranges of the observation that the policy uses.
        objective: The key of `info` that is scored beside the return, or "min:KEY".
        potential: "file.py:function" or a callable, from an observation to a number. Its change
            is added to the reward for learning.
        baseline: A controller to score beside the policy, or a list: "file.py:function", a
            callable, or the name of a task's own. True and False are REINFORCE's setting.
        init: An earlier run, whose best policy and settings this one begins with.
        demos: Demonstrations to clone, and then to improve on: a Minari data set, an .npz or CSV.
        columns: The user's own names for their columns, such as `{"action": ["left", "right"]}`.
        clip_actions: Clip demonstrated actions to their bounds, instead of refusing them.
        eval_env: Another environment to evaluate on, in any form that `env` takes.
        config: A TOML, YAML or JSON file of options and settings. Arguments win over it.
        seeds: Train this many independent runs, from `seed` on, and return them as `Seeds`.
        jobs: With `seeds`, how many run at once. The default is one for each core.
        ray: "local" or a Ray cluster's address, on which seeds or workers then run.
        send: Files and folders that a cluster needs, beside those that the environment's
            Python code is seen to read.
        workers: Processes that collect. By default they are used only where they pay.
        network: `network(shape, key)` gives an Equinox module that replaces the built-in torso.
        callback: Called with each row of metrics. Returning False stops the run.
        quiet: Print nothing.
        settings: Any setting, such as `gamma=0.98`.
    """
    given = options.merged(
        config,
        settings,
        algo=algo,
        steps=steps,
        seed=seed,
        seeds=seeds,
        workers=workers,
        randomize=randomize,
        features=features,
        objective=objective,
        potential=potential,
        baseline=baseline,
        init=init,
        demos=demos,
        columns=columns,
        clip_actions=clip_actions,
    )
    seeds, venue = given.pop("seeds", None), options.venue(out, jobs, ray, send, callback)
    if venue.out and seeds is None:
        folder.check_free(venue.out)
    request = options.request(env, given, env_args, eval_env, network)
    if seeds is not None:
        from trimtab.commands.seeds import train_seeds

        return train_seeds(request, seeds, venue, quiet)
    if ray:
        request = replace(request, given={"compiled": False} | request.given)
    trying = f"Trying {request.env.label} with random play. --set probe_steps=N shortens that."
    with bundles.files_read(bool(ray)) as read, Display(quiet).if_slow(trying):
        plan = new_plan(request)
    return _sit(plan, request, venue, quiet, read, lambda session: session.start(venue.out))


def resume(
    run: Place,
    steps: int | float | None = None,
    *,
    env: Any = None,
    env_args: dict[str, Any] | None = None,
    eval_env: Any = None,
    potential: Any = None,
    jobs: int | None = None,
    ray: str | None = None,
    send: Sequence[Place] = (),
    workers: int | None = None,
    network: Callable[..., Any] | None = None,
    callback: Callback | None = None,
    quiet: bool = False,
) -> Any:
    """Go on with a run from its last checkpoint, or with a study. Returns what began it would have.

    `steps` is a new total, which extends a run. `env` names the environment again, for a folder
    that came from elsewhere or from Python objects, and `env_args` the arguments that could not
    be saved. `potential` likewise names the run's potential again.
    """
    named = env, env_args, eval_env, network, potential
    if isinstance(run, str | PathLike) and Path(run, folder.STUDY).expanduser().exists():
        from trimtab.commands import studies

        if steps is not None:
            raise InputError("A study's budget is fixed. --steps extends a single run inside it.")
        venue = options.venue(run, jobs, ray, send, callback)
        return studies.resume(venue, named, quiet)

    path, budget = folder.existing(run), options.steps(steps)
    if (path / folder.POLICY).exists() and not folder.checkpoints(path):
        raise InputError(
            f"{path} holds a policy but no checkpoints, so there is no training to go on with."
            f" {_without_checkpoints(path)}"
        )
    venue, manifest = options.venue(path, jobs, ray, send, callback), snapshots.manifest_of(path)
    objects = trust.objects_of(manifest, manifest.policy["custom"], *named)
    request = Request(
        objects.env,
        manifest.algo,
        budget,
        manifest.seed,
        {},
        objects.eval_env,
        workers=options.workers(workers),
    )
    with bundles.files_read(bool(ray)) as read:
        plan = resumed_plan(manifest, objects)
        if ray:  # to see what it reads
            plan.setup.close(plan.setup.build(1))
    return _sit(plan, request, venue, quiet, read, lambda session: session.resume(path, budget))


def _without_checkpoints(path: Path) -> str:
    manifest = snapshots.manifest_of_policy(path)
    if not (manifest.steps or manifest.outcome):
        return "It was never trained, but can be used with eval, play and export."
    return f"To begin a new run from that policy: trimtab train ENV --init {shlex.quote(str(path))}"


def _sit(
    plan: Plan,
    request: Request,
    venue: Venue,
    quiet: bool,
    read: set[str],
    work: Callable[[Any], Path],
) -> Run:
    from trimtab.training.session import Session

    with ExitStack() as stack:
        display = stack.enter_context(Display(quiet))
        session = Session(plan, display, venue.callback, request.workers)
        if venue.ray:
            nodes = stack.enter_context(
                cluster.joined(venue.ray, request, read, venue.send, display.note)
            )
            session.remote = nodes.helper
            session.n_workers = request.workers or max(1, min(nodes.cores, plan.settings.n_envs))
        path = work(session)
    exact = None if session.resumed_from is None else session.exact
    more = {"resumed_from": session.resumed_from, "exact": exact, "network": plan.objects.network}
    run = Run.of(path, plan.manifest, **more)
    if not quiet:
        display.end(plan.manifest, path, session.exact, run.diagnosis)
    return run
