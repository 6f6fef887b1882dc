"""Runs the trials of `tune`. Optuna proposes and prunes; study.json remembers."""

import time
from concurrent.futures import FIRST_COMPLETED, Future, wait
from dataclasses import dataclass, replace
from itertools import islice, product
from pathlib import Path
from typing import Any

import numpy as np

from trimtab.errors import import_extra
from trimtab.runs import folder, record
from trimtab.runs.studies import Trial
from trimtab.studies import statistics, summaries, tasks
from trimtab.studies.spaces import Choice, Space
from trimtab.studies.study import Study
from trimtab.studies.tasks import Failure
from trimtab.training.request import Request

RUNGS = (0.25, 0.5)  # shares of the budget at which a trial may be pruned
RANDOM_TRIALS = 5
HOPELESS = 8  # trials that have all failed
REDRAWS = 200  # random points that were all tried before, after which none is taken to be left
_UNKNOWN = -1e300  # at a rung where no episode had ended yet


@dataclass
class Search:
    study: Study
    request: Request
    space: Space
    start: dict[str, Any]  # the settings that the search sets out from
    is_grid: bool
    seeds: list[int]  # every trial trains these, so that luck differs less between trials
    prunes: bool
    first_failure: Failure | None = None

    def __post_init__(self) -> None:
        self._optuna = optuna = import_extra("optuna", "tune")
        self.trials = self.study.manifest.trials
        self._distributions = {name: each.distribution(optuna) for name, each in self.space.items()}
        # A resumed search must not draw its first random points again.
        seed = self.request.seed + len(self.trials)
        self._informed = optuna.samplers.TPESampler(
            seed=seed, n_startup_trials=RANDOM_TRIALS, constant_liar=True
        )
        self._random = optuna.samplers.RandomSampler(seed + 1)
        pruner = optuna.pruners.MedianPruner(n_startup_trials=3)
        verbosity = optuna.logging.get_verbosity()  # the whole process shares it
        optuna.logging.set_verbosity(optuna.logging.WARNING)
        self._searcher = optuna.create_study(direction="maximize", pruner=pruner)
        optuna.logging.set_verbosity(verbosity)
        self._handles: dict[int, Any] = {}
        self._flying: dict[Future[Failure | None], Trial] = {}
        for trial in self.trials:
            if trial.state == "failed":  # its cause may have passed
                trial.state, trial.error = "running", None
            self._handles[trial.number] = self._entered(trial.settings)
            for rung in range(len(trial.rungs)):
                self._report(trial, rung)
            if trial.state != "running":
                self._tell(trial)

    def run(self, most_trials: int, seconds: float) -> None:
        manifest, executor = self.study.manifest, self.study.executor
        clock = time.monotonic() - manifest.seconds
        for trial in self.trials:
            if trial.state == "running":
                self._advance(trial)
        while True:
            while len(self._flying) < executor.slots and len(self.trials) < most_trials:
                hopeless = [t.state for t in self.trials[:HOPELESS]] == ["failed"] * HOPELESS
                if (hopeless and not self.is_grid) or (
                    self.trials and time.monotonic() - clock >= seconds
                ):
                    break
                if (new := self._new_trial()) is None:
                    most_trials = len(self.trials)
                    self.study.observer.note("No untried settings are left in these ranges.")
                else:
                    self._advance(new)
            if not self._flying:
                return
            for future in wait(self._flying, return_when=FIRST_COMPLETED).done:
                self._landed(self._flying.pop(future), future.result(), most_trials)
            manifest.seconds = time.monotonic() - clock
            self.study.save()

    def _entered(self, settings: dict[str, Any]) -> Any:
        """Optuna's trial for these settings. It hears nothing of a range's `none` or `auto`."""
        point = {
            name: self.space[name].searched(value)
            for name, value in settings.items()
            if isinstance(self.space[name], Choice) or type(value) in (int, float)
        }
        self._searcher.enqueue_trial(point)
        return self._searcher.ask({name: self._distributions[name] for name in point})

    def _planned(self, number: int) -> dict[str, Any] | None:
        """A grid's cell, or else the start itself, though that may lie outside the ranges."""
        lists = {name: each.values for name, each in self.space.items() if isinstance(each, Choice)}
        if self.is_grid:
            cell = next(islice(product(*lists.values()), number, None))
            return dict(zip(lists, cell, strict=True))
        if number:
            return None
        start = {name: self.start[name] for name in self.space}
        return start | {name: each[0] for name, each in lists.items() if start[name] not in each}

    def _proposed(self) -> tuple[dict[str, Any], Any] | None:
        """Among whole numbers and lists TPE repeats itself, which would only repeat a score."""
        for sampler in (self._informed, *[self._random] * REDRAWS):
            self._searcher.sampler = sampler
            handle = self._searcher.ask(self._distributions)
            settings = {name: each.value(handle.params[name]) for name, each in self.space.items()}
            if all(settings != trial.settings for trial in self.trials):
                return settings, handle
            self._searcher.tell(handle, state=self._optuna.trial.TrialState.FAIL)
        return None

    def _new_trial(self) -> Trial | None:
        planned = self._planned(number := len(self.trials))
        found = (planned, self._entered(planned)) if planned else self._proposed()
        if found is None:
            return None
        settings, self._handles[number] = found
        self.trials.append(Trial(number=number, settings=settings))
        self.study.save()
        return self.trials[-1]

    def _paths(self, trial: Trial) -> list[Path]:
        return [
            self.study.path / "trials" / f"trial-{trial.number}" / f"seed-{s}" for s in self.seeds
        ]

    def _advance(self, trial: Trial) -> None:
        rung = len(trial.rungs)
        until = RUNGS[rung] if self.prunes and rung < len(RUNGS) else 1.0
        request = replace(self.request, given=self.request.given | trial.settings)
        for seed, path in zip(self.seeds, self._paths(trial), strict=True):
            task = self.study.task(request, seed, until)
            self._flying[self.study.executor.submit(task, path)] = trial

    def _landed(self, trial: Trial, failure: Failure | None, total: int) -> None:
        self.first_failure = self.first_failure or failure
        trial.error = trial.error or (failure.message if failure else None)
        if any(other is trial for other in self._flying.values()):
            return
        paths = self._paths(trial)
        if trial.error:
            trial.state = "failed"
        elif all(map(tasks.is_finished, paths)):
            scores = [summaries.score_of(folder.read_manifest(path), "last") for path in paths]
            trial.state, trial.score = "complete", float(statistics.iqm(scores))
        else:
            trial.rungs.append(float(np.mean([_recent_return(path) for path in paths])))
            reported = self._report(trial, len(trial.rungs) - 1)
            if not (reported and self._handles[trial.number].should_prune()):
                return self._advance(trial)
            trial.state = "pruned"
        self._tell(trial)
        return self.study.observer.tried(trial, total)

    def _report(self, trial: Trial, rung: int) -> bool:
        if known := trial.rungs[rung] != _UNKNOWN:
            self._handles[trial.number].report(trial.rungs[rung], rung)
        return known

    def _tell(self, trial: Trial) -> None:
        """TPE ignores a failed trial, and would try its like again. A pruned one counts as bad."""
        states = self._optuna.trial.TrialState
        state = states.COMPLETE if trial.state == "complete" else states.PRUNED
        self._searcher.tell(self._handles[trial.number], trial.score, state)


def _recent_return(path: Path) -> float:
    returns = record.read_metrics(path).get("episode_return", np.zeros(0))
    known = returns[np.isfinite(returns)]
    return float(known[-max(1, len(known) // 4) :].mean()) if len(known) else _UNKNOWN
