"""Runs the trials of `tune`. Optuna proposes and prunes; study.json remembers."""

import time
from concurrent.futures import FIRST_COMPLETED, Future, wait
from dataclasses import dataclass, replace
from itertools import product
from pathlib import Path
from typing import Any

import numpy as np

from trimtab.errors import import_extra
from trimtab.runs import folder, record
from trimtab.runs.studies import Trial
from trimtab.studies import statistics, summaries, tasks
from trimtab.studies.spaces import Choice, Range, Space
from trimtab.studies.study import Study
from trimtab.studies.tasks import Failure, Task
from trimtab.training.plan import Request

RUNGS = (0.25, 0.5)  # shares of the budget at which a trial may be pruned
RANDOM_TRIALS = 5
HOPELESS = 8  # trials that have all failed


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
        optuna.logging.set_verbosity(optuna.logging.ERROR)
        self.trials = self.study.manifest.trials
        self._distributions = {name: each.distribution(optuna) for name, each in self.space.items()}
        # A resumed search must not draw its first random points again.
        sampler = optuna.samplers.TPESampler(
            seed=self.request.seed + len(self.trials),
            n_startup_trials=RANDOM_TRIALS,
            constant_liar=True,
        )
        pruner = optuna.pruners.MedianPruner(n_startup_trials=3)
        self._searcher = optuna.create_study(direction="maximize", sampler=sampler, pruner=pruner)
        self._handles: dict[int, Any] = {}
        self._flying: dict[Future[Failure | None], Trial] = {}
        for trial in self.trials:
            if trial.state == "failed":  # its cause may have passed
                trial.state, trial.error = "running", None
            handle = self._ask(trial.settings)
            for rung, value in enumerate(trial.rungs):
                handle.report(value, rung)
            self._handles[trial.number] = handle
            if trial.state != "running":
                self._tell(trial)

    def grid(self) -> list[dict[str, Any]]:
        axes = {name: each.values for name, each in self.space.items() if isinstance(each, Choice)}
        return [dict(zip(axes, values, strict=True)) for values in product(*axes.values())]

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
                self._advance(self._new_trial())
            if not self._flying:
                return
            for future in wait(self._flying, return_when=FIRST_COMPLETED).done:
                self._landed(self._flying.pop(future), future.result(), most_trials)
            manifest.seconds = time.monotonic() - clock
            self.study.save()

    def _ask(self, settings: dict[str, Any] | None) -> Any:
        if settings is not None:
            usable = {
                k: v
                for k, v in settings.items()
                if isinstance(self.space[k], Choice) or type(v) in (int, float)
            }
            self._searcher.enqueue_trial({k: self.space[k].searched(v) for k, v in usable.items()})
        return self._searcher.ask(self._distributions)

    def _new_trial(self) -> Trial:
        number = len(self.trials)
        first = {name: self.start[name] for name in self.space} if not number else None
        handle = self._handles[number] = self._ask(self.grid()[number] if self.is_grid else first)
        settings = {name: each.value(handle.params[name]) for name, each in self.space.items()}
        if first and not self.is_grid:  # the start itself, though it may lie outside the ranges
            settings |= {k: v for k, v in first.items() if isinstance(self.space[k], Range)}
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
            task = Task(replace(request, seed=seed), until, self.study.callback)
            self._flying[self.study.executor.submit(task, path)] = trial

    def _landed(self, trial: Trial, failure: Failure | None, total: int) -> None:
        self.first_failure = self.first_failure or failure
        trial.error = trial.error or (failure.message if failure else None)
        if any(other is trial for other in self._flying.values()):
            return
        paths, handle = self._paths(trial), self._handles[trial.number]
        if trial.error:
            trial.state = "failed"
        elif all(map(tasks.is_finished, paths)):
            scores = [summaries.score_of(folder.read_manifest(path), "last") for path in paths]
            trial.state, trial.score = "complete", float(statistics.iqm(scores))
        else:
            trial.rungs.append(float(np.mean([_recent_return(path) for path in paths])))
            handle.report(trial.rungs[-1], len(trial.rungs) - 1)
            if trial.rungs[-1] == _UNKNOWN or not handle.should_prune():
                return self._advance(trial)
            trial.state = "pruned"
        self._tell(trial)
        return self.study.observer.tried(trial, total)

    def _tell(self, trial: Trial) -> None:
        states = self._optuna.trial.TrialState
        state = {"complete": states.COMPLETE, "pruned": states.PRUNED, "failed": states.FAIL}
        self._searcher.tell(self._handles[trial.number], trial.score, state[trial.state])


_UNKNOWN = -1e300  # no episode has ended yet


def _recent_return(path: Path) -> float:
    returns = record.read_metrics(path).get("episode_return", np.zeros(0))
    known = returns[np.isfinite(returns)]
    return float(known[-max(1, len(known) // 4) :].mean()) if len(known) else _UNKNOWN
