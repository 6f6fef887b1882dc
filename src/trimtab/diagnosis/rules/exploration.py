"""Too little randomness, too much, and actions at their bounds."""

from typing import Any

import numpy as np

from trimtab.diagnosis.history import EPSILON, Lacking
from trimtab.diagnosis.rule import Patient, Suspicion
from trimtab.diagnosis.rules.updates import RATES
from trimtab.wording import rough

LEAST_EPSILON = 0.1
LEAST_NOISE = 0.06  # where the bounds are -1 and 1
COLLAPSED = 0.05  # of the largest entropy
HEAVY_BONUS = 0.05


def too_low(patient: Patient) -> Suspicion | None:
    history, advice = patient.history, "Explore more."
    if history.algo in EPSILON:
        epsilon = history["epsilon"]
        if (
            patient.value("exploration_initial_eps", 0) * patient.value("exploration_fraction", 0)
            > 0.01
        ):
            return None
        # Random play before learning begins is no epsilon.
        begun = min(patient.value("learning_starts", 0) / history.steps + 0.02, 0.5)
        epsilon = epsilon.part(begun) if history.is_own else epsilon
        most = float(epsilon.values.max())
        if most > LEAST_EPSILON:
            return None
        names = "exploration_initial_eps", "exploration_final_eps", "exploration_fraction"
        seen = f"from step {epsilon.steps[0]:,.0f}, at most {most:.1%} of the actions were random"
        fix = {name: patient.usual(name) for name in names}
        return Suspicion(seen, {"epsilon": most}, advice, fix, "epsilon", int(epsilon.steps[0]))
    if history.algo == "td3":
        noise = history.setting("action_noise") or 0.0
        if not isinstance(noise, int | float) or noise > LEAST_NOISE:
            return None
        seen = f"the noise on its actions was {rough(noise)}, between bounds of -1 and 1"
        fix = {"action_noise": patient.usual("action_noise")} | patient.raised("learning_starts")
        return Suspicion(seen, {"action_noise": noise}, advice, fix, "actions")
    if history.n_continuous == 0:
        return None
    noise = float(history["action_std"].part(0, 0.05).values.max())
    # One wild update can shrink the noise before the first row is written.
    if max(noise, np.exp(patient.value("log_std_init", -np.inf))) > LEAST_NOISE:
        return None
    seen = f"from the start, the noise on its actions was only {rough(noise)}"
    fix = {"log_std_init": patient.usual("log_std_init")}
    return Suspicion(seen, {"action_std": noise}, advice, fix, "action_std", 0)


def _most_entropy(patient: Patient) -> float | None:
    """Of a policy over choices. A new one is uniform, over those that its masks allow."""
    history = patient.history
    if history.n_continuous or "action_std" in history or history.algo == "sac":
        return None
    first = float(history["entropy"].values.max())
    if history.choices and first < 0.5 * (uniform := float(np.log(history.choices).sum())):
        return first if history.is_masked else uniform
    # With continuous actions and no log of their noise, an entropy can be negative.
    return first if history["entropy"].values.min() >= 0 and first > 0 else None


def collapse(patient: Patient) -> Suspicion | None:
    history = patient.history
    entropy, most = history["entropy"], _most_entropy(patient)
    width = history.n_continuous or 1
    if most is not None:
        bar = COLLAPSED * most
    elif history.algo == "sac":
        bar = -3.0 * width  # it aims at -1 for each
    else:
        bar = entropy.values[0] - 2.0 * width  # a seventh of the first noise
    if entropy.median(0.5) > bar:
        return None
    step = entropy.first_step(entropy.values <= bar)
    first = float(entropy.values[0]) if most is None else most
    seen = f"entropy fell from {rough(first)} to {rough(entropy.median(0.5))}, by step {step:,}"
    fix: dict[str, Any] = {"ent_coef": max(0.02, 4 * patient.value("ent_coef", 0.0))}
    if history.algo == "sac":
        fix = {"ent_coef": "auto", "target_entropy": "auto"}
    fix |= patient.lowered(*RATES)
    evidence = {"first_entropy": first, "entropy": entropy.median(0.5)}
    early = step < 0.35 * history.steps
    return Suspicion(seen, evidence, "Pay the policy to stay open.", fix, "entropy", step, early)


def too_random(patient: Patient) -> Suspicion | None:
    history = patient.history
    if history.algo == "sac":
        return _too_hot(patient)
    if history.algo in (*EPSILON, "td3"):
        return _too_noisy(patient)
    entropy, bonus = history["entropy"], patient.value("ent_coef")
    first, last = entropy.median(0, 0.03), entropy.median(0.8)
    evidence, advice = {"first_entropy": first, "entropy": last}, "Let the policy commit."
    fix = {"ent_coef": 0.0} if bonus is None or bonus > 0.02 else {}
    if "action_std" in history and (noise := history["action_std"].median(0.8)) > 1.4:
        seen = f"the noise on its actions ended at {rough(noise)}, between bounds of -1 and 1"
        if history["action_std"].values[0] > 1.4:
            fix["log_std_init"] = patient.usual("log_std_init")
        return Suspicion(seen, evidence | {"action_std": noise}, advice, fix, "action_std")
    stayed = last > first if _most_entropy(patient) is None else last > 0.93 * first
    if not stayed or (bonus is not None and bonus < HEAVY_BONUS):
        return None
    if bonus is None and not np.ptp(patient.outcome.curve.values):
        return None  # there was nothing to commit to
    seen = f"entropy began at {rough(first)} and ended at {rough(last)}"
    seen += "" if bonus is None else f", under a bonus of {rough(bonus)}"
    is_strong = last > 0.985 * first if bonus is None else bonus >= 4 * HEAVY_BONUS
    return Suspicion(seen, evidence, advice, fix, "entropy", is_strong=is_strong)


def _too_hot(patient: Patient) -> Suspicion | None:
    temperature = patient.history["temperature"].median(0.6)
    if temperature < patient.step_reward:
        return None
    seen = (
        f"a unit of entropy paid {rough(temperature)} in each step, and the reward only about"
        f" {rough(patient.step_reward)}"
    )
    fix = {"ent_coef": "auto"} | ({"target_entropy": "auto"} if patient.history.is_own else {})
    is_strong = temperature > 2 * patient.step_reward
    evidence, advice = {"temperature": temperature}, "Let the temperature be learned."
    return Suspicion(seen, evidence, advice, fix, "temperature", is_strong=is_strong)


def _too_noisy(patient: Patient) -> Suspicion | None:
    history = patient.history
    if history.algo == "td3":
        name, metric, size = "action_noise", "actions", patient.value("action_noise")
        if size is None:
            raise Lacking(name)
        seen = f"the noise on its actions was {rough(size)}, between bounds of -1 and 1"
    else:
        name, metric, size = "exploration_final_eps", "epsilon", history["epsilon"].median(0.9)
        seen = f"{size:.0%} of the actions were still random at the end"
    if size < (1.0 if history.algo == "td3" else 0.5):
        return None
    fix = {name: patient.usual(name)} | patient.lowered("exploration_fraction")
    return Suspicion(seen, {name: size}, "Explore less.", fix, metric)


def saturation(patient: Patient) -> Suspicion | None:
    history = patient.history
    if history.n_continuous == 0:
        return None
    share = history["action_saturation"]
    late = share.mean(0.7)
    if late < 0.75:
        return None
    step = share.first_step(share.values > 0.75)
    seen = f"from step {step:,}, {late:.0%} of the actions lay at a bound"
    fix = patient.lowered(*RATES)
    if history.is_own and "tanh_mean" in history.settings:
        fix |= {"tanh_mean": True, "log_std_init": patient.usual("log_std_init")}
    fix = fix or patient.times(0.25, "learning_rate")
    advice = (
        "Keep the mean within the bounds. If the bounds are too tight for the task, widen them."
    )
    evidence = {"action_saturation": late}
    return Suspicion(seen, evidence, advice, fix, "action_saturation", step, late > 0.95)
