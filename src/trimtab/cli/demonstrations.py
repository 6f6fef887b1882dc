"""The commands that write demonstrations, and learn from them."""

import shlex
import sys
from pathlib import Path
from typing import Annotated, Any

import typer

import trimtab
from trimtab.cli import output
from trimtab.cli.options import (
    EnvAgain,
    EnvArgs,
    Episodes,
    Features,
    Json,
    Randomize,
    Which,
    option,
)

commands = typer.Typer()


@commands.command()
def record(
    run: Annotated[
        str, typer.Argument(metavar="RUN|ENV", help="A run's folder, or an environment.")
    ],
    out: Annotated[Path, option("--out", "DIR", "The data set's folder.")],
    episodes: Episodes = 10,
    baseline: Annotated[
        str | None,
        typer.Option(
            "--baseline",
            "--expert",
            metavar="FILE:FUNCTION",
            help="Record this controller, or a task's by name. Default: a task's first.",
        ),
    ] = None,
    seed: Annotated[int, typer.Option(metavar="N", help="Picks the episodes.")] = 0,
    which: Which = "best",
    sample: Annotated[
        bool, option("--sample", None, "Let the policy explore, as in training.")
    ] = False,
    env: EnvAgain = None,
    env_arg: EnvArgs = None,
    randomize: Randomize = None,
    features: Features = None,
    as_json: Json = False,
) -> None:
    """Write episodes of a run, a task's baseline or your own function as a Minari data set."""
    from trimtab.settings.spelling import parse_pairs
    from trimtab.views.progress import print_table
    from trimtab.views.summary import score_lines

    def command() -> Any:
        given = {"randomize": randomize, "features": features}
        who = {"baseline": baseline, "seed": seed, "which": which, "sample": sample, "env": env}
        args = parse_pairs(env_arg or [], "--env-arg")
        options = who | {name: value for name, value in given.items() if value}
        return trimtab.record(run, episodes, out, env_args=args, **options)

    made = output.run(command, as_json)
    if not as_json:
        lines = [("recorded", f"{made.steps:,} steps of {made.player} on {made.env}")]
        lines += score_lines(made.evaluation) + [("note", note) for note in made.notes]
        follow = f"trimtab imitate ENV --demos {shlex.quote(str(out))}"
        print_table([*lines, ("saved", str(out)), ("next", follow)], sys.stdout)
