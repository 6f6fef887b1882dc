"""The commands that train."""

import inspect
from collections.abc import Callable
from functools import wraps
from typing import Annotated, Any

import typer

import trimtab
from trimtab.cli import output
from trimtab.cli.options import (
    Algo,
    Baselines,
    ClipActions,
    Config,
    DemoColumns,
    Demos,
    Env,
    EnvAgain,
    EnvArgs,
    EvalEnv,
    Features,
    Init,
    Jobs,
    Json,
    Objective,
    Out,
    Potential,
    Quiet,
    Randomize,
    Ray,
    RunPath,
    Seed,
    Send,
    Set,
    Steps,
    Which,
    Workers,
    option,
)

commands = typer.Typer()


def trains(command: Callable[..., None], without: tuple[str, ...] = ()) -> Callable[..., None]:
    """Gives a command the options of `_training_options`, gathered in its `shared` argument."""
    own = [p for p in inspect.signature(command).parameters.values() if p.name != "shared"]
    every = inspect.signature(_training_options).parameters
    common = {name: parameter for name, parameter in every.items() if name not in without}

    @wraps(command)
    def with_options(**given: Any) -> None:
        shared = {name: given.pop(name) for name in common}
        command(**given, shared=shared)

    with_options.__signature__ = inspect.Signature([*own, *common.values()])  # type: ignore[attr-defined]
    with_options.__annotations__ = _training_options.__annotations__ | command.__annotations__
    return with_options


def _training_options(
    algo: Algo = None,
    steps: Steps = None,
    seed: Seed = None,
    out: Out = None,
    settings: Set = None,
    config: Config = None,
    env_arg: EnvArgs = None,
    randomize: Randomize = None,
    features: Features = None,
    objective: Objective = None,
    potential: Potential = None,
    baselines: Baselines = None,
    init: Init = None,
    demos: Demos = None,
    columns: DemoColumns = None,
    clip_actions: ClipActions = False,
    eval_env: EvalEnv = None,
    workers: Workers = None,
    jobs: Jobs = None,
    ray: Ray = None,
    send: Send = None,
    quiet: Quiet = False,
    as_json: Json = False,
) -> None:
    """Only its signature is used."""


def call(function: str, targets: list[str], shared: dict[str, Any], **own: Any) -> None:
    as_json, settings, env_args = (shared.pop(name) for name in ("as_json", "settings", "env_arg"))

    def command() -> Any:
        from trimtab.settings.spelling import parse_pairs, settings_from_pairs

        shared["clip_actions"] = shared.get("clip_actions") or None
        for name, flag in (("ranges", "--range"), ("grid", "--grid")):
            own[name] = parse_pairs(own.get(name) or [], flag, str) or None
        given = {name: value for name, value in (shared | own).items() if value is not None}
        args = parse_pairs(env_args or [], "--env-arg")
        return getattr(trimtab, function)(
            *targets, env_args=args, **settings_from_pairs(settings or []) | given
        )

    output.run(command, as_json, live=not shared["quiet"])


@commands.command()
@trains
def train(
    env: Env,
    seeds: Annotated[
        int | None, option("--seeds", "N", "Train N independent runs, and sum them up.")
    ] = None,
    *,
    shared: dict[str, Any],
) -> None:
    """Train a policy, score it, and save the run."""
    call("train", [env], shared, seeds=seeds)


@commands.command()
def resume(
    run: RunPath,
    steps: Annotated[str | None, option("--steps", "N", "A new total, to extend the run.")] = None,
    env: EnvAgain = None,
    eval_env: EvalEnv = None,
    potential: Potential = None,
    workers: Workers = None,
    jobs: Jobs = None,
    ray: Ray = None,
    send: Send = None,
    quiet: Quiet = False,
    as_json: Json = False,
) -> None:
    """Go on exactly where a run or a study stopped."""

    def command() -> Any:
        from trimtab.settings.spelling import parse_value

        total = None if steps is None else parse_value(steps)
        where: dict[str, Any] = {"workers": workers, "jobs": jobs, "ray": ray, "send": send}
        named: dict[str, Any] = {"env": env, "eval_env": eval_env, "potential": potential}
        return trimtab.resume(run, total, quiet=quiet, **named | where)

    output.run(command, as_json, live=not quiet)


@commands.command()
@trains
def compare(
    targets: Annotated[
        list[str],
        typer.Argument(metavar="ENV|RUN...", help="An environment, or folders of finished runs."),
    ],
    variant: Annotated[
        list[str] | None, option("--variant", '"K=V ..."', "Settings to try. Give two or more.")
    ] = None,
    seeds: Annotated[int, typer.Option(metavar="N", help="Seeds for each variant.")] = 5,
    which: Which = "last",
    *,
    shared: dict[str, Any],
) -> None:
    """Say which settings are better, and how surely."""
    call("compare", targets, shared, variants=variant, seeds=seeds, which=which)


@commands.command()
@trains
def tune(
    env: Env,
    trials: Annotated[
        int | None, option("--trials", "N", "How many settings to try. Default: 20.")
    ] = None,
    time: Annotated[
        str | None, option("--time", "TIME", "Begin no trial after this long: 90s, 10m, 2h.")
    ] = None,
    ranges: Annotated[
        list[str] | None,
        option("--range", "KEY=LOW:HIGH", "Search this, or KEY=A,B,C. Repeatable."),
    ] = None,
    grid: Annotated[
        list[str] | None, option("--grid", "KEY=A,B,C", "Try every combination. Repeatable.")
    ] = None,
    seeds: Annotated[
        int, typer.Option(metavar="N", help="Fresh seeds that confirm the winner.")
    ] = 5,
    trial_seeds: Annotated[
        int | None, option("--trial-seeds", "N", "Seeds in a trial. Default: 1; in a grid, 3.")
    ] = None,
    prune: Annotated[bool, typer.Option(help="Stop trials that lag behind.")] = True,
    *,
    shared: dict[str, Any],
) -> None:
    """Search settings, and write the best as a config. --set fixes one; --config is the start."""
    searched = {"ranges": ranges, "grid": grid, "trial_seeds": trial_seeds, "prune": prune}
    call("tune", [env], shared, trials=trials, time=time, seeds=seeds, **searched)


@commands.command("settings")
def list_settings(
    algo: Annotated[str, typer.Argument(metavar="[ALGO]", help="The algorithm.")] = "ppo",
) -> None:
    """List an algorithm's settings, with their general defaults."""
    from trimtab.settings.resolve import check_algo
    from trimtab.views import reference

    name = output.run(lambda: check_algo(algo), as_json=False)
    print(reference.as_text("ppo" if name == "auto" else name))
