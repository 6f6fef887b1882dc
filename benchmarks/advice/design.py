"""The study as lines.toml lays it out: its arenas, and the variants that are set against others."""

import tomllib
from collections import Counter
from dataclasses import dataclass, field
from itertools import product
from math import isqrt
from pathlib import Path
from typing import NamedTuple

HERE = Path(__file__).parent
RESULTS = HERE / "results.csv"
DEFAULTS = "defaults"
_DATA = tomllib.loads((HERE / "lines.toml").read_text("utf-8"))
COMMON, GRID = _DATA["common"], _DATA["grid"]


@dataclass(frozen=True, eq=False)
class Arena:
    group: str
    name: str
    env: str
    scale: list[float]
    options: dict
    words: dict = field(default_factory=dict)
    tested_on: dict | None = None
    teacher: str | None = None
    first_seed: int = 0

    @property
    def key(self):
        return f"{self.group}/{self.name}"

    def points(self, score):
        random, good = self.scale
        return 100 * (score - random) / (good - random)


class Contrast(NamedTuple):
    """One line of advice in one arena."""

    table: str
    line: str
    arena: Arena
    on: str
    off: str


ARENAS = {
    f"{group}/{name}": Arena(group, name, **described)
    for group, members in _DATA["arenas"].items()
    for name, described in members.items()
}
CONTRASTS = [
    Contrast(
        line["table"],
        line["name"],
        arena,
        *(line.get(side, DEFAULTS).format(**arena.words) for side in ("on", "off")),
    )
    for line in _DATA["lines"]
    for arena in ARENAS.values()
    if arena.group == line["group"] and arena.name in line.get("only", [arena.name])
]


def grid_variant(gamma, gae_lambda):
    """Spelled as a line would spell it, so that the two share their runs."""
    changed = [f"gamma={gamma}"] * (gamma != 0.99)
    changed += [f"gae_lambda={gae_lambda}"] * (gae_lambda != 0.95)
    return " ".join(changed) or DEFAULTS


def seeds_by_variant(arena, seeds):
    """What k lines share gets sqrt(k) times the seeds, since its luck tints them all."""
    uses = Counter(
        side for each in CONTRASTS if each.arena is arena for side in (each.off, each.on)
    )
    if arena.key == GRID["arena"]:
        uses |= Counter(grid_variant(*cell) for cell in product(GRID["gamma"], GRID["gae_lambda"]))
    return {variant: seeds * isqrt(count) for variant, count in uses.items()}
