"""Fills in the tables of docs/advice.md. Its prose is written, and not generated."""

import re

import numpy as np
from design import ARENAS, CONTRASTS, DEFAULTS, HERE
from effects import MEASURES, effects, healthy_clip_fractions, points

PATH = HERE.parents[1] / "docs" / "advice.md"
_SLOT = re.compile(r"(<!-- table: (\w+) -->\n).*?(<!-- end -->)", re.DOTALL)


def filled(results):
    found = effects(results, CONTRASTS)
    others = {"arenas": _arenas, "clipped": _clipped, "advantages": _advantages}

    def fill(slot):
        name = slot[2]
        header, *rows = others[name](results) if name in others else _effects(found, name)
        lines = [f"| {' | '.join(map(str, row))} |" for row in (header, *rows)]
        lines.insert(1, "|---" * len(header) + "|")
        return slot[1] + "\n".join(lines) + "\n" + slot[3]

    return _SLOT.sub(fill, PATH.read_text("utf-8"))


def _effects(found, table):
    shown = {(each.line, each.arena.name): each for each in CONTRASTS if each.table == table}
    lines, arenas = (list(dict.fromkeys(names)) for names in zip(*shown, strict=True))
    yield ["", "", *arenas]
    for line in lines:
        for measure in MEASURES:
            cells = [found.get((shown.get((line, arena)), measure), "") for arena in arenas]
            yield [line * (measure == MEASURES[0]), measure, *cells]


def _clipped(results):
    yield ["", "runs", "5th percentile", "median", "95th", "under 5 %", "10 to 30 %", "over 50 %"]
    arenas = healthy_clip_fractions(results)
    arenas["all"] = [run for runs in arenas.values() for run in runs]
    for name, runs in arenas.items():
        shares = np.concatenate(runs)
        bands = shares < 5, (shares >= 10) & (shares <= 30), shares > 50
        quantiles = [f"{x:.1f} %" for x in np.percentile(shares, [5, 50, 95])]
        yield [name, len(runs), *quantiles, *(f"{100 * band.mean():.0f} %" for band in bands)]


def _advantages(results):
    arenas, unscaled = [a for a in ARENAS.values() if a.group == "ppo"], "normalize_reward=false"
    yield ["", *(arena.name for arena in arenas)]
    for name, variant in (("size, scaled", DEFAULTS), ("size, in the reward's units", unscaled)):
        sizes = ([row["advantage_size"] for row in results[a.key, variant]] for a in arenas)
        yield [name, *(f"{np.mean(each):.2g}" for each in sizes)]
    finals = (points(results, arena, unscaled, "final").mean() for arena in arenas)
    yield ["final points of those unscaled runs", *(f"{each:.0f}" for each in finals)]


def _arenas(results):
    yield ["group", "name", "environment", "steps", "0 and 100 points", "defaults: final", "during"]
    for arena in ARENAS.values():
        levels = [f"{points(results, arena, DEFAULTS, each).mean():.0f}" for each in MEASURES]
        steps, scale = f"{arena.options['steps']:,}", "{}, {}".format(*arena.scale)
        yield [arena.group, arena.name, f"`{arena.env}`", steps, scale, *levels]
