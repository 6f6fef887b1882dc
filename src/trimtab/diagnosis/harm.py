"""Whether a run has come to harm, judged from its returns alone.

No cause is reported without this evidence, so odd settings that learn well stay silent.
"""

from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

import numpy as np

from trimtab.diagnosis.history import ON_POLICY, History
from trimtab.diagnosis.outcome import Level, Outcome
from trimtab.wording import number

TOP_LUCK = 2.4  # deviations, at the 99th percentile
# Of the way from random play to what the best episodes show to be possible
SOME_ROOM, SHORTFALL, LARGE_SHORTFALL = 0.15, 0.3, 0.6


@dataclass
class Harm:
    is_grave: bool  # nothing was learned or it was lost, as against falling short
    text: str
    evidence: dict[str, Any] = field(default_factory=dict)
    is_large: bool = True  # enough so that even a weak sign of a cause is worth reporting


def harm_to(history: History, outcome: Outcome) -> Harm | None:
    harm = _Judge(history, outcome).gravest()
    if harm:
        harm.evidence |= {"return": outcome.final.mean, "start_return": outcome.start.mean}
    return harm


class _Judge:
    def __init__(self, history: History, outcome: Outcome) -> None:
        self._history, self._episodes, self._run = history, history.episodes, outcome

    def gravest(self) -> Harm | None:
        return (
            self._collapse() or self._nothing_learned() or self._shortfall() or self._unfinished()
        )

    @property
    def _is_lottery(self) -> bool:
        """Learning moved the returns and left their spread, which must then be luck."""
        run = self._run
        spreads = run.stretch(0, 0.1).spread, run.late.spread
        return run.has_risen and max(spreads) < 1.3 * min(spreads)

    @property
    def _finishes_sooner(self) -> bool:
        """Where every finished episode pays the same, the discount makes speed the gain."""
        run, history = self._run, self._history
        if run.final.mean <= 0 or run.start.above(run.final) or "episode_length" not in history:
            return False
        lengths = history["episode_length"]
        before = history.random_play.mean_length if history.random_play else lengths.values[0]
        return not run.late.spread and lengths.mean(0.8) < 0.7 * before

    @property
    def _beats_one_random_episode(self) -> bool:
        """The first episodes of training, which then stand in for random play, may be good ones."""
        run, known = self._run, self._history.random_play
        if known is None or known.episodes > 1:
            return False
        return run.final.above(Level(known.mean, run.early.spread), 2)

    def _collapse(self) -> Harm | None:
        run = self._run
        if not run.has_collapsed:
            return None
        text = (
            f"the return reached {number(run.peak.mean)} near step {run.peak_step:,}, and fell"
            f" back to {number(run.final.mean)} ({number(run.start.mean)} {run.start_name})"
        )
        return Harm(True, text, {"peak_return": run.peak.mean, "peak_step": run.peak_step})

    def _nothing_learned(self) -> Harm | None:
        run = self._run
        # Training has far more episodes than the scores do, so it can show a smaller gain.
        rose = run.has_risen and not run.has_eval_gap and run.final.above(run.start, 0.5)
        beats = run.final.above(run.start, 2) or (
            run.final.above(run.start, 1) and run.final.above(run.early, 2.5)
        )
        if beats or rose or self._beats_one_random_episode or self._finishes_sooner:
            return None
        text = (
            f"the return is {number(run.final.mean)} after {self._history.steps:,} steps, against"
            f" {number(run.start.mean)} {run.start_name}"
        )
        return Harm(True, text)

    @property
    def _reached(self) -> str:
        run = self._run
        return f"the return got to {number(run.best.mean)} from {number(run.start.mean)}"

    @cached_property
    def _top(self) -> float:
        return float(np.quantile(self._run.curve.values, 0.99))

    def _missing(self, possible: float) -> float:
        """The share of the way from the start to a return that the best policy has not come."""
        way = possible - self._run.start.mean
        return (possible - self._run.best.mean) / way if way > 0 else 0.0

    def _shortfall(self) -> Harm | None:
        """It learned something, and the run itself shows that more was possible."""
        run = self._run
        start, final = run.start, run.final
        if run.has_eval_gap and run.late.above(run.best):
            text = f"{self._reached}, but to {number(run.late.mean)} with exploration noise"
            return Harm(False, text, {"training_return": run.late.mean})
        proofs = self._by_surviving, self._by_finishing(), self._by_best_episodes()
        for possible, proof in filter(None, proofs):
            if (missing := self._missing(possible)) > SHORTFALL:
                text, evidence = f"{self._reached}, though {proof}", {"possible_return": possible}
                beyond_luck = possible > run.best.mean + run.best.spread
                return Harm(False, text, evidence, missing > LARGE_SHORTFALL and beyond_luck)
        gain = final.mean - start.mean
        if run.best.above(final) and gain < (1 - SHORTFALL) * (run.best.mean - start.mean):
            text = f"{self._reached}, but ended at {number(final.mean)}"
            return Harm(False, text, {"peak_return": run.best.mean}, is_large=False)
        if gain > 2 * start.spread > 0 and final.spread > max(start.spread, 0.35 * gain):
            text = f"{self._reached}, but single episodes still differ by {number(final.spread)}"
            return Harm(False, text, {"return_std": final.spread}, is_large=False)
        # A rut: little above random play, and never as good as an earlier, luckier episode.
        top = float(run.curve.values.max())
        is_steady = final.spread < 0.3 * start.spread and top > final.mean + 4 * final.spread
        if is_steady and run.best.mean - start.mean < 2.5 * start.spread:
            text = f"{self._reached} and stuck there, though one episode paid {number(top)}"
            return Harm(False, text, {"possible_return": top}, is_large=False)
        return None

    def _unfinished(self) -> Harm | None:
        """Training was still under way at the end, or had hardly begun."""
        run = self._run
        lasting, start = self._by_surviving, run.start
        missing = self._missing(lasting[0] if lasting else self._top)
        trained, scored = (level.mean - start.mean for level in (run.late, run.best))
        evidence = {"training_return": run.late.mean}
        # Means alone do not show what the best episodes paid.
        may_be_more = missing > SOME_ROOM or (self._episodes is None and not lasting)
        if np.ptp(run.curve.values) < 0.05 * scored and not self._history.began_trained:
            text = f"{self._reached} at once, and no episode has shown anything else since"
            return Harm(False, text, evidence, is_large=False)
        if self._finishes_sooner or (self._is_lottery and not run.is_improving):
            return None
        if may_be_more and scored < max(0.55 * start.spread, 0.02 * abs(start.mean)):
            return Harm(False, f"{self._reached}, and no further", evidence, is_large=False)
        if self._history.began_trained or missing < SOME_ROOM:
            return None
        if run.is_improving and missing > SHORTFALL:
            return Harm(False, f"{self._reached}, and was still rising", evidence, is_large=False)
        if not run.has_risen or (self._history.algo in ON_POLICY and trained < 0.4 * scored):
            early, late = number(run.stretch(0, 0.1).mean), number(run.late.mean)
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
            returns = self._run.curve.values
            lengths = np.interp(self._run.curve.steps, *history["episode_length"])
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
        ended, cut = (self._run.curve.values[self._episodes.terminated == flag] for flag in (1, 0))
        if min(len(ended), len(cut)) < 5 or ended.mean() - cut.mean() < ended.std() + cut.std():
            return None
        possible = float(np.quantile(ended, 0.75))
        return possible, f"episodes that finish in time pay about {number(possible)}"

    def _by_best_episodes(self) -> tuple[float, str]:
        """What the best episodes paid, less what luck alone adds to an episode."""
        run = self._run
        if self._episodes is None:
            return run.peak.mean, f"it was {number(run.peak.mean)} near step {run.peak_step:,}"
        luck = min(run.start.spread, run.best.spread) * (1.3 if run.has_risen else 1)
        luck = TOP_LUCK * run.late.spread if self._is_lottery else luck
        return self._top - luck, f"its best episodes paid {number(self._top)}"
