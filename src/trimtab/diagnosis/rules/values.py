"""What the critic gets wrong, and what the discount hides from it."""

from typing import Any

import numpy as np

from trimtab.diagnosis.history import ON_POLICY, Lacking
from trimtab.diagnosis.rule import Patient, Suspicion
from trimtab.diagnosis.rules.task import sparse_reward
from trimtab.diagnosis.rules.updates import WILD_RATE
from trimtab.wording import rough

CRITIC_RATE = "critic_learning_rate"


def clipped(patient: Patient) -> Suspicion | None:
    history = patient.history
    if history.settings.get("value_target_clip") is None:
        return None
    share = history["value_clip_fraction"]
    most = max(share.mean(), share.mean(0.6))
    if most < 0.1:
        return None
    step = share.first_step(share.values > 0.1)
    seen = (
        f"from step {step:,}, {most:.0%} of the value targets were cut off at"
        f" {rough(history.setting('value_target_clip'))}"
    )
    evidence, fix = {"value_clip_fraction": most}, {"value_target_clip": None}
    advice = "Remove the clamp."
    return Suspicion(seen, evidence, advice, fix, "value_clip_fraction", step, most > 0.25)


def short_horizon(patient: Patient) -> Suspicion | None:
    horizon, lengths = patient.horizon, patient.history["episode_length"]
    length = float(lengths.binned(10).values.max())
    if horizon > 25 or length < 3 * horizon:
        return None
    counted = (1 - (1 - 1 / horizon) ** length) * horizon / length
    seen = (
        f"episodes lasted up to {length:,.0f} steps, but the agent looked {rough(horizon)} ahead,"
        f" so {1 - counted:.0%} of an episode counted for nothing at its start"
    )
    evidence = {"horizon": horizon, "episode_length": length}
    is_strong = horizon < 6 or (horizon < 11 and length > 12 * horizon)
    fix, advice = {"gamma": 0.99}, "Look further ahead."
    return Suspicion(seen, evidence, advice, fix, "episode_length", is_strong=is_strong)


def _steadier(patient: Patient) -> dict[str, Any]:
    """Whatever takes the brakes off bootstrapping, put back."""
    settings = patient.history.settings
    fix = patient.lowered(CRITIC_RATE, "tau") | patient.raised("buffer_size", far=100)
    if patient.history.algo == "dqn":
        fix |= patient.lowered("learning_rate") | patient.raised("target_update_interval", far=10)
    fix |= {n: True for n in ("target_network", "double_q", "replay") if settings.get(n) is False}
    fix |= {"gamma": 0.99} if patient.value("gamma", 0) > 0.998 else {}
    return fix or patient.times(0.25, CRITIC_RATE) or patient.times(0.25, "learning_rate")


def unstable(patient: Patient) -> Suspicion | None:
    history, advice = patient.history, "Let the critic change more slowly."
    loss = history["value_loss"].binned(20)
    if (rate := patient.value(CRITIC_RATE, 0)) >= WILD_RATE:
        seen = (
            f"each update could move a weight of the critic by {rough(rate)}, and its loss ranged"
            f" from {rough(loss.values.min())} to {rough(loss.values.max())}"
        )
        evidence = {CRITIC_RATE: rate, "value_loss": loss.values.max()}
        return Suspicion(
            seen, evidence, advice, _steadier(patient), "value_loss", None, rate >= 0.1
        )
    if history.algo in ON_POLICY:
        explained = history["explained_variance"].part(0.2)
        wrong = float((explained.values < -0.5).mean())
        # Where returns hardly vary, even a good critic explains less than nothing.
        if wrong < 0.3 or loss.median(0.2) < (0.3 if history.is_own else loss.values[0]):
            return None
        seen = f"in {wrong:.0%} of the updates, the critic was far worse than a constant guess"
        fix = _steadier(patient)
        return Suspicion(seen, {"share": wrong}, advice, fix, "explained_variance", is_strong=False)
    calm = max(loss.median(0, 0.15), patient.step_reward**2)
    calm = 2.0 if history.is_own and history.setting("normalize_reward") else calm
    if loss.median(0.8) < 8 * calm:
        return None
    step = loss.first_step(loss.values > 8 * calm)
    seen = (
        f"the critic's loss grew from {rough(loss.median(0, 0.15))} to {rough(loss.median(0.8))},"
        f" from step {step:,} on"
    )
    evidence, is_strong = {"value_loss": loss.median(0.8)}, loss.median(0.8) > 50 * calm
    return Suspicion(seen, evidence, advice, _steadier(patient), "value_loss", step, is_strong)


def overestimation(patient: Patient) -> Suspicion | None:
    """Q-values above all that the best episodes, or their pace kept up, could pay."""
    history = patient.history
    q, curve = history["q_mean"], patient.outcome.curve
    length = float(np.interp(curve.steps[curve.values.argmax()], *history["episode_length"]))
    top = curve.values.max() + patient.value("reward_shift", 0) * length
    top *= patient.value("reward_scale", 1)
    horizon = min(patient.horizon if patient.value("gamma") is not None else 100, 1000)
    possible = max(top, top / length * horizon, 0) + 3 * patient.step_reward
    highest = float(q.binned(20).values.max())
    if highest < 2 * possible:
        return _above_obtained(patient)
    step = q.first_step(q.values > 2 * possible)
    seen = (
        f"Q-values passed {rough(2 * possible)} at step {step:,} and reached {rough(highest)}, but"
        f" the rewards seen are worth {rough(possible)} at most"
    )
    evidence, advice = {"q_mean": highest, "possible": possible}, "Keep errors from feeding back."
    return Suspicion(seen, evidence, advice, _steadier(patient), "q_mean", step)


def _above_obtained(patient: Patient) -> Suspicion | None:
    if "q_predicted" not in patient.history:
        return None
    predicted, obtained = (patient.history[n].median(0.6) for n in ("q_predicted", "q_obtained"))
    if predicted < 0 or predicted - obtained < 3 * (abs(obtained) + patient.step_reward):
        return None
    seen = f"Q-values promised {rough(predicted)}, and rewards worth {rough(obtained)} followed"
    evidence, advice = {"q_predicted": predicted, "q_obtained": obtained}, "Steady the targets."
    return Suspicion(seen, evidence, advice, _steadier(patient), "q_predicted", is_strong=False)


def not_learning(patient: Patient) -> Suspicion | None:
    history, advice = patient.history, "Let the critic move."
    if history.settings.get("baseline") is False:
        return None
    slowed = patient.raised(CRITIC_RATE, "tau", far=10)
    slowed |= patient.lowered("target_update_interval", far=10)
    fix = slowed or patient.times(4, CRITIC_RATE)
    if history.algo in ON_POLICY:
        explained = history["explained_variance"]
        best = float(explained.part(0.2).binned(4).values.max())
        if best > 0.1 or (not slowed and sparse_reward(patient)):  # then there is little to explain
            return None
        seen = f"the critic explained at most {max(best, 0.01):.0%} of the returns' variance"
        advice += " If the observation hides what decides the return, `trimtab check` says so."
        metric, evidence = "explained_variance", {"explained_variance": best}
        return Suspicion(seen, evidence, advice, fix, metric, is_strong=bool(slowed))
    if "q_obtained" not in history:
        raise Lacking("q_obtained")
    predicted, obtained = (history[name].median(0.7) for name in ("q_predicted", "q_obtained"))
    if abs(predicted) > 0.25 * abs(obtained):
        return None
    if not slowed and abs(history["q_mean"].median(0.8)) > 1.3 * abs(history["q_mean"].median()):
        return None  # they are on their way
    seen = (
        f"Q-values stayed near {rough(predicted)}, while rewards worth {rough(obtained)} followed"
    )
    evidence = {"q_predicted": predicted, "q_obtained": obtained}
    return Suspicion(seen, evidence, advice, fix, "q_predicted", is_strong=bool(slowed))
