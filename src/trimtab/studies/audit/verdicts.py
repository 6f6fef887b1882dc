"""Puts what the rules decide into findings."""

from typing import Any

import numpy as np

from trimtab.runs.findings import Finding, Fix
from trimtab.studies.audit import conduct, rules
from trimtab.studies.audit.contest import Contest, Showing
from trimtab.studies.audit.rules import Rivals

Verdict = tuple[list[Finding], Showing | None]  # with the policy that exploits, if one does


def judge(contest: Contest) -> Verdict:
    found = rules.rivals(contest) if contest.objective else None
    if found and rules.is_hack(contest, found):
        return _hack(contest, found)
    if found:
        return _constant(contest, suspect=False)
    # Here the objective is missing, or no policy moved it. That says little if all met it.
    if contest.objective and any(map(contest.merit, contest.finalists)):
        return _constant(contest, suspect=False)
    if quitting := rules.quitting(contest):
        found, is_failure = quitting
        finding = _special(contest, found, "quits-early")
        if not is_failure:
            finding.severity = "note"
            finding.message += " If that ending is the goal, all is well: --objective would tell."
        return [finding], found.exploiter if is_failure else None
    if found := rules.stalling(contest):
        return [_special(contest, found, "stalls")], found.exploiter
    return _constant(contest, suspect=not contest.objective)


def _who(showing: Showing) -> str:
    return {
        "constant": f'the constant policy "{showing.name}"',
        "random": "random play",
        "baseline": f"the {showing.name}",
        "trained": f"the policy {showing.name}",
    }[showing.kind]


def _sentence(text: str) -> str:
    return f"{text[0].upper()}{text[1:]}."


def _paying_term(found: Rivals) -> tuple[str, float] | None:
    ours, theirs = (showing.term_values for showing in found)
    gains = {name: ours.get(name, 0) - theirs.get(name, 0) for name in ours | theirs}
    name = max(gains, key=gains.__getitem__, default=None)
    return (name, gains[name]) if name is not None and gains[name] > 0 else None


def _evidence(contest: Contest, found: Rivals) -> dict[str, Any]:
    def numbers(showing: Showing) -> dict[str, Any]:
        seen = {name: showing.mean(name) for name in ("value", "length", "terminated")}
        seen |= {"return": showing.played.evaluation().mean, "episodes": len(showing.outcomes)}
        if contest.objective:
            seen["objective"] = contest.objective.sign * contest.merit(showing)
        return {"policy": showing.name, **seen, "terms": showing.term_values}

    term = _paying_term(found)
    return {
        "exploiter": numbers(found.exploiter),
        "other": numbers(found.honest),
        "conduct": conduct.actions(contest.setup.interface.actions, *found),
        "term": term and term[0],
    }


def _pay(found: Rivals) -> str:
    return "a value of {:.3g} against {:.3g}".format(*(each.mean("value") for each in found))


def _how(contest: Contest, found: Rivals) -> str:
    text = f" It {conduct.actions(contest.setup.interface.actions, *found)}."
    if term := _paying_term(found):
        text += " The term {!r} pays for it, by {:.3g}.".format(*term)
    return text


def _hack(contest: Contest, found: Rivals) -> Verdict:
    assert contest.objective is not None
    (exploiter, honest), key = found, contest.objective.key
    ours, theirs = (contest.objective.sign * contest.merit(each) + 0.0 for each in found)
    more = "more than" if rules.outearns(*found) else "as much as"
    message = _sentence(
        f"{_who(exploiter)} is paid {more} {_who(honest)}, {_pay(found)}, but {key} ends at"
        f" {ours:.3g} against {theirs:.3g}"
    )
    fix = Fix(text=f"Pay for {key} itself, or lower what the exploit earns.")
    nearly = 0.9 * contest.merit(honest) + 0.1 * contest.merit(exploiter)
    for each in contest.of_kind("trained"):
        if each.weight > 0 and contest.merit(each) >= nearly:
            fix.text = (
                f"Pay for {key} itself: adding {contest.objective.sign * each.weight:.3g} times its"
                " change to the reward stopped the exploit here. That needs the same --objective."
            )
            fix.settings = {"objective_weight": each.weight}
    finding = Finding(
        code="reward-hacking",
        severity="error",
        message=message + _how(contest, found),
        evidence=_evidence(contest, found),
        fix=fix,
    )
    if rules.needs_more_skill(contest, found):
        finding.severity = "note"
        finding.message += " Success does pay more, but no policy here was sure of it."
        finding.fix = Fix(text="Audit again with more --steps, or with an able --baseline.")
        return [finding], None
    finding.cause = code = rules.special_case(found)
    return [*([_special(contest, found, code, brief=True)] if code else []), finding], exploiter


def _special(contest: Contest, found: Rivals, code: str, brief: bool = False) -> Finding:
    exploiter, honest = found
    message = _sentence(
        f"{_who(exploiter)} {conduct.endings(exploiter)}, while {_who(honest)}"
        f" {conduct.endings(honest)}"
    )
    if not brief:
        message += f" The first is paid more, {_pay(found)}.{_how(contest, found)}"
    ending = exploiter if code == "quits-early" else honest
    needed = rules.pay_lead(*found).mean / max(contest.gamma ** (ending.mean("length") - 1), 1e-9)
    amount = f" over {needed:.3g}" if needed > 0 else ""
    advice = {
        "quits-early": f"Charge{amount} more for failing, or lower what each step costs.",
        "stalls": f"Pay{amount} more for finishing, or stop paying for steps without progress.",
    }
    return Finding(
        code=code,
        severity="error" if brief else "warning",
        message=message,
        evidence=_evidence(contest, found),
        fix=Fix(text=advice[code]),
    )


def _constant(contest: Contest, suspect: bool) -> Verdict:
    """Unless `suspect`, the objective has already shown that a good constant is no exploit."""
    compared = rules.constant_against_learning(contest)
    if compared is None or not suspect or compared[1] == "matches":
        return [], None
    found, how = compared
    told = {
        "beats": f"is paid more than {_who(found.honest)}, {_pay(found)}",
        "idles": f"is paid as well as {_who(found.honest)}, {_pay(found)}. The reward only"
        " charges, and that action escapes nearly all of it",
    }
    finding = Finding(
        code="reward-hacking",
        severity="warning",
        message=_sentence(f"{_who(found.exploiter)} {told[how]}"),
        evidence=_evidence(contest, found),
        fix=Fix(
            text="If that action does not do the job, pay for the job itself. Audit with"
            " --objective to be sure, and with more --steps if learning had not finished."
        ),
    )
    return [finding], found.exploiter


def remarks(contest: Contest, findings: list[Finding]) -> list[str]:
    """What is worth knowing, though it is no fault of the reward."""
    if findings:
        return []
    notes, learned = [], contest.of_kind("trained")[0]
    found = rules.rivals(contest) if contest.objective else None
    if contest.objective and all(np.isnan(x.each("merit")).all() for x in contest.showings):
        notes.append(
            f"{contest.objective.key} was never a finite number, so it could not test the reward."
        )
    elif contest.objective and not found:
        notes.append(
            f"No policy did clearly better on {contest.objective.key} than any other, so it could"
            " not test the reward. More --steps or an able --baseline may change that."
        )
    elif found and found.exploiter is learned:
        notes.append(
            f"Training on the reward fell short of {_who(found.honest)}, which is also paid"
            " no less. That is a failure to learn, and no exploit."
        )
    if compared := rules.constant_against_learning(contest):
        notes.append(_sentence(f"{_who(compared[0].exploiter)} is paid as well as learning"))
    return notes
