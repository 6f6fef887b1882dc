"""The charts of one or several runs."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from trimtab.arrays import Array
from trimtab.diagnosis.history import History, Series
from trimtab.diagnosis.samples import significant
from trimtab.views import charts
from trimtab.views.charts import Figure, Trace

POINTS, RETURN_POINTS = 250, 80
HEIGHT = 230
LEAST_KL = 1e-8
SHOWN_ACTIONS, ACTION_BINS = 4, 21
HEALTHY = {"clip_fraction": (0.02, 0.25), "approx_kl": (0.002, 0.02)}  # 90 % of PPO's updates
TITLES = {
    "episode_return": "Return",
    "episode_length": "Episode length",
    "value_loss": "Value loss",
    "policy_loss": "Policy loss",
    "action_variance": "Action variance",
    "entropy": "Entropy",
    "clip_fraction": "Clip fraction",
    "approx_kl": "KL divergence of an update",
    "explained_variance": "Explained variance",
    "q_mean": "Mean Q-value",
    "q_predicted": "Q-values, and the rewards that followed (dotted)",
    "td_error": "TD error",
    "epsilon": "Epsilon",
    "temperature": "Temperature",
    "action_saturation": "Share of actions at a bound",
    "info/is_success": "Success",
    "cloning_loss": "Cloning loss, and on held-out episodes (dotted)",
}
_OTHER_TITLES = {
    "action_std": "Action noise",
    "learning_rate": "Learning rate",
    "updates": "Updates",
    "value_clip_fraction": "Share of value targets cut off",
    "weight_drift": "Drift of the weights",
}
_LOGARITHMIC = ("value_loss", "approx_kl", "td_error", "temperature", "action_variance")
_DOTTED = {"q_predicted": "q_obtained", "cloning_loss": "held_out_loss"}


def _series(history: History, metric: str) -> Series | None:
    if metric != "action_variance":
        return history.series.get(metric)
    if "action_std" in history:
        return Series(history["action_std"].steps, history["action_std"].values ** 2)
    rows = [row for row in history.samples if "actions" in row]
    variances = [np.var(row["actions"], axis=0).mean() for row in rows]
    return Series(np.array([row["step"] for row in rows]), np.array(variances)) if rows else None


def _line(series: Series, index: int, name: str, most: int = POINTS, **style: Any) -> Trace:
    steps, values = series.binned(most)
    line = {"color": charts.colour(index), "width": 1.6} | style
    points = {"x": steps.tolist(), "y": [float(f"{value:.5g}") for value in values]}
    mode = "lines" if len(steps) > 1 else "markers"
    return points | {"mode": mode, "line": line, "name": charts.text(name)}


def _figure(title: str, data: list[Trace], y: dict[str, Any], height: int = HEIGHT) -> Figure:
    figure = charts.figure(
        title, data, {"rangemode": "tozero"}, {"exponentformat": "e"} | y, height
    )
    figure["layout"] |= {"showlegend": False, "shapes": [], "annotations": []}
    figure["layout"]["margin"] = {"t": 8, "r": 10, "l": 48, "b": 26}
    figure["layout"]["font"]["size"] = 11
    return figure


def _mark(figure: Figure, axis: str, at: float, label: str) -> None:
    """A labelled line across the chart."""
    other = "y" if axis == "x" else "x"
    line = {f"{axis}0": at, f"{axis}1": at, f"{other}0": 0, f"{other}1": 1, f"{other}ref": "paper"}
    style = {"color": "#888", "width": 1, "dash": "dash"}
    figure["layout"]["shapes"].append(line | {"type": "line", "line": style})
    note = {axis: at, other: 1, f"{other}ref": "paper", "text": label, "showarrow": False}
    anchors = ("left", "top") if axis == "x" else ("right", "bottom")
    note |= {"xanchor": anchors[0], "yanchor": anchors[1], "font": {"color": "#666"}}
    figure["layout"]["annotations"].append(note)


def metric(
    runs: Sequence[tuple[int, str, History]], name: str, step: int | None = None
) -> Figure | None:
    """One metric of every run that has it. `step` marks where a finding began."""
    if name == "episode_return":
        figure = returns(runs)
    elif name in ("actions", "advantages"):
        figure = next(iter(distributions(runs[0][2], runs[0][0], name)), None)
    else:
        figure = _plain(runs, name)
    if figure and step and step > 0.03 * runs[0][2].steps:
        _mark(figure, "x", step, "from here")
    return figure


def _plain(runs: Sequence[tuple[int, str, History]], name: str) -> Figure | None:
    data, healthy = [], None
    for index, label, history in runs:
        if series := _series(history, name):
            data.append(_line(series, index, label))
            healthy = healthy or (HEALTHY.get(name) if history.algo == "ppo" else None)
        if beside := history.series.get(_DOTTED.get(name, "")):
            data.append(_line(beside, index, label, dash="dot"))
    if not data:
        return None
    values = np.concatenate([trace["y"] for trace in data])
    if name == "episode_length" and not np.ptp(values):
        return None
    y: dict[str, Any] = {}
    if name == "approx_kl":  # a policy that is stuck has a KL of 0
        data = [trace | {"y": np.maximum(trace["y"], LEAST_KL).tolist()} for trace in data]
        values = np.maximum(values, LEAST_KL)
    if name in _LOGARITHMIC and np.median(values) > 0 and values.min() >= 0:
        spans_decades = values.max() > 30 * np.quantile(values, 0.1)
        y = {"type": "log"} if spans_decades or healthy else {}
        shown = np.array([np.quantile(values, 0.02), values.max(), *(healthy or ())])
        if y and shown.max() < 1e6 * shown.min():  # "D2" also marks 2 and 5 in each decade
            is_narrow = shown.max() < 100 * shown.min()
            y |= {"dtick": "D2", "tickformat": "~g"} if is_narrow else {"dtick": 1}
    elif name == "explained_variance":  # far below 0 wherever returns hardly vary
        y = {"range": [max(values.min(), -1) - 0.05, 1.05]}
    title = (TITLES | _OTHER_TITLES).get(name, name.removeprefix("info/"))
    figure = _figure(title + " (healthy runs shaded)" * bool(healthy), data, y)
    if healthy:
        band = {
            "type": "rect",
            "xref": "paper",
            "x0": 0,
            "x1": 1,
            "y0": healthy[0],
            "y1": healthy[1],
        }
        band |= {"fillcolor": charts.colour(2, 0.12), "line": {"width": 0}, "layer": "below"}
        figure["layout"]["shapes"].append(band)
        figure["layout"]["yaxis"]["autorangeoptions"] = {"include": list(healthy)}
    return figure


def returns(runs: Sequence[tuple[int, str, History]], height: int = HEIGHT) -> Figure | None:
    data: list[Trace] = []
    for index, label, history in runs:
        if "episode_return" not in history:
            continue
        episodes = history.episodes
        curve = Series(*episodes[:2]) if episodes else history["episode_return"]
        points = int(np.clip(len(curve.steps) // 15, 20, RETURN_POINTS)) if episodes else POINTS
        if episodes and len(runs) == 1 and len(curve.steps) > 5 * points:
            data += _spread(curve, index, points)
        data.append(_line(curve, index, label, points, width=2.2))
        if "eval_return" in history:
            dots = {"mode": "markers", "marker": {"color": charts.colour(index), "size": 6}}
            data.append(_line(history["eval_return"], index, f"{label}, evaluated") | dots)
    if not data:
        return None
    dotted = any("eval_return" in history for *_, history in runs)
    figure = _figure("Moving return" + ", and evaluations (dots)" * dotted, data, {}, height)
    if (known := runs[0][2].random_play) and len({history.label for *_, history in runs}) == 1:
        _mark(figure, "y", known.mean, "random play")
    return figure


def _band(steps: Array, low: Array, high: Array, index: int) -> Trace:
    x, ends = steps.tolist(), significant(np.array([low, high]))
    return charts.banded_line("", index, x, [], *ends)[0]


def _spread(curve: Series, index: int, points: int) -> list[Trace]:
    """The middle four fifths of the episodes."""
    steps = curve.binned(points).steps
    parts = np.split(curve.values, np.searchsorted(curve.steps, steps[:-1], "right"))
    low, high = np.array([np.quantile(part, [0.1, 0.9]) for part in parts]).T
    return [_band(steps, low, high, index)]


def distributions(history: History, index: int, name: str) -> list[Figure]:
    """How the sampled advantages, or each entry of the actions, changed over training."""
    rows = [row for row in history.samples if name in row]
    rows = rows[:: len(rows) // 100 + 1]
    if not rows:
        return []
    steps = np.array([row["step"] for row in rows])
    if name == "advantages":
        levels = np.array([np.quantile(row[name], [0.05, 0.25, 0.5, 0.75, 0.95]) for row in rows]).T
        data = [_band(steps, levels[i], levels[-1 - i], index) for i in (0, 1)]
        data.append(_line(Series(steps, levels[2]), index, "median"))
        return [_figure("Advantages: median, middle 50 % and 90 %", data, {})]
    width = len(rows[0][name][0])
    return [
        _shares(steps, [np.array(row[name])[:, entry] for row in rows], index)
        | {"title": f"Actions taken{f', entry {entry}' * (width > 1)} (darker is more often)"}
        for entry in range(min(width, SHOWN_ACTIONS))
    ]


def _shares(steps: Array, taken: list[Array], index: int) -> Figure:
    every = np.concatenate(taken)
    low, high = every.min(), every.max()
    is_choice = high - low < ACTION_BINS * 2 and (every % 1 == 0).all() and low >= 0
    edges = np.arange(-0.5, high + 1) if is_choice else np.histogram_bin_edges(every, ACTION_BINS)
    shares = np.array([np.histogram(each, edges)[0] / len(each) for each in taken]).T
    cells = {"x": steps.tolist(), "y": significant(edges), "z": shares.round(3).tolist()}
    scale = [[0, "#fff"], [0.15, charts.colour(index, 0.3)], [1, charts.colour(index)]]
    trace = {"type": "heatmap", "colorscale": scale, "showscale": False, "name": ""}
    trace |= {"zmin": 0, "zmax": float(shares.max())}  # Plotly heeds neither without the other
    ticks = {"dtick": 1} if is_choice and high < 12 else {}
    figure = _figure("", [trace | cells], {"showgrid": False} | ticks)
    figure["layout"]["xaxis"]["showgrid"] = False
    return figure
