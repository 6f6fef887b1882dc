"""The commands that write demonstrations, and learn from them."""

import shlex
import sys
from functools import partial
from pathlib import Path
from typing import Annotated, Any

import typer

import trimtab
from trimtab.cli import output
from trimtab.cli.options import (
    Env,
    EnvAgain,
    EnvArgs,
    Episodes,
    Features,
    Json,
    Randomize,
    Which,
    option,
)
from trimtab.cli.training import call, trains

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
    """Write a run's or a controller's episodes as a data set."""
    from trimtab.settings.spelling import parse_pairs
    from trimtab.views.progress import print_table
    from trimtab.views.summary import score_lines

    def command() -> Any:
        given = {"randomize": randomize, "features": features}
        who = {"baseline": baseline, "seed": seed, "which": which, "sample": sample, "env": env}
        args = parse_pairs(env_arg or [], "--env-arg")
        options: dict[str, Any] = who | {name: value for name, value in given.items() if value}
        return trimtab.record(run, episodes, out, env_args=args, **options)

    made = output.run(command, as_json)
    if not as_json:
        lines = [("recorded", f"{made.steps:,} steps of {made.player} on {made.env}")]
        lines += score_lines(made.evaluation) + [("note", note) for note in made.notes]
        follow = f"trimtab imitate ENV --demos {shlex.quote(str(out))}"
        print_table([*lines, ("saved", str(out)), ("next", follow)], sys.stdout)


@commands.command()
@partial(trains, without=("steps", "potential", "workers", "jobs", "ray", "send"))
def imitate(
    env: Env,
    expert: Annotated[
        str | None,
        option("--expert", "FILE:FUNCTION", "Do DAgger with this controller, baseline or run."),
    ] = None,
    rounds: Annotated[int | None, option("--rounds", "N", "DAgger's rounds. Default: 5.")] = None,
    steps: Annotated[
        str | None, option("--steps", "N", "DAgger's budget of steps. Default: 20000.")
    ] = None,
    updates: Annotated[int | None, option("--updates", "N", "The most gradient steps.")] = None,
    held_out: Annotated[
        float | None,
        option("--held-out", "SHARE", "Episodes that are held out to stop early. Default: 0.2."),
    ] = None,
    *,
    shared: dict[str, Any],
) -> None:
    """Clone a policy from demonstrations, and score it."""
    own = {"expert": expert, "rounds": rounds, "updates": updates, "held_out": held_out}
    call("imitate", [env], shared, steps=steps, **own)
