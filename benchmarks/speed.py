"""Steps per second beside other libraries, on the same work. Run it on an idle machine.

    speed.py [--peers PYTHON] [--rounds N] [WORKLOAD...]

PYTHON has torch, stable-baselines3, sbx-rl, rejax, gymnax==0.0.9 and rltools, which needs
OpenBLAS's headers. Without it, only trimtab is timed. The workloads that name a `policy` run from
the repository's root, and need stable-baselines3 beside trimtab.
"""

import argparse
import statistics
import sys
from pathlib import Path

import contenders
import limits
from common import print_machine, run_command, table

PEERS = {"compiled": ["RLtools", "Rejax"], "python": ["RLtools", "SB3", "SBX"]}
COLUMNS = ["Trimtab", "RLtools", "Rejax", "SB3", "SBX"]


def rate(python, *case):
    return float(run_command([python, Path(contenders.__file__), *case]).stdout.split()[-1])


def row(args, name, mode):
    work = contenders.WORKLOADS[name]
    peers = dict.fromkeys(PEERS[mode] if args.peers else (), args.peers)
    if "policy" in work:
        peers = {"SB3": sys.executable} if work["policy"] else {}
    if name == "dqn":
        peers.pop("RLtools", None)
    pythons = {"Trimtab": sys.executable} | peers
    rounds = [
        {k: rate(python, k, name, mode) for k, python in pythons.items()}
        for _ in range(args.rounds)
    ]
    rates = {k: statistics.median(each[k] for each in rounds) for k in pythons}
    ours, *theirs = rates.values()
    shown = [f"{float(f'{rates[k]:.3g}'):,.0f}" if k in rates else "" for k in COLUMNS]
    ratio = f"{ours / max(theirs):.2f}" if theirs else ""
    return name, mode, *shown, ratio, f"{ours / limits.fastest_rate(work, mode == 'compiled'):.0%}"


def rows(args):
    for mode in PEERS:
        for name in args.workloads:
            if mode == "python" or "policy" not in contenders.WORKLOADS[name]:
                yield row(args, name, mode)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("workloads", nargs="*", default=list(contenders.WORKLOADS))
    parser.add_argument("--peers")
    parser.add_argument("--rounds", type=int, default=3)
    print_machine()
    print(f"Peak arithmetic: {limits.peak_flops() / 1e9:.0f} GFLOP/s\n")
    table(
        [
            "workload",
            "environment",
            "trimtab",
            *COLUMNS[1:],
            "ratio to the fastest",
            "of the limit",
        ],
        rows(parser.parse_args()),
    )
