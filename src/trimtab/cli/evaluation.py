"""The commands that run a saved policy."""

import sys
from pathlib import Path
from typing import Annotated, Any

import typer

import trimtab
from trimtab.cli import output
from trimtab.cli.options import (
    Baselines,
    EnvAgain,
    EnvArgs,
    Episodes,
    FirstSeed,
    Json,
    Objective,
    Players,
    RunPath,
    Which,
    option,
)

commands = typer.Typer()


def _score(function: str, env_arg: list[str] | None, as_json: bool, **options: Any) -> None:
    from trimtab.settings.spelling import parse_pairs
    from trimtab.views.progress import print_table
    from trimtab.views.summary import score_lines

    def command() -> Any:
        return getattr(trimtab, function)(
            env_args=parse_pairs(env_arg or [], "--env-arg"), **options
        )

    score = output.run(command, as_json)
    if not as_json:
        print_table(score_lines(score) + ([("saved", score.gif)] if score.gif else []), sys.stdout)


@commands.command("eval")
def evaluate(
    run: RunPath,
    episodes: Episodes = 50,
    which: Which = "best",
    seed: FirstSeed = None,
    env: EnvAgain = None,
    env_arg: EnvArgs = None,
    objective: Objective = None,
    baseline: Baselines = None,
    workers: Players = None,
    as_json: Json = False,
) -> None:
    """Score a run's policy on the real environment."""
    _score(
        "evaluate",
        env_arg,
        as_json,
        run=run,
        episodes=episodes,
        which=which,
        seed=seed,
        env=env,
        objective=objective,
        baseline=baseline,
        workers=workers,
    )


@commands.command()
def play(
    run: RunPath,
    gif: Annotated[
        Path | None, option("--gif", "FILE", "Write a GIF instead of opening a window.")
    ] = None,
    episodes: Episodes = 1,
    which: Which = "best",
    seed: FirstSeed = None,
    env: EnvAgain = None,
    env_arg: EnvArgs = None,
    as_json: Json = False,
) -> None:
    """Show a run's policy acting."""
    _score(
        "play",
        env_arg,
        as_json,
        run=run,
        gif=gif,
        episodes=episodes,
        which=which,
        seed=seed,
        env=env,
    )
