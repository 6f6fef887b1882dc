"""What a policy does, in words."""

import numpy as np

from trimtab.arrays import Array
from trimtab.envs.actions import ActionCodec
from trimtab.envs.spaces import Field
from trimtab.studies.audit.contest import Showing

MOST_ENTRIES = 3
MOSTLY = 0.8


def percent(share: float) -> str:
    return f"{100 * share:.0f} %"


def actions(codec: ActionCodec, showing: Showing, unlike: Showing | None = None) -> str:
    """Of many entries, those in which it differs most from the policy `unlike`."""
    taken = np.array(showing.actions)
    entries = [(field, place) for field in codec.fields for place in range(field.size)]
    order = np.arange(len(entries))
    if unlike:
        other = np.array(unlike.actions)
        spread = np.concatenate([taken, other]).std(axis=0) + 1e-12
        order = np.argsort(-np.abs(taken.mean(axis=0) - other.mean(axis=0)) / spread, kind="stable")
    chosen = sorted(order[:MOST_ENTRIES])
    return ", and ".join(_entry(taken[:, i], len(entries) == 1, *entries[i]) for i in chosen)


def _entry(taken: Array, alone: bool, field: Field, place: int) -> str:
    name = "the action" if alone else field.entry_name("action", place)
    if field.is_integer:
        options, counts = np.unique(taken, return_counts=True)
        ranked = sorted(zip(counts / len(taken), options, strict=True), key=lambda pair: -pair[0])
        (share, first), *rest = ranked
        verb = "takes action" if alone else f"sets {name} to"
        second = f" and {rest[0][1]:.0f} in {percent(rest[0][0])}" if share < MOSTLY else ""
        return f"{verb} {first:.0f} in {percent(share)} of steps{second}"
    low, high = float(field.low[place]), float(field.high[place])
    margin = 0.05 * min(high - low, 1 + np.abs(taken).max() * 2)
    for side, bound in (("lower", low), ("upper", high)):
        if (share := float((np.abs(taken - bound) <= margin).mean())) >= MOSTLY:
            return f"holds {name} at its {side} bound, {bound:.3g}, in {percent(share)} of steps"
    start, end = (f"{value:.3g}" for value in np.quantile(taken, [0.1, 0.9]))
    if start == end:
        return f"holds {name} at {start}"
    return f"keeps {name} between {start} and {end} in 80 % of steps"


def endings(showing: Showing) -> str:
    share, lengths = showing.mean("terminated"), showing.each("length")
    if share < 0.5:
        return f"runs into the time limit in {percent(1 - share)} of episodes"
    length = lengths[showing.each("terminated") > 0].mean()
    return f"ends {percent(share)} of its episodes after {round(length, 1):g} steps on average"
