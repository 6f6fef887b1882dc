"""What the commands return. `as_json()` gives what `--json` prints."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any

from trimtab.arrays import Array
from trimtab.commands.evaluation import Score, evaluate
from trimtab.diagnosis import doctor, folders
from trimtab.runs import record
from trimtab.runs.findings import Diagnosis, Finding
from trimtab.runs.manifest import Evaluation, Manifest
from trimtab.runs.policy import Policy, load
from trimtab.views import summary


@dataclass(repr=False)
class Run:
    """A run that has ended. It can stand wherever a run's path is taken."""

    path: Path
    manifest: Manifest
    algo: str
    steps: int
    updates: int
    seconds: float
    compiled: bool
    evaluation: Evaluation | None  # of `policy`, on episodes that did not help to pick it
    last_evaluation: Evaluation | None
    best_step: int
    probe_steps: int
    evaluation_steps: int
    compiled_evaluation_steps: int
    resumed_from: int | None = None
    exact: bool | None = None
    network: Callable[..., Any] | None = None

    @staticmethod
    def of(path: Path, manifest: Manifest, **more: Any) -> "Run":
        assert manifest.outcome is not None
        outcome = dict(manifest.outcome)
        return Run(
            path.absolute(), manifest, manifest.algo, compiled=manifest.compiled, **outcome, **more
        )

    @property
    def run(self) -> str:
        return str(self.path)

    @property
    def settings(self) -> dict[str, Any]:
        return dict(self.manifest.settings)

    @property
    def random_play(self) -> Evaluation | None:
        return self.manifest.random_play

    @cached_property
    def diagnosis(self) -> Diagnosis:
        return doctor.diagnose(folders.of_run(self.path, self.manifest))

    @property
    def findings(self) -> list[Finding]:
        return self.diagnosis.findings

    @cached_property
    def policy(self) -> Policy:
        """The best policy by evaluation."""
        return load(self.path, network=self.network)

    @cached_property
    def metrics(self) -> dict[str, Array]:
        """One array for each metric, in step with `metrics["step"]`."""
        return record.read_metrics(self.path)

    def evaluate(self, episodes: int = 50, **options: Any) -> Score:
        options.setdefault("network", self.network)
        return evaluate(self.path, episodes, **options)

    def __fspath__(self) -> str:
        return str(self.path)

    def __repr__(self) -> str:
        score = summary.score(self.evaluation) if self.evaluation else "not evaluated"
        return f"<Run {self.path}: {self.algo}, {self.steps:,} steps, {score}>"

    def _repr_html_(self) -> str:
        from trimtab.views import report

        return report.framed(report.page([report.Shown.of(folders.of_run(self.path))]))

    def as_json(self) -> dict[str, Any]:
        manifest = self.manifest.model_dump(mode="json")
        keys = "algo", "seed", "status", "compiled", "device", "random_play", "notes", "settings"
        shown = {key: manifest[key] for key in keys}
        if self.resumed_from is not None:
            shown |= {"resumed_from": self.resumed_from, "exact": self.exact}
        shown["findings"] = self.diagnosis.as_json()["findings"]
        return {"run": self.run, **manifest["outcome"], **shown}
