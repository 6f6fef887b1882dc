"""Findings as people read them, and the page that explains each code."""

import re
import textwrap
from functools import cache
from importlib.resources import files

from trimtab.errors import InputError, did_you_mean
from trimtab.runs.findings import Checked, Finding
from trimtab.views.summary import duration, plain

WIDTH = 100


@cache
def _pages() -> dict[str, str]:
    text = files("trimtab.views").joinpath("findings.md").read_text("utf-8")
    return {part.split("\n")[0]: part.strip() for part in re.split(r"(?m)^## ", text)[1:]}


def page(code: str) -> str:
    name = code.strip().lower().replace("_", "-")
    if name not in _pages():
        raise InputError(
            f"There is no finding {code!r}.{did_you_mean(name, _pages())}"
            f" The codes: {', '.join(_pages())}."
        )
    return _pages()[name]


def _told(finding: Finding) -> str:
    _, claim, why, *_ = (" ".join(part.split()) for part in page(finding.code).split("\n\n"))
    flags = "".join(f" --set {name}={value}" for name, value in finding.fix.settings.items())
    parts = {
        "seen": finding.message,
        "why": why,
        "try": finding.fix.text + (f" With trimtab:{flags}" if flags else ""),
    }
    lines = [f"{finding.severity}[{finding.code}]: {claim}"]
    for name, text in (parts | {"more": f"trimtab explain {finding.code}"}).items():
        lines += textwrap.wrap(
            plain(text),
            WIDTH,
            initial_indent=f"{name:>6}: ",
            subsequent_indent=" " * 8,
            break_on_hyphens=False,
        )
    return "\n".join(lines)


def check_report(result: Checked) -> str:
    tried = f"{result.steps:,} steps of {plain(result.env)}, in {duration(result.seconds)}"
    count = len(result.findings)
    closing = [
        f"{count} finding{'s' * (count > 1)} in {tried}."
        if count
        else f"Nothing found in {tried}. A rarer fault may remain."
    ]
    for why in dict.fromkeys(result.skipped.values()):
        codes = ", ".join(code for code, reason in result.skipped.items() if reason == why)
        closing.append(f"Skipped {codes}: {plain(why)}.")
    return "\n\n".join([*map(_told, result.findings), "\n".join(closing)])
