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


class Checked(Result):
    env: str
    findings: list[Finding]
    skipped: dict[str, str]  # for each code that could not be looked for, why
    steps: int
    episodes: int
    seconds: float

    @property
    def passed(self) -> bool:
        return all(finding.severity == "note" for finding in self.findings)
