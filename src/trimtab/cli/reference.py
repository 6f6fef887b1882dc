"""The list of commands and options, generated from the program itself."""

from collections import Counter
from collections.abc import Iterable
from typing import Any

import typer.main

from trimtab.cli.app import app

SHARED_FROM = 4  # an option that so many commands take alike is described once


def commands() -> dict[str, Any]:
    return dict(typer.main.get_command(app).commands)  # type: ignore[attr-defined]


def _row(parameter: Any) -> str:
    names = ", ".join([*parameter.opts, *parameter.secondary_opts])
    is_argument = parameter.param_type_name == "argument"
    spelled = parameter.metavar if is_argument else f"{names} {parameter.metavar or ''}".strip()
    default = {"True": "on"}.get(str(parameter.default), parameter.default)
    shown = parameter.show_default and default is not None
    text = parameter.help + f" Default: {default}." * shown
    return "| " + " | ".join(cell.replace("|", r"\|") for cell in (f"`{spelled}`", text)) + " |"


def _table(rows: Iterable[str]) -> str:
    return "\n".join(["| takes | meaning |", "|---|---|", *rows])


def as_markdown() -> str:
    found = commands()
    uses = Counter(_row(p) for c in found.values() for p in c.params if p.opts[0].startswith("-"))
    shared = sorted(row for row, count in uses.items() if count >= SHARED_FROM)
    parts = []
    for name, command in found.items():
        own = [_row(p) for p in command.params if _row(p) not in shared]
        more = [f"`{p.opts[0]}`" for p in command.params if _row(p) in shared]
        parts += [f"## {name}", command.help, _table(own)]
        parts += [f"[Also](#shared-options): {', '.join(more)}."] * bool(more)
    return "\n\n".join([*parts, "## Shared options", _table(shared)])
