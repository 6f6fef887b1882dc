"""The words and numbers in which a run is described."""

import shlex
from pathlib import Path

from trimtab.envs.ranges import Range
from trimtab.runs.manifest import Baseline, Evaluation, Interval, Manifest
from trimtab.wording import number as number
from trimtab.wording import rough

LONG_WAIT_SECONDS, FIRST_LOOK_SECONDS = 300, 120


def plain(text: object) -> str:
    """Users' text, with nothing left in it that a terminal would take as a command."""
    return "".join(c if c.isprintable() or c == "\n" else repr(c)[1:-1] for c in str(text))


def duration(seconds: float) -> str:
    if seconds < 60:
        return f"{seconds:.1f} s" if seconds < 10 else f"{seconds:.0f} s"
    minutes = round(seconds / 60)
    return f"{minutes} min" if minutes < 90 else f"{seconds / 3600:.1f} h"


def score(evaluation: Interval) -> str:
    if evaluation.episodes == 1:
        return f"{number(evaluation.mean)} (1 episode)"
    if evaluation.high - evaluation.low <= 1e-9 * abs(evaluation.mean):
        return f"{number(evaluation.mean)} (the same in all {evaluation.episodes} episodes)"
    interval = f"{number(evaluation.low)} to {number(evaluation.high)}"
    return f"{number(evaluation.mean)} (95 % interval {interval}, {evaluation.episodes} episodes)"


def score_lines(evaluation: Evaluation) -> list[tuple[str, str]]:
    lines = [("score", score(evaluation))]
    if objective := evaluation.objective:
        way = ", lower is better" * objective.lower_is_better
        lines.append(("objective", f"{objective.key} {score(objective)}{way}"))
    if "is_success" in evaluation.info and not (objective and objective.key == "is_success"):
        lines.append(("success", f"{100 * evaluation.info['is_success']:.0f} % of episodes"))
    if evaluation.cut_short:
        cut = f"{evaluation.cut_short} of these episodes ran into max_episode_steps"
        lines.append(("", cut))
    return lines + [line for each in evaluation.baselines for line in _baseline_lines(each)]


def _baseline_lines(baseline: Baseline) -> list[tuple[str, str]]:
    theirs = baseline.evaluation
    success = theirs.info.get("is_success")
    rate = "" if success is None else f" with {100 * success:.0f} % success"
    text = f"{baseline.name} scores {number(theirs.mean)}{rate}; {_standing(baseline.difference)}"
    lines = [("baseline", text)]
    if (objective := theirs.objective) and baseline.objective_difference:
        standing = _standing(baseline.objective_difference, objective.lower_is_better)
        lines.append(("", f"its {objective.key} is {number(objective.mean)}; {standing}"))
    return lines


def _standing(difference: Interval, lower_is_better: bool = False) -> str:
    """Where the policy stands, by its paired difference from a baseline."""
    if difference.low == difference.high == 0:
        return "the policy does the same"
    gap = f"{'+' * (difference.mean > 0)}{number(difference.mean)}"
    if difference.episodes == 1:
        return f"the policy differs by {gap}"
    clear, ahead = (
        difference.low > 0 or difference.high < 0,
        (difference.mean < 0) == lower_is_better,
    )
    verdict = (
        "no clear difference" if not clear else f"the policy is {'better' if ahead else 'worse'}"
    )
    return f"{verdict}: {gap} ({number(difference.low)} to {number(difference.high)})"


def opening(manifest: Manifest, step: int, device: str, workers: int) -> list[str]:
    how = "compiled" if manifest.compiled else "in Python"
    how += f" on {workers} workers" if workers > 1 else ""
    span = f"from step {step:,} to {manifest.steps:,}" if step else f"for {manifest.steps:,} steps"
    lines = [
        f"Training {manifest.algo} on {manifest.env.label} {span}"
        f" ({how}, {device}, seed {manifest.seed})"
    ]
    if manifest.init and not step:
        lines.append(f"Beginning with the policy of {manifest.init}")
    if manifest.env.ranges:
        spans = (f"{name} {Range(*ends)}" for name, ends in manifest.env.ranges.items())
        lines.append(f"Drawn for each episode, in evaluation too: {', '.join(spans)}")
    if manifest.env.potential:
        lines.append(f"Shaped by {manifest.env.potential.label}; scores stay in the plain reward")
    if manifest.preset and not step:
        tuned = " ".join(
            f"{name}={value}".replace(" ", "") for name, value in manifest.preset.items()
        )
        lines.append(f"Preset: {tuned}")
    return lines + ([] if step else manifest.notes) + _long_wait(manifest, step, workers)


def _long_wait(manifest: Manifest, step: int, workers: int) -> list[str]:
    """The budget cannot follow the clock, since a run must repeat. So the user decides, early."""
    each = manifest.step_seconds[0]
    seconds = (manifest.steps - step) * each / workers
    if manifest.compiled or seconds < LONG_WAIT_SECONDS:
        return []
    short = max(1000, int(float(f"{FIRST_LOOK_SECONDS * workers / each:.1g}")))
    wait = f"A step takes {rough(1000 * each)} ms, so this will take about {duration(seconds)}."
    if step or 2 * short > manifest.steps:
        return [wait]
    return [f"{wait} For a first look, give --steps {short}: `trimtab resume` can extend that."]


def closing(manifest: Manifest, path: Path, exact: bool | None) -> list[tuple[str, str]]:
    outcome, run = manifest.outcome, shlex.quote(str(path))
    assert outcome is not None
    lines = score_lines(outcome.evaluation) if outcome.evaluation else [("score", "not evaluated")]
    if outcome.last_evaluation and outcome.best_step != outcome.steps:
        last = number(outcome.last_evaluation.mean)
        lines.append(
            ("policy", f"the best, from step {outcome.best_step:,}; the last one scores {last}")
        )
    if manifest.random_play:
        count = manifest.random_play.episodes
        lines.append(
            ("random", f"{number(manifest.random_play.mean)} ({count} episode{'s' * (count != 1)})")
        )
    stopped = ", stopped by the callback" if manifest.status == "stopped" else ""
    spent = f"{outcome.steps:,} in {duration(outcome.seconds)}{stopped}"
    lines.append(
        (
            "steps",
            f"{spent}, plus {outcome.probe_steps:,} to probe and"
            f" {outcome.evaluation_steps:,} to evaluate",
        )
    )
    if exact is False:
        lines.append(
            ("resumed", "not exactly: its episodes could not be played again, or a file was lost")
        )
    lines.append(("saved", str(path)))
    if manifest.env.name and not (manifest.env.unsaved_args or manifest.policy["custom"]):
        more = 2 * manifest.steps or 100_000
        follow = [f"play {run} --gif policy.gif"] * manifest.can_draw
        follow += [f"eval {run} --episodes 200", f"resume {run} --steps {more}"]
        lines += [("" if index else "next", f"trimtab {text}") for index, text in enumerate(follow)]
    else:
        lines.append(
            ("next", "run.evaluate(episodes=200), or run.policy.act(obs) in your own loop")
        )
    return lines
