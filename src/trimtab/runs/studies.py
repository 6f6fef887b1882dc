"""What studies find, as data."""

from typing import Any, Literal

from pydantic import Field

from trimtab.runs.files import FORMAT
from trimtab.runs.manifest import Data, EnvRecord


class Curve(Data):
    """The return in training: its interquartile mean over seeds, and their quartiles."""

    steps: list[float] = Field(default_factory=list)
    middle: list[float] = Field(default_factory=list)
    low: list[float] = Field(default_factory=list)
    high: list[float] = Field(default_factory=list)


class Variant(Data):
    """One choice of settings over several seeds. `low` to `high` is a 95 % interval of `iqm`."""

    name: str
    algo: str | None
    steps: int
    runs: list[str]
    seeds: list[int]
    scores: list[float]
    iqm: float | None
    low: float | None
    high: float | None
    failed: dict[str, str]  # the message of each run that failed
    curve: Curve = Field(exclude=True, repr=False)


class Pair(Data):
    better: str  # by interquartile mean
    worse: str
    probability: float  # that a seed of `better` beats a seed of `worse`
    p_value: float
    clear: bool


class Result(Data):
    def as_json(self) -> dict[str, Any]:
        return self.model_dump(mode="json")


class Comparison(Result):
    variants: list[Variant]
    pairs: list[Pair]
    which: str  # the policy of each run that was scored
    winner: str | None
    verdict: str
    study: str | None = None
    report: str | None = None


class Trial(Data):
    number: int
    settings: dict[str, Any]
    state: Literal["running", "complete", "pruned", "failed"] = "running"
    score: float | None = None
    rungs: list[float] = Field(default_factory=list)  # the training return at each chance to prune
    error: str | None = None


class Best(Data):
    trial: int
    settings: dict[str, Any]  # the ones that were searched
    search_score: float  # flattered by having been picked
    score: float | None  # on fresh seeds
    config: str


class Tuning(Result):
    study: str
    best: Best
    confirmation: Comparison
    verdict: str
    trials: list[Trial]
    grid: dict[str, list[Any]] | None
    report: str


class StudyManifest(Data):
    """What study.json holds."""

    format: int = FORMAT
    id: str
    kind: str
    env: EnvRecord
    eval_env: EnvRecord | None
    custom_network: bool
    code: str  # a digest of the environment's file, if it has one
    call: str  # the options that define the study, as a Python literal
    amounts: dict[str, Any]
    seconds: float = 0.0  # spent on trials
    trials: list[Trial] = Field(default_factory=list)
    result: dict[str, Any] | None = None
