"""The command that hands a policy over."""

import sys
from pathlib import Path
from typing import Annotated, Any

import typer

import trimtab
from trimtab.cli import output
from trimtab.cli.options import EnvAgain, EnvArgs, Json, RunPath, Which, option

commands = typer.Typer()


@commands.command()
def export(
    run: RunPath,
    format: Annotated[
        str | None, option("--format", "onnx|torch", "Default: by the file's suffix, or onnx.")
    ] = None,
    out: Annotated[
        Path | None, option("--out", "FILE", "Where to save. Default: in the run's folder.")
    ] = None,
    which: Which = "best",
    float64: Annotated[bool, option("--float64", None, "Take observations as float64.")] = False,
    env: EnvAgain = None,
    env_arg: EnvArgs = None,
    as_json: Json = False,
) -> None:
    """Write a policy as one file that runs without trimtab."""
    from trimtab.settings.spelling import parse_pairs
    from trimtab.views import exports
    from trimtab.views.progress import print_table
    from trimtab.views.summary import plain

    def command() -> Any:
        env_args = parse_pairs(env_arg or [], "--env-arg")
        choices: dict[str, Any] = {"format": format, "which": which}  # export checks them
        return trimtab.export(run, out=out, float64=float64, env=env, env_args=env_args, **choices)

    done = output.run(command, as_json)
    if not as_json:
        shown = exports.lines(done.file, done.bytes, done.inputs, done.outputs, done.check)
        print_table(shown, sys.stdout)
        print(f"\n{plain(done.usage)}")
