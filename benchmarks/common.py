"""What the benchmarks share."""

import multiprocessing
import os
import platform
import subprocess
import sys
import tempfile
import time
from concurrent.futures import ProcessPoolExecutor
from importlib.metadata import version

import trimtab


def train(env, **options):
    """Train quietly in a folder that is gone afterwards."""
    with tempfile.TemporaryDirectory() as folder:
        run = trimtab.train(env, out=folder, quiet=True, **options)
        run.metrics  # noqa: B018  (read it while the folder exists)
    return run


def command(*words):
    return [sys.executable, "-m", "trimtab", *map(str, words)]


def timed(call, *args, **options):
    start = time.perf_counter()
    result = call(*args, **options)
    return time.perf_counter() - start, result


def run_command(words, **options):
    return subprocess.run(words, check=True, capture_output=True, text=True, **options)


def on_all_cores(function, cases):
    """For learning runs, whose results do not depend on time."""
    with ProcessPoolExecutor(mp_context=multiprocessing.get_context("spawn")) as pool:
        yield from pool.map(function, cases)


def table(header, rows):
    """Print a Markdown table, each row as soon as it is known."""
    print("| " + " | ".join(header) + " |\n" + "|---" * len(header) + "|")
    for row in rows:
        print("| " + " | ".join(map(str, row)) + " |", flush=True)


def print_machine():
    libraries = ", ".join(f"{name} {version(name)}" for name in ("jax", "gymnasium", "numpy"))
    print(
        f"{os.cpu_count()} cores, {platform.machine()},"
        f" Python {platform.python_version()}, {libraries}\n"
    )
