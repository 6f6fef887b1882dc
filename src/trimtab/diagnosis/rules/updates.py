"""Policy steps that wreck learning, or barely move."""

from typing import Any

import numpy as np

from trimtab.diagnosis.history import ON_POLICY, Lacking
from trimtab.diagnosis.rule import Patient, Suspicion
from trimtab.wording import rough

RATES = ("learning_rate", "critic_learning_rate")
LARGE_KL, WILD_KL = 0.03, 0.05  # healthy runs of PPO lie between 0.003 and 0.02
TINY_KL = 3e-4
LARGE_RATE, WILD_RATE = 0.005, 0.02  # a new weight is about 0.1, and Adam moves it by the rate
SHORT_TRAVEL = 0.3  # the rate, summed over all updates


def too_large(patient: Patient) -> Suspicion | None:
    history = patient.history
    fix = patient.lowered(*RATES, "clip_range", "n_epochs") or patient.times(0.25, *RATES)
    advice = "Take smaller steps."
    if history.algo == "q-learning":
        return _restless_table(patient)
    if "approx_kl" in history:
        kl = history["approx_kl"]
        # One wild update can end all change, so the early mean counts beside the median.
        size = max(kl.mean(0, 0.15), kl.median(0, 0.6), kl.median(0.6))
        told = "over 100" if size > 100 else rough(size)  # its estimator then explodes
        if size < LARGE_KL:
            return None
        step = kl.first_step(kl.values > LARGE_KL)
        seen = (
            f"from step {step:,}, an update moved the policy by a KL divergence of {told},"
            " where healthy runs stay under 0.02"
        )
        if "clip_fraction" in history and (share := history["clip_fraction"].mean()) > 0.3:
            seen += f", and {share:.0%} of the samples were clipped"
        return Suspicion(seen, {"approx_kl": size}, advice, fix, "approx_kl", step, size > WILD_KL)
    rate = patient.number("learning_rate")
    if rate < LARGE_RATE:
        return None
    seen = f"each update could move a weight by {rough(rate)}, where a new one is about 0.1"
    evidence, metric = {"learning_rate": rate}, "value_loss"
    if "weight_drift" in history:
        metric = "weight_drift"
        evidence[metric] = drift = history[metric].values[-1]
        seen += f", and they drifted by {rough(drift)}"
    return Suspicion(seen, evidence, advice, fix, metric, is_strong=rate >= WILD_RATE)


def _restless_table(patient: Patient) -> Suspicion | None:
    history = patient.history
    rate, error = history["learning_rate"].median(0.8), history["td_error"]
    if rate < 0.5 or error.mean(0.8) < 0.2 * error.binned(10).values.max():
        return None
    seen = (
        f"to the end, each visit replaced {rate:.0%} of a table entry, and the error stayed at"
        f" {rough(error.mean(0.8))}: the table follows the latest luck"
    )
    fix = {"learning_rate": patient.usual("learning_rate"), "lr_schedule": "linear"}
    evidence = {"learning_rate": rate, "td_error": error.mean(0.8)}
    return Suspicion(seen, evidence, "Average over more visits.", fix, "td_error")


def too_small(patient: Patient) -> Suspicion | None:
    history = patient.history
    if history.is_own and history.algo not in ON_POLICY and (too_few := _too_few(patient)):
        return too_few
    if history.algo == "q-learning":
        return _still_table(patient)
    if history.algo == "ppo" and (held := _held_back(patient)):
        return held
    rate = patient.number("learning_rate")
    if rate * _updates(patient) > SHORT_TRAVEL or rate > 2e-4:
        return None
    evidence: dict[str, Any] = {"learning_rate": rate}
    if "approx_kl" in history:
        kl = evidence["approx_kl"] = history["approx_kl"].median()
        if kl > TINY_KL:
            return None
        metric, seen = "approx_kl", f"an update moved the policy by a KL divergence of {rough(kl)}"
    elif "weight_drift" in history:
        drift = evidence["weight_drift"] = history["weight_drift"].values[-1]
        metric, seen = "weight_drift", f"the weights, of about 0.1, moved by {rough(drift)} in all"
    else:
        metric, seen = "learning_rate", f"at a rate of {rough(rate)}, no weight can have moved far"
    fix = patient.raised(*RATES) or patient.times(4, *RATES)
    return Suspicion(seen, evidence, "Take larger steps.", fix, metric, is_strong=rate < 5e-5)


def _updates(patient: Patient) -> float:
    """For other trainers, as many as Stable-Baselines3's defaults would make."""
    history = patient.history
    if history.is_own:
        return float(history["updates"].values[-1])
    each = {"ppo": 6.4, "a2c": 5, "dqn": 4, "reinforce": 100}.get(history.algo or "", 1)
    return history.steps / each


def _too_few(patient: Patient) -> Suspicion | None:
    history = patient.history
    count = int(history["updates"].values[-1])
    fix = patient.lowered("learning_starts", "train_freq") | patient.raised("gradient_steps")
    if not fix or count > min(300, history.steps / 20):
        return None
    if "learning_starts" in fix:
        fix["learning_starts"] = min(fix["learning_starts"], history.steps // 10)
    seen = f"only {count:,} updates were made in {history.steps:,} steps"
    return Suspicion(seen, {"updates": count}, "Learn sooner and more often.", fix, "updates")


def _still_table(patient: Patient) -> Suspicion | None:
    history = patient.history
    rate, value = patient.number("learning_rate"), abs(history["q_mean"].median(0.8))
    if rate > 0.02:
        return None
    seen = (
        f"a visit replaced {rough(rate)} of a table entry, and the entries are still near"
        f" {rough(value)} beside rewards of {rough(patient.step_reward)}"
    )
    evidence, fix = {"learning_rate": rate, "q_mean": value}, patient.raised("learning_rate")
    return Suspicion(seen, evidence, "Take larger steps.", fix, "q_mean")


def _held_back(patient: Patient) -> Suspicion | None:
    """PPO's own brakes, pulled tight."""
    history = patient.history
    try:
        kl, clipped = history["approx_kl"].median(), history["clip_fraction"].median()
    except Lacking:
        return None
    if kl > 3 * TINY_KL:
        return None
    seen = f"an update moved the policy by a KL divergence of only {rough(kl)}"
    fix = patient.raised("max_grad_norm", far=1e3)
    if clipped > 0.15:
        seen += f", yet {clipped:.0%} of the samples were clipped"
        fix["clip_range"] = patient.usual("clip_range")
    if patient.value("target_kl", np.inf) < 10 * TINY_KL:
        fix["target_kl"] = None
    evidence = {"approx_kl": kl, "clip_fraction": clipped}
    return Suspicion(seen, evidence, "Loosen the brakes.", fix, "approx_kl") if fix else None
