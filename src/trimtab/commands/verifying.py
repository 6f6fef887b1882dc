"""`doctor --verify`: trains each fix beside the run's own settings."""

import hashlib
import warnings
from pathlib import Path
from typing import Any

import numpy as np
import scipy

from trimtab.commands import options
from trimtab.commands.comparing import compare
from trimtab.diagnosis import folders
from trimtab.errors import InputError
from trimtab.runs import trust
from trimtab.runs.findings import Diagnosis, Remedy, Verification
from trimtab.runs.manifest import Manifest
from trimtab.runs.studies import Variant
from trimtab.settings.resolve import whole_number
from trimtab.studies import statistics
from trimtab.views.findings import flags
from trimtab.views.studies import StudyDisplay

SEEDS = 5
Fixes = list[tuple[list[str], dict[str, Any]]]


def verified(diagnosis: Diagnosis, seeds: int | None, *how: Any) -> Verification | None:
    """Without a given number of seeds, a gain that is likely but not clear gets a second look."""
    if seeds is not None:
        count = whole_number(seeds, "seeds", statistics.FEWEST_SEEDS, options.MAX_SEEDS)
        return _on_seeds(diagnosis, count, *how)
    found = _on_seeds(diagnosis, SEEDS, *how)
    if (
        found
        and not found.command
        and any(fix.gain > (fix.high - fix.low) / 4 for fix in found.fixes)
    ):
        return _on_seeds(diagnosis, 2 * SEEDS, *how)
    return found


def _on_seeds(
    diagnosis: Diagnosis, count: int, again: tuple[Any, ...], out: Any, jobs: Any, quiet: bool
) -> Verification | None:
    path, fixes, display = Path(diagnosis.run), _fixes(diagnosis), StudyDisplay(quiet)
    if not fixes:
        display.note("No finding proposes a setting, so there is nothing to verify.")
        return None
    manifest = folders.manifest_of(path)
    objects = trust.objects_of(manifest, manifest.policy["custom"], *again)
    own = manifest.settings | {"steps": manifest.steps}
    variants = [{name: own[name] for _, fix in fixes for name in fix}, *(fix for _, fix in fixes)]
    digest = hashlib.sha256(repr((variants, manifest.steps)).encode()).hexdigest()[:6]
    # The run's own seed was picked for having gone wrong, and would flatter any fix.
    new_seeds = options.seeds_from(manifest.seed + 1, count)
    comparison = compare(
        objects.env,
        variants=variants,
        seeds=count,
        seed=new_seeds[0],
        config=path,
        out=out or path / f"verify-{digest}",
        env_args={name: objects.env.args[name] for name in manifest.env.unsaved_args},
        potential=objects.potential,
        eval_episodes=manifest.settings["eval_episodes"] or "auto",
        eval_env=objects.eval_env,
        network=objects.network,
        jobs=jobs,
        quiet=quiet,
    )
    before, *after = (_scores(variant, manifest) for variant in comparison.variants)
    remedies = [
        _remedy(*fix, before, scores, len(fixes)) for fix, scores in zip(fixes, after, strict=True)
    ]
    best = max((each for each in remedies if each.helped), key=lambda x: x.score, default=None)
    return Verification(
        seeds=new_seeds,
        scores=before,
        score=float(np.mean(before)),
        fixes=remedies,
        command=_command(diagnosis, best.settings) if best else None,
        study=str(comparison.study),
    )


def _fixes(diagnosis: Diagnosis) -> Fixes:
    """Each cause's settings, and all of them together, where the earlier cause wins."""
    codes: dict[str, tuple[list[str], dict[str, Any]]] = {}
    causes = [each for each in diagnosis.findings if each.fix.settings and each.cause is None]
    joint = {name: x for each in reversed(causes) for name, x in each.fix.settings.items()}
    for each in causes:
        codes.setdefault(_key(each.fix.settings), ([], each.fix.settings))[0].append(each.code)
    if joint:
        codes.setdefault(_key(joint), ([each.code for each in causes], joint))
    return list(codes.values())


def _key(settings: dict[str, Any]) -> str:
    return repr(sorted(settings.items()))


def _scores(variant: Variant, manifest: Manifest) -> list[float]:
    """A run that failed has learned nothing, and counts as random play."""
    nothing = [manifest.random_play.mean] if manifest.random_play else []
    scores = variant.scores + nothing * len(variant.failed)
    if len(scores) < 2:
        raise InputError(f"The runs with {variant.name} failed: {min(variant.failed.values())}")
    return scores


def _remedy(
    codes: list[str], settings: dict[str, Any], before: list[float], after: list[float], tried: int
) -> Remedy:
    difference = statistics.differences([before, after])[0]
    gain, p_value = float(np.mean(after) - np.mean(before)), min(1, tried * difference.p_value)
    margin = _margin(before, after)
    return Remedy(
        codes=codes,
        settings=settings,
        scores=after,
        score=float(np.mean(after)),
        gain=gain,
        low=gain - margin,
        high=gain + margin,
        p_value=p_value,
        helped=difference.better == 1 and gain > 0 and p_value < statistics.LEVEL,
    )


def _margin(before: list[float], after: list[float]) -> float:
    """Of Welch's 95 % interval."""
    with warnings.catch_warnings(action="ignore"):  # all seeds may well score the same
        low, high = scipy.stats.ttest_ind(after, before, equal_var=False).confidence_interval()
    return float(np.nan_to_num(high - low)) / 2


def _command(diagnosis: Diagnosis, settings: dict[str, Any]) -> str:
    if diagnosis.command:
        return f"{diagnosis.command} {flags(settings)}"
    given = ", ".join(f"{name}={value!r}" for name, value in settings.items())
    return f"trimtab.train(env, config={diagnosis.run!r}, {given})"
