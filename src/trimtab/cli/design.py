"""The commands that question a task: its reward, and how a policy bears change."""

import typer

commands = typer.Typer()
