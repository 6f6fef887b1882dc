"""The program. Each command imports what it needs, so that --help is quick."""

import gc
from typing import Annotated

import typer

import trimtab
from trimtab import devices
from trimtab.cli import demonstrations, deployment, design, diagnosis, evaluation, training

app = typer.Typer(
    help="Train reinforcement-learning agents on any Gymnasium environment, in seconds.",
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
    context_settings={"help_option_names": ["-h", "--help"]},
)
for _group in (training, evaluation, diagnosis, design, demonstrations, deployment):
    app.add_typer(_group.commands)


def _version(asked: bool) -> None:
    if asked:
        print(f"trimtab {trimtab.__version__}")
        raise typer.Exit


@app.callback()
def _common(
    version: Annotated[
        bool, typer.Option("--version", callback=_version, help="Show the version.")
    ] = False,
) -> None:
    pass


def main() -> None:
    devices.own_the_process()
    # Importing and tracing make millions of objects that all stay, so most collections are wasted.
    gc.set_threshold(100_000)
    try:
        app(prog_name="trimtab")
    finally:
        gc.freeze()
