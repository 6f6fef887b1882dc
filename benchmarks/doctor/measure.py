"""The doctor's recall, false alarms and cures: python benchmarks/doctor/measure.py FOLDER

FOLDER keeps the runs, so that a second call only diagnoses them again. Thresholds were set on
`--tuning`; without it, the environments are the held-out ones. `--sb3` measures on logs of
Stable-Baselines3 instead.

A run's score is 0 for random play and 1 for the median of three runs with default settings.
"""

import argparse
import json
import sys
from collections import defaultdict
from functools import partial
from pathlib import Path
from typing import NamedTuple

import corpus
import faults
import numpy as np
import sb3_logs

import trimtab
from trimtab.runs import folder

sys.path.append(str(Path(__file__).parents[1]))
from common import on_all_cores, print_machine, table

HURT, UNHARMED = 0.6, 0.85


class Judged(NamedTuple):
    name: str
    codes: tuple[str, ...]  # that would be right
    score: float
    is_default: bool
    alarms: list

    @property
    def is_healthy(self):
        return self.is_default or self.score >= UNHARMED

    @property
    def is_faulty(self):
        return bool(self.codes) and not self.is_default and self.score <= HURT


def alarms(path):
    return [each for each in trimtab.doctor(path).findings if each.severity != "note"]


def last_return(path):
    """A run that diverged has none."""
    outcome = folder.read_manifest(path).outcome
    return outcome and outcome.last_evaluation.mean


def own_runs(root, group, name, seeds):
    cases = list(corpus.cases(group, seeds))
    cases += [
        corpus.Case(env, algo, 30_000, "", seed, tuple(codes))
        for env, algos, codes in faults.FAULTY_WORLDS[name]
        for algo in algos
        for seed in seeds
    ]
    paths = dict(zip(cases, on_all_cores(partial(corpus.trained, root), cases), strict=True))
    scales = {}
    for pair in dict.fromkeys(case[:2] for case in cases):
        plain = [path for case, path in paths.items() if case[:2] == pair and not case.settings]
        random = np.mean([folder.read_manifest(path).random_play.mean for path in plain])
        scales[pair] = random, np.median(list(map(last_return, plain))) - random

    def score(case, path):
        (random, gain), found = scales[case[:2]], last_return(path)
        is_in_the_world = case.codes and not case.settings  # then the defaults are no yardstick
        return 0.0 if found is None or is_in_the_world else (found - random) / gain

    judged = {
        case: Judged(
            f"{case.env} {case.algo} {case.settings} seed {case.seed}",
            case.codes,
            score(case, path),
            not case.settings and not case.codes,
            alarms(path),
        )
        for case, path in paths.items()
    }
    return judged, score


def cures(root, judged, score):
    """Whether the first fix wins back half of what was lost, on the same seed."""
    faulty = {case: run for case, run in judged.items() if run.is_faulty and case.settings}
    fixed = {case: with_fix(case, run) for case, run in faulty.items()}
    wanted = list(dict.fromkeys(filter(None, fixed.values())))
    paths = dict(zip(wanted, on_all_cores(partial(corpus.trained, root), wanted), strict=True))
    return {
        run.name: bool(fix) and score(fix, paths[fix]) - run.score >= (1 - run.score) / 2
        for (case, run), fix in zip(faulty.items(), fixed.values(), strict=True)
    }


def with_fix(case, run):
    fix = dict(run.alarms[0].fix.settings) if run.alarms else {}
    if not fix:
        return None
    steps, given = fix.pop("steps", case.steps), corpus.parsed(case.settings) | fix
    settings = " ".join(f"{k}={json.dumps(v, separators=(',', ':'))}" for k, v in given.items())
    return case._replace(settings=settings, steps=steps, codes=())


def sb3_runs(root):
    judged, scales = [], {}
    for number, env, algo, steps, settings, codes in sb3_logs.cases():
        path = sb3_logs.logged(root, number, env, algo, steps, settings)
        scores = json.loads((path / "scores.json").read_text())
        random, usual = scales.setdefault((env, algo), (scores["random"], scores["policy"]))
        score = 0 if scores["policy"] is None else (scores["policy"] - random) / (usual - random)
        name = f"{env} {algo} {settings}"
        judged.append(Judged(name, tuple(codes), score, not number, alarms(path)))
    return judged


def share(flags):
    flags = list(flags)
    return f"{sum(flags)} of {len(flags)} ({sum(flags) / len(flags):.0%})" if flags else ""


def is_named(run):
    return any(each.code in run.codes for each in run.alarms)


def show(judged, cured):
    faulty, healthy = [r for r in judged if r.is_faulty], [r for r in judged if r.is_healthy]
    by_code = defaultdict(list)
    for run in faulty:
        by_code[run.codes[0]].append(run)

    def row(name, runs, false):
        helped = share(cured[run.name] for run in runs if run.name in cured)
        return name, share(map(is_named, runs)), false, helped

    false = [each.code for run in healthy for each in run.alarms]
    codes = sorted({*by_code, *false})
    rows = [row(f"`{code}`", by_code[code], false.count(code)) for code in codes]
    rows.append(row("all", faulty, share(bool(run.alarms) for run in healthy)))
    table(["code", "recall", "false alarms", "cured by the first fix"], rows)
    defaults = share(bool(run.alarms) for run in healthy if run.is_default)
    print(f"\nFalse alarms under default settings alone: {defaults}.")
    between = [run for run in judged if not run.is_faulty and not run.is_healthy]
    print(f"Neither healthy nor faulty, with an alarm: {share(bool(r.alarms) for r in between)}.\n")
    for run in judged:
        missed, false = run.is_faulty and not is_named(run), run.is_healthy and run.alarms
        if missed or false or not cured.get(run.name, True):
            wrong = "missed" if missed else "false" if false else "not cured"
            told = [each.code for each in run.alarms]
            print(f"{wrong}: {run.name}, score {run.score:.2f}, {told}")


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder")
    for flag in ("--tuning", "--sb3", "--no-cures"):
        parser.add_argument(flag, action="store_true")
    given = parser.parse_args()
    print_machine()
    if given.sb3:
        return show(sb3_runs(given.folder), {})
    which = (
        (faults.TUNING, "tuning", [100]) if given.tuning else (faults.HELD_OUT, "held-out", [0, 1])
    )
    judged, score = own_runs(given.folder, *which)
    return show(list(judged.values()), {} if given.no_cures else cures(given.folder, judged, score))


if __name__ == "__main__":
    main()
