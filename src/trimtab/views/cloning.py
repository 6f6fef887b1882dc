"""Shows a cloning as it goes, and what came of it."""

import sys
import time
from pathlib import Path

from trimtab.runs.manifest import Data, Evaluation, Manifest
from trimtab.views import summary
from trimtab.views.progress import Display, print_table
from trimtab.views.summary import duration, number

LINE_SECONDS = 2.0
POOR_FIT = 0.05  # of held-out error


class Cloning(Data):
    """The demonstrations, and how well the clone fitted those that it had not seen."""

    episodes: int
    steps: int
    demonstrator: Evaluation | None  # if they have rewards
    held_out_loss: float | None = None
    # The mean over an action's entries: 1 for a wrong choice, or the error as a share of the range.
    held_out_error: float | None = None


class CloningDisplay(Display):
    def open(self, manifest: Manifest, about: Cloning | None, expert: str | None) -> None:
        sources = [_size(about)] if about else []
        sources += [f"the expert {expert}"] if expert else []
        self.note(
            f"Cloning {manifest.algo}'s policy for {manifest.env.label} from"
            f" {' and '.join(sources)} (seed {manifest.seed})"
        )
        for note in manifest.notes:
            if not note.startswith("Chose "):  # that reason is about RL
                self.note(note)

    def row(self, metrics: dict[str, float]) -> None:
        if time.monotonic() - self._shown_at > LINE_SECONDS:
            self._shown_at, held_out = time.monotonic(), metrics.get("held_out_loss")
            self.note(
                f"  update {metrics['updates']:,}  loss {number(metrics['cloning_loss'])}"
                + ("" if held_out is None else f"  held out {number(held_out)}")
            )

    def close(self, manifest: Manifest, path: Path, about: Cloning) -> None:
        if self._quiet:
            return
        outcome, lines = manifest.outcome, summary.closing(manifest, path, None)
        assert outcome is not None
        own = [("demos", summary.score(about.demonstrator))] if about.demonstrator else []
        if about.held_out_error is not None:
            own.append(("fit", f"{100 * about.held_out_error:.2g} % error on held-out actions"))
        played = f"{outcome.steps:,} steps of DAgger and " * bool(outcome.steps)
        own.append(("took", f"{played}{outcome.updates:,} updates in {duration(outcome.seconds)}"))
        own += [("advice", text) for text in _advice(outcome.evaluation, about)]
        at = [name for name, _ in lines].index("steps")
        self.note("")
        print_table([*lines[:at], *own, *lines[at + 1 :]], sys.stderr)


def _size(about: Cloning) -> str:
    return f"{about.steps:,} steps in {about.episodes:,} episode{'s' * (about.episodes != 1)}"


def _advice(score: Evaluation | None, about: Cloning) -> list[str]:
    if not (score and about.demonstrator and score.high < about.demonstrator.low):
        return []
    if (about.held_out_error or 0) > POOR_FIT:
        return [
            "The clone scores below its demonstrator, whose actions it cannot predict. Give more"
            " episodes, or --set history=4 if the demonstrator had a memory."
        ]
    return [
        "The clone fits the demonstrations but scores below them: it may stray where they never"
        " went. Try --expert for DAgger, or go on with RL."
    ]
