"""Findings that the episodes show as they are."""

from collections import Counter
from typing import Any

import numpy as np

from trimtab.checks.player import Episode
from trimtab.envs.interface import Interface
from trimtab.runs.findings import Finding, Fix

RARE = 0.002  # of the episodes
FEWEST_EPISODES = 10
# A bound that is seldom passed, and only under held actions or by a hair, is worth a note.
SELDOM, GRAZING = 0.02, 0.01  # of the steps; of the range seen


def bad_values(episodes: list[Episode]) -> list[Finding]:
    """The NaNs, infinities and undeclared discrete values at which the guards stopped."""
    fixes = {
        "non-finite": "Find the division, logarithm or overflow behind it, and bound it.",
        "out-of-space": "Widen the space, or keep the value within it.",
    }
    findings = []
    for code, fix in fixes.items():
        faults = [each.fault for each in episodes if each.fault and each.fault.code == code]
        if faults:
            first = min(faults, key=lambda fault: len(fault.actions))
            seen = f"{first.problem}, in {len(faults)} of {len(episodes)} episodes"
            evidence = {"episodes": len(faults), "seed": first.seed, "actions": first.actions}
            message = (
                f"{seen}; for one, at step {len(first.actions)} after reset(seed={first.seed})"
            )
            findings.append(
                Finding(
                    code=code,
                    severity="error",
                    message=message,
                    evidence=evidence,
                    fix=Fix(text=fix),
                )
            )
    return findings


def out_of_bounds(
    interface: Interface, uniform: list[Episode], held: list[Episode]
) -> Finding | None:
    codec, episodes = interface.observations, uniform + held
    # A terminal observation is never acted on, and often lies just past a limit.
    shown = [
        vector
        for each in episodes
        for vector in each.vectors[: len(each.vectors) - each.terminated]
    ]
    if not shown or not codec.fields:
        return None
    values = np.array(shown, float)[:, : codec.width] + codec.origin
    low, high = (
        np.concatenate([getattr(f, end) for f in codec.fields]).astype(float)
        for end in ("low", "high")
    )
    low, high = (low, high) if codec.picks is None else (low[codec.picks], high[codec.picks])
    slack = 1e-5 * np.abs(values)
    beyond = np.maximum(low - values, values - high) - slack
    counts = (beyond > 0).sum(axis=0)
    if not counts.any():
        return None
    columns = {
        codec.column_name(int(c)): {
            "declared": [str(low[c]), str(high[c])],
            "seen": [values[:, c].min(), values[:, c].max()],
            "steps": int(counts[c]),
        }
        for c in np.argsort(-counts)[:8]
        if counts[c]
    }
    worst = int(counts.argmax())
    message = (
        f"{codec.column_name(worst)} ranged from {values[:, worst].min():.4g} to"
        f" {values[:, worst].max():.4g}, but its space declares {low[worst]:.4g} to"
        f" {high[worst]:.4g}; it was outside in {counts[worst]:,} of {len(values):,} steps"
    )
    usual = beyond[: sum(len(each.vectors) - each.terminated for each in uniform)]
    is_usual = (usual > GRAZING * np.ptp(values, axis=0)).any() or (usual > 0).sum() > 3
    severity: Any = "warning" if is_usual or counts[worst] > SELDOM * len(values) else "note"
    fix = Fix(text="Widen the bounds if such values are meant, and otherwise clip them.")
    return Finding(
        code="out-of-space", severity=severity, message=message, evidence=columns, fix=fix
    )


def sparse_reward(episodes: list[Episode]) -> Finding | None:
    """`episodes` are whole ones of uniformly random play."""
    if len(episodes) < FEWEST_EPISODES:
        return None
    (usual, count), *_ = Counter(
        float(f"{sum(each.rewards):.6g}") for each in episodes
    ).most_common()
    if len(episodes) - count > RARE * len(episodes):
        return None
    return Finding(
        code="sparse-reward",
        severity="warning",
        message=f"{count:,} of {len(episodes):,} random episodes returned exactly {usual:g}",
        evidence={"episodes": len(episodes), "with_the_usual_return": count, "return": usual},
        fix=Fix(
            text="Pay for progress, start some episodes nearer the goal, or explore further.",
            settings={"noise_hold": 8},
        ),
    )
