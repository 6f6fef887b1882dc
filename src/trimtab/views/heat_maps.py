"""A grid of robustness, in the terminal and as a page."""

import sys
import textwrap
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from typing import Any

import numpy as np

from trimtab.runs.robustness import Cell, Number, Robustness, Scored, Subject
from trimtab.views import charts, studies
from trimtab.views.charts import Figure
from trimtab.views.findings import WIDTH
from trimtab.views.progress import print_table
from trimtab.views.summary import number, plain

MARK = "<!-- trimtab robustness -->"
_SHADES = [[0, "#e58f65"], [0.6, "#f7f3e3"], [1, "#7dbfe8"]]  # all light enough for dark text


def spelled(args: Mapping[str, Number]) -> str:
    return ", ".join(f"{name}={value:g}" for name, value in args.items())


@contextmanager
def counting(total: int, quiet: bool) -> Iterator[Callable[[], None]]:
    from rich.console import Console
    from rich.progress import Progress

    hidden = quiet or not sys.stderr.isatty()
    with Progress(console=Console(file=sys.stderr), transient=True, disable=hidden) as progress:
        task = progress.add_task("Playing", total=total)
        yield lambda: progress.advance(task)


class _Reading:
    """A result's numbers as they are shown."""

    def __init__(self, result: Robustness) -> None:
        self.result, by_objective = result, result.measure == "objective"
        self.title = str(result.objective) if by_objective else result.measure
        self.lower_is_better = by_objective and self.title.startswith("min:")
        self.title += ", %" * (result.measure == "success")
        self.scale = 100 if result.measure == "success" else 1
        # Spanning the intervals too, the colours do not make much of noise.
        seen = [value for cell in result.grid for value in self.numbers(cell)]
        ends = [0.0, 100.0] if self.scale == 100 else [x for x in seen if x is not None]
        self.low: float = min(ends, default=0)
        self.high: float = max(ends, default=0)

    def numbers(self, score: Scored) -> list[Any]:
        """The mean, and the ends of its interval. Each is None where nothing was measured."""
        if (seen := score.measured(self.result.measure)) is None:
            return [None] * 3
        return [self.scale * value for value in (seen.mean, seen.low, seen.high)]

    def texts(self, score: Scored) -> tuple[str, str]:
        if (seen := score.measured(self.result.measure)) is None:
            return "none", "not given"
        mean, low, high = (
            f"{x:.0f}" if self.scale == 100 else number(x) for x in self.numbers(score)
        )
        if self.scale == 100:
            return mean, f"{low} to {high}"
        return mean, f"± {number(float(f'{seen.high - seen.mean:.2g}'))}"

    def told(self, score: Scored) -> str:
        return "{} ({})".format(*self.texts(score))

    def shade(self, cell: Cell) -> float:
        if (mean := self.numbers(cell)[0]) is None:
            return 0
        share: float = (mean - self.low) / (self.high - self.low or 1)
        return 1 - share if self.lower_is_better else share

    def rows(self, subject: Subject) -> list[list[Cell]]:
        cells, width = self.result.cells_of(subject.name), len([*self.result.axes.values()][-1])
        return [cells[start : start + width] for start in range(0, len(cells), width)]

    def lines(self, subject: Subject) -> list[tuple[str, str]]:
        spans = [
            f"{name}={low:g}" if low == high else f"{name} {low:g} to {high:g}"
            for name, (low, high) in subject.trained.items()
        ]
        worst = min(self.result.cells_of(subject.name), key=self.shade)
        home = f"on {', '.join(spans)}" if spans else "with nothing varied"
        return [
            ("trained" if subject.run else "usual", f"{self.told(subject.reference)} {home}"),
            ("worst", f"{self.told(worst)} at {spelled(worst.args)}"),
            ("verdict", subject.breaks),
        ]

    def legend(self) -> str:
        result = self.result
        lead = "its success" if self.scale == 100 else "its lead over random play"
        return (
            f"Each cell: {self.title} and its 95 % interval, on the same {result.episodes}"
            f" episodes. Broken: clearly lost over {100 * result.tolerance:g} % of {lead}."
        )


def _table(reading: _Reading, subject: Subject) -> Any:
    from rich.table import Column, Table
    from rich.text import Text

    def text(cell: Cell, layout: str) -> Text:
        mean, interval = reading.texts(cell)
        mean = (f"[{mean}]" if cell.trained_on else mean) + " x" * cell.broken
        return Text(layout.format(mean, interval), studies.green(reading.shade(cell)))

    *outer, (name, values) = reading.result.axes.items()
    if not outer:
        table = Table(Column(Text(plain(name)), justify="right"), "", box=None)
        for value, cell in zip(values, reading.rows(subject)[0], strict=True):
            table.add_row(f"{value:g}", text(cell, " {:^12} {:^12} "))
        return table
    corner = Column(Text(plain(f"{outer[0][0]} \\ {name}")), justify="right", overflow="fold")
    columns = (Column(f"{value:g}", justify="center", overflow="fold") for value in values)
    table = Table(corner, *columns, box=None, padding=(0, 1, 0, 0))
    width = 2 + max(len(part) for cell in reading.result.grid for part in reading.texts(cell))
    for value, row in zip(outer[0][1], reading.rows(subject), strict=True):
        table.add_row(f"{value:g}", *(text(c, f"{{:^{width}}}\n{{:^{width}}}") for c in row))
    return table


def show(result: Robustness) -> None:
    from rich.console import Console

    reading, console = _Reading(result), Console(width=None if sys.stdout.isatty() else 400)
    for subject in result.policies:
        print(f"{plain(subject.name)}: {plain(reading.title)}")
        console.print(_table(reading, subject))
        print_table(reading.lines(subject), sys.stdout)
        print()
    marks = "[ ] marks what it was trained on, and x where it is broken."
    for paragraph in (f"{reading.legend()} {marks}", *result.notes):
        print(textwrap.fill(plain(paragraph), WIDTH))
    print(f"The page is {plain(result.report)}")


def _curves(reading: _Reading) -> Figure:
    (name,) = reading.result.axes
    data, shapes, subjects = [], [], reading.result.policies
    for index, subject in enumerate(subjects):
        cells = reading.result.cells_of(subject.name)
        cells = [cell for cell in cells if cell.measured(reading.result.measure)]
        values = [cell.args[name] for cell in cells]
        middle, low, high = ([reading.numbers(cell)[i] for cell in cells] for i in range(3))
        band, line = charts.banded_line(subject.name, index, values, middle, low, high)
        symbols = ["x" if cell.broken else "circle" for cell in cells]
        marker = {"symbol": symbols, "size": [12 if cell.broken else 7 for cell in cells]}
        data += [band, line | {"mode": "lines+markers", "marker": marker}]
        if name in subject.trained:
            start, end = subject.trained[name]
            frame = {"color": charts.colour(index), "dash": "dash", "width": 1.5}
            place = {"x0": start, "x1": end, "yref": "paper", "y0": 0, "y1": 1}
            shapes.append({"type": "rect" if start < end else "line", "line": frame, **place})
    title = "Dashes mark what each policy was trained on, and a cross where it is broken"
    figure = charts.figure(title, data, charts.titled(name), charts.titled(reading.title))
    figure["layout"]["shapes"] = shapes
    return figure


def _outline(values: list[Number], span: tuple[Number, Number]) -> tuple[float, float] | None:
    """Where a range lies on an axis of cells. A range that ends on a cell takes all of it.

    One value between two cells gets a small frame, so that it can be seen.
    """
    if span[1] < values[0] or span[0] > values[-1]:
        return None
    start, end = np.interp(span, values, range(len(values))).tolist()
    before, after = (0.46 if x % 1 == 0 else 0.08 * (start == end) for x in (start, end))
    return start - before, end + after


def _heat_map(reading: _Reading, subject: Subject) -> Figure:
    axes, rows = reading.result.axes, reading.rows(subject)
    labels = [[f"{value:g}" for value in values] for values in axes.values()]
    means = [[reading.numbers(cell)[0] for cell in row] for row in rows]
    texts = [
        ["<b>{1}</b>{0}<br>{2}".format(" ✕" * cell.broken, *reading.texts(cell)) for cell in row]
        for row in rows
    ]
    heat = charts.heat_map(labels[1], labels[0], means, texts)
    heat |= {"zmin": reading.low, "zmax": reading.high, "reversescale": reading.lower_is_better}
    heat |= {"colorbar": charts.titled(reading.title), "hoverinfo": "x+y+text"}
    heat |= {"colorscale": _SHADES, "textfont": {"color": "#222"}}
    y, x = (charts.titled(name) | {"type": "category"} for name in axes)
    y |= {"autorange": "reversed"}
    figure = charts.figure(subject.name, [heat], x, y, 110 + 52 * len(rows))
    down, across = (
        name in subject.trained and _outline(axes[name], subject.trained[name]) for name in axes
    )
    if down and across:
        place = dict(zip(("y0", "y1", "x0", "x1"), (*down, *across), strict=True))
        frame = {"color": "#222", "width": 3}
        figure["layout"]["shapes"] = [{"type": "rect", "line": frame, **place}]
    return figure


def page(result: Robustness) -> str:
    reading = _Reading(result)
    maps = [_heat_map(reading, subject) for subject in result.policies if len(result.axes) == 2]
    return charts.render(
        "robustness.html",
        title=f"Robustness on {result.env}",
        mark=MARK,
        result=result,
        reading=reading,
        figures=maps or [_curves(reading)],
    )
