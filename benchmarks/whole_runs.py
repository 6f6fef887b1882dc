"""Seconds for whole runs, short and ten times as long: whole_runs.py [WORKLOAD...]

Run it on an idle machine, from the repository's root, with stable-baselines3 installed. "CLI" is
a process from start to exit, and "Python" a call once the imports are made. The compile cache is
warm. trimtab also probes, evaluates, diagnoses and saves, which Stable-Baselines3 does not.
"""

import json
import sys
import tempfile
from importlib import import_module

import contenders
from common import command, print_machine, run_command, table, timed, train


def in_process(library, name, steps):
    """Run in a process of its own, which prints the seconds after its imports."""
    work = getattr(contenders, library)(name, "python")
    if library == "SB3":
        work.library()
        import_module("torch._dynamo")  # which its first optimiser would
        return timed(lambda: work.new_model().learn(steps))[0]
    for module in ("commands.training", "training.session"):
        import_module(f"trimtab.{module}")
    return timed(train, work.env, algo=work.algo, steps=steps, compiled=False, **work.settings)[0]


def both_ways(library, name, steps):
    whole, done = timed(run_command, [sys.executable, __file__, library, name, str(steps)])
    return whole, float(done.stdout.split()[-1])


def through_cli(work, steps):
    settings = work["settings"] | {"compiled": False}
    options = [word for k, v in settings.items() for word in ("--set", f"{k}={json.dumps(v)}")]
    with tempfile.TemporaryDirectory() as out:
        words = "train", work["env"], "--algo", work["algo"], "--steps", steps, "--out", out
        return timed(run_command, command(*words, *options))[0]


def rows(names):
    for name in names:
        work = contenders.WORKLOADS[name]
        through_cli(work, work["small"])
        for steps in (work["small"], 10 * work["small"]):
            ours = through_cli(work, steps), both_ways("Trimtab", name, steps)[1]
            theirs = both_ways("SB3", name, steps) if work["policy"] else (None, None)
            cells = [
                (f"{a:.2f}", f"{b / a:.2f}" if b else "") for a, b in zip(ours, theirs, strict=True)
            ]
            yield name, f"{steps:,}", *cells[0], *cells[1]


if __name__ == "__main__":
    if sys.argv[1:2] in (["Trimtab"], ["SB3"]):
        print("\n", in_process(*sys.argv[1:3], int(sys.argv[3])))
    else:
        print_machine()
        chosen = sys.argv[1:] or [k for k, work in contenders.WORKLOADS.items() if "small" in work]
        header = ["workload", "steps", "CLI, s", "times SB3", "Python, s", "times SB3"]
        table(header, rows(chosen))
