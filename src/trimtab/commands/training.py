"""`train` and `resume`."""

from collections.abc import Callable
from os import PathLike
from pathlib import Path
from typing import TYPE_CHECKING, Any

from trimtab import seeds
from trimtab.commands.results import Run
from trimtab.envs import source
from trimtab.errors import InputError
from trimtab.runs import folder, snapshots, trust
from trimtab.settings import spelling
from trimtab.settings.resolve import check_algo, whole_number
from trimtab.training.plan import Request, new_plan, resumed_plan
from trimtab.training.workers import MAX_WORKERS
from trimtab.views.progress import Display

if TYPE_CHECKING:
    from trimtab.training.session import Session

MAX_STEPS = 2_000_000_000
Callback = Callable[[dict[str, float]], Any]


def train(
    env: Any,
    algo: str | None = None,
    steps: int | float | None = None,
    seed: int | None = None,
    out: str | PathLike[str] | None = None,
    *,
    env_args: dict[str, Any] | None = None,
    eval_env: Any = None,
    config: str | PathLike[str] | None = None,
    workers: int | None = None,
    network: Callable[..., Any] | None = None,
    callback: Callback | None = None,
    quiet: bool = False,
    **settings: Any,
) -> Run:
    """Train a policy, score it, and leave the run in a folder.

    Args:
        env: A Gymnasium id, "file.py:Name", "package.module:Name", a class, a factory, an
            instance or a vector environment.
        algo: "auto" (the default), "q-learning", "dqn", "reinforce", "a2c", "ppo", "sac" or "td3".
        steps: The budget of environment steps. It is rounded up to a whole segment.
        seed: The same seed and settings give the same weights. The default is 0.
        out: The run's folder. The default is a new one under runs/.
        env_args: Keyword arguments for the environment's constructor.
        eval_env: Another environment to evaluate on, in any form that `env` takes.
        config: A TOML, YAML or JSON file of options and settings. Arguments win over it.
        workers: Processes that collect. By default they are used only where they pay.
        network: `network(shape, key)` gives an Equinox module that replaces the built-in torso.
        callback: Called with each row of metrics. Returning False stops the run.
        quiet: Print nothing.
        settings: Any setting, such as `gamma=0.98`.
    """
    given = spelling.read_config(Path(config).expanduser()) if config is not None else {}
    given |= spelling.canonical(settings)
    options = {"algo": algo, "steps": steps, "seed": seed, "workers": workers}
    for name, value in options.items():
        from_file = given.pop(name, None)
        options[name] = from_file if value is None else value
    env_args = (given.pop("env_args", None) or {}) | _checked_args(env_args)
    workers = _checked_workers(options["workers"], callback)
    if workers and workers > 1:
        given.setdefault("compiled", False)
    path = None if out is None else Path(out).expanduser()
    if path:
        folder.check_free(path)
    request = Request(
        algo=check_algo(options["algo"] or "auto"),
        steps=_checked_steps(options["steps"]),
        seed=whole_number(
            0 if options["seed"] is None else options["seed"], "seed", 0, seeds.MAX_SEED
        ),
        env=source.find(env, env_args),
        eval_env=None if eval_env is None else source.find(eval_env),
        given=given,
        network=network,
        workers=workers,
    )
    plan = new_plan(request)

    from trimtab.training.session import Session

    with Display(quiet) as display:
        session = Session(plan, display, callback, workers)
        return _result(session.start(path), session, display)


def resume(
    run: str | PathLike[str],
    steps: int | float | None = None,
    *,
    env: Any = None,
    eval_env: Any = None,
    workers: int | None = None,
    network: Callable[..., Any] | None = None,
    callback: Callback | None = None,
    quiet: bool = False,
) -> Run:
    """Go on from a run's last checkpoint. `steps` is a new total, which extends the run.

    `env` names the environment again, for a run that came from elsewhere or from Python objects.
    """
    path, budget = folder.existing(run), _checked_steps(steps)
    workers = _checked_workers(workers, callback)
    manifest = snapshots.manifest_of(path)
    objects = trust.Objects(
        trust.source_of(manifest, scoring=False, env=env),
        trust.source_of(manifest, scoring=True, env=eval_env) if manifest.eval_env else None,
        trust.network_of(manifest, network or trust.session_network(manifest)),
    )
    if eval_env is not None and not manifest.eval_env:
        raise InputError("This run has no environment of its own for evaluation to name again.")
    plan = resumed_plan(manifest, objects)

    from trimtab.training.session import Session

    with Display(quiet) as display:
        session = Session(plan, display, callback, workers)
        session.resume(path, budget)
        return _result(path, session, display)


def _checked_steps(steps: Any) -> int | None:
    return None if steps is None else whole_number(steps, "steps", 1, MAX_STEPS)


def _checked_args(env_args: Any) -> dict[str, Any]:
    if not isinstance(env_args, dict | None):
        raise InputError(f"env_args must be a dict of keyword arguments, not {env_args!r:.80}.")
    return env_args or {}


def _checked_workers(workers: Any, callback: Any) -> int | None:
    if callback is not None and not callable(callback):
        raise InputError("callback must be a function that takes a dict of metrics.")
    return None if workers is None else max(1, whole_number(workers, "workers", 0, MAX_WORKERS))


def _result(path: Path, session: "Session", display: Display) -> Run:
    manifest = session.plan.manifest
    assert manifest.outcome is not None
    display.end(manifest, path, session.exact)
    return Run(
        path.absolute(),
        manifest,
        manifest.algo,
        compiled=manifest.compiled,
        resumed_from=session.resumed_from,
        exact=session.exact if session.resumed_from is not None else None,
        network=session.plan.objects.network,
        **dict(manifest.outcome),
    )
