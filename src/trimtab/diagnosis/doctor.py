"""From a history to findings: harm first, then its causes, each with its symptoms under it."""

from typing import Any, Literal

from trimtab.diagnosis import trainers
from trimtab.diagnosis.harm import Harm, harm_to
from trimtab.diagnosis.history import History, Lacking
from trimtab.diagnosis.outcome import Outcome
from trimtab.diagnosis.rule import Patient, Rule, Suspicion
from trimtab.diagnosis.rules import RULES, returns, task
from trimtab.diagnosis.translation import translated
from trimtab.runs.findings import Diagnosis, Finding, Fix
from trimtab.settings.spelling import plain
from trimtab.wording import number

NO_RETURNS = "too few returns on record"
_EFFECTS = ("performance-collapse", "eval-gap")


def diagnose(history: History) -> Diagnosis:
    patient = Patient(history)
    skipped: dict[str, str] = {}
    # What a fault of the environment cut short has not had its chance.
    findings = _stopped(history)
    if not findings and (_outcome(patient) or history.diverged_at is not None):
        findings = _examined(patient, skipped)
    elif not findings:
        codes = [*(rule.code for rule in _rules(history)), "not-learning"]
        skipped = dict.fromkeys(codes, NO_RETURNS)
    return Diagnosis(
        run=str(history.path),
        trainer=history.trainer,
        algo=history.algo,
        steps=history.steps,
        findings=findings,
        skipped=skipped,
        command=history.command,
        summary=_summary(patient, findings),
    )


def _outcome(patient: Patient) -> Outcome | None:
    try:
        return patient.outcome
    except Lacking:
        return None


def _rules(history: History) -> list[Rule]:
    return [
        rule
        for rule in RULES
        if rule.algorithms is None or history.algo is None or history.algo in rule.algorithms
    ]


def _stopped(history: History) -> list[Finding]:
    fault = history.fault or {}
    problem = str(fault.get("problem", ""))
    for code, mark in (("non-finite", "is not finite"), ("out-of-space", "outside its space")):
        if mark in problem:
            advice = "Find the division, logarithm or overflow behind it."
            if "seed" in fault:
                advice = "Reproduce it from the seed and the actions in the run's fault.json."
                problem += f", in the episode of seed {fault['seed']}"
            found: dict[str, Any] = {"message": problem, "evidence": fault}
            return [Finding(code=code, severity="error", fix=Fix(text=advice), **found)]
    return []


def _examined(patient: Patient, skipped: dict[str, str]) -> list[Finding]:
    history, step = patient.history, patient.history.diverged_at
    diverged = Harm(True, f"the optimiser diverged at step {step or 0:,}")
    harm = harm_to(history, patient.outcome) if step is None else diverged
    suspicions: dict[Rule, Suspicion] = {}
    for rule in _rules(history):
        try:
            if suspicion := rule.examine(patient):
                suspicions[rule] = suspicion
        except Lacking as lacking:
            skipped[rule.code] = f"no {lacking} on record"
    findings = _causes(patient, suspicions, harm) if harm else []
    if step is not None:
        unexplained = _finding(
            history, "updates-too-large", returns.diverged(patient), "error", harm
        )
        return findings or [unexplained]
    if harm and harm.is_grave and not findings and not patient.outcome.is_improving:
        findings = [
            _finding(history, "not-learning", returns.not_learning(patient), "warning", harm)
        ]
    if misdirected := task.misdirected(patient):
        findings.insert(0, _finding(history, *misdirected, "warning"))
    improving = returns.still_improving(patient)
    if improving and not findings:
        findings.append(_finding(history, "still-improving", improving, "note"))
    # Training bears this one, so without harm it is only worth knowing.
    for rule, suspicion in suspicions.items():
        if rule.code == "timeout-as-terminal" and all(f.code != rule.code for f in findings):
            findings.append(_finding(history, rule.code, suspicion, "note"))
    return findings


def _causes(patient: Patient, suspicions: dict[Rule, Suspicion], harm: Harm) -> list[Finding]:
    history = patient.history
    severity: Literal["error", "warning"] = "error" if harm.is_grave else "warning"
    strong = [rule for rule, suspicion in suspicions.items() if suspicion.is_strong]
    weak = [rule for rule in suspicions if rule not in strong and harm.is_large]
    # Even a weak sign of a cause says more than the effect does.
    causes = [rule for rule in strong if rule.code not in _EFFECTS]
    if not causes and all(rule.code != "eval-gap" for rule in strong):
        causes = weak[:1]
    findings: list[Finding] = []
    for rule in [*causes, *strong]:
        if all(rule.code != each.code for each in findings):
            findings.append(_finding(history, rule.code, suspicions[rule], severity, harm))
            findings += [
                _finding(history, other.code, suspicion, "note", cause=rule.code)
                for other, suspicion in suspicions.items()
                if other.code in rule.explains and all(other.code != f.code for f in findings)
            ]
    return findings


def _finding(
    history: History,
    code: str,
    suspicion: Suspicion,
    severity: Literal["error", "warning", "note"],
    harm: Harm | None = None,
    cause: str | None = None,
) -> Finding:
    evidence: dict[str, Any] = plain(suspicion.evidence | (harm.evidence if harm else {}))
    evidence |= {} if suspicion.step is None else {"from_step": suspicion.step}
    now = history.settings
    changes = {k: x for k, x in suspicion.settings.items() if k not in now or now[k] != x}
    # The collapse is the harm, and need not be told twice.
    seen = "" if harm and code == "performance-collapse" else suspicion.seen
    advice, settings = translated(history, suspicion.advice, changes)
    return Finding(
        code=code,
        severity=severity,
        message="; ".join(filter(None, [seen, harm.text if harm else ""])),
        evidence=evidence,
        fix=Fix(text=advice, settings=settings),
        cause=cause,
        metric=suspicion.metric,
    )


def _summary(patient: Patient, findings: list[Finding]) -> str:
    count, steps = sum(each.severity != "note" for each in findings), patient.history.steps
    if patient.history.is_clone:
        return "This policy was not trained by reinforcement, so there is nothing to diagnose"
    verdict = f"{count} finding{'s' * (count > 1)}" if count else "No fault found"
    if (outcome := _outcome(patient)) is None:
        if count:
            return f"{verdict} in {steps:,} steps"
        hint = " Stable-Baselines3 logs them only for an environment that is wrapped in Monitor"
        lacks = patient.history.trainer == trainers.SB3 and "episode_return" not in patient.history
        return f"Cannot tell: {steps:,} steps have left {NO_RETURNS}" + f".{hint}" * lacks
    whose = " for the last policy" * (outcome.final != outcome.best)
    return (
        f"{verdict}: in {steps:,} steps, the return went from {number(outcome.start.mean)}"
        f" {outcome.start_name} to {number(outcome.final.mean)}{whose}"
    )
