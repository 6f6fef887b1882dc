"""An audit in the terminal."""

import shlex
import sys
import textwrap
from typing import Any

from trimtab.runs.audits import Audit
from trimtab.runs.manifest import Interval
from trimtab.views import findings
from trimtab.views.summary import duration, number, plain


def _about(score: Interval | None) -> str:
    if score is None:
        return ""
    margin = float(f"{score.high - score.mean:.2g}")
    is_exact = margin <= 1e-9 * abs(score.mean)
    return number(float(f"{score.mean:.3g}")) + f" ± {number(margin)}" * (not is_exact)


def _table(result: Audit) -> Any:
    from rich.table import Column, Table
    from rich.text import Text

    objective = [result.objective] if result.objective else []
    names = ["return", "value", *objective, "length", "ended"]
    columns = (Column(Text(plain(name)), justify="right", no_wrap=True) for name in names)
    table = Table(Column("policy", overflow="fold"), *columns, box=None, pad_edge=False)
    for each in result.policies:
        score = each.evaluation
        cells = [plain(each.name), _about(score), "~" * (not each.settled) + _about(each.value)]
        cells += [_about(score.objective)] * len(objective)
        cells += [f"{score.mean_length:.0f}", f"{100 * each.terminated:.0f} %"]
        exploits = result.exploit is not None and each.run == result.exploit
        table.add_row(*map(Text, cells), style="bold red" if exploits else None)
    return table


def show(result: Audit) -> None:
    from rich.console import Console

    colour = sys.stdout.isatty()
    print()
    Console(width=None if colour else 160).print(_table(result))
    print(
        f"\nA learner seeks value: the return discounted by {result.gamma:g}, and carried on past a"
        " time limit.\nEnded is the share of episodes that ended before that limit."
        " ± spans a 95 % interval."
    )
    if not all(each.settled for each in result.policies):
        print("~ marks a guess: that policy had not settled when time ran out.")
    print()
    for block in findings.blocks(result.findings, colour):
        print(block, end="\n\n")
    for note in result.notes:
        print(textwrap.fill(plain(note), findings.WIDTH))
    if result.passed:
        advice = "" if result.objective else " With --objective KEY it can find more."
        count = len(result.policies)
        print(f"No exploit among {count} policies, in {duration(result.seconds)}.{advice}")
    if result.exploit:
        print(f"To watch the exploit: trimtab play {plain(shlex.quote(result.exploit))}")
    print(f"The runs are in {plain(result.folder)}")
