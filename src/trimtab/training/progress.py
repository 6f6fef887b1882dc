"""Where a run stands: the plain data in a checkpoint."""

from dataclasses import asdict, dataclass, field
from typing import Any

import numpy as np

from trimtab.arrays import Array
from trimtab.training.selection import Selection
from trimtab.training.tally import Tally


@dataclass
class Progress:
    steps: int = 0
    rounds: int = 0
    updates: int = 0
    episodes: int = 0
    seconds: float = 0.0
    evaluation_steps: int = 0
    compiled_evaluation_steps: int = 0
    first_budget: int = 0  # of a run that began with a policy, once it has begun to learn
    # Schedules run from this share at this step to 1 at the end of the budget.
    anchor: tuple[int, float] = (0, 0.0)
    selection: Selection = field(default_factory=Selection)
    tally: Tally = field(default_factory=Tally)

    def share(self, step: Array, budget: int) -> Array:
        start, share = self.anchor
        return np.minimum(share + (1 - share) * (step - start) / max(budget - start, 1), 1)

    def change_budget(self, old: int) -> None:
        """Schedules go on from where they stand, or start again if they had run out."""
        self.anchor = self.steps, float(self.share(self.steps, old)) if self.steps < old else 0.0

    def as_data(self) -> dict[str, Any]:
        return asdict(self)

    @staticmethod
    def from_data(data: dict[str, Any]) -> "Progress":
        parts: dict[str, Any] = {
            "selection": Selection(**data["selection"]),
            "tally": Tally(**data["tally"]),
        }
        return Progress(**data | parts)
