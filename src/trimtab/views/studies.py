"""A study in the terminal."""

import shlex
import sys
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np

from trimtab.runs import folder
from trimtab.runs.manifest import Manifest
from trimtab.runs.studies import Comparison, Trial, Tuning, Variant
from trimtab.views.progress import print_table
from trimtab.views.summary import number, plain
from trimtab.wording import nearby

_BARS = "▁▂▃▄▅▆▇█"


def spelled(settings: dict[str, Any]) -> str:
    return " ".join(f"{name}={value}".replace(" ", "") for name, value in settings.items())


def score(variant: Variant) -> str:
    return "" if variant.iqm is None else number(variant.iqm)


def span(variant: Variant) -> str:
    return (
        ""
        if variant.low is None or variant.high is None
        else f"{number(variant.low)} to {number(variant.high)}"
    )


def heat_map(result: Tuning) -> tuple[list[str], list[list[str]], Any]:
    """A grid's last two settings, their values, and the best score in each cell."""
    axes = dict(list((result.grid or {}).items())[-2:])
    cells = np.full([len(values) for values in axes.values()], np.nan)
    for trial in result.trials:
        place = tuple(values.index(trial.settings[name]) for name, values in axes.items())
        cells[place] = np.fmax(cells[place], np.nan if trial.score is None else trial.score)
    names, labels = list(axes), [list(map(str, values)) for values in axes.values()]
    if len(axes) == 1:
        names, labels = ["", *names], [[""], *labels]
    return names, labels, np.atleast_2d(cells)


def green(shade: float) -> str:
    channels = np.array([245, 245, 235]) - shade * np.array([175, 55, 105])
    return f"black on rgb({','.join(str(int(channel)) for channel in channels)})"


class StudyDisplay:
    def __init__(self, quiet: bool) -> None:
        self._quiet = quiet

    def note(self, text: str) -> None:
        if not self._quiet:
            print(plain(text), file=sys.stderr)

    def begin(self, first: Manifest, what: str, slots: int, one_algo: bool = True) -> None:
        algo = f"{first.algo} for {first.steps:,} steps " if one_algo else ""
        self.note(f"Training {algo}on {first.env.label}: {what} ({slots} at a time)")

    def finished(self, name: str, path: Path, failure: str | None, done: int, total: int) -> None:
        outcome = None if failure else folder.read_manifest(path).outcome
        told = f"failed: {str(failure).splitlines()[0]}"
        if outcome and outcome.evaluation and outcome.last_evaluation:
            best, last = outcome.evaluation.mean, outcome.last_evaluation.mean
            told = f"best {number(best)}, last {number(last)}"
        self.note(f"{done:>{len(str(total)) + 2}}/{total}  {name}  {told}")

    def tried(self, trial: Trial, total: int) -> None:
        told = trial.state if trial.score is None else number(trial.score)
        error = f"  {trial.error.splitlines()[0]}" if trial.error else ""
        self.note(f"  trial {trial.number:<3}{told:>9}  {spelled(trial.settings)}{error}")

    def _lines(self, lines: list[tuple[str, str]]) -> None:
        if not self._quiet:
            self.note("")
            print_table(lines, sys.stderr)

    def _print(self, table: Any) -> None:
        from rich.console import Console

        if not self._quiet:
            self.note("")
            Console(
                file=sys.stderr, width=None if sys.stderr.isatty() else 120, force_jupyter=False
            ).print(table)

    def seeds(self, best: Variant, last: Variant, path: Path, report: Path) -> None:
        interval = f", 95 % interval {span(best)}" if span(best) else ""
        lines = [
            ("score", f"{score(best)} (interquartile mean of {len(best.scores)} seeds{interval})"),
            (
                "seeds",
                f"from {number(min(best.scores))} to {number(max(best.scores))};"
                f" the last policies score {score(last)}",
            ),
        ]
        lines += [("failed", f"{len(best.failed)} more, which the score leaves out")] * bool(
            best.failed
        )
        run = shlex.quote(nearby(best.runs[0]))
        self._lines(
            [
                *lines,
                ("saved", nearby(path)),
                ("curves", nearby(report)),
                ("next", f"trimtab eval {run}"),
            ]
        )

    def _variants(self, result: Comparison) -> None:
        from rich.table import Column, Table
        from rich.text import Text

        numbers = ["steps", "seeds", "score", "95 % interval"]
        columns = [
            Column("variant", overflow="fold"),
            *(Column(name, justify="right", no_wrap=True) for name in numbers),
        ]
        table = Table(*columns, Column("training", no_wrap=True), box=None, padding=(0, 1))
        heights = [value for variant in result.variants for value in variant.curve.middle] or [0]
        low, spread = min(heights), max(heights) - min(heights) or 1
        for each in sorted(result.variants, key=lambda v: np.inf if v.iqm is None else -v.iqm):
            bars = "".join(
                _BARS[round(7 * (value - low) / spread)] for value in each.curve.middle[3::4]
            )
            cells = (
                plain(each.name),
                f"{each.steps:,}",
                str(len(each.scores)),
                score(each),
                span(each),
            )
            table.add_row(*map(Text, cells), Text(bars, "cyan"))
        self._print(table)

    def comparison(self, result: Comparison) -> None:
        self._variants(result)
        odds = [
            f"{p.better} beats {p.worse} in {p.probability:.0%} of seed pairs"
            for p in result.pairs[:6]
        ]
        lines = [("" if index else "odds", text) for index, text in enumerate(odds)]
        lines += [("verdict", result.verdict)]
        if any(pair.probability >= 0.8 and not pair.clear for pair in result.pairs):
            lines += [("", "some odds are high, so more --seeds may settle it")]
        lines += [
            ("scored", f"the interquartile mean of each run's {result.which} policy"),
        ]
        self._lines(lines + ([("curves", nearby(result.report))] if result.report else []))

    def _grid(self, result: Tuning) -> None:
        from rich.table import Column, Table
        from rich.text import Text

        names, (rows, columns), cells = heat_map(result)
        corner = Text(plain(" \\ ".join(filter(None, names))))
        table = Table(
            Column(corner, justify="right"),
            *(Column(Text(plain(c)), justify="right") for c in columns),
            box=None,
        )
        low, spread = np.nanmin(cells), np.nanmax(cells) - np.nanmin(cells) or 1
        for label, values in zip(rows, cells, strict=True):
            shades = np.nan_to_num((values - low) / spread)
            texts = [
                Text(
                    f" {'-' if np.isnan(value) else number(value):>8} ",
                    green(shade),
                )
                for value, shade in zip(values, shades, strict=True)
            ]
            table.add_row(Text(plain(label)), *texts)
        self._print(table)

    def tuning(self, result: Tuning, env: str | None, again: Sequence[str] = ()) -> None:
        """`again` holds the options that a config cannot, which training must be given again."""
        if result.grid:
            self._grid(result)
        self._variants(result.confirmation)
        states = [trial.state for trial in result.trials]
        counts = ", ".join(
            f"{states.count(state)} {state}" for state in dict.fromkeys(sorted(states))
        )
        config = nearby(result.best.config)
        follow = (
            f"trimtab train {shlex.join([env, '--config', config, *again])}"
            if env
            else f"trimtab.train(env, config={config!r}{', ...' * bool(again)})"
        )
        lines = [("trials", counts), ("best", spelled(result.best.settings))]
        lines += [
            ("verdict", f"on fresh seeds, {result.verdict}"),
            ("curves", nearby(result.report)),
        ]
        lost = any(pair.clear and pair.worse == "tuned" for pair in result.confirmation.pairs)
        self._lines([*lines, ("next", "keep the settings that beat it" if lost else follow)])
