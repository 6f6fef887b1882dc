"""What `audit` finds, as data."""

from typing import Literal, TypeAlias

from trimtab.runs.findings import Findings
from trimtab.runs.manifest import Data, Evaluation, Interval

Kind: TypeAlias = Literal["constant", "random", "baseline", "trained"]


class Contender(Data):
    name: str
    kind: Kind
    evaluation: Evaluation
    value: Interval  # the discounted return, carried on past a time limit: what a learner seeks
    settled: bool  # if not, it was still on its way when time ran out, and `value` is a guess
    terminated: float  # the share of episodes that ended before their time limit
    conduct: str
    terms: dict[str, float]  # what each term of the reward adds to the value
    run: str | None


class Audit(Findings):
    env: str
    objective: str | None
    algo: str
    steps: int  # of each training
    gamma: float
    policies: list[Contender]  # the best paid first
    exploit: str | None  # the run that holds the exploiting policy
    notes: list[str]
    folder: str
    seconds: float
