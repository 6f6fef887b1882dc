"""How a run's return went: its levels at the start, the peak and the end, and its trend."""

from functools import cached_property
from typing import NamedTuple

import numpy as np

from trimtab.arrays import Array
from trimtab.diagnosis.history import History, Lacking, Series
from trimtab.runs.manifest import Evaluation

FEWEST_EPISODES, FEWEST_ROWS = 12, 4
BINS = 20
SB3_WINDOW = 100  # the episodes in each of its means
_MEDIAN_JITTER = 0.67 * 1.8  # a second difference has a deviation of 1.4 to 2.4, as windows overlap
COLLAPSE = 0.6  # of the gain over random play


class Level(NamedTuple):
    """A mean return, its standard error, and the spread of single episodes if that is known."""

    mean: float
    error: float
    spread: float = 0.0

    @staticmethod
    def of(returns: Array) -> "Level":
        spread = float(returns.std(ddof=1)) if len(returns) > 1 else 0.0
        return Level(float(returns.mean()), spread / len(returns) ** 0.5, spread)

    @staticmethod
    def scored(evaluation: Evaluation) -> "Level":
        return Level(evaluation.mean, evaluation.std / evaluation.episodes**0.5, evaluation.std)

    def above(self, other: "Level", errors: float = 2.5) -> bool:
        rounding = 1e-5 * max(abs(self.mean), abs(other.mean))
        return self.mean - other.mean > errors * float(np.hypot(self.error, other.error)) + rounding


class Outcome:
    def __init__(self, history: History) -> None:
        self._history, self._episodes = history, history.episodes
        self.curve = rows = history.series.get("episode_return") or history["eval_return"]
        if self._episodes is not None:
            self.curve = Series(self._episodes.steps, self._episodes.returns)
        fewest = FEWEST_ROWS if self._episodes is None else FEWEST_EPISODES
        if len(self.curve.steps) < fewest or len(rows.steps) < 2:
            raise Lacking("episode_return")
        self.early, self.late = self.stretch(0, 0.03), self.stretch(0.88, 1)
        self.before, known = self.stretch(0.6, 0.8), history.random_play
        self.start, self.start_name = self.early, "early in training"
        if known and known.episodes > 1:
            self.start, self.start_name = Level.scored(known), "for random play"
        self.final = Level.scored(history.last) if history.last else self._evaluated()
        self.best = Level.scored(history.best) if history.best else self.final
        self.peak, self.peak_step = self._peak()

    def stretch(self, start: float, end: float) -> Level:
        """The return in training between two shares of the run."""
        values, part = self.curve.values, self.curve.part(start, end)
        if self._episodes is None:
            spread, windows = self._behind_the_means
            count = np.interp(part.steps[-1], self.curve.steps, windows)
            return Level(float(part.values.mean()), spread / count**0.5, spread)
        if len(part.values) >= (few := FEWEST_EPISODES // 2):
            return Level.of(part.values)
        at = int(np.clip(np.searchsorted(self.curve.steps, part.steps[0]), 0, len(values) - few))
        return Level.of(values[at : at + few])

    @cached_property
    def _behind_the_means(self) -> tuple[float, Array]:
        """Of a moving mean: the spread of its episodes, and how many of them each point covers.

        The spread follows from how the mean jitters about its trend.
        """
        steps, values = self.curve
        fresh = np.full(len(steps), float(SB3_WINDOW))
        if "episode_length" in self._history:
            lengths = np.interp(steps, *self._history["episode_length"])
            fresh = np.diff(steps, prepend=0) / np.maximum(lengths, 1)
        windows = fresh.cumsum().clip(1, SB3_WINDOW)
        jitter = np.diff(values, 2) * (windows / np.sqrt(fresh.clip(1e-3, windows)))[1:-1]
        return float(np.median(np.abs(jitter)) / _MEDIAN_JITTER), windows

    def _evaluated(self) -> Level:
        """Periodic evaluations, where they show more than the noisy policy of training does."""
        if "eval_return" not in self._history:
            return self.late
        latest = self._history["eval_return"].part(0.85).values
        level = Level.of(latest)
        return level._replace(error=max(level.error, self.late.error), spread=self.late.spread)

    def _peak(self) -> tuple[Level, int]:
        stretches = [self.stretch(i / BINS, (i + 2) / BINS) for i in range(BINS - 1)]
        index = max(range(BINS - 1), key=lambda i: stretches[i].mean - stretches[i].error)
        step = int(self.curve.part((index + 1) / BINS).steps[0])
        if self._history.best_step and self.best.mean > stretches[index].mean:
            return self.best, self._history.best_step
        return stretches[index], step

    @property
    def most_won(self) -> float:
        return self.peak.mean - self.start.mean

    @property
    def has_collapsed(self) -> bool:
        now, won = max(self.final, self.late), self.most_won
        # A spread that is inferred from means comes out too small where a few episodes are long.
        least = self.start.spread * (2.5 if self._episodes is None else 1)
        learned = self.peak.above(self.start, 4) and won > least
        return learned and self.peak.above(now, 3) and self.peak.mean - now.mean > COLLAPSE * won

    @property
    def has_eval_gap(self) -> bool:
        gap = self.late.mean - self.final.mean
        large = 0.5 * max(self.late.mean - self.start.mean, self.late.spread, self.start.spread)
        return self.late.above(self.final, 3) and gap > large and not self.start.above(self.late)

    @property
    def _gained_lately(self) -> bool:
        won = self.late.mean - self.start.mean
        return won > 0 and self.late.mean - self.before.mean > 0.1 * won

    @property
    def is_improving(self) -> bool:
        return self._gained_lately and self.late.above(self.before)

    @property
    def is_creeping_up(self) -> bool:
        """Among noisy episodes, only longer stretches show that the latest gain is real."""
        return self._gained_lately and self.stretch(0.7, 1).above(self.stretch(0.4, 0.7))

    @cached_property
    def has_risen(self) -> bool:
        """Judged over short stretches for a quick learner, and over long ones for a noisy task."""
        pairs = [(self.late, self.early), (self.late, self.stretch(0, 0.1))]
        pairs += [(self.stretch(0.5, 1), self.stretch(0, share)) for share in (0.1, 0.25)]
        return any(x.above(before, 3.2) for x, before in pairs) and self.late.mean > self.start.mean
