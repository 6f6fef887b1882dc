"""What every HTML page shares: Plotly figures, and a file that needs no network."""

import html
from functools import cache
from importlib.util import find_spec
from pathlib import Path
from typing import Any, TypeAlias

from trimtab.views.summary import number

# Okabe and Ito's colours, which stay apart for colour-blind readers
_COLOURS = ("0,114,178", "213,94,0", "0,158,115", "204,121,167", "230,159,0", "86,180,233", "0,0,0")
Figure: TypeAlias = dict[str, Any]
Trace: TypeAlias = dict[str, Any]


def colour(index: int, opacity: float = 1) -> str:
    return f"rgba({_COLOURS[index % len(_COLOURS)]},{opacity})"


def text(value: object) -> str:
    """Plotly reads tags in labels, so users' text is escaped for it as well as for the page."""
    return html.escape(str(value), quote=False)


def titled(title: str) -> dict[str, Any]:
    return {"title": {"text": text(title)}}


def figure(
    title: str, data: list[Trace], x: dict[str, Any], y: dict[str, Any], height: int = 380
) -> Figure:
    axis = {"automargin": True, "gridcolor": "#eee", "zeroline": False}
    layout = {"xaxis": axis | x, "yaxis": axis | y, "height": height, "margin": {"t": 10, "r": 10}}
    layout |= {
        "legend": {"orientation": "h", "y": -0.25},
        "font": {"family": "system-ui, sans-serif", "size": 13},
    }
    return {"title": title, "data": data, "layout": layout}


def banded_line(
    name: str, index: int, x: list[Any], middle: list[Any], low: list[Any], high: list[Any]
) -> list[Trace]:
    """A line in the colour of `index`, over a band from `low` to `high`."""
    band: Trace = {"x": x + x[::-1], "y": high + low[::-1], "fill": "toself", "mode": "none"}
    band |= {"fillcolor": colour(index, 0.18), "hoverinfo": "skip", "showlegend": False}
    line = {"x": x, "y": middle, "mode": "lines", "line": {"color": colour(index)}}
    return [trace | {"name": text(name), "legendgroup": index} for trace in (band, line)]


def heat_map(
    columns: list[str], rows: list[str], values: list[list[Any]], texts: list[list[str]]
) -> Trace:
    """Cells with their texts, for two axes of the type "category"."""
    x, y = ([text(label) for label in labels] for labels in (columns, rows))
    cells = {"x": x, "y": y, "z": values, "text": texts, "texttemplate": "%{text}"}
    return {"type": "heatmap", "colorscale": "Viridis", "xgap": 2, "ygap": 2, **cells}


def library() -> str:
    """Plotly's JavaScript. Its Python package is only where that is kept, and is slow to import."""
    spec = find_spec("plotly")
    assert spec is not None and spec.origin is not None
    return Path(spec.origin).with_name("package_data").joinpath("plotly.min.js").read_text("utf-8")


@cache
def _templates() -> Any:
    from jinja2 import Environment, PackageLoader

    templates = Environment(loader=PackageLoader("trimtab", "views"), autoescape=True)
    templates.globals |= {"number": number, "library": library}
    return templates


def render(template: str, **shown: Any) -> str:
    """Fill in one of this package's templates. Those that extend base.html need a `title`."""
    return str(_templates().get_template(template).render(**shown))
