"""The study behind docs/advice.md. Its modules are scripts, so each test has a process."""

import subprocess
import sys

from support import ROOT


def in_the_study(code):
    start = f"import sys; sys.path.insert(0, {str(ROOT / 'benchmarks/advice')!r})\n"
    subprocess.run([sys.executable, "-c", start + code], check=True)


def test_the_page_shows_the_results_and_they_are_complete():
    in_the_study("""
import design, page, trials
results, text = trials.read(design.RESULTS), page.PATH.read_text("utf-8")
assert page.filled(results) == text
assert all(f"<!-- table: {each.table} -->" in text for each in design.CONTRASTS)
for arena in design.ARENAS.values():
    for variant, seeds in design.seeds_by_variant(arena, 10).items():
        assert len({row["seed"] for row in results[arena.key, variant]}) >= seeds
""")


def test_the_study_goes_on_from_the_results_that_it_has():
    in_the_study("""
import design, pathlib, trials
arena, file = design.ARENAS["table/Maze"], pathlib.Path("results.csv")
arena.options["steps"] = 2000
trials.complete(arena, 1, file, 1)
first = file.read_text()
trials.complete(arena, 2, file, 1)
assert file.read_text().startswith(first)
assert [[row["seed"] for row in rows] for rows in trials.read(file).values()] == [[0, 1]] * 3
""")
