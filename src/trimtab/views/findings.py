"""Findings as people read them, and the page that explains each code."""

import json
import re
import shlex
import textwrap
from functools import cache
from importlib.resources import files
from typing import Any, NamedTuple

from trimtab.diagnosis.doctor import NO_RETURNS
from trimtab.errors import InputError, did_you_mean
from trimtab.runs.findings import Checked, Diagnosis, Finding, Verification
from trimtab.views.summary import duration, number, plain
from trimtab.wording import nearby

WIDTH = 100
_COLOURS = {"error": 31, "warning": 33, "note": 36}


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


def flags(settings: dict[str, Any]) -> str:
    """As the shell and --set take them."""
    spelled = {
        name: json.dumps(x, separators=(",", ":")).strip('"') for name, x in settings.items()
    }
    words = (
        ["--steps", x] if name == "steps" else ["--set", f"{name}={'none' if x == 'null' else x}"]
        for name, x in spelled.items()
    )
    return shlex.join(word for pair in words for word in pair)


class Told(NamedTuple):
    """A finding in words, for a terminal or a page."""

    finding: Finding
    claim: str
    why: str
    line: str  # to type, if there is one
    symptoms: list[Finding]


def told(findings: list[Finding], command: str | None = None, is_own: bool = True) -> list[Told]:
    """Each cause, with its symptoms folded under it."""
    result = []
    for finding in (each for each in findings if each.cause is None):
        _, claim, why, *_ = (" ".join(part.split()) for part in page(finding.code).split("\n\n"))
        line = flags(finding.fix.settings) if is_own else ""
        symptoms = [each for each in findings if each.cause == finding.code]
        line = f"{command} {line}" if command and line else line
        result.append(Told(finding, claim, why, line, symptoms))
    return result


def _labelled(name: str, text: str) -> list[str]:
    indents: dict[str, Any] = {"initial_indent": f"{name:>6}: ", "subsequent_indent": " " * 8}
    return textwrap.wrap(
        plain(text), WIDTH, break_on_hyphens=False, break_long_words=False, **indents
    )


def _block(each: Told, colour: bool) -> str:
    finding = each.finding
    head = f"{finding.severity}[{finding.code}]"
    head = f"\033[1;{_COLOURS[finding.severity]}m{head}\033[0m" if colour else head
    lines = [f"{head}: {each.claim}", *_labelled("seen", finding.message)]
    for symptom in each.symptoms:
        lines += _labelled("so", f"{symptom.code}: {symptom.message}")
    lines += _labelled("why", each.why) + _labelled("try", finding.fix.text)
    lines += [" " * 8 + plain(each.line)] * bool(each.line)  # whole, so that it can be copied
    return "\n".join(lines + _labelled("more", f"trimtab explain {finding.code}"))


def blocks(findings: list[Finding], colour: bool = False, **how: Any) -> list[str]:
    return [_block(each, colour) for each in told(findings, **how)]


def skipped_line(skipped: dict[str, str]) -> str:
    groups = [
        f"{', '.join(code for code in skipped if skipped[code] == why)} ({plain(why)})"
        for why in dict.fromkeys(skipped.values())
    ]
    return f"Skipped {'; '.join(groups)}." if groups else ""


def _skipped_lines(skipped: dict[str, str]) -> list[str]:
    return textwrap.wrap(skipped_line(skipped), WIDTH, break_on_hyphens=False)


def check_report(result: Checked, colour: bool = False) -> str:
    tried = f"{result.steps:,} steps of {plain(result.env)}, in {duration(result.seconds)}"
    count = len(result.findings)
    closing = (
        f"{count} finding{'s' * (count > 1)} in {tried}."
        if count
        else f"Nothing found in {tried}. A rarer fault may remain."
    )
    lines = "\n".join([closing, *_skipped_lines(result.skipped)])
    return "\n\n".join([*blocks(result.findings, colour), lines])


def doctor_report(result: Diagnosis, colour: bool = False) -> str:
    if result.runs:
        each = (f"{plain(run.run)}\n{doctor_report(run, colour)}" for run in result.runs)
        return "\n\n".join([*each, f"{result.summary}."])
    is_own = result.trainer == "trimtab"
    closing = [f"{result.summary}."]
    if is_own and result.verification is None and not result.passed and result.has_fix:
        run = plain(shlex.quote(nearby(result.run)))
        closing.append(f"To test the fix: trimtab doctor {run} --verify")
    closing += _skipped_lines(result.skipped) * (NO_RETURNS not in result.skipped.values())
    parts = blocks(result.findings, colour, command=result.command, is_own=is_own)
    parts.append("\n".join(closing))
    return "\n\n".join(parts + ([_verified(result.verification)] if result.verification else []))


def _verified(found: Verification) -> str:
    lines = [
        f"On {len(found.seeds)} new seeds, its own settings score a mean of {number(found.score)}."
    ]
    for fix in found.fixes:
        verdict = "helped" if fix.helped else "made it worse" if fix.high < 0 else "no clear effect"
        lines.append(f"{verdict}: {flags(fix.settings)}")
        lines += _labelled(
            "scores",
            f"{number(fix.score)}, a change of {'+' * (fix.gain > 0)}{number(fix.gain)}"
            f" (95 % interval {number(fix.low)} to {number(fix.high)}, p = {fix.p_value:.1g})",
        )
    if found.command:
        return "\n".join([*lines, "", "Train with what helped:", plain(found.command)])
    return "\n".join(
        [*lines, "", "No fix clearly helped. With more --seeds a small gain may show."]
    )
