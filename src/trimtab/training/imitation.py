"""A run that only clones: `train --demos` with no RL steps, and DAgger if there is an expert."""

import math
import time
from dataclasses import dataclass, field
from itertools import count
from typing import Any

from trimtab import seeds
from trimtab.demos import cloning, dagger
from trimtab.demos.demonstrations import Demonstrations
from trimtab.demos.played import Bounded, PolicyPlayer
from trimtab.envs.controllers import Controller
from trimtab.envs.faults import BadValue, Fault
from trimtab.errors import InputError, RunError
from trimtab.nets.actor import Diverged, Weights
from trimtab.runs.policy import Policy
from trimtab.training import baselines, checkpoints, starts
from trimtab.training.checkpoints import Training
from trimtab.training.loop import Loop
from trimtab.training.session import Session
from trimtab.training.signals import StopRequest


@dataclass(frozen=True)
class Tuition:
    expert: Controller
    rounds: int
    steps: int  # in all rounds


class _Enough(Exception):
    """The user's callback returned False."""


@dataclass(kw_only=True)
class Imitation(Session):
    recipe: dict[str, Any]  # what the user changed of the usual one
    tuition: Tuition | None
    cloned: cloning.Cloned | None = None  # the latest
    steps: int = 0  # on the environment
    _rows: list[dict[str, float]] = field(default_factory=list)
    _interrupted: bool = False

    def _prepare(self, training: Training) -> None:
        self._training, self._began = training, time.perf_counter()
        if self.plan.earlier:
            starts.inherit(training, self._learner, self.plan)
        envs = self.plan.setup.build(1) if self.tuition else []
        try:
            self._teach(*envs)
        except (KeyboardInterrupt, _Enough) as stop:
            if self.cloned is None:
                raise
            self._interrupted = isinstance(stop, KeyboardInterrupt)
        except Diverged as error:
            raise RunError(f"Cloning diverged: {error}. Set a lower learning_rate.") from None
        except (Fault, BadValue) as fault:
            message = f"DAgger stopped after {self.steps:,} steps: {fault}"
            raise RunError(message, getattr(fault, "user_traceback", "")) from fault.__cause__
        finally:
            self.plan.setup.close(envs)
        assert self.cloned is not None
        starts.adopt(training, self._learner, self.cloned.params)
        training.progress.seconds += time.perf_counter() - self._began

    def _teach(self, env: Any = None) -> None:
        plan, tuition, actor = self.plan, self.tuition, self._learner.actor
        if not tuition:
            assert plan.demos is not None
            return self._clone(plan.demos, self._first_weights(plan.demos))
        baselines.chosen(plan.setup, env, [tuition.expert])
        expert = Bounded(tuition.expert, plan.setup.interface)
        # Not those that `record` gave the demonstrations for this seed.
        first = seeds.first_episode_seed(plan.manifest.seed, seeds.Purpose.ENVIRONMENT)
        episode_seeds = count(first + 2**26)

        def lesson(pupil: PolicyPlayer | None, rounds_left: int) -> Demonstrations:
            steps = -(-(tuition.steps - self.steps) // rounds_left)
            try:
                taught = dagger.lesson(plan.setup, env, pupil, expert, episode_seeds, steps)
            except InputError as error:
                raise RunError(f"DAgger cannot use {error}") from None
            self.steps += len(taught)
            who = "the clone" if pupil else tuition.expert.label
            self.observer.note(
                f"Round {tuition.rounds - rounds_left + 1} of {tuition.rounds}: {who} played"
                f" {len(taught):,} steps, for a mean return of {taught.returns.mean():.4g}"
            )
            return taught

        rounds = tuition.rounds
        if plan.demos is None:
            plan.demos, rounds = lesson(None, rounds), rounds - 1
            plan.manifest.demos = f"the episodes of {tuition.expert.label}"
        known, weights = plan.demos, self._first_weights(plan.demos)
        self._clone(known, weights)
        for left in range(rounds, 0, -1):
            if self.steps < tuition.steps:
                assert self.cloned is not None
                policy = Policy(actor, weights._replace(params=self.cloned.params))
                taught = lesson(PolicyPlayer(policy, actor.interface.masked), left)
                # From the first weights again: the last clone has seen the held-out episodes.
                self._clone(known := Demonstrations.joined([known, taught]), weights)
        for note in expert.notes():
            plan.manifest.notes.append(note)
            self.observer.note(note)
        return None

    def _first_weights(self, demos: Demonstrations) -> Weights:
        starts.count_in(self._training, self._learner, demos)
        return self._training.last(self._learner)

    def _clone(self, demos: Demonstrations, weights: Weights) -> None:
        progress, actor = self._training.progress, self._learner.actor
        before, is_first = progress.updates, self.cloned is None

        def on_check(check: cloning.Check) -> None:
            progress.updates = before + check.updates
            if is_first:  # so that there is something to save, if it is stopped
                self.cloned = cloning.Cloned(check.params, check.updates, *check[-2:])
            row = {
                "step": 0,
                "updates": progress.updates,
                "seconds": round(time.perf_counter() - self._began, 3),
                "cloning_loss": check.loss,
                "held_out_loss": check.held_out_loss,
                "held_out_error": check.held_out_error,
            }
            self._rows.append({name: x for name, x in row.items() if not math.isnan(x)})
            answer = self._on_row(self._rows[-1])
            if answer is not None and not answer:
                raise _Enough

        recipe = cloning.Recipe.usual(actor, **self.recipe)
        self.cloned = cloning.clone(
            actor, weights, demos, self.plan.manifest.seed, on_check, recipe
        )

    def _run(self, loop: Loop, stop: StopRequest, announce: bool) -> None:
        for row in self._rows:
            loop.record.add_metrics(row)
        self._rows.clear()
        stop.asked |= self._interrupted
        super()._run(loop, stop, announce=False)
        outcome = self.plan.manifest.outcome
        assert outcome is not None
        outcome.steps = outcome.best_step = self.steps
        checkpoints.describe(loop.path, self.plan.manifest)
