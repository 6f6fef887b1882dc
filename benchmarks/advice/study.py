"""Measures the advice of lines.toml, on against off: python benchmarks/advice/study.py

It trains only the runs that results.csv lacks, and then writes the tables and the pictures of
docs/advice.md. Delete that file, or some arena's rows, to train them again. No figure depends on
time. The pictures need matplotlib.
"""

import argparse

import page
import pictures
import trials
from design import ARENAS, RESULTS

if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seeds", type=int, default=10, help="the least for each variant")
    parser.add_argument("--jobs", type=int, help="processes; by default one for each core")
    given = parser.parse_args()
    for arena in ARENAS.values():
        trials.complete(arena, given.seeds, RESULTS, given.jobs)
    results = trials.read(RESULTS)
    page.PATH.write_text(page.filled(results), "utf-8")
    pictures.draw(results, page.PATH.parent / "pictures")
