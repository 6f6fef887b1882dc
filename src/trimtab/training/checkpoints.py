"""A run's whole state, and how it is written and read back."""

import warnings
from contextlib import suppress
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

from trimtab import seeds
from trimtab.algorithms.learner import Learner, learned_reward
from trimtab.arrays import Array, Tree
from trimtab.nets.actor import Weights
from trimtab.nets.scaling import Statistics
from trimtab.runs import files, folder, snapshots, trust
from trimtab.runs.manifest import Manifest
from trimtab.training import rings, trees
from trimtab.training.plan import Plan
from trimtab.training.progress import Progress


@dataclass
class Training:
    learner_state: Tree
    statistics: Statistics
    running: Array  # see `episodes.track`
    best: Weights | None = None  # until a first evaluation, the last policy is the best
    progress: Progress = field(default_factory=Progress)
    collector: dict[str, Array] | None = None  # as read from a checkpoint
    record_lengths: dict[str, int] = field(default_factory=dict)
    chunks: rings.Chunks = field(default_factory=dict)
    file: Path | None = None  # the checkpoint that was last read or written
    whole: bool = True  # False if part of the replay buffer was lost

    def last(self, learner: Learner) -> Weights:
        scaling = self.statistics.scaling(learner.actor.features)
        return Weights(learner.deployed_params(self.learner_state), scaling)


def _blank(plan: Plan, learner: Learner) -> Training:
    state = learner.init(seeds.generator(plan.manifest.seed, seeds.Purpose.WEIGHTS))
    return Training(
        state, Statistics.empty(learner.actor.features), np.zeros((3, plan.settings.n_envs))
    )


def first(plan: Plan, learner: Learner) -> Training:
    training = _blank(plan, learner)
    state = training.learner_state
    training.learner_state = rings.filled(state, state, learner.is_native)
    if plan.sample:
        frames, rewards = plan.sample
        rewards = learned_reward(plan.settings, rewards)
        training.statistics = training.statistics.updated(learner.actor.features, frames, rewards)
    if plan.steering:  # random play was paid something else
        blank = Statistics.empty(learner.actor.features)
        training.statistics = training.statistics._replace(rewards=blank.rewards)
    return training


def latest(path: Path, plan: Plan, learner: Learner) -> tuple[Training, Manifest]:
    blank = _blank(plan, learner)

    lost: list[files.Damaged] = []

    def read(snapshot: snapshots.Snapshot, on_damage: Any = None) -> tuple[Training, Manifest]:
        arrays, about = snapshot.arrays, snapshot.about
        state = trees.restored(
            rings.without_data(blank.learner_state), trees.under("learner", arrays)
        )
        replay = path / folder.CHECKPOINTS, about["chunks"], on_damage
        training = Training(
            rings.filled(state, blank.learner_state, learner.is_native, *replay),
            trees.restored(blank.statistics, trees.under("statistics", arrays)),
            arrays["running"].copy(),
            snapshot.weights("best") if about["progress"]["selection"]["top_returns"] else None,
            Progress.from_data(about["progress"]),
            trees.under("collector", arrays),
            about["record"],
            about["chunks"],
            snapshot.file,
            whole=not lost,
        )
        return training, snapshot.manifest

    with suppress(snapshots.NothingWhole):
        return snapshots.newest(path, folder.checkpoints(path), read)
    # Both checkpoints share their older replay chunks. The weights matter more than those.
    found = snapshots.newest(path, folder.checkpoints(path), partial(read, on_damage=lost.append))
    message = f"{lost[0]} Going on without that part of the replay buffer, or what came before it."
    warnings.warn(message, snapshots.DamageWarning, stacklevel=2)
    return found


def save(path: Path, manifest: Manifest, training: Training, learner: Learner) -> None:
    """Write a new checkpoint, then the policy. The one before stays, in case of damage."""
    place, last = path / folder.CHECKPOINTS, training.last(learner)
    with files.writing(place):
        place.mkdir(exist_ok=True)
    before = rings.files_of(place, training.chunks) | {training.file}
    chunks = rings.save(place, training.learner_state, training.chunks)
    policies = snapshots.policy_arrays(training.best or last, last)
    arrays = (
        trees.prefixed("learner", trees.named(rings.without_data(training.learner_state)))
        | trees.prefixed("statistics", trees.named(training.statistics))
        | trees.prefixed("collector", training.collector or {})
        | {"running": training.running}
    )
    run = {"run": manifest.model_dump(mode="json")}
    about = run | {
        "progress": training.progress.as_data(),
        "record": training.record_lengths,
        "chunks": chunks,
    }
    serial = 1 + max(
        (int(file.stem[6:]) for file in folder.checkpoints(path) if file.stem[6:].isdigit()),
        default=0,
    )
    file = place / f"state-{serial:08d}.safetensors"
    files.write_arrays(file, arrays | policies, about)
    training.chunks, training.file = chunks, file
    files.write_arrays(path / folder.POLICY, policies, run)
    needed = before | rings.files_of(place, chunks) | {file}
    with files.writing(place):
        for pattern in ("state-*.safetensors", "replay-*.safetensors", ".*.partial"):
            for stale in set(place.glob(pattern)) - needed:
                stale.unlink()


def describe(path: Path, manifest: Manifest) -> None:
    """Write the two files that people read. The settings are a config for `train`."""
    config = {"algo": manifest.algo, "steps": manifest.steps, "seed": manifest.seed}
    if not manifest.steps:  # it was only cloned
        del config["steps"]
    config |= manifest.model_dump(include={"objective", "features"}, exclude_none=True)
    files.write_json(
        path / folder.SETTINGS, config | trust.args_for_config(manifest.env) | manifest.settings
    )
    files.write_json(path / folder.MANIFEST, manifest.model_dump(mode="json"))
