"""Turns each round's experience and report into the run's record."""

from collections.abc import Callable
from functools import lru_cache
from typing import Any

import jax.numpy as jnp
import numpy as np

from trimtab.algorithms import formulas
from trimtab.algorithms.learner import N_SAMPLES, Context, Cues, Learner, learned_reward
from trimtab.arrays import Array, Tree
from trimtab.diagnosis import samples
from trimtab.envs.segment import Columns, Segment
from trimtab.nets.heads import Greedy
from trimtab.nets.table import Table
from trimtab.runs.record import Record
from trimtab.training import episodes, tally
from trimtab.training.checkpoints import Training
from trimtab.training.collector import Gathered, Round


def add_round(
    record: Record, learner: Learner, training: Training, gathered: Gathered, budget: int
) -> None:
    """Count in the round that has just brought the run to its current step."""
    progress, steps = training.progress, Columns.of(learner.interface, gathered.segment)
    sums, (updates, *totals) = progress.tally, np.asarray(gathered.report.totals).tolist()
    for name, total in zip(learner.metrics, totals, strict=True):
        sums.add(name, total, updates)
    for key, values in gathered.infos.items():
        sums.add_all(f"info/{key}", values[np.isfinite(values)])

    ended, taken = episodes.track(training.running, steps), int(steps.real.sum())
    if len(ended.returns):
        sums.add_all("episode_return", ended.returns)
        sums.add_all("episode_length", ended.lengths)
        sums.add_all("episode_terminated", ended.terminated)
        most = max(1, tally.MOST_EPISODES * taken // budget)
        kept = tally.evenly(len(ended.returns), most)
        at = progress.steps - taken + ended.transition * taken // steps.real.size
        record.add_episodes(zip(*(x[kept].tolist() for x in (at, *ended[1:])), strict=True))
    progress.updates += round(updates)
    progress.episodes += len(ended.returns)


def add_row(
    record: Record,
    learner: Learner,
    training: Training,
    work: Round,
    gathered: Gathered,
    budget: int,
) -> dict[str, float]:
    """Close the current row of metrics, with those that are measured only once a row."""
    progress, steps = training.progress, Columns.of(learner.interface, gathered.segment)
    sums, numbers = progress.tally, work.numbers[work.segments - 1]
    cues, actions = Cues(*numbers[: len(Cues._fields)].tolist()), learner.interface.actions
    sums.add("learning_rate", learner.settings.learning_rate * cues.lr_factor)
    if isinstance(learner.actor.head, Greedy):
        sums.add("epsilon", cues.explore)
    if actions.n_continuous:
        at_bound = np.abs(steps.action[..., : actions.n_continuous]) >= 0.99 * actions.reach
        sums.add("action_saturation", float(at_bound.mean()))
    sums.add("reward_size", training.statistics.reward_size())
    _add_weights(sums, learner, training)
    # A short last round has another shape, which is not worth a compilation.
    is_sampled, is_whole = progress.steps >= sums.samples_due, work.segments == len(work.numbers)
    if is_sampled and is_whole and not learner.on_policy and progress.updates:
        compare = _calibration_program(learner)
        sizes = compare(Context(numbers, work.scaling), training.learner_state, gathered.segment)
        predicted, obtained, weight = np.asarray(sizes).tolist()
        sums.add("q_predicted", predicted, weight)
        sums.add("q_obtained", obtained, weight)

    counts = {"step": progress.steps, "updates": progress.updates, "episodes": progress.episodes}
    row = counts | {"seconds": round(progress.seconds, 3)} | sums.take()
    record.add_metrics(row)
    sums.row_due = progress.steps + budget // tally.ROWS
    if is_sampled:
        sums.samples_due = progress.steps + budget // tally.SAMPLED_ROWS
        record.add_samples({"step": progress.steps} | _samples(learner, training, steps, gathered))
    return row


def _add_weights(sums: tally.Tally, learner: Learner, training: Training) -> None:
    """How large the policy's weights are, and how far they have come since the first row."""
    if isinstance(learner.actor.network, Table):
        return
    params = np.asarray(learner.acting_params(training.learner_state))
    picked = params[tally.evenly(len(params), N_SAMPLES)].astype(float)
    sums.first_weights = sums.first_weights or picked.tolist()
    for name, values in (("weight_size", picked), ("weight_drift", picked - sums.first_weights)):
        sums.add(name, (values @ values / len(values)) ** 0.5)


def _samples(
    learner: Learner, training: Training, steps: Columns, gathered: Gathered
) -> dict[str, Any]:
    taken = steps.action.reshape(steps.reward.size, -1)
    picked = taken[tally.evenly(len(taken), N_SAMPLES)]
    leaves = [leaf.reshape(len(picked), -1) for leaf in learner.interface.actions.leaves(picked)]
    drawn = {
        "actions": np.concatenate(leaves, axis=1)[:, : samples.MOST_ACTION_ENTRIES],
        "advantages": gathered.report.advantages,
    }
    row = {name: samples.significant(x) for name, x in drawn.items() if x is not None}
    return row | _inputs(learner, training) | _ends(steps)


def _inputs(learner: Learner, training: Training) -> dict[str, Any]:
    """The numbers that reach the network unscaled."""
    actor, interface = learner.actor, learner.interface
    if actor.normalize or isinstance(actor.network, Table):
        return {}
    codec, columns, seen = (
        interface.observations,
        actor.features.numbers,
        training.statistics.values,
    )
    own = columns < codec.width  # a history repeats them, with actions in between
    extremes = samples.extreme_inputs(
        seen.mean[own], np.sqrt(seen.variance[own]), lambda i: codec.column_name(int(columns[i]))
    )
    return {"inputs": extremes}


def _ends(steps: Columns) -> dict[str, bool]:
    """Whether an entry, or their sum, has values at a termination that no other step has."""
    over = steps.terminated.ravel() > 0
    if not 2 <= over.sum() < len(over) or steps.frame.pixels is not None:
        return {}
    shown = steps.next_frame.vector.reshape(len(over), -1)
    shown = np.column_stack([shown, shown.sum(axis=1)])  # as when several jobs are all done
    last, rest = shown[over], np.ascontiguousarray(shown[~over & (steps.real.ravel() > 0)].T)
    if not rest.size:
        return {}
    apart = (last.min(axis=0) > rest.max(axis=1)) | (last.max(axis=0) < rest.min(axis=1))
    return {"end_observed": bool(apart.any())}


@lru_cache(maxsize=16)
def _calibration_program(learner: Learner) -> Callable[..., Any]:
    """Sets Q-values beside the discounted rewards that really followed them.

    Where a time limit or the round's end hides the rest of a return, both sides leave that rest
    out, and the weight is the share that was seen. So true values agree with the rewards, and
    values that are all too high by some amount differ from them by just that amount.
    """

    def calibration(context: Context, state: Tree, segment: Segment) -> Array:
        shape, settings = segment.table.shape[:2], learner.at(context).settings
        flat = Segment(*(x if x is None else x.reshape(-1, x.shape[-1]) for x in segment))
        taken, following = (x.reshape(shape) for x in learner.values(context, state, flat))
        steps = Columns.of(learner.interface, segment)
        known = (
            learned_reward(settings, steps.reward),
            steps.terminated > 0,
            steps.ended,
            settings.gamma,
        )
        obtained, beyond = formulas.returns_until_cut(*known, following)
        _, hidden = formulas.returns_until_cut(*known, jnp.ones(shape))
        return (jnp.stack([taken - beyond, obtained, 1 - hidden]) * steps.real).sum(axis=(1, 2))

    return learner.jit(calibration, light=True)
