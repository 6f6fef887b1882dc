"""Reads a history from the tables of a run's folder, or of a recorder's."""

import io
import json
import shlex
import warnings
from contextlib import suppress
from pathlib import Path
from typing import Any

import numpy as np

from trimtab.diagnosis.history import Episodes, History
from trimtab.envs.steering import Objective
from trimtab.runs import files, folder, record, snapshots
from trimtab.runs.manifest import Manifest
from trimtab.wording import nearby

OWN_LIMITS = 10_000  # from here on, a limit is trimtab's safeguard and no part of the task


def manifest_of(path: Path) -> Manifest:
    try:
        return folder.read_manifest(path)
    except files.Damaged:
        return snapshots.for_policy(path).manifest


def of_run(path: Path, manifest: Manifest | None = None) -> History:
    manifest = manifest or manifest_of(path)
    head, outcome = manifest.policy["head"], manifest.outcome
    history = History(
        path,
        "trimtab",
        manifest.env.label,
        manifest.algo,
        {},
        manifest.settings,
        random_play=manifest.random_play,
        budget=manifest.steps,
        n_continuous=head.get("n_continuous", 0),
        choices=tuple(head.get("choices", ())),
        began_trained=bool(manifest.init or manifest.demos),
        is_masked=manifest.env.masks == "read",
        longest_episode=manifest.env.limit if manifest.env.limit < OWN_LIMITS else None,
        command=_command(path, manifest),
        objective=manifest.objective,
    )
    if outcome:
        history.best, history.last = outcome.evaluation, outcome.last_evaluation
        history.best_step = outcome.best_step
    else:
        with suppress(OSError, ValueError, TypeError):
            history.fault = dict(json.loads((path / folder.FAULT).read_bytes()))
            if history.fault.get("diverged"):
                history.diverged_at, history.fault = int(history.fault.get("step", 0)), None
    add_tables(history, path)
    if manifest.settings.get("learn_from") == "objective":
        _follow_objective(history)
    elif manifest.eval_env:  # scores on another environment do not compare with training's returns
        history.random_play = history.best = history.last = None
        history.series.pop("eval_return", None)
    return history


def _follow_objective(history: History) -> None:
    """The run did not seek the return, so it is judged by what it did seek."""
    goal, history.objective = Objective.parse(history.objective or ""), None
    history.random_play = history.best = history.last = history.episodes = None
    for name in ("episode_return", "eval_return"):
        history.series.pop(name, None)
    if found := history.series.get(f"info/{goal.key}"):
        history.add("episode_return", found.steps, goal.sign * found.values)


def _command(path: Path, manifest: Manifest) -> str | None:
    env, other = manifest.env, manifest.eval_env
    unnamed = any(part and not part.name for part in (env, other, env.potential))
    if unnamed or env.unsaved_args or manifest.policy["custom"]:
        return None
    words = ["trimtab", "train", nearby(env.name or ""), "--config", nearby(path)]
    return shlex.join(words + (["--eval-env", nearby(other.name or "")] if other else []))


def add_tables(history: History, path: Path) -> None:
    try:
        metrics = {name: x.astype(float) for name, x in record.read_metrics(path).items()}
    except (ValueError, TypeError) as error:
        raise files.Damaged(path / folder.METRICS, error) from None
    steps = metrics.pop("step")
    steps = metrics.get("updates", steps) if history.is_clone else steps
    for name, values in metrics.items():
        history.add(name, steps, values)
    history.samples = [
        {name: part for name, part in row.items() if part != [] or name == "inputs"}
        for row in record.read_rows(path / folder.SAMPLES)
        if "step" in row
    ]
    history.episodes = _episodes(path / folder.EPISODES) or history.episodes


def _episodes(file: Path) -> Episodes | None:
    text = file.read_bytes() if file.exists() else b""
    # A last line with no end is one that a live or killed run had only begun.
    rows = text[text.find(b"\n") + 1 : text.rfind(b"\n") + 1]
    if not rows:
        return None
    try:
        table: Any = np.loadtxt(io.BytesIO(rows), delimiter=",", ndmin=2, usecols=range(4))
    except ValueError as error:
        message = f"{file} is damaged ({error}), and is left out."
        warnings.warn(message, snapshots.DamageWarning, stacklevel=2)
        return None
    return Episodes(*table.T)
