"""Magnitudes that networks cannot learn from."""

from math import hypot
from typing import Any

from trimtab.diagnosis.history import ON_POLICY, Lacking
from trimtab.diagnosis.rule import Patient, Suspicion
from trimtab.wording import rough

LARGE_INPUT, HUGE_INPUT = 25.0, 100.0
SMALL_INPUT, TINY_INPUT = 0.03, 0.005
LARGE_ERROR, HUGE_ERROR = 25.0, 300.0  # of a critic, whose outputs start near 1
LARGE_REWARD, HUGE_REWARD = 30.0, 200.0
SMALL_REWARD, TINY_REWARD = 0.01, 0.002


def observations(patient: Patient) -> Suspicion | None:
    history = patient.history
    if history.is_own and history.setting("normalize_obs"):
        return None
    known = [row["inputs"] for row in history.samples if "inputs" in row]
    if not known:
        raise Lacking("observations")
    inputs, fix = known[len(known) // 2], {"normalize_obs": True}
    if not inputs:
        return None
    advice = "Scale the observations."
    largest = max(inputs, key=lambda each: hypot(each["mean"], each["std"]))
    size = hypot(largest["mean"], largest["std"])
    if size > LARGE_INPUT:
        seen = f"{largest['name']} reached the network at a size of {rough(size)}, not about 1"
        return Suspicion(seen, largest, advice, fix, is_strong=size > HUGE_INPUT)
    least = min(inputs, key=lambda each: each["std"])
    if least["std"] > SMALL_INPUT:
        return None
    seen = f"{least['name']} varied by only {rough(least['std'])} at the network, not about 1"
    return Suspicion(seen, least, advice, fix, is_strong=least["std"] < TINY_INPUT)


def _scaling(patient: Patient) -> dict[str, Any]:
    off = patient.history.settings.get("normalize_advantage") is False
    return {"normalize_reward": True} | ({"normalize_advantage": True} if off else {})


def _shifted(patient: Patient) -> Suspicion | None:
    history, shift = patient.history, patient.value("reward_shift", 0)
    own = shift and abs(history["episode_return"].mean()) / history["episode_length"].mean()
    if abs(shift) <= own:
        return None
    seen = f"a shift of {rough(shift)} outweighed the reward itself, about {rough(own)} in a step"
    advice = "Take it out: where episodes can end early, it changes which policy is best."
    evidence, fix = {"reward_shift": shift, "reward_size": own}, {"reward_shift": 0.0}
    return Suspicion(seen, evidence, advice, fix, is_strong=abs(shift) > 1.5 * own)


def rewards(patient: Patient) -> Suspicion | None:
    history, advice = patient.history, "Scale the rewards."
    if shifted := _shifted(patient):
        return shifted
    if history.settings.get("normalize_reward"):
        return None
    if history.algo in ON_POLICY and "value_loss" in history:
        error = history["value_loss"].median(0.3) ** 0.5
        explained = history["explained_variance"].median(0.3)
        if error > HUGE_ERROR or (error > LARGE_ERROR and explained < 0.3):
            seen = (
                f"the critic was off by about {rough(error)}, and explained {max(explained, 0):.0%}"
                " of the returns: they are too large for it to reach"
            )
            evidence = {"value_error": error, "explained_variance": explained}
            is_strong = error > HUGE_ERROR or explained < 0.05
            fix = _scaling(patient)
            return Suspicion(seen, evidence, advice, fix, "value_loss", is_strong=is_strong)
    size = patient.step_reward
    # Without the size of single rewards, a rare one cannot be told from a small one.
    floor = SMALL_REWARD if "reward_size" in history else TINY_REWARD / 10
    if floor < size < LARGE_REWARD:
        return None
    seen = f"rewards reached the networks at a size of {rough(size)}, not about 1"
    is_strong = not TINY_REWARD < size < HUGE_REWARD
    fix = _scaling(patient)
    return Suspicion(seen, {"reward_size": size}, advice, fix, "value_loss", is_strong=is_strong)


def advantages(patient: Patient) -> Suspicion | None:
    history = patient.history
    if history.setting("normalize_advantage"):
        return None
    size = history["advantage_std"].median()
    if 1e-3 < size < 30:
        return None
    seen = f"advantages had a size of {rough(size)}, not about 1, and were used as they were"
    fix, evidence = {"normalize_advantage": True}, {"advantage_std": size}
    is_strong = not 1e-4 < size < 300
    return Suspicion(seen, evidence, "Normalise them.", fix, "advantages", is_strong=is_strong)
