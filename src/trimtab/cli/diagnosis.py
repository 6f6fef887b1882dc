"""The commands that look for faults, and show them."""

from typing import Annotated, Any

import typer

import trimtab
from trimtab.cli import output
from trimtab.cli.options import Env, EnvArgs, Json

commands = typer.Typer()


@commands.command()
def check(
    env: Env,
    env_arg: EnvArgs = None,
    time: Annotated[
        str, typer.Option(metavar="TIME", help="The most to spend in a slow one.")
    ] = "30s",
    seed: Annotated[int, typer.Option(metavar="N", help="Of the random play.")] = 0,
    as_json: Json = False,
) -> None:
    """Probe an environment for faults, before training."""
    from trimtab.settings.spelling import parse_pairs
    from trimtab.views.findings import check_report

    def command() -> Any:
        return trimtab.check(
            env, env_args=parse_pairs(env_arg or [], "--env-arg"), time=time, seed=seed
        )

    result = output.run(command, as_json, live=True)
    if not as_json:
        print(check_report(result))
    raise typer.Exit(0 if result.passed else 1)


@commands.command()
def explain(code: Annotated[str, typer.Argument(metavar="CODE", help="A finding's code.")]) -> None:
    """Print the page of a finding."""
    print(output.run(lambda: trimtab.explain(code), as_json=False))
