"""What `robustness` finds, as data."""

from typing import Literal, TypeAlias

from trimtab.runs.manifest import Data, Evaluation, Interval
from trimtab.runs.studies import Result

Number: TypeAlias = int | float
Measure: TypeAlias = Literal["success", "objective", "return"]


class Scored(Evaluation):
    success: Interval | None = None  # the share of episodes with `is_success`; Wilson's interval

    def measured(self, measure: Measure) -> Interval | None:
        """None if no episode gave the objective."""
        return {"success": self.success, "objective": self.objective}.get(measure, self)


class Cell(Scored):
    """One policy, with the arguments at one point of the grid."""

    policy: str
    args: dict[str, Number]
    trained_on: bool
    broken: bool


class Subject(Data):
    """A run's policy, or a baseline."""

    name: str
    run: str | None
    trained: dict[str, tuple[Number, Number]]  # the range or the one value, of each that is known
    reference: Scored  # with the varied arguments as in training
    breaks: str


class Robustness(Result):
    env: str
    axes: dict[str, list[Number]]
    measure: Measure  # what the heat map shows, and `broken` goes by
    objective: str | None
    tolerance: float
    episodes: int
    policies: list[Subject]
    grid: list[Cell]  # by policy, then by the first argument, then by the second
    notes: list[str]
    report: str

    def cells_of(self, policy: str) -> list[Cell]:
        return [cell for cell in self.grid if cell.policy == policy]
