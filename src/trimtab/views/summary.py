"""The words and numbers in which a run is described."""

import math
import shlex
from pathlib import Path

from trimtab.runs.manifest import Evaluation, Manifest


def plain(text: object) -> str:
    """Users' text, with nothing left in it that a terminal would take as a command."""
    return "".join(c if c.isprintable() or c == "\n" else repr(c)[1:-1] for c in str(text))


def number(value: float) -> str:
    """Four digits, without an exponent for everyday sizes."""
    if value == 0 or not 1e-3 <= abs(value) < 1e9:
        return f"{value:.4g}"
    text = f"{value:,.{max(0, 3 - math.floor(math.log10(abs(value))))}f}"
    return text.rstrip("0").rstrip(".") if "." in text else text


def duration(seconds: float) -> str:
    if seconds < 60:
        return f"{seconds:.1f} s" if seconds < 10 else f"{seconds:.0f} s"
    minutes = round(seconds / 60)
    return f"{minutes} min" if minutes < 90 else f"{seconds / 3600:.1f} h"


def score(evaluation: Evaluation) -> str:
    if evaluation.episodes == 1:
        return f"{number(evaluation.mean)} (1 episode)"
    interval = f"{number(evaluation.low)} to {number(evaluation.high)}"
    return f"{number(evaluation.mean)} (95 % interval {interval}, {evaluation.episodes} episodes)"


def score_lines(evaluation: Evaluation) -> list[tuple[str, str]]:
    lines = [("score", score(evaluation))]
    if "is_success" in evaluation.info:
        lines.append(("success", f"{100 * evaluation.info['is_success']:.0f} % of episodes"))
    if evaluation.cut_short:
        cut = f"{evaluation.cut_short} of these episodes ran into max_episode_steps"
        lines.append(("", cut))
    return lines


def opening(manifest: Manifest, step: int, device: str, workers: int) -> list[str]:
    how = "compiled" if manifest.compiled else "in Python"
    how += f" on {workers} workers" if workers > 1 else ""
    span = f"from step {step:,} to {manifest.steps:,}" if step else f"for {manifest.steps:,} steps"
    lines = [
        f"Training {manifest.algo} on {manifest.env.label} {span}"
        f" ({how}, {device}, seed {manifest.seed})"
    ]
    if manifest.preset and not step:
        tuned = " ".join(
            f"{name}={value}".replace(" ", "") for name, value in manifest.preset.items()
        )
        lines.append(f"Preset: {tuned}")
    return lines + ([] if step else manifest.notes)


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
    if manifest.env.name and not manifest.policy["custom"]:
        follow = [f"play {run} --gif policy.gif"] * manifest.can_draw
        follow += [f"eval {run} --episodes 200", f"resume {run} --steps {2 * manifest.steps}"]
        lines += [("" if index else "next", f"trimtab {text}") for index, text in enumerate(follow)]
    else:
        lines.append(
            ("next", "run.evaluate(episodes=200), or run.policy.act(obs) in your own loop")
        )
    return lines
