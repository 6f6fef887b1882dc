"""From finished runs to scores, curves and a verdict."""

from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np

from trimtab.errors import InputError, RunError
from trimtab.runs import folder, record
from trimtab.runs.manifest import Manifest
from trimtab.runs.studies import Comparison, Curve, Pair, Variant
from trimtab.studies import statistics, study
from trimtab.studies.tasks import Failure
from trimtab.training.setups import saved_settings

CURVE_POINTS = 60


def score_of(manifest: Manifest, which: str) -> float | None:
    outcome = manifest.outcome
    evaluation = outcome and (outcome.evaluation if which == "best" else outcome.last_evaluation)
    return evaluation.mean if evaluation else None


def variant(name: str, runs: Mapping[Path, Failure | None], which: str) -> Variant:
    failed = {str(path): failure.message for path, failure in runs.items() if failure}
    paths = [path for path, failure in runs.items() if not failure]
    manifests = [folder.read_manifest(path) for path in paths]
    scores = [score for manifest in manifests if (score := score_of(manifest, which)) is not None]
    low, high = statistics.interval(scores) if len(scores) > 1 else (None, None)
    return Variant(
        name=name,
        algo=manifests[0].algo if manifests else None,
        steps=max((m.outcome.steps for m in manifests if m.outcome), default=0),
        runs=list(map(str, paths)),
        seeds=[manifest.seed for manifest in manifests],
        scores=scores,
        iqm=float(statistics.iqm(scores)) if scores else None,
        low=low,
        high=high,
        failed=failed,
        curve=_curve(paths),
    )


def require_a_result(results: Iterable[Mapping[Path, Failure | None]]) -> None:
    failures = [failure for runs in results for failure in runs.values()]
    if failures[0] and all(failures):
        raise RunError(
            f"Every run failed. The first: {failures[0].message}", failures[0].user_traceback
        )


def _curve(paths: Sequence[Path]) -> Curve:
    """The return in training: its interquartile mean over seeds, between their quartiles."""
    series = []
    for metrics in map(record.read_metrics, paths):
        known = np.isfinite(metrics.get("episode_return", metrics["step"] * np.nan))
        series += (
            [(metrics["step"][known], metrics["episode_return"][known])] if known.any() else []
        )
    if not series:
        return Curve()
    edges = np.linspace(max(s[0] for s, _ in series), min(s[-1] for s, _ in series), CURVE_POINTS)
    width = max(edges[1] - edges[0], 1)
    # Each point averages the rows around it, so that thinning a long run does not add noise.
    offsets = np.linspace(-width / 2, width / 2, 9)
    values = np.array([np.interp(edges[:, None] + offsets, *each).mean(axis=1) for each in series])
    low, high = np.percentile(values, [25, 75], axis=0).tolist()
    return Curve(steps=edges.tolist(), middle=statistics.iqm(values).tolist(), low=low, high=high)


def comparison(variants: list[Variant], which: str) -> Comparison:
    scored = [each for each in variants if each.scores]
    found = statistics.differences([each.scores for each in scored])
    pairs = [
        Pair(
            better=scored[d.better].name,
            worse=scored[d.worse].name,
            probability=d.probability,
            p_value=d.p_value,
            clear=d.is_clear,
        )
        for d in found
    ]
    leader = [pair for pair in pairs if pair.better == pairs[0].better]
    # Scores leave out the runs that failed, which would flatter a variant that often does.
    reliable = bool(pairs) and not next(v for v in scored if v.name == pairs[0].better).failed
    winner = pairs[0].better if reliable and all(pair.clear for pair in leader) else None
    return Comparison(
        variants=variants,
        pairs=pairs,
        which=which,
        winner=winner,
        verdict=_verdict(variants, pairs, winner),
    )


def _verdict(variants: list[Variant], pairs: list[Pair], winner: str | None) -> str:
    clear = [pair for pair in pairs if pair.clear]
    if winner and len(pairs) == 1:
        pair = pairs[0]
        chance = f"it wins {pair.probability:.0%} of the pairings of their seeds"
        verdict = f"{winner} is better than {pair.worse}: {chance} (p = {pair.p_value:.1g})"
    elif winner:
        verdict = f"{winner} is better than each of the others"
    elif clear:
        beats = "; ".join(f"{pair.better} scores above {pair.worse}" for pair in clear[:6])
        verdict = f"no single winner, but {beats}"
    else:
        verdict = "no clear difference"
        if min(len(each.scores) for each in variants) < statistics.FEWEST_SEEDS:
            verdict += f": that takes at least {statistics.FEWEST_SEEDS} scored seeds of each"
    for each in variants:
        if each.failed:
            total = len(each.failed) + len(each.runs)
            verdict += f"; {len(each.failed)} of {total} runs of {each.name} failed"
    return verdict


def _of_study(path: Path) -> dict[str, dict[Path, Failure | None]]:
    """A finished study's variants under their own names, with the runs that failed."""
    result = study.read(path).result
    if result is None:
        raise InputError(f"{path} is not finished. Go on with: {folder.resume_command(path)}")
    found = result.get("confirmation", result).get("variants", [result])
    # The folder may have been moved, so only each run's place within it counts.
    depth = 3 if "confirmation" in result else 2 if "variants" in result else 1
    return {
        each["name"]: {
            path.joinpath(*Path(run).parts[-depth:]): Failure(each["failed"][run])
            if run in each["failed"]
            else None
            for run in (*each["runs"], *each["failed"])
        }
        for each in found
    }


def existing(paths: Sequence[Path], which: str) -> list[Variant]:
    """A folder of runs is a variant. Runs that are named one by one group by their settings."""
    groups = _by_settings([path for path in paths if folder.holds_run(path)])
    for path in (path for path in paths if not folder.holds_run(path)):
        inside = sorted(file.parent for file in path.glob(f"*/{folder.MANIFEST}"))
        kinds = _of_study(path) if (path / folder.STUDY).exists() else _by_settings(inside)
        if not kinds:
            raise InputError(f"{path} is not a run, and holds none.")
        for name, runs in kinds.items():
            groups[
                str(path) if len(kinds) == 1 else f"{path}: {name}" if len(paths) > 1 else name
            ] = runs
    sound = [path for runs in groups.values() for path, failure in runs.items() if not failure]
    manifests = {path: folder.read_manifest(path) for path in sound}
    labels = sorted({(m.eval_env or m.env).label for m in manifests.values()})
    if len(labels) > 1:
        raise InputError(f"Scores on different environments do not compare: {', '.join(labels)}.")
    for path, manifest in manifests.items():
        if score_of(manifest, which) is None:
            raise InputError(
                f"{path} has no score yet. Finish it with: {folder.resume_command(path)}"
            )
    if len(groups) < 2:
        raise InputError("These runs differ only in their seeds, so there is nothing to compare.")
    return [variant(name, runs, which) for name, runs in groups.items()]


def _defining(m: Manifest) -> dict[str, Any]:
    """All but the seed that decides a run's weights. An older run lacks the newer settings."""
    config = {"algo": m.algo, "steps": m.steps, "env": m.env.label, "env_args": m.env.args}
    config |= {"network": m.policy["custom"], "eval_env": m.eval_env and m.eval_env.label}
    config |= {"randomize": m.env.ranges, "potential": m.env.potential and m.env.potential.label}
    config |= m.model_dump(include={"features", "init", "demos"})
    return config | saved_settings(m).model_dump(mode="json")


def _by_settings(paths: Sequence[Path]) -> dict[str, dict[Path, Failure | None]]:
    """Runs by a name made of the settings in which they differ."""
    manifests = list(map(folder.read_manifest, paths))
    configs = list(map(_defining, manifests))
    first = {config["algo"]: config for config in reversed(configs)}
    varied = {(c["algo"], key) for c in configs for key in c if c[key] != first[c["algo"]][key]}
    groups: dict[str, dict[int, Path]] = {}
    for path, manifest, config in zip(paths, manifests, configs, strict=True):
        keys = ["algo"] * (len(first) > 1)
        keys += [key for key in config if (config["algo"], key) in varied]
        name = " ".join(f"{key}={config[key]}".replace(" ", "") for key in keys or ["algo"])
        # The same seed twice is the same run, and would count as more evidence than it is.
        twin = groups.setdefault(name, {}).setdefault(manifest.seed, path)
        if score_of(folder.read_manifest(twin), "last") != score_of(manifest, "last"):
            raise InputError(
                f"{twin} and {path} have the same settings and seed but other scores, so their code"
                " differs. Put the runs of each version in a folder, and compare the folders."
            )
    return {name: dict.fromkeys(runs.values()) for name, runs in groups.items()}
