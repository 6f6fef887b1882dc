"""What the returns themselves show."""

from typing import Any

from trimtab.diagnosis.history import ON_POLICY, History, Lacking
from trimtab.diagnosis.rule import Patient, Suspicion
from trimtab.diagnosis.rules.updates import RATES
from trimtab.wording import number


def collapse(patient: Patient) -> Suspicion | None:
    outcome, history = patient.outcome, patient.history
    if not outcome.has_collapsed:
        return None
    fix = patient.lowered(*RATES) or patient.times(0.3, *RATES)
    fix |= patient.raised("buffer_size", far=10)
    if history.settings.get("lr_schedule") == "constant":
        fix["lr_schedule"] = "linear"
    advice = "Take smaller steps late in the run."
    if history.is_own and outcome.best.above(outcome.final):
        advice += f" The run's best policy, which `load` gives, scores {number(outcome.best.mean)}."
    seen = (
        f"it had reached {number(outcome.peak.mean)} near step {outcome.peak_step:,}, and lost"
        f" {min(1, (outcome.peak.mean - outcome.final.mean) / outcome.most_won):.0%} of that gain"
    )
    return Suspicion(seen, {"peak_return": outcome.peak.mean}, advice, fix, step=outcome.peak_step)


def eval_gap(patient: Patient) -> Suspicion | None:
    outcome, history = patient.outcome, patient.history
    if history.last is None and "eval_return" not in history:
        raise Lacking("evaluation")
    if not outcome.has_eval_gap:
        return None
    seen = (
        f"sampling its actions, the policy got {number(outcome.late.mean)}, but always taking its"
        f" best one {number(outcome.final.mean)}"
    )
    advice = (
        "It relies on chance, often because different states look alike. Let it see the past, or"
        " use it with deterministic=False."
    )
    fix = {"history": max(4, 2 * patient.value("history", 1))} if history.is_own else {}
    if outcome.is_improving:
        advice = "It is still learning, and has not settled on its best actions. Train for longer."
        fix = _longer(history)
    evidence = {"training_return": outcome.late.mean, "evaluation": outcome.final.mean}
    return Suspicion(seen, evidence, advice, fix)


def not_learning(patient: Patient) -> Suspicion:
    history = patient.history
    names = *RATES, "buffer_size", "batch_size", "n_steps", "n_epochs", "gae_lambda"
    fix: dict[str, Any] = {}
    if history.is_own:
        fix = patient.lowered(*names, far=8) | patient.raised(*names, far=8)
        if min(history.settings.get("net_arch") or [64]) < 8:
            fix["net_arch"] = list(patient.usual("net_arch"))
        fix |= {"reward_clip": None} if patient.value("reward_clip") else {}
    advice = (
        "These settings are far from the usual ones."
        if fix
        else "No setting stands out. Run `trimtab check` on the environment, or train for longer."
    )
    if not fix and history.algo in ON_POLICY:
        fix = _longer(history)
    return Suspicion("", {}, advice, fix, is_strong=False)


def _longer(history: History) -> dict[str, Any]:
    return {"steps": 4 * history.budget} if history.is_own and history.budget else {}


def diverged(patient: Patient) -> Suspicion:
    fix = patient.lowered(*RATES) or patient.times(0.25, *RATES)
    if patient.history.settings.get("max_grad_norm", 1) is None:
        fix["max_grad_norm"] = patient.usual("max_grad_norm")
    return Suspicion("", {}, "Take smaller steps.", fix, "value_loss")


def still_improving(patient: Patient) -> Suspicion | None:
    outcome = patient.outcome
    if not (outcome.is_improving or outcome.is_creeping_up):
        return None
    seen = (
        f"in the last quarter, the return in training still rose from {number(outcome.before.mean)}"
        f" to {number(outcome.late.mean)}"
    )
    evidence = {"before": outcome.before.mean, "return": outcome.late.mean}
    return Suspicion(seen, evidence, "Train for longer.")
