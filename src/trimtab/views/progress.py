"""Shows a run as it trains: live in a terminal, and as plain lines anywhere else."""

import sys
import threading
import time
from collections import deque
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any, Self

import numpy as np

from trimtab.envs.steering import Objective
from trimtab.runs import folder, record
from trimtab.runs.findings import Diagnosis
from trimtab.runs.manifest import Manifest
from trimtab.views import findings, summary
from trimtab.views.summary import duration, number, plain

REDRAW_SECONDS = 0.125
LINE_SECONDS = 30.0
SILENT_SECONDS = 3.0
EXAMINED_AT = (0.15, 0.3, 0.5, 0.75)  # shares of the budget
EXAMINING_SHARE = 0.005  # of the time
INCURABLE = {
    "updates-too-large",
    "updates-too-small",
    "observation-scale",
    "reward-scale",
    "value-target-clipped",
    "q-overestimation",
    "critic-unstable",
}
CURVE_ROWS, CURVE_COLUMNS = 7, 60
_BLOCKS = " ▁▂▃▄▅▆▇█"


def print_table(lines: list[tuple[str, str]], file: Any) -> None:
    for name, text in lines:
        name = f"\033[1m{name:>8}\033[0m" if file.isatty() else f"{name:>8}"
        print(f"{name}  {plain(text)}", file=file)


class Display:
    """Progress goes to standard error, so that standard output stays the user's."""

    def __init__(self, quiet: bool) -> None:
        self._quiet = quiet
        self._live: Any = None
        self._objectives: deque[float] = deque(maxlen=3)
        self._began, self._examining = time.monotonic(), 0.0
        self._suspected: set[str] = set()
        self._warned: set[str] = set()
        self._curve: list[tuple[float, float]] = []
        self._pace: deque[tuple[float, float]] = deque(maxlen=50)
        self._shown_at, self._shown_tenth = time.monotonic(), 0

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        if self._live:
            self._live.stop()
            self._live = None

    def begin(self, manifest: Manifest, path: Path, step: int, device: str, workers: int) -> None:
        self._budget, self._step = manifest.steps, step
        self._path, self._manifest = path, manifest
        self._goal = manifest.objective and Objective.parse(manifest.objective).key
        self._due = [at for share in EXAMINED_AT if (at := share * manifest.steps) > step]
        if self._quiet:
            return
        for line in summary.opening(manifest, step, device, workers):
            self.note(line)
        if sys.stderr.isatty():
            from rich.console import Console
            from rich.live import Live

            for row in record.read_rows(path / folder.METRICS):
                self._remember(row)
            self._pace.clear()
            console = Console(stderr=True)
            self._live = Live(
                "Compiling...",
                console=console,
                auto_refresh=False,
                redirect_stdout=sys.stdout.isatty(),
            )
            self._live.start(refresh=True)

    def note(self, text: str) -> None:
        if not self._quiet:
            print(plain(text), file=sys.stderr)

    @contextmanager
    def if_slow(self, text: str) -> Iterator[None]:
        """Say what is going on, but only if it keeps the user waiting."""
        timer = threading.Timer(SILENT_SECONDS, self.note, [text])
        timer.start()
        try:
            yield
        finally:
            timer.cancel()

    def _remember(self, metrics: dict[str, float]) -> None:
        self._step = int(metrics["step"])
        self._pace.append((metrics["seconds"], self._step))
        if f"info/{self._goal}" in metrics:
            self._objectives.append(metrics[f"info/{self._goal}"])
        if "episode_return" in metrics:
            self._curve.append((self._step, metrics["episode_return"]))

    def row(self, metrics: dict[str, float]) -> None:
        if self._quiet:
            return
        self._remember(metrics)
        if self._due and self._due[0] <= self._step < self._budget:
            self._warn_if_lost()
        waited, done = time.monotonic() - self._shown_at, self._step >= self._budget
        tenth = 10 * self._step // self._budget
        if self._live and (done or waited > REDRAW_SECONDS):
            self._live.update(self._picture(), refresh=True)
        elif not self._live and (tenth > self._shown_tenth or waited > LINE_SECONDS):
            self.note(f"{min(100, 100 * self._step // self._budget):3d} %  {self._status()}")
        else:
            return
        self._shown_at, self._shown_tenth = time.monotonic(), tenth

    def _warn_if_lost(self) -> None:
        """Only of causes that more steps will not cure, and only when seen twice in a row."""
        from trimtab.diagnosis import doctor, folders

        self._due = [at for at in self._due if at > self._step]
        began = time.monotonic()
        if not self._suspected and self._examining > EXAMINING_SHARE * (began - self._began):
            return
        found = doctor.diagnose(folders.of_run(self._path, self._manifest)).findings
        self._examining += time.monotonic() - began
        grave = [each for each in found if each.severity == "error" and each.code in INCURABLE]
        for each in (each for each in grave if each.code in self._suspected - self._warned):
            self._warned.add(each.code)
            fix = f"Stop it and try: {findings.flags(each.fix.settings)}"
            self.note(f"warning[{each.code}]: this run looks lost: {each.message}. {fix}")
        self._suspected = {each.code for each in grave}

    def _status(self) -> str:
        parts = [f"step {self._step:,}"]
        if self._curve:
            recent = [
                value
                for step, value in self._curve[-50:]
                if step >= self._curve[-1][0] - self._budget / 50
            ]
            parts.append(f"return {number(float(np.mean(recent)))}")
        if self._objectives:
            parts.append(f"{plain(self._goal)} {number(float(np.mean(self._objectives)))}")
        (first_time, first_step), (last_time, last_step) = self._pace[0], self._pace[-1]
        if last_time > first_time and last_step > first_step:
            rate = (last_step - first_step) / (last_time - first_time)
            parts.append(f"{rate:,.0f} steps/s")
            if self._step < self._budget:
                parts.append(f"{duration((self._budget - self._step) / rate)} left")
        return "  ".join(parts)

    def _picture(self) -> Any:
        from rich.console import Group
        from rich.padding import Padding
        from rich.progress_bar import ProgressBar
        from rich.text import Text

        width = max(10, min(CURVE_COLUMNS, self._live.console.width - 12))
        blocks = _BLOCKS if not self._live.console.options.ascii_only else " ....####"
        rows = curve(self._curve, self._budget, width, blocks)
        drawn = [Text.assemble((f"{label:>9} ", "dim"), (bars, "cyan")) for label, bars in rows]
        bar = ProgressBar(self._budget, self._step, width)
        return Group(*drawn, Padding(bar, (0, 0, 0, 10)), Text(" " * 10 + self._status()))

    def end(self, manifest: Manifest, path: Path, exact: bool | None, diagnosis: Diagnosis) -> None:
        self.note("")
        print_table(summary.closing(manifest, path, exact), sys.stderr)
        print(f"\n{findings.doctor_report(diagnosis, sys.stderr.isatty())}", file=sys.stderr)


def curve(
    points: list[tuple[float, float]], budget: int, width: int, blocks: str
) -> list[tuple[str, str]]:
    """The return over the whole budget as rows of bars, each with its label on the axis."""
    if not points:
        return [("", "No episode has ended yet.")]
    steps, values = np.array(points).T
    columns = np.minimum(steps * width // budget, width - 1).astype(int)
    counts = np.bincount(columns)
    filled = np.flatnonzero(counts)
    means = np.interp(
        np.arange(len(counts)), filled, np.bincount(columns, values)[filled] / counts[filled]
    )
    low, high = means.min(), means.max()
    eighths = 1 + np.round((means - low) / (high - low or 1) * (8 * CURVE_ROWS - 1)).astype(int)
    labels = {CURVE_ROWS - 1: number(high), 0: number(low)}
    return [
        (labels.get(row, ""), "".join(blocks[part] for part in np.clip(eighths - 8 * row, 0, 8)))
        for row in reversed(range(CURVE_ROWS))
    ]
