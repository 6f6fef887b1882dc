"""The list of settings, generated from their definitions."""

import json
import textwrap
from typing import Any

from trimtab.settings.schema import ALGORITHMS


def spelled(value: Any) -> str:
    return (
        "none"
        if value is None
        else value
        if isinstance(value, str)
        else json.dumps(value).replace(" ", "")
    )


def as_text(algo: str) -> str:
    lines = []
    for name, field in ALGORITHMS[algo].model_fields.items():
        lines.append(f"{name}={spelled(field.default)}")
        lines += textwrap.wrap(
            str(field.description), 80, initial_indent="    ", subsequent_indent="    "
        )
    return "\n".join(lines)


def as_markdown() -> str:
    """One row for each meaning of a name, with its default for each algorithm that has it."""
    defaults: dict[tuple[str, str], dict[str, list[str]]] = {}
    for algo, kind in ALGORITHMS.items():
        for name, field in kind.model_fields.items():
            by_value = defaults.setdefault((name, str(field.description)), {})
            by_value.setdefault(spelled(field.default), []).append(algo)
    rows = ["| setting | default | meaning |", "|---|---|---|"]
    for (name, meaning), by_value in sorted(defaults.items()):
        shown = [
            f"`{value}`" + ("" if len(algos) == len(ALGORITHMS) else f" ({', '.join(algos)})")
            for value, algos in by_value.items()
        ]
        rows.append(f"| `{name}` | {'; '.join(shown)} | {meaning} |")
    return "\n".join(rows)
