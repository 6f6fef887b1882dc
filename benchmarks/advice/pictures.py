"""Draws the pictures of docs/advice.md."""

import matplotlib.pyplot as plt
import numpy as np
from design import ARENAS, CONTRASTS, GRID, grid_variant
from effects import MEASURES, effects, healthy_clip_fractions

from trimtab.runs.manifest import Interval

TITLES = {"final": "final: the last policy", "during": "during: the mean over training"}
COLOURS = ("#0072b2", "#e69f00", "#009e73", "#cc79a7", "#333333")
SPAN = (-110, 50)  # points


def draw(results, folder):
    plt.rcParams |= {"font.size": 9, "axes.spines.top": False, "axes.spines.right": False}
    plt.rcParams |= {"figure.constrained_layout.use": True}
    figures = {"effects": _forest(results), "grid": _grid(results), "clip": _clip(results)}
    for name, figure in figures.items():
        figure.savefig(folder / f"advice-{name}.png", dpi=100)


def _forest(results):
    """Each line of advice on PPO is a row, and each arena a mark in it."""
    found = effects(results, CONTRASTS)
    shown = [each for each in CONTRASTS if each.arena.group == "ppo"]
    lines = list(dict.fromkeys(each.line for each in shown))
    arenas = list(dict.fromkeys(each.arena.name for each in shown))
    figure, panels = plt.subplots(1, 2, sharey=True, figsize=(9.5, 0.4 * len(lines) + 1))
    for panel, measure in zip(panels, MEASURES, strict=True):
        for each in shown:
            effect, place = found[each, measure], arenas.index(each.arena.name)
            height, colour = lines.index(each.line) + 0.16 * (place - 2), COLOURS[place]
            panel.plot([effect.low, effect.high], [height] * 2, color=colour, linewidth=1)
            face = colour if effect.is_clear else "white"
            panel.plot(effect.size, height, "o", color=colour, markerfacecolor=face, markersize=4)
        for row in range(0, len(lines), 2):
            panel.axhspan(row - 0.5, row + 0.5, color="#f2f2f2", linewidth=0)
        panel.axvline(0, color="grey", linewidth=0.8)
        panel.set(title=TITLES[measure], xlabel="effect in points", xlim=SPAN)
    panels[0].set(yticks=range(len(lines)), yticklabels=lines, ylim=(len(lines) - 0.5, -0.5))
    marks = [plt.Line2D([], [], color=colour, marker="o", markersize=4) for colour in COLOURS]
    figure.legend(marks, arenas, loc="outside upper right", ncols=len(arenas), frameon=False)
    return figure


def _grid(results):
    arena, gammas, lambdas = ARENAS[GRID["arena"]], GRID["gamma"], GRID["gae_lambda"]
    figure, panels = plt.subplots(1, 2, sharey=True, figsize=(9.5, 3.2))
    for panel, measure in zip(panels, MEASURES, strict=True):
        cells = [
            [[row[measure] for row in results[arena.key, grid_variant(g, lam)]] for g in gammas]
            for lam in lambdas
        ]
        means = np.array([[np.mean(cell) for cell in row] for row in cells])
        panel.imshow(means, cmap="Blues", vmin=means.max() - 400, aspect="auto", alpha=0.6)
        for (y, x), mean in np.ndenumerate(means):
            margin = mean - Interval.of(cells[y][x]).low
            panel.text(x, y, f"{mean:.0f}\n±{margin:.0f}", ha="center", va="center")
        panel.set(title=TITLES[measure], xlabel="gamma", xticks=range(len(gammas)))
        panel.set(xticklabels=gammas, yticks=range(len(lambdas)), yticklabels=lambdas)
    panels[0].set(ylabel="gae_lambda")
    return figure


def _clip(results):
    arenas = healthy_clip_fractions(results)
    figure, panels = plt.subplots(1, len(arenas), sharey=True, figsize=(9.5, 2.6))
    for panel, (name, runs), colour in zip(panels, arenas.items(), COLOURS, strict=True):
        panel.axhspan(10, 30, color="#eeeeee", linewidth=0)
        for run in runs:
            panel.plot(np.linspace(0, 100, len(run)), run, color=colour, alpha=0.3, linewidth=0.8)
        panel.set(title=name, xlabel="% of the budget", ylim=(0, 35))
    panels[0].set(ylabel="clip fraction, %")
    panels[0].text(2, 30.5, "said to be healthy", color="grey")
    return figure
