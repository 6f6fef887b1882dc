"""The commands that question a task: its reward, and how a policy bears change."""

from pathlib import Path
from typing import Annotated, Any, cast

import typer

import trimtab
from trimtab.cli import output
from trimtab.cli.options import (
    Algo,
    Baselines,
    Config,
    Env,
    EnvAgain,
    EnvArgs,
    Episodes,
    Features,
    Json,
    Objective,
    Out,
    Players,
    Quiet,
    Randomize,
    Seed,
    Set,
    Which,
    Workers,
    option,
)

commands = typer.Typer()


@commands.command()
def audit(
    env: Env,
    objective: Objective = None,
    env_arg: EnvArgs = None,
    steps: Annotated[
        str | None,
        option("--steps", "N", "Of each training. Default: 200000, or more if compiled."),
    ] = None,
    baseline: Baselines = None,
    algo: Algo = None,
    seed: Seed = None,
    out: Out = None,
    settings: Set = None,
    config: Config = None,
    randomize: Randomize = None,
    features: Features = None,
    workers: Workers = None,
    quiet: Quiet = False,
    as_json: Json = False,
) -> None:
    """Ask whether the reward pays for what you really want."""
    from trimtab.settings.spelling import parse_pairs, settings_from_pairs
    from trimtab.views import audits

    def command() -> Any:
        given: dict[str, Any] = {"algo": algo, "steps": steps, "seed": seed, "workers": workers}
        given |= {"randomize": randomize, "features": features, "baseline": baseline}
        return trimtab.audit(
            env,
            objective,
            out=out,
            env_args=parse_pairs(env_arg or [], "--env-arg"),
            config=config,
            quiet=quiet,
            **settings_from_pairs(settings or [])
            | {k: v for k, v in given.items() if v is not None},
        )

    result = output.run(command, as_json, live=not quiet)
    if not as_json:
        audits.show(result)
    raise typer.Exit(0 if result.passed else 1)


@commands.command()
def robustness(
    runs: Annotated[list[Path], typer.Argument(metavar="RUN...", help="Runs' folders.")],
    vary: Annotated[
        list[str] | None,
        option("--vary", "ARG=LOW:HIGH", "An argument and its range, or ARG=A,B,C. One or two."),
    ] = None,
    points: Annotated[
        int | None, option("--points", "N", "Values in a range. Default: 9, or 5 for two.")
    ] = None,
    episodes: Episodes = 50,
    tolerance: Annotated[
        float, typer.Option(metavar="SHARE", help="The loss from which a policy is broken.")
    ] = 0.1,
    out: Annotated[
        Path | None, option("--out", "FILE", "The page. Default: in the first run's folder.")
    ] = None,
    which: Which = "best",
    seed: Annotated[int, typer.Option(metavar="N", help="The first episode's seed.")] = 0,
    env: EnvAgain = None,
    env_arg: EnvArgs = None,
    objective: Objective = None,
    baseline: Baselines = None,
    workers: Players = None,
    as_json: Json = False,
) -> None:
    """Say where policies break as the world changes."""
    from trimtab.settings.spelling import parse_pairs
    from trimtab.views import heat_maps

    def command() -> Any:
        return trimtab.robustness(
            *runs,
            vary=vary,
            points=points,
            episodes=episodes,
            tolerance=tolerance,
            out=out,
            which=cast(Any, which),  # checked when the run is opened
            seed=seed,
            env=env,
            env_args=parse_pairs(env_arg or [], "--env-arg"),
            objective=objective,
            baseline=baseline,
            workers=workers,
        )

    result = output.run(command, as_json, live=True)
    if not as_json:
        heat_maps.show(result)
