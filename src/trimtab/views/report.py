"""Runs as one page: findings first, each beside the chart that shows it."""

import base64
import html
from itertools import takewhile
from typing import Any, NamedTuple

from trimtab.diagnosis import doctor
from trimtab.diagnosis.history import History
from trimtab.envs.steering import Objective
from trimtab.runs.findings import Diagnosis
from trimtab.views import charts, findings, run_charts
from trimtab.views.reference import spelled

FRAME = 'style="width: 100%; height: 900px; border: 0; background: white"'
MOST_DISTRIBUTIONS = 4  # runs
MARK = "trimtab-run-report"  # in report.html's style


class Shown(NamedTuple):
    history: History
    diagnosis: Diagnosis

    @staticmethod
    def of(history: History) -> "Shown":
        return Shown(history, doctor.diagnose(history))


def page(shown: list[Shown], motion: bytes | str | None = None, live: bool = False) -> str:
    first = shown[0].history
    title = f"{first.algo or first.trainer} on {first.label}"
    if len(shown) > 1:
        title = f"{len(shown)} runs"
        title += f" on {first.label}" * all(each.history.label == first.label for each in shown)
    return charts.render("report.html", title=title, live=live, **_parts(shown, motion))


def body(shown: list[Shown]) -> str:
    return charts.render("report_body.html", **_parts(shown, None))


def framed(whole: str) -> str:
    """For a notebook, whose own page must stay apart from this one."""
    return f'<iframe sandbox="allow-scripts" {FRAME} srcdoc="{html.escape(whole)}"></iframe>'


def _names(shown: list[Shown]) -> list[str]:
    """As much of each path as tells the runs apart."""
    paths = [each.history.path.resolve().parts for each in shown]
    shared = takewhile(
        lambda parts: len(set(parts)) == 1, zip(*(x[:-1] for x in paths), strict=False)
    )
    start = len(list(shared))
    return ["/".join(parts[start:]) for parts in paths]


def _parts(shown: list[Shown], motion: bytes | str | None) -> dict[str, Any]:
    runs = [
        (i, name, each.history)
        for i, (name, each) in enumerate(zip(_names(shown), shown, strict=True))
    ]
    cards = []
    for run, (history, diagnosis) in zip(runs, shown, strict=True):
        for each in findings.told(diagnosis.findings, diagnosis.command, history.is_own):
            metric, step = each.finding.metric or "episode_return", each.finding.step
            cards.append(
                (run[1], each, run_charts.metric([run], metric, step) or run_charts.returns([run]))
            )
    objectives = [f"info/{Objective.parse(h.objective).key}" for *_, h in runs if h.objective]
    names = dict.fromkeys([*objectives, *list(run_charts.TITLES)[1:]])
    spreads = [
        (name, figure)
        for index, name, history in runs[:MOST_DISTRIBUTIONS]
        for kind in ("advantages", "actions")
        for figure in run_charts.distributions(history, index, kind)
    ]
    return {
        "runs": [
            (
                charts.colour(index),
                name,
                each.diagnosis,
                findings.skipped_line(each.diagnosis.skipped),
            )
            for (index, name, _), each in zip(runs, shown, strict=True)
        ],
        "cloned": all(each.history.is_clone for each in shown),
        "cards": cards,
        "returns": run_charts.returns(runs, 320),
        "figures": list(filter(None, (run_charts.metric(runs, name) for name in names))),
        "spreads": spreads,
        "settings": _settings([each.history for each in shown]),
        "gif": base64.b64encode(motion).decode() if isinstance(motion, bytes) else None,
        "no_gif": motion if isinstance(motion, str) else None,
    }


def _settings(histories: list[History]) -> dict[str, list[str]]:
    """Each setting's value in each run, those that differ first."""
    tables = [{"algo": each.algo or "unknown"} | each.settings for each in histories]
    rows = {
        name: [spelled(table[name]) if name in table else "" for table in tables]
        for each in tables
        for name in each
    }
    return dict(sorted(rows.items(), key=lambda row: len({*row[1]} - {""}) == 1))
