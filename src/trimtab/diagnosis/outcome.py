"""Whether a run has come to harm, judged from its returns alone.

No cause is reported without this evidence, so odd settings that learn well stay silent.
"""

from dataclasses import dataclass, field
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np

from trimtab.arrays import Array
from trimtab.diagnosis.history import ON_POLICY, History, Lacking, Series
from trimtab.runs.manifest import Evaluation
from trimtab.wording import number

FEWEST_EPISODES, FEWEST_ROWS = 12, 4
BINS = 20
SB3_WINDOW = 100  # the episodes in each of its means
_MEDIAN_JITTER = 0.67 * 1.8  # a second difference has a deviation of 1.4 to 2.4, as windows overlap
TOP_LUCK = 2.4  # deviations, at the 99th percentile
COLLAPSE = 0.6  # of the gain over random play
# Of the way from random play to what the best episodes show to be possible
SOME_ROOM, SHORTFALL, LARGE_SHORTFALL = 0.15, 0.3, 0.6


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


@dataclass
class Harm:
    is_grave: bool  # nothing was learned or it was lost, as against falling short
    text: str
    evidence: dict[str, Any] = field(default_factory=dict)
    is_large: bool = True  # enough so that even a weak sign of a cause is worth reporting


class Outcome:
    def __init__(self, history: History) -> None:
        self._history, self._episodes = history, history.episodes
        self.curve = rows = history.series.get("episode_return") or history["eval_return"]
        if self._episodes is not None:
            self.curve = Series(self._episodes.steps, self._episodes.returns)
        fewest = FEWEST_ROWS if self._episodes is None else FEWEST_EPISODES
        if len(self.curve.steps) < fewest or len(rows.steps) < 2:
            raise Lacking("episode_return")
        self.early, self.late = self._stretch(0, 0.03), self._stretch(0.88, 1)
        self.before, known = self._stretch(0.6, 0.8), history.random_play
        self.start, self.start_name = self.early, "at the start"
        if known and known.episodes > 1:
            self.start, self.start_name = Level.scored(known), "for random play"
        self.final = Level.scored(history.last) if history.last else self._evaluated()
        self.best = Level.scored(history.best) if history.best else self.final
        self.peak, self.peak_step = self._peak()
        self.harm = (
            self._collapse() or self._nothing_learned() or self._shortfall() or self._unfinished()
        )
        if self.harm:
            self.harm.evidence |= {"return": self.final.mean, "start_return": self.start.mean}

    def _stretch(self, start: float, end: float) -> Level:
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
        stretches = [self._stretch(i / BINS, (i + 2) / BINS) for i in range(BINS - 1)]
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
    def is_improving(self) -> bool:
        before, won = self.before, self.late.mean - self.start.mean
        return self.late.above(before) and won > 0 and self.late.mean - before.mean > 0.1 * won

    @cached_property
    def has_risen(self) -> bool:
        """Judged over short stretches for a quick learner, and over long ones for a noisy task."""
        pairs = [(self.late, self.early), (self.late, self._stretch(0, 0.1))]
        pairs += [(self._stretch(0.5, 1), self._stretch(0, share)) for share in (0.1, 0.25)]
        return any(x.above(before, 3.2) for x, before in pairs) and self.late.mean > self.start.mean

    @property
    def _is_lottery(self) -> bool:
        """Learning moved the returns and left their spread, which must then be luck."""
        spreads = self._stretch(0, 0.1).spread, self.late.spread
        return self.has_risen and max(spreads) < 1.3 * min(spreads)

    @property
    def _finishes_sooner(self) -> bool:
        """Where every finished episode pays the same, the discount makes speed the gain."""
        history = self._history
        if self.final.mean <= 0 or self.start.above(self.final) or "episode_length" not in history:
            return False
        lengths = history["episode_length"]
        before = history.random_play.mean_length if history.random_play else lengths.values[0]
        return not self.late.spread and lengths.mean(0.8) < 0.7 * before

    def _collapse(self) -> Harm | None:
        if not self.has_collapsed:
            return None
        text = (
            f"the return reached {number(self.peak.mean)} near step {self.peak_step:,}, and fell"
            f" back to {number(self.final.mean)} ({number(self.start.mean)} {self.start_name})"
        )
        return Harm(True, text, {"peak_return": self.peak.mean, "peak_step": self.peak_step})

    def _nothing_learned(self) -> Harm | None:
        # Training has far more episodes than the scores do, so it can show a smaller gain.
        rose = self.has_risen and not self.has_eval_gap and self.final.above(self.start, 0.5)
        beats = self.final.above(self.start, 2) or (
            self.final.above(self.start, 1) and self.final.above(self.early, 2.5)
        )
        if beats or rose or self._finishes_sooner:
            return None
        text = (
            f"the return is {number(self.final.mean)} after {self._history.steps:,} steps, against"
            f" {number(self.start.mean)} {self.start_name}"
        )
        return Harm(True, text)

    @property
    def _reached(self) -> str:
        return f"the return got to {number(self.best.mean)} from {number(self.start.mean)}"

    @cached_property
    def _top(self) -> float:
        return float(np.quantile(self.curve.values, 0.99))

    def _missing(self, possible: float) -> float:
        """The share of the way from the start to a return that the best policy has not come."""
        way = possible - self.start.mean
        return (possible - self.best.mean) / way if way > 0 else 0.0

    def _shortfall(self) -> Harm | None:
        """It learned something, and the run itself shows that more was possible."""
        start, final = self.start, self.final
        if self.has_eval_gap and self.late.above(self.best):
            text = f"{self._reached}, but to {number(self.late.mean)} with exploration noise"
            return Harm(False, text, {"training_return": self.late.mean})
        proofs = self._by_surviving, self._by_finishing(), self._by_best_episodes()
        for possible, proof in filter(None, proofs):
            if (missing := self._missing(possible)) > SHORTFALL:
                text, evidence = f"{self._reached}, though {proof}", {"possible_return": possible}
                beyond_luck = possible > self.best.mean + self.best.spread
                return Harm(False, text, evidence, missing > LARGE_SHORTFALL and beyond_luck)
        gain = final.mean - start.mean
        if self.best.above(final) and gain < (1 - SHORTFALL) * (self.best.mean - start.mean):
            text = f"{self._reached}, but ended at {number(final.mean)}"
            return Harm(False, text, {"peak_return": self.best.mean}, is_large=False)
        if gain > 2 * start.spread > 0 and final.spread > max(start.spread, 0.35 * gain):
            text = f"{self._reached}, but single episodes still differ by {number(final.spread)}"
            return Harm(False, text, {"return_std": final.spread}, is_large=False)
        # A rut: little above random play, and never as good as an earlier, luckier episode.
        top = float(self.curve.values.max())
        is_steady = final.spread < 0.3 * start.spread and top > final.mean + 4 * final.spread
        if is_steady and self.best.mean - start.mean < 2.5 * start.spread:
            text = f"{self._reached} and stuck there, though one episode paid {number(top)}"
            return Harm(False, text, {"possible_return": top}, is_large=False)
        return None

    def _unfinished(self) -> Harm | None:
        """Training was still under way at the end, or had hardly begun."""
        lasting, start = self._by_surviving, self.start
        missing = self._missing(lasting[0] if lasting else self._top)
        trained, scored = (level.mean - start.mean for level in (self.late, self.best))
        evidence = {"training_return": self.late.mean}
        # Means alone do not show what the best episodes paid.
        may_be_more = missing > SOME_ROOM or (self._episodes is None and not lasting)
        if np.ptp(self.curve.values) < 0.05 * scored and not self._history.began_trained:
            text = f"{self._reached} at once, and no episode has shown anything else since"
            return Harm(False, text, evidence, is_large=False)
        if self._finishes_sooner or (self._is_lottery and not self.is_improving):
            return None
        if may_be_more and scored < max(0.55 * start.spread, 0.02 * abs(start.mean)):
            return Harm(False, f"{self._reached}, and no further", evidence, is_large=False)
        if self._history.began_trained or missing < SOME_ROOM:
            return None
        if self.is_improving and missing > SHORTFALL:
            return Harm(False, f"{self._reached}, and was still rising", evidence, is_large=False)
        if not self.has_risen or (self._history.algo in ON_POLICY and trained < 0.4 * scored):
            early, late = number(self._stretch(0, 0.1).mean), number(self.late.mean)
            text = f"{self._reached}, but in training it only went from {early} to {late}"
            return Harm(False, text, evidence, is_large=False)
        return None

    @cached_property
    def _by_surviving(self) -> tuple[float, str] | None:
        """Where each step pays, an episode that lasts to the time limit would pay this much."""
        history = self._history
        if self._episodes is not None and np.isfinite(self._episodes.lengths).all():
            returns, lengths = self._episodes.returns, self._episodes.lengths
        elif "episode_length" in history:
            returns = self.curve.values
            lengths = np.interp(self.curve.steps, *history["episode_length"])
        else:
            return None
        if returns.min() <= 0 or not lengths.std() or not returns.std():
            return None
        if np.corrcoef(returns, lengths)[0, 1] < 0.97:
            return None
        scored = history.best.mean_length if history.best else 0.0
        longest = history.longest_episode or max(lengths.max(), scored)
        ends = history.series.get("episode_terminated")
        if not history.longest_episode and ends and ends.values.min() == 1 and scored < longest:
            longest *= 2  # no episode has met the limit yet
        possible = float(longest * returns.sum() / lengths.sum())
        return possible, f"lasting {longest:,.0f} steps would pay about {number(possible)}"

    def _by_finishing(self) -> tuple[float, str] | None:
        """Where episodes that end pay clearly more than those that run out of time."""
        if self._episodes is None:
            return None
        ended, cut = (self.curve.values[self._episodes.terminated == flag] for flag in (1, 0))
        if min(len(ended), len(cut)) < 5 or ended.mean() - cut.mean() < ended.std() + cut.std():
            return None
        possible = float(np.quantile(ended, 0.75))
        return possible, f"episodes that finish in time pay about {number(possible)}"

    def _by_best_episodes(self) -> tuple[float, str]:
        """What the best episodes paid, less what luck alone adds to an episode."""
        if self._episodes is None:
            return self.peak.mean, f"it was {number(self.peak.mean)} near step {self.peak_step:,}"
        luck = min(self.start.spread, self.best.spread) * (1.3 if self.has_risen else 1)
        luck = TOP_LUCK * self.late.spread if self._is_lottery else luck
        return self._top - luck, f"its best episodes paid {number(self._top)}"
