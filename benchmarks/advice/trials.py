"""Trains an arena's variants with `trimtab.compare`, and keeps a row of results for each run."""

import csv
import sys
import tempfile
from collections import defaultdict
from pathlib import Path

import numpy as np
from design import COMMON, DEFAULTS, HERE, seeds_by_variant

import trimtab
from trimtab.runs import folder, record

sys.path.append(str(HERE.parent))
import demonstrations

EVALUATIONS, TEST_EPISODES = 10, 50
NUMBERS = ("final", "during", "clip_fraction", "advantage_size")
COLUMNS = ("arena", "variant", "seed", *NUMBERS, "findings", "clip_by_update")


def read(file):
    """The rows of each arena and variant."""
    found = defaultdict(list)
    if file.exists():
        with file.open(newline="", encoding="utf-8") as text:
            for row in csv.DictReader(text):
                numbers = {name: float(row[name] or "nan") for name in ("seed", *NUMBERS)}
                found[row["arena"], row["variant"]].append(row | numbers)
    return found


def complete(arena, seeds, file, jobs):
    """Train whatever the file lacks of this arena's first `seeds` seeds."""
    held, lacking = read(file), defaultdict(list)
    for variant, count in seeds_by_variant(arena, seeds).items():
        if missing := range(len(held[arena.key, variant]), count):
            lacking[missing].append(variant)
    for missing, variants in lacking.items():
        print(f"{arena.key}: {len(missing)} seeds of {', '.join(variants)}", flush=True)
        with tempfile.TemporaryDirectory() as scratch:
            rows = _trained(arena, variants, missing, Path(scratch), jobs)
        is_new = not file.exists()
        with file.open("a", newline="", encoding="utf-8") as text:
            csv.writer(text, lineterminator="\n").writerows([COLUMNS] * is_new + rows)


def _trained(arena, variants, seeds, scratch, jobs):
    options = COMMON | arena.options
    options.setdefault("eval_every", options["steps"] // EVALUATIONS)
    if arena.teacher:
        options["demos"] = scratch / "demos"
        teacher = getattr(demonstrations, arena.teacher)
        controller = teacher(trimtab.make_env(arena.env), np.random.default_rng(0))
        trimtab.record(arena.env, 10, options["demos"], baseline=controller)
    compared = trimtab.compare(
        str(HERE / arena.env) if ".py:" in arena.env else arena.env,
        variants=variants * 2 if len(variants) == 1 else variants,  # it takes at least two
        seed=arena.first_seed + seeds.start,
        seeds=len(seeds),
        out=scratch / "study",
        jobs=jobs,
        quiet=True,
        **options,
    )
    rows = []
    for variant, result in zip(variants, compared.variants, strict=False):
        if result.failed:
            sys.exit(f"{arena.key}, {variant}: {next(iter(result.failed.values()))}")
        for run, seed in zip(result.runs, result.seeds, strict=True):
            rows.append([arena.key, variant, seed, *_measured(arena, variant, Path(run))])
    return rows


def _measured(arena, variant, run):
    metrics, objective = record.read_metrics(run), arena.options.get("objective")
    if arena.tested_on:
        last = trimtab.evaluate(
            run, TEST_EPISODES, which="last", env_args=arena.tested_on, baseline="none"
        ).evaluation
    else:
        last = folder.read_manifest(run).outcome.last_evaluation
    series = [f"info/{objective}" if objective else "eval_return", "clip_fraction", "advantage_std"]
    numbers = [last.info[objective] if objective else last.mean]
    numbers += [_mean_over_steps(metrics, name) for name in series]
    alarms = [each.code for each in trimtab.doctor(run).findings if each.severity != "note"]
    clipped = (
        metrics.get("clip_fraction", []) if (arena.group, variant) == ("ppo", DEFAULTS) else []
    )
    percents = " ".join(f"{100 * x:.1f}" for x in clipped)
    return [*("" if x is None else f"{x:.4g}" for x in numbers), " ".join(alarms), percents]


def _mean_over_steps(metrics, name):
    if name not in metrics:
        return None
    # Only a run that begins with a policy is evaluated at step 0, so that one is left out.
    known = np.isfinite(metrics[name]) & (metrics["step"] > 0)
    return np.average(metrics[name][known], weights=np.diff(metrics["step"][known], prepend=0))
