"""A study as one HTML file that needs no network."""

from typing import Any

import numpy as np

from trimtab.runs.studies import Comparison, Tuning, Variant
from trimtab.views import charts, studies
from trimtab.views.charts import Figure, Trace, colour, figure, text, titled
from trimtab.views.summary import number

MARK = "<!-- trimtab study -->"


def _curves(variants: list[Variant]) -> Figure:
    data: list[Trace] = []
    for index, each in enumerate(variants):
        curve = each.curve
        data += charts.banded_line(
            each.name, index, curve.steps, curve.middle, curve.low, curve.high
        )
    title = "Return in training: interquartile mean over seeds, with the middle half of them shaded"
    return figure(title, data, titled("steps"), titled("return"))


def _scores(variants: list[Variant]) -> Figure:
    data: list[Trace] = []
    for index, each in enumerate(variants):
        name = text(each.name)
        common = {"mode": "markers", "showlegend": False, "name": ""}
        dots = {
            "x": each.scores,
            "y": [name] * len(each.scores),
            "text": [f"seed {seed}" for seed in each.seeds],
        }
        data.append(common | dots | {"marker": {"color": colour(index, 0.4), "size": 9}})
        if (
            each.iqm is not None
            and each.low is not None
            and each.high is not None
            and each.low < each.high
        ):
            bar = {
                "symmetric": False,
                "array": [each.high - each.iqm],
                "arrayminus": [each.iqm - each.low],
            }
            marker = {"color": colour(index), "symbol": "diamond", "size": 13}
            data.append(common | {"x": [each.iqm], "y": [name], "error_x": bar, "marker": marker})
    rows = {"type": "category", "autorange": "reversed"}
    title = "Final score of each seed, and their interquartile mean with its 95 % interval"
    return figure(title, data, titled("score"), rows, 110 + 50 * len(variants))


def _search(result: Tuning) -> Figure:
    if result.grid:
        names, (rows, columns), cells = studies.heat_map(result)
        values = [[None if np.isnan(value) else value for value in row] for row in cells.tolist()]
        texts = [["" if value is None else number(value) for value in row] for row in values]
        heat = charts.heat_map(columns, rows, values, texts)
        y, x = (titled(name) | {"type": "category"} for name in names)
        best_of = ", the best over the other settings" if len(result.grid) > 2 else ""
        return figure(f"Score in each cell{best_of}", [heat], x, y)
    done = [trial for trial in result.trials if trial.score is not None]
    dots = {
        "x": [t.number for t in done],
        "y": [t.score for t in done],
        "mode": "markers",
        "marker": {"size": 9},
    }
    dots |= {"text": [text(studies.spelled(t.settings)) for t in done], "name": ""}
    return figure(
        "Score of each trial that ran to its end", [dots], titled("trial"), titled("score"), 300
    )


def _page(
    title: str, lead: str, variants: list[Variant], figures: list[Figure], **more: Any
) -> str:
    shown = {"title": title, "lead": lead, "variants": variants, "studies": studies}
    figures = [*figures, _scores(variants), _curves(variants)]
    return charts.render("study.html", figures=figures, mark=MARK, **shown, **more)


def seeds(env: str, variant: Variant) -> str:
    lead = f"Interquartile mean {studies.score(variant)} over {len(variant.scores)} seeds"
    return _page(f"{variant.name} on {env}", lead, [variant], [], which="best")


def comparison(env: str, result: Comparison) -> str:
    return _page(
        f"Comparison on {env}",
        f"Verdict: {result.verdict}",
        result.variants,
        [],
        pairs=result.pairs,
        which=result.which,
    )


def tuning(env: str, result: Tuning) -> str:
    found = result.confirmation
    more = {"pairs": found.pairs, "which": found.which, "tuning": result}
    return _page(
        f"Tuning on {env}",
        f"On fresh seeds, {result.verdict}",
        found.variants,
        [_search(result)],
        **more,
    )
