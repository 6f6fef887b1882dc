"""The commands that write demonstrations, and learn from them."""

import typer

commands = typer.Typer()
