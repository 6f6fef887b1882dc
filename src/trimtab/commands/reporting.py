"""`report` and `watch`."""

import sys
import threading
import webbrowser
from os import PathLike
from pathlib import Path
from typing import Any

from trimtab.commands import outputs
from trimtab.diagnosis import folders, reading
from trimtab.errors import InputError, TrimtabError
from trimtab.runs import folder
from trimtab.runs.findings import Finding
from trimtab.runs.studies import Result
from trimtab.settings.resolve import whole_number
from trimtab.views import live
from trimtab.views import report as view
from trimtab.views.screens import Gif

MAX_RUNS = 32
GIF_BYTES, GIF_SECONDS = 2_500_000, 10


class Report(Result):
    report: str
    runs: list[str]
    findings: list[Finding]

    def __fspath__(self) -> str:
        return self.report

    def _repr_html_(self) -> str:
        return view.framed(Path(self.report).read_text("utf-8"))


def report(
    *runs: Any, out: str | PathLike[str] | None = None, gif: bool = True, env: Any = None
) -> Report:
    """Write one HTML file that needs no network. Several runs overlay.

    By default it is report.html: in the folder of a single run of trimtab's, and otherwise here.
    `gif` plays one episode of the first run, where its environment draws and may be built.
    """
    places = _places(runs)
    is_own = len(places) == 1 and folder.holds_run(places[0])
    file = outputs.path_of(out) if out else Path(places[0] if is_own else "", folder.REPORT)
    file = file / folder.REPORT if file.is_dir() else file
    if file.suffix.lower() not in (".html", ".htm"):
        raise InputError(f"--out takes a file name that ends in .html, not {file}.")
    outputs.check_replaceable(file, view.MARK, "an earlier report of runs")
    shown = [view.Shown.of(reading.read(place)) for place in places]
    motion = _motion(places[0], env) if gif and folder.holds_run(places[0]) else None
    outputs.write_page(file, view.page(shown, motion))
    findings = [finding for each in shown for finding in each.diagnosis.findings]
    return Report(report=str(file), runs=list(map(str, places)), findings=findings)


def _places(runs: tuple[Any, ...]) -> list[Path]:
    given = runs[0] if len(runs) == 1 and isinstance(runs[0], list | tuple) else runs
    places = list(dict.fromkeys(place for each in given for place in reading.places(each)))
    if not 1 <= len(places) <= MAX_RUNS:
        raise InputError(
            f"A report shows 1 to {MAX_RUNS} runs, not {len(places)}. `compare` sums up more."
        )
    return places


def _motion(path: Path, env: Any) -> bytes | str | None:
    """A GIF of one episode, or why there is none."""
    manifest = folders.manifest_of(path)
    if not manifest.can_draw:
        return None
    played = (manifest.outcome and manifest.outcome.evaluation) or manifest.random_play
    if env is None and manifest.env.single:
        return "the environment was given as an instance, and may be a real one"
    if played and played.mean_length * manifest.step_seconds[0] > GIF_SECONDS:
        return "an episode takes too long; `trimtab play` shows one"
    from trimtab.commands import evaluation

    try:
        _, policy, setup = evaluation.opened(path, "best", env, None, None)
        screen = Gif(GIF_BYTES)
        evaluation.show(policy, setup, evaluation.episode_seeds(None, 1, setup), screen)
    except TrimtabError as error:
        if env is not None:
            raise
        return str(error).rstrip(".")
    return screen.data()


def watch(
    *runs: Any, port: int | None = None, browser: bool = False, wait: bool = True
) -> live.Server:
    """Serve the report to this machine only, and keep it current as the runs train.

    It serves until interrupted. With `wait=False` it does so in the background, and the result's
    `close()` ends it.
    """
    _places(runs)
    number = whole_number(port or 0, "port", 0, 65_535)
    server = live.Server(lambda: _places(runs), number)
    print(f"Watching at {server.url}" + " (Ctrl-C stops)" * wait, file=sys.stderr, flush=True)
    if browser:
        threading.Thread(target=webbrowser.open, args=[server.url], daemon=True).start()
    if wait:
        with server:
            server.serve_forever()
    else:
        threading.Thread(target=server.serve_forever, daemon=True).start()
    return server
