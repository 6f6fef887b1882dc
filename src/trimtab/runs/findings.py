"""Something that is wrong, or worth knowing, with the evidence for it."""

from typing import Any, Literal

from pydantic import Field

from trimtab.runs.manifest import Data
from trimtab.runs.studies import Result


class Fix(Data):
    text: str
    settings: dict[str, Any] = Field(default_factory=dict)  # as --set takes them


class Finding(Data):
    code: str
    severity: Literal["error", "warning", "note"]
    message: str
    evidence: dict[str, Any]
    fix: Fix
    # The code of the finding that this one is a symptom of
    cause: str | None = Field(default=None, exclude_if=lambda cause: cause is None)
    metric: str | None = Field(default=None, exclude=True, repr=False)  # whose chart shows it

    @property
    def step(self) -> int | None:
        """Of training, where it began."""
        return self.evidence.get("from_step")


class Findings(Result):
    findings: list[Finding]
    skipped: dict[str, str]  # for each code that could not be looked for, why

    @property
    def passed(self) -> bool:
        return all(finding.severity == "note" for finding in self.findings)


class Checked(Findings):
    env: str
    steps: int
    episodes: int
    seconds: float


class Remedy(Data):
    """A fix, tried. `low` to `high` is a 95 % interval of its `gain` in mean score."""

    codes: list[str]
    settings: dict[str, Any]
    scores: list[float]
    score: float
    gain: float
    low: float
    high: float
    p_value: float  # adjusted for the number of fixes tried
    helped: bool


class Verification(Data):
    seeds: list[int]
    scores: list[float]  # under the original settings
    score: float
    fixes: list[Remedy]
    command: str | None  # that trains with the fixes that helped
    study: str


class Diagnosis(Findings):
    """Of one run. Of a folder of several, it holds each in `runs`, and all their findings."""

    run: str
    trainer: str
    algo: str | None
    steps: int
    summary: str
    command: str | None = None  # that trains the run again, for the fixes' flags to follow
    verification: Verification | None = None
    runs: list["Diagnosis"] = Field(default_factory=list)

    @property
    def has_fix(self) -> bool:
        return any(each.fix.settings for each in self.findings if each.cause is None)
