"""`train` over several seeds."""

import shlex
import sys
from collections import Counter
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from trimtab.commands import options, outputs
from trimtab.commands.results import Run
from trimtab.runs import folder
from trimtab.runs.findings import Finding
from trimtab.runs.manifest import Evaluation
from trimtab.runs.studies import Variant
from trimtab.studies import study, summaries
from trimtab.studies.venue import Venue
from trimtab.training.request import Request
from trimtab.views import pages
from trimtab.views.progress import print_table
from trimtab.views.studies import StudyDisplay
from trimtab.views.summary import score_lines


@dataclass(repr=False)
class Seeds:
    """Independent runs. `iqm` is their scores' interquartile mean, within `low` to `high`."""

    path: Path
    runs: list[Run]
    best: Variant  # of the policies that the runs hand over
    last: Variant

    @property
    def scores(self) -> list[float]:
        return self.best.scores

    @property
    def iqm(self) -> float | None:
        return self.best.iqm

    @property
    def low(self) -> float | None:
        return self.best.low

    @property
    def high(self) -> float | None:
        return self.best.high

    @property
    def failed(self) -> dict[str, str]:
        return self.best.failed

    @property
    def evaluation(self) -> Evaluation:
        """The plain mean of the scores, with its interval over seeds."""
        return Evaluation.over_runs([run.evaluation for run in self.runs if run.evaluation])

    @property
    def findings(self) -> list[Finding]:
        return [finding for run in self.runs for finding in run.findings]

    def __fspath__(self) -> str:
        return str(self.path)

    def __repr__(self) -> str:
        return f"<Seeds {self.path}: {len(self.runs)} runs, interquartile mean {self.iqm:.4g}>"

    def as_json(self) -> dict[str, Any]:
        return self.best.model_dump(exclude={"name"}) | {
            "run": str(self.path),
            "compiled": self.runs[0].compiled,
            "updates": max(run.updates for run in self.runs),
            "seconds": sum(run.seconds for run in self.runs),
            "evaluation": self.evaluation.model_dump(),
            "findings": [finding.model_dump(mode="json") for finding in self.findings],
            "last_iqm": self.last.iqm,
            "runs": [run.as_json() for run in self.runs],
        }


def train_seeds(request: Request, count: Any, venue: Venue, quiet: bool) -> Seeds:
    seeds, request = options.seeds_from(request.seed, count), study.one_of_many(request)
    display, amounts = StudyDisplay(quiet), {"seeds": len(seeds)}
    with study.opened(
        "seeds", [request], study.defining(request), amounts, len(seeds), venue, display
    ) as opened:
        display.begin(opened.plans[0].manifest, f"{len(seeds)} seeds", opened.executor.slots)
        results = opened.train({"": request}, seeds)[""]
        summaries.require_a_result([results])
        algo = opened.plans[0].manifest.algo
        best, last = (summaries.variant(algo, results, which) for which in ("best", "last"))
        runs = [
            Run.of(path, folder.read_manifest(path), network=request.network)
            for path in map(Path, best.runs)
        ]
        outputs.write_page(opened.path / folder.REPORT, pages.seeds(request.env.label, best))
        opened.finish(best.model_dump())
    display.seeds(best, last, opened.path, opened.path / folder.REPORT)
    result = Seeds(opened.path, runs, best, last)
    if not quiet:
        print_table([*score_lines(result.evaluation)[1:], ("doctor", _alarms(result))], sys.stderr)
    return result


def _alarms(seeds: Seeds) -> str:
    counts = Counter(each.code for each in seeds.findings if each.severity != "note")
    told = ", ".join(f"{code} in {n} of {len(seeds.runs)} runs" for code, n in counts.most_common())
    return f"{told}: trimtab doctor {shlex.quote(str(seeds.path))}" if told else "no fault found"
