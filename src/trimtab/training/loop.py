"""The training loop: rounds of collecting and learning, with evaluations and checkpoints."""

import time
import warnings
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

from trimtab import compiling, seeds
from trimtab.algorithms.learner import Learner, learned_reward
from trimtab.arrays import Array, all_finite
from trimtab.envs.controllers import Controller
from trimtab.envs.faults import Fault
from trimtab.envs.segment import Columns
from trimtab.errors import InputError
from trimtab.nets.actor import Diverged, Weights
from trimtab.runs.manifest import Evaluation, Outcome
from trimtab.runs.record import Record
from trimtab.training import baselines, checkpoints, recording, selection, starts, tally
from trimtab.training.checkpoints import Training
from trimtab.training.collector import Collector, Gathered, Round
from trimtab.training.compiled import Compiled, random_keys
from trimtab.training.episodes import Played
from trimtab.training.host import Host
from trimtab.training.plan import Plan
from trimtab.training.signals import StopRequest
from trimtab.training.workers import Workers

FIRST_CHECKPOINT = 4000
CHECKPOINT_SECONDS = 1.0
SAVING_SHARE = 0.02  # of the run's time


@dataclass
class Loop:
    path: Path
    plan: Plan
    learner: Learner
    training: Training
    collector: Collector
    hosts: Host | Workers
    record: Record
    on_row: Callable[[dict[str, float]], Any]

    def __post_init__(self) -> None:
        self.progress, self.budget = self.training.progress, self.plan.manifest.steps
        self._clock, self.stopped = time.perf_counter(), False
        self.saved_step, self._saved_at, self._save_took = self.progress.steps, self._clock, 0.0
        settings = self.plan.settings
        self._selects = bool(self.plan.scoring and settings.eval_every)
        self._sought = self.plan.steering, settings.objective_weight
        self._guidance = starts.guidance(self.plan)
        # Trials on the twin would say nothing about another environment.
        self._compiled_trials = bool(self.plan.twin) and self.plan.scoring is self.plan.setup
        if not self.progress.rounds:
            guess = self.plan.manifest.random_play
            cost = selection.TRIAL_EPISODES * int(guess.mean_length) if guess else 0
            self.progress.selection.schedule(settings, 0, self.budget, cost, self._compiled_trials)

    def train(self, stop: StopRequest, until: float) -> None:
        """Go on to a share of the budget, for at least one round, unless told to stop."""
        progress, stopped = self.progress, False
        goal = min(self.budget, max(until * self.budget, progress.steps + 1))
        if self.plan.has_policy and progress.steps < goal and not progress.first_budget:
            self._set_out()
        upcoming = self._next_round()
        if progress.steps < goal:
            compiling.compile_all(self.collector.programs(self.training.learner_state, upcoming))
            self.collector.anticipate(self.training.learner_state, upcoming)
        while progress.steps < goal and not stopped and not stop.asked:
            work, gathered = upcoming, self._learn(upcoming)
            done, tried = progress.steps >= self.budget, False
            upcoming = self._next_round()
            self.collector.anticipate(self.training.learner_state, upcoming)
            recording.add_round(self.record, self.learner, self.training, gathered, self.budget)
            if self._selects and (done or progress.steps >= progress.selection.due):
                tried = self._trial()
            self._tick()
            if done or tried or progress.steps >= progress.tally.row_due:
                row = recording.add_row(
                    self.record, self.learner, self.training, work, gathered.as_taught, self.budget
                )
                answer = self.on_row(row)
                stopped = isinstance(answer, bool | np.bool_) and not answer
            if stopped and self._selects and not tried:
                self._trial()
            if not (done or stopped) and self._checkpoint_due():
                self.save()
        stop.take_your_time()
        self.stopped = stopped
        self.save()

    def _set_out(self) -> None:
        """The policy that a run begins with is on trial too, so that a worse one cannot win."""
        self.progress.first_budget = self.budget
        if self._selects:
            self._trial()
        starts.ready(self.training, self.learner, self.plan, self._guidance)

    def _tick(self) -> None:
        now = time.perf_counter()
        self.progress.seconds += now - self._clock
        self._clock = now

    def _next_round(self) -> Round:
        learner, progress, seed = self.learner, self.progress, self.plan.manifest.seed
        # Long runs can afford longer rounds, which spread the cost of the work between them.
        size, affordable = (
            learner.segment_size,
            min(self.budget // tally.ROWS, progress.steps // 16),
        )
        segments = min(affordable // size, self.collector.most_segments)
        segments = max(segments, learner.segments_per_round)
        step = progress.steps + size * np.arange(segments)
        cues = learner.schedule(step, progress.share(step, self.budget))
        if getattr(learner.settings, "normalize_reward", False):
            cues = cues._replace(reward_size=self.training.statistics.reward_size())
        if self.plan.has_policy:
            cues = starts.cues(learner, self.plan, cues, step, progress.first_budget)
        rng = seeds.generator(seed, seeds.Purpose.TRAINING, progress.rounds)
        shape = segments, learner.segment_length
        return Round(
            np.int32(min(segments, -(-(self.budget - progress.steps) // size))),  # type: ignore[arg-type]
            learner.numbers(cues, segments),
            self.training.statistics.scaling(learner.actor.features),
            self._noise(rng, shape),
            learner.draws(rng, segments),
            # Drawn last, so that both collectors get the same numbers for all else.
            random_keys(rng, *shape, 2, learner.settings.n_envs) if self.plan.twin else None,
            self._guidance,
        )

    def _noise(self, rng: np.random.Generator, shape: tuple[int, int]) -> Array:
        settings, length = self.learner.settings, shape[0] * shape[1]
        hold = min(settings.noise_hold, length)
        noise = self.learner.actor.head.noise(rng, (-(-length // hold), settings.n_envs))
        noise = noise.repeat(hold, axis=0)[:length] if hold > 1 else noise
        return noise.reshape(*shape, *noise.shape[1:])

    def _learn(self, work: Round) -> Gathered:
        learner, training = self.learner, self.training
        training.learner_state, gathered = self.collector.run(training.learner_state, work)
        totals = np.asarray(gathered.report.totals)[1:]
        for index in np.flatnonzero(~np.isfinite(totals)):
            raise Diverged(f"{learner.metrics[index]} is not finite (NaN or infinity)")
        if not all_finite(np.asarray(learner.acting_params(training.learner_state))):
            raise Diverged("the policy's weights are not finite (NaN or infinity)")
        steps = Columns.of(learner.interface, gathered.as_taught.segment)
        rewards = learned_reward(learner.settings, steps.reward)
        training.statistics = training.statistics.updated(
            learner.actor.features, steps.frame, rewards
        )
        self.progress.steps += int(steps.real.sum())
        self.progress.rounds += 1
        return gathered

    def _play(self, weights: Weights, batch: int) -> Played:
        """One batch of the episodes that are kept for choosing between policies."""
        if self._compiled_trials:
            assert isinstance(self.collector, Compiled)
            played = self.collector.evaluate(weights, batch)
            self.progress.compiled_evaluation_steps += sum(played.lengths)
            return played
        first = seeds.first_episode_seed(self.plan.manifest.seed, seeds.Purpose.SELECTION)
        first += batch * selection.TRIAL_EPISODES
        played = self.hosts.evaluate(weights, range(first, first + selection.TRIAL_EPISODES))
        self.progress.evaluation_steps += sum(played.lengths)
        return played

    def _trial(self) -> bool:
        """Evaluate the current policy, and keep it if it is the best."""
        progress, weights = self.progress, self.training.last(self.learner)
        played, chooser = self._play(weights, 0), progress.selection
        cost, compiled = sum(played.lengths), self._compiled_trials
        if chooser.prefers(played.merits(*self._sought), progress.steps):
            self.training.best = weights
        elif progress.steps >= self.budget and (
            compiled or 2 * cost < selection.EVALUATION_SHARE * self.budget
        ):
            self._run_off(weights)
        progress.tally.add("eval_return", float(np.mean(played.returns)))
        chooser.schedule(self.plan.settings, progress.steps, self.budget, cost, compiled)
        return True

    def _run_off(self, last: Weights) -> None:
        """The top of many trials was partly lucky, so it must beat the last on new episodes too."""
        assert self.training.best is not None
        batches = range(1, 1 + (selection.RUN_OFF_BATCHES if self._compiled_trials else 1))
        old, new = (
            sum(sum(self._play(weights, batch).merits(*self._sought)) for batch in batches)
            for weights in (self.training.best, last)
        )
        if new > old:
            self.training.best, self.progress.selection.best_step = last, self.progress.steps

    def _checkpoint_due(self) -> bool:
        every = self.plan.settings.checkpoint_every
        if every != "auto":
            return every is not None and self.progress.steps // every > self.saved_step // every
        if self.progress.steps >= max(FIRST_CHECKPOINT, 2 * self.saved_step):
            return True
        # The clock may add checkpoints, since saving changes no weight.
        return self._clock - self._saved_at > max(
            CHECKPOINT_SECONDS, self._save_took / SAVING_SHARE
        )

    def save(self) -> None:
        began, training = time.perf_counter(), self.training
        training.collector, training.record_lengths = self.collector.saved(), self.record.lengths()
        checkpoints.save(self.path, self.plan.manifest, training, self.learner)
        self.saved_step, self._saved_at = self.progress.steps, time.perf_counter()
        self._save_took = self._saved_at - began

    def outcome(self) -> Outcome:
        """Score the best policy and the last, on episodes that neither has seen."""
        progress, last = self.progress, self.training.last(self.learner)
        best_step = progress.selection.best_step if self.training.best else progress.steps
        evaluation = last_evaluation = self._score(self.training.best or last, self.plan.baselines)
        if best_step != progress.steps:
            last_evaluation = self._score(last)
        self._tick()
        return Outcome(
            steps=progress.steps,
            updates=progress.updates,
            seconds=progress.seconds,
            evaluation=evaluation,
            last_evaluation=last_evaluation,
            best_step=best_step,
            probe_steps=self.plan.manifest.probe_steps,
            evaluation_steps=progress.evaluation_steps,
            compiled_evaluation_steps=progress.compiled_evaluation_steps,
        )

    def _score(self, weights: Weights, rivals: Sequence[Controller] = ()) -> Evaluation | None:
        if not self.plan.scoring:
            return None
        first = seeds.first_scoring_seed(self.plan.manifest.seed)
        play, settings = partial(self.hosts.evaluate, weights), self.plan.settings
        played = selection.final_episodes(
            play, settings, self.progress.steps, self._compiled_trials, first
        )
        self.progress.evaluation_steps += sum(played.lengths)
        evaluation, scoring = played.evaluation(self.plan.objective), self.plan.scoring
        episode_seeds = range(first, first + evaluation.episodes)
        for rival in rivals:
            envs = []
            try:
                envs = scoring.build(1)
                theirs = baselines.play(scoring, envs[0], rival, episode_seeds)
            except (Fault, InputError) as error:  # the training is done, and must not be lost
                warnings.warn(f"The baseline {rival.label} is left out: {error}", stacklevel=2)
                continue
            finally:
                scoring.close(envs)
            self.progress.evaluation_steps += sum(theirs.lengths)
            evaluation.baselines.append(
                baselines.beside(played, theirs, rival, self.plan.objective)
            )
        return evaluation
