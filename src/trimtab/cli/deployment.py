"""The command that hands a policy over."""

import typer

commands = typer.Typer()
