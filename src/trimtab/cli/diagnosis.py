"""The commands that look for faults, and show them."""

import sys
from pathlib import Path
from typing import Annotated, Any

import typer

import trimtab
from trimtab.cli import output
from trimtab.cli.options import (
    Env,
    EnvAgain,
    EnvArgs,
    EvalEnv,
    Features,
    Jobs,
    Json,
    Potential,
    Quiet,
    option,
)

commands = typer.Typer()


@commands.command()
def check(
    env: Env,
    env_arg: EnvArgs = None,
    features: Features = None,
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
        args = parse_pairs(env_arg or [], "--env-arg")
        return trimtab.check(env, env_args=args, features=features, time=time, seed=seed)

    result = output.run(command, as_json, live=True)
    if not as_json:
        print(check_report(result, sys.stdout.isatty()))
    raise typer.Exit(0 if result.passed else 1)


@commands.command()
def doctor(
    path: Annotated[
        Path, typer.Argument(metavar="PATH", help="A run, a TensorBoard log, or a folder of them.")
    ],
    verify: Annotated[
        bool, option("--verify", None, "Train again with each fix, and say whether it helped.")
    ] = False,
    seeds: Annotated[
        int | None, option("--seeds", "N", "To verify on. Default: 5, or 10 if unclear.")
    ] = None,
    out: Annotated[
        Path | None, option("--out", "DIR", "Where to verify. Default: inside the run.")
    ] = None,
    env: EnvAgain = None,
    eval_env: EvalEnv = None,
    potential: Potential = None,
    jobs: Jobs = None,
    quiet: Quiet = False,
    as_json: Json = False,
) -> None:
    """Say why a run is not learning."""
    from trimtab.views.findings import doctor_report

    how: dict[str, Any] = {"seeds": seeds, "out": out, "env": env, "jobs": jobs, "quiet": quiet}
    how |= {"eval_env": eval_env, "potential": potential}
    result = output.run(lambda: trimtab.doctor(path, verify, **how), as_json, live=verify)
    if not as_json:
        print(doctor_report(result, sys.stdout.isatty()))
    raise typer.Exit(0 if result.passed else 1)


Runs = Annotated[
    list[Path], typer.Argument(metavar="RUN...", help="Runs, TensorBoard logs, or folders of them.")
]


@commands.command()
def report(
    runs: Runs,
    out: Annotated[
        Path | None, option("--out", "FILE", "Default: report.html in the run, or else here.")
    ] = None,
    gif: Annotated[bool, typer.Option(help="Show the policy in motion, if it can be.")] = True,
    env: EnvAgain = None,
    as_json: Json = False,
) -> None:
    """Write findings and charts as one offline HTML file."""
    from trimtab.views.summary import plain

    result = output.run(lambda: trimtab.report(*runs, out=out, gif=gif, env=env), as_json)
    if not as_json:
        print(f"Wrote {plain(result.report)}")


@commands.command()
def watch(
    runs: Runs,
    port: Annotated[int | None, option("--port", "N", "Default: any that is free.")] = None,
    browser: Annotated[bool, typer.Option(help="Open the page, if this is a terminal.")] = True,
) -> None:
    """Serve the report on this machine, live."""
    opens = browser and sys.stderr.isatty()
    output.run(lambda: trimtab.watch(*runs, port=port, browser=opens), as_json=False)


@commands.command()
def explain(code: Annotated[str, typer.Argument(metavar="CODE", help="A finding's code.")]) -> None:
    """Print the page of a finding."""
    print(output.run(lambda: trimtab.explain(code), as_json=False))
