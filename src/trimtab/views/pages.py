"""A study as one HTML file that needs no network."""

import html
from functools import cache
from importlib.resources import files as package_files
from pathlib import Path
from typing import Any

import numpy as np

from trimtab.runs import files
from trimtab.runs.studies import Comparison, Tuning, Variant
from trimtab.views import studies
from trimtab.views.summary import number

# Okabe and Ito's colours, which stay apart for colour-blind readers
_COLOURS = ("0,114,178", "213,94,0", "0,158,115", "204,121,167", "230,159,0", "86,180,233", "0,0,0")
Figure = dict[str, Any]


def _text(value: object) -> str:
    """Plotly reads tags in labels, so users' text is escaped for it as well as for the page."""
    return html.escape(str(value), quote=False)


def _figure(
    title: str, data: list[dict[str, Any]], x: dict[str, Any], y: dict[str, Any], height: int = 380
) -> Figure:
    axis = {"automargin": True, "gridcolor": "#eee", "zeroline": False}
    layout = {"xaxis": axis | x, "yaxis": axis | y, "height": height, "margin": {"t": 10, "r": 10}}
    layout |= {
        "legend": {"orientation": "h", "y": -0.25},
        "font": {"family": "system-ui, sans-serif", "size": 13},
    }
    return {"title": title, "data": data, "layout": layout}


def _titled(text: str) -> dict[str, Any]:
    return {"title": {"text": _text(text)}}


def _curves(variants: list[Variant]) -> Figure:
    data: list[dict[str, Any]] = []
    for index, each in enumerate(variants):
        colour, curve = _COLOURS[index % len(_COLOURS)], each.curve
        band: dict[str, Any] = {
            "x": curve.steps + curve.steps[::-1],
            "y": curve.high + curve.low[::-1],
            "fill": "toself",
        }
        band |= {
            "fillcolor": f"rgba({colour},0.18)",
            "mode": "none",
            "hoverinfo": "skip",
            "showlegend": False,
        }
        line = {
            "x": curve.steps,
            "y": curve.middle,
            "mode": "lines",
            "line": {"color": f"rgb({colour})"},
        }
        data += [trace | {"name": _text(each.name), "legendgroup": index} for trace in (band, line)]
    title = "Return in training: interquartile mean over seeds, with the middle half of them shaded"
    return _figure(title, data, _titled("steps"), _titled("return"))


def _scores(variants: list[Variant]) -> Figure:
    data: list[dict[str, Any]] = []
    for index, each in enumerate(variants):
        colour, name = _COLOURS[index % len(_COLOURS)], _text(each.name)
        common = {"mode": "markers", "showlegend": False, "name": ""}
        dots = {
            "x": each.scores,
            "y": [name] * len(each.scores),
            "text": [f"seed {seed}" for seed in each.seeds],
        }
        data.append(common | dots | {"marker": {"color": f"rgba({colour},0.4)", "size": 9}})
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
            marker = {"color": f"rgb({colour})", "symbol": "diamond", "size": 13}
            data.append(common | {"x": [each.iqm], "y": [name], "error_x": bar, "marker": marker})
    rows = {"type": "category", "autorange": "reversed"}
    title = "Final score of each seed, and their interquartile mean with its 95 % interval"
    return _figure(title, data, _titled("score"), rows, 110 + 50 * len(variants))


def _search(result: Tuning) -> Figure:
    if result.grid:
        names, labels, cells = studies.heat_map(result)
        rows, columns = ([_text(label) for label in axis] for axis in labels)
        values = [[None if np.isnan(value) else value for value in row] for row in cells.tolist()]
        texts = [["" if value is None else number(value) for value in row] for row in values]
        heat = {
            "type": "heatmap",
            "x": columns,
            "y": rows,
            "z": values,
            "text": texts,
            "texttemplate": "%{text}",
        }
        y, x = (_titled(name) | {"type": "category"} for name in names)
        best_of = ", the best over the other settings" if len(result.grid) > 2 else ""
        return _figure(
            f"Score in each cell{best_of}",
            [heat | {"colorscale": "Viridis", "xgap": 2, "ygap": 2}],
            x,
            y,
        )
    done = [trial for trial in result.trials if trial.score is not None]
    dots = {
        "x": [t.number for t in done],
        "y": [t.score for t in done],
        "mode": "markers",
        "marker": {"size": 9},
    }
    dots |= {"text": [_text(studies.spelled(t.settings)) for t in done], "name": ""}
    return _figure(
        "Score of each trial that ran to its end", [dots], _titled("trial"), _titled("score"), 300
    )


@cache
def _template() -> Any:
    from jinja2 import Environment

    text = package_files("trimtab.views").joinpath("study.html").read_text("utf-8")
    return Environment(autoescape=True).from_string(
        text, globals={"studies": studies, "number": number}
    )


def _page(
    title: str, lead: str, variants: list[Variant], figures: list[Figure], **more: Any
) -> str:
    library = package_files("plotly").joinpath("package_data/plotly.min.js").read_text("utf-8")
    shown = {"title": title, "lead": lead, "variants": variants, "library": library}
    figures = [*figures, _scores(variants), _curves(variants)]
    return str(_template().render(figures=figures, **shown, **more))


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


def write(path: Path, page: str) -> None:
    files.write_atomically(path, page.encode(errors="replace"))
