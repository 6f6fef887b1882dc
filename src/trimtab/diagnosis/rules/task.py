"""Faults of the environment and of its reward, where a run itself gives evidence for them."""

import numpy as np

from trimtab.diagnosis.history import Episodes, Lacking
from trimtab.diagnosis.outcome import Level
from trimtab.diagnosis.rule import Patient, Suspicion
from trimtab.envs.steering import Objective
from trimtab.wording import number

FEW, RARE = 0.15, 0.01  # of the episodes


def _episodes(patient: Patient) -> Episodes:
    if patient.history.episodes is None:
        raise Lacking("single episodes")
    return patient.history.episodes


def sparse_reward(patient: Patient) -> Suspicion | None:
    history, returns = patient.history, patient.outcome.curve.values
    usual = float(np.median(returns))
    count = int(np.isclose(returns, usual, 1e-6, 0).sum())
    known = history.random_play
    if count < (1 - FEW) * len(returns) or not np.isclose(patient.outcome.start.mean, usual, 0.02):
        return None
    if known and known.std > 1e-6 * abs(usual):
        return None
    what = "episodes" if history.episodes else "logged means"
    seen = f"{count:,} of {len(returns):,} {what} returned exactly {number(usual)}"
    advice = (
        "Pay for progress (--potential), start from demonstrations (--demos), or explore further."
    )
    fix = {"noise_hold": max(8, 2 * patient.value("noise_hold", 1))} if history.is_own else {}
    evidence = {"episodes": len(returns), "return": usual}
    return Suspicion(seen, evidence, advice, fix, is_strong=count >= (1 - RARE) * len(returns))


def timeout_as_terminal(patient: Patient) -> Suspicion | None:
    episodes = _episodes(patient)
    observed = [row["end_observed"] for row in patient.history.samples if "end_observed" in row]
    limit = episodes.lengths.max()
    at_limit = episodes.terminated[episodes.lengths == limit]
    if len(observed) < 3 or np.mean(observed) > 0.2 or len(at_limit) < 0.9 * len(episodes.steps):
        return None
    if limit < 5 or not (at_limit == 1).all():
        return None
    seen = (
        f"all {len(at_limit):,} episodes that reached step {limit:.0f} were terminated there, and"
        " no observed entry marks that step"
    )
    advice = "Report the limit as truncated. If it is a true deadline, observe the time left."
    evidence = {"step": int(limit), "episodes": len(at_limit)}
    return Suspicion(seen, evidence, advice, metric="episode_length", is_strong=False)


def misdirected(patient: Patient) -> tuple[str, Suspicion] | None:
    """The return rose and the objective did not: the code for how, and the evidence."""
    history, outcome = patient.history, patient.outcome
    if "episode_terminated" not in history:
        return None
    wanted = history.objective or "is_success"
    key, sign = (goal := Objective.parse(wanted)).key, goal.sign
    if f"info/{key}" not in history or not outcome.has_risen:
        return None
    objective, lengths = history[f"info/{key}"], history["episode_length"]
    before = float((sign * objective.binned(10).values[:5]).max())
    late = Level.of(sign * objective.part(0.8).values)
    now = late.mean
    if history.random_play and key in history.random_play.info:
        before = max(before, sign * history.random_play.info[key])
    jitter = (
        float(np.std(np.diff(objective.part(0, 0.5).values))) if len(objective.steps) > 5 else 0
    )
    fell = before - now > max(0.3 * max(abs(before), abs(now)), 3 * late.error, jitter)
    first, last = lengths.mean(0, 0.03), lengths.mean(0.8)
    ends = history["episode_terminated"].mean(0.8)
    # Success that never came cannot fall, but the way of failing still tells.
    failing = key == "is_success" and now < 0.05
    code = "reward-hacking"
    if (fell or failing) and last < 0.5 * first and ends > 0.9:
        code = "quits-early"
    elif fell and last > 1.2 * first and ends < 0.1:
        code = "stalls"
    elif not fell:
        return None
    seen = (
        f"the return rose from {number(outcome.start.mean)} to {number(outcome.late.mean)}, but"
        f" {key} went from {number(sign * before)} to {number(sign * now)}"
    )
    if code != "reward-hacking":
        seen += f", and episodes from {first:,.0f} steps to {last:,.0f}"
    evidence = {"objective": key, "before": sign * before, "after": sign * now}
    advice = f"Pay for what you want. `trimtab audit ENV --objective {wanted}` shows the exploit."
    return code, Suspicion(seen, evidence, advice, metric=f"info/{key}")
