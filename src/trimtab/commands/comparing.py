"""`compare`."""

import re
from collections.abc import Mapping, Sequence
from os import PathLike
from pathlib import Path
from typing import Any, Literal

from trimtab.commands import options, outputs
from trimtab.commands.shared import Shared
from trimtab.errors import InputError
from trimtab.runs import folder, snapshots
from trimtab.runs.studies import Comparison
from trimtab.settings import spelling
from trimtab.studies import study, summaries
from trimtab.views import pages
from trimtab.views.studies import StudyDisplay

_DRAWN = "randomize."


def compare(
    *targets: Any,
    variants: Sequence[str | Mapping[str, Any]] = (),
    seeds: int = 5,
    which: Literal["last", "best"] = "last",
    **settings: Any,
) -> Comparison:
    """Say which variant is better, and how surely.

    `compare(ENV, variants=["algo=ppo", "algo=sac gamma=0.98"])` trains each over `seeds`, and
    takes the options of `train` for all of them. `compare(RUN, RUN, ...)` compares finished runs
    or folders of them. `which` names the policy that is scored: by default the last one, so that
    picking the best hides no collapse.
    """
    snapshots.check_which(which)
    shared = Shared.taken_from(settings)
    display, venue = StudyDisplay(shared.quiet), shared.venue()
    if not variants:
        for_training = settings or shared.env_args or shared.config
        result = _compare_existing(targets, which, venue.out, for_training)
        display.comparison(result)
        return result
    if len(targets) != 1 or isinstance(variants, str) or len(variants) < 2:
        raise InputError(
            'Give one ENV and at least two variants. "defaults" is one with no change.'
        )

    given = options.merged(shared.config, settings)
    base = shared.request(targets[0], given)
    changes = [_parse_variant(variant) for variant in variants]
    names = _distinct(
        [
            " ".join(f"{k}={v}".replace(" ", "") for k, v in each.items()) or "defaults"
            for each in changes
        ]
    )
    groups = {}
    for number, (name, change) in enumerate(zip(names, changes, strict=True), 1):
        args = base.env.args | {
            k.removeprefix("env."): v for k, v in change.items() if k.startswith("env.")
        }
        args |= options.randomized(
            {k.removeprefix(_DRAWN): v for k, v in change.items() if k.startswith(_DRAWN)}
        )
        own = {k: v for k, v in change.items() if not k.startswith(("env.", _DRAWN))}
        own = spelling.canonical(own)
        # A study's variants come back from its folder, so they may drop code but not name any.
        for option in (k for k in ("potential", "init", "demos") if own.get(k) is not None):
            raise InputError(
                f"A variant cannot name a file. To see what --{option} changes, give it to the"
                f" whole comparison, with --variant defaults --variant {option}=none."
            )
        spelling.refuse_options({k: v for k, v in own.items() if v is not None})
        if "seed" in own:
            raise InputError("A variant cannot set the seed: all variants train the same seeds.")
        request = options.request(
            base.env,
            given | {"env_args": None, "randomize": None} | own,
            args,
            base.eval_env,
            base.network,
        )
        groups[f"{number}-{re.sub(r'[^A-Za-z0-9.=]+', '-', name)[:60]}".rstrip("-.")] = (
            study.only_compared(request)
        )

    numbers, fixed = (
        options.seeds_from(base.seed, seeds),
        study.defining(base) | {"variants": changes},
    )
    amounts, total = {"seeds": len(numbers), "which": which}, len(numbers) * len(groups)
    with study.opened(
        "compare", list(groups.values()), fixed, amounts, total, venue, display, base
    ) as opened:
        display.begin(
            opened.plans[0].manifest,
            f"{len(groups)} variants, {len(numbers)} seeds each",
            opened.executor.slots,
            False,
        )
        results = opened.train(groups, numbers)
        summaries.require_a_result(results.values())
        found = [
            summaries.variant(*each, which) for each in zip(names, results.values(), strict=True)
        ]
        result = summaries.comparison(found, which)
        result.study, result.report = str(opened.path), str(opened.path / folder.REPORT)
        outputs.write_page(opened.path / folder.REPORT, pages.comparison(base.env.label, result))
        opened.finish(result.as_json())
    display.comparison(result)
    return result


def _parse_variant(variant: str | Mapping[str, Any]) -> dict[str, Any]:
    if isinstance(variant, Mapping):
        return dict(spelling.plain(dict(variant)))
    if not isinstance(variant, str):
        raise InputError(f'A variant is text such as "gamma=0.9", or a dict, not {variant!r:.80}.')
    pairs = [] if variant.strip() in ("default", "defaults") else spelling.split_pairs(variant)
    return spelling.parse_pairs(pairs, "--variant")


def _distinct(names: list[str]) -> list[str]:
    return [
        f"{name} ({names[:i].count(name) + 1})" if name in names[:i] else name
        for i, name in enumerate(names)
    ]


def _compare_existing(
    targets: Sequence[Any], which: str, out: Path | None, training_options: Any
) -> Comparison:
    given = targets[0] if len(targets) == 1 and isinstance(targets[0], list | tuple) else targets
    missing = [
        t for t in given if not (isinstance(t, str | PathLike) and Path(t).expanduser().is_dir())
    ]
    if missing or not given or training_options:
        problem = f"{missing[0]} is not a folder. " if missing else ""
        raise InputError(
            f"{problem}Give the folders of runs alone, or an ENV with two or more --variant."
        )
    result = summaries.comparison(
        summaries.existing([Path(t).expanduser() for t in given], which), which
    )
    if out:
        report = out if out.suffix == ".html" else out / "comparison.html"
        label = folder.read_manifest(Path(result.variants[0].runs[0])).env.label
        outputs.check_replaceable(report, pages.MARK, "an earlier comparison")
        outputs.write_page(report, pages.comparison(label, result))
        result.report = str(report)
    return result
