"""Which policy a run hands over, and how that one is scored."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field

import numpy as np

from trimtab.settings.schema import Settings
from trimtab.training.episodes import Played

TRIAL_EPISODES = 5  # in each periodic evaluation on a real environment
EVALUATION_SHARE = 0.05  # of the training steps: once for selection, and once for each score
RUN_OFF_BATCHES = 4  # of compiled episodes
FEWEST_EPISODES, MOST_EPISODES = 10, 50
TWIN_ALLOWANCE = 10_000  # whatever has a twin is a quick simulation


@dataclass
class Selection:
    """Every trial plays the same episodes, so that two trials compare pair by pair."""

    best_step: int = 0
    due: int = 0
    top_returns: list[float] = field(default_factory=list)

    def schedule(
        self, settings: Settings, step: int, budget: int, cost: int, compiled: bool
    ) -> None:
        gap = settings.eval_every
        if gap == "auto":
            # A batch of compiled episodes costs less than a twentieth of training for as long.
            gap = (
                max(budget // 20, cost // 10)
                if compiled
                else max(budget // 20, int(cost / EVALUATION_SHARE))
            )
        self.due = step + (gap or 0)

    def prefers(self, returns: list[float], step: int) -> bool:
        """Take a later policy unless it is clearly worse: a top score is partly luck."""
        gains = np.subtract(returns, self.top_returns or returns)
        if gains.mean() >= 0:
            self.top_returns = returns
        elif -gains.mean() > 0.5 * gains.std(ddof=1) / np.sqrt(len(gains)):
            return False
        self.best_step = step
        return True


def final_episodes(
    play: Callable[[Sequence[int]], Played],
    settings: Settings,
    steps: int,
    has_twin: bool,
    first: int,
) -> Played:
    """Play the scoring episodes: as many as fit a small share of the training steps."""
    if isinstance(settings.eval_episodes, int):
        return play(range(first, first + settings.eval_episodes))
    played = play(range(first, first + FEWEST_EPISODES))
    allowance = max(EVALUATION_SHARE * steps, TWIN_ALLOWANCE * has_twin)
    affordable = int(allowance / np.mean(played.lengths))
    return played + play(range(first + FEWEST_EPISODES, first + min(affordable, MOST_EPISODES)))
