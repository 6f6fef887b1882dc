"""`train` over seeds, `compare` and `tune`."""

import re
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from math import inf, prod
from os import PathLike
from pathlib import Path
from typing import Any, Literal

import yaml

from trimtab.commands import options
from trimtab.commands.results import Run
from trimtab.errors import InputError, RunError, import_extra
from trimtab.runs import files, folder, trust
from trimtab.runs.manifest import Evaluation
from trimtab.runs.studies import Best, Comparison, Tuning, Variant
from trimtab.settings import resolve, spelling
from trimtab.studies import spaces, study, summaries
from trimtab.studies.search import Search
from trimtab.studies.venue import Venue
from trimtab.training.plan import Request
from trimtab.views import pages
from trimtab.views.studies import StudyDisplay

REPORT = "report.html"
BEST_CONFIG = "best.yaml"
FRESH_SEEDS = 1000  # how far from the search's seeds the confirming ones begin
MAX_TRIALS = 100_000
Place = str | PathLike[str]


@dataclass(repr=False)
class Seeds:
    """Independent runs. `iqm` is their scores' interquartile mean, within `low` to `high`."""

    path: Path
    runs: list[Run]
    best: Variant  # of the policies that the runs hand over
    last: Variant

    @property
    def scores(self) -> list[float]:
        return self.best.scores

    @property
    def iqm(self) -> float | None:
        return self.best.iqm

    @property
    def low(self) -> float | None:
        return self.best.low

    @property
    def high(self) -> float | None:
        return self.best.high

    @property
    def failed(self) -> dict[str, str]:
        return self.best.failed

    @property
    def evaluation(self) -> Evaluation:
        """The plain mean of the scores, with its interval over seeds."""
        each = [run.evaluation for run in self.runs if run.evaluation]
        over_seeds = Evaluation.of(
            self.scores, [e.mean_length for e in each], [e.info for e in each]
        )
        return over_seeds.model_copy(update={"episodes": sum(e.episodes for e in each)})

    def __fspath__(self) -> str:
        return str(self.path)

    def __repr__(self) -> str:
        return f"<Seeds {self.path}: {len(self.runs)} runs, interquartile mean {self.iqm:.4g}>"

    def as_json(self) -> dict[str, Any]:
        return self.best.model_dump(exclude={"name"}) | {
            "run": str(self.path),
            "compiled": self.runs[0].compiled,
            "updates": max(run.updates for run in self.runs),
            "seconds": sum(run.seconds for run in self.runs),
            "evaluation": self.evaluation.model_dump(),
            "findings": [finding for run in self.runs for finding in run.findings],
            "last_iqm": self.last.iqm,
            "runs": [run.as_json() for run in self.runs],
        }


def _in_a_study(request: Request) -> Request:
    """The runs themselves fill the cores, so none starts workers unless asked to."""
    return replace(request, workers=request.workers or 1)


def _defining(request: Request) -> dict[str, Any]:
    return {"settings": dict(sorted(request.given.items()))}


def train_seeds(request: Request, count: Any, venue: Venue, quiet: bool) -> Seeds:
    seeds, request = options.seeds_from(request.seed, count), _in_a_study(request)
    display, amounts = StudyDisplay(quiet), {"seeds": len(seeds)}
    with study.opened(
        "seeds", [request], _defining(request), amounts, len(seeds), venue, display
    ) as opened:
        display.begin(opened.plans[0].manifest, f"{len(seeds)} seeds", opened.executor.slots)
        results = opened.train({"": request}, seeds)[""]
        summaries.require_a_result([results])
        algo = opened.plans[0].manifest.algo
        best, last = (summaries.variant(algo, results, which) for which in ("best", "last"))
        runs = [
            Run.of(path, folder.read_manifest(path), network=request.network)
            for path in map(Path, best.runs)
        ]
        pages.write(opened.path / REPORT, pages.seeds(request.env.label, best))
        opened.finish(best.model_dump())
    display.seeds(best, last, opened.path, opened.path / REPORT)
    return Seeds(opened.path, runs, best, last)


def compare(
    *targets: Any,
    variants: Sequence[str | Mapping[str, Any]] = (),
    seeds: int = 5,
    which: Literal["last", "best"] = "last",
    out: Place | None = None,
    env_args: dict[str, Any] | None = None,
    eval_env: Any = None,
    config: Place | None = None,
    jobs: int | None = None,
    ray: str | None = None,
    send: Sequence[Place] = (),
    network: Callable[..., Any] | None = None,
    quiet: bool = False,
    **settings: Any,
) -> Comparison:
    """Say which variant is better, and how surely.

    `compare(ENV, variants=["algo=ppo", "algo=sac gamma=0.98"])` trains each over `seeds`, and
    takes the options of `train` for all of them. `compare(RUN, RUN, ...)` compares finished runs
    or folders of them. `which` names the policy that is scored: by default the last one, so that
    picking the best hides no collapse.
    """
    if which not in ("best", "last"):
        raise InputError(f"which must be 'best' or 'last', not {which!r}.")
    display, venue = StudyDisplay(quiet), options.venue(out, jobs, ray, send, None)
    if not variants:
        result = _compare_existing(targets, which, venue.out, settings or env_args or config)
        display.comparison(result)
        return result
    if len(targets) != 1 or isinstance(variants, str) or len(variants) < 2:
        raise InputError(
            'Give one ENV and at least two variants. "defaults" is one with no change.'
        )

    given = options.merged(config, settings)
    base = options.request(targets[0], given, env_args, eval_env, network)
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
        own = spelling.canonical({k: v for k, v in change.items() if not k.startswith("env.")})
        if "seed" in own:
            raise InputError("A variant cannot set the seed: all variants train the same seeds.")
        request = options.request(
            base.env, given | own | {"env_args": None}, args, base.eval_env, network
        )
        groups[f"{number}-{re.sub(r'[^A-Za-z0-9.=]+', '-', name)[:60]}".rstrip("-.")] = _in_a_study(
            request
        )

    numbers, fixed = options.seeds_from(base.seed, seeds), _defining(base) | {"variants": changes}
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
        result.study, result.report = str(opened.path), str(opened.path / REPORT)
        pages.write(opened.path / REPORT, pages.comparison(base.env.label, result))
        opened.finish(result.as_json())
    display.comparison(result)
    return result


def _parse_variant(variant: str | Mapping[str, Any]) -> dict[str, Any]:
    if isinstance(variant, Mapping):
        return dict(variant)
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
        report = out if out.suffix == ".html" else out / REPORT
        label = folder.read_manifest(Path(result.variants[0].runs[0])).env.label
        folder.create(report.parent, "")
        pages.write(report, pages.comparison(label, result))
        result.report = str(report)
    return result


def tune(
    env: Any,
    trials: int | None = None,
    *,
    time: float | str | None = None,
    ranges: Mapping[str, Any] | None = None,
    grid: Mapping[str, Any] | None = None,
    seeds: int = 5,
    trial_seeds: int | None = None,
    prune: bool = True,
    out: Place | None = None,
    env_args: dict[str, Any] | None = None,
    eval_env: Any = None,
    config: Place | None = None,
    jobs: int | None = None,
    ray: str | None = None,
    send: Sequence[Place] = (),
    network: Callable[..., Any] | None = None,
    quiet: bool = False,
    **settings: Any,
) -> Tuning:
    """Search settings, confirm the winner on fresh seeds, and write it as a config.

    Args:
        env: As for `train`, whose options and settings this takes too. Settings that are given
            as keywords stay fixed. Those in `config` are where the search sets out from.
        trials: How many to try. The default is 20, or as many as `time` allows.
        time: Seconds, or text such as "10m", after which no trial begins.
        ranges: What to search, in place of the algorithm's default space: for each setting a
            tuple `(low, high)` or `(low, high, "log")`, or a list of values.
        grid: For each setting a list of values. Every combination is tried.
        seeds: How many fresh seeds confirm the winner.
        trial_seeds: How many seeds each trial trains. The default is 1, or 3 in a grid.
        prune: Stop a trial that is below the median at a quarter or a half of its budget.
    """
    import_extra("optuna", "tune")
    if ranges and grid:
        raise InputError("Give ranges or a grid, not both.")
    venue, display = options.venue(out, jobs, ray, send, None), StudyDisplay(quiet)
    fixed, from_file = spelling.canonical(settings), options.from_config(config)
    start = _in_a_study(options.request(env, from_file | fixed, env_args, eval_env, network))
    fixed = {name: value for name, value in start.given.items() if name in fixed}
    asked = {spelling.setting_name(k): v for k, v in (grid or ranges or {}).items()}
    space, start, first = _space(start, fixed, asked, bool(grid))

    seconds = inf if time is None else spelling.parse_seconds(time)
    cells = prod(len(each.values) for each in space.values() if isinstance(each, spaces.Choice))
    usual = cells if grid else 20 if time is None else MAX_TRIALS
    most = resolve.whole_number(usual if trials is None else trials, "trials", 1, MAX_TRIALS)
    most = min(most, cells) if grid else most
    search_seeds = options.seeds_from(start.seed, trial_seeds or (3 if grid else 1), "trial_seeds")
    fresh = options.seeds_from(start.seed + max(FRESH_SEEDS, len(search_seeds)), seeds)
    starting = {name: value for name, value in start.given.items() if name not in fixed}
    call = {"settings": fixed, "config": starting, "trial_seeds": len(search_seeds), "prune": prune}
    call["grid" if grid else "ranges"] = (
        {k: v.as_given() for k, v in space.items()} if asked else None
    )
    amounts = {"trials": trials, "time": time, "seeds": len(fresh)}

    with study.opened(
        "tune", [start], call, amounts, most * len(search_seeds) + len(fresh), venue, display
    ) as opened:
        display.begin(
            opened.plans[0].manifest, f"searching {', '.join(space)}", opened.executor.slots
        )
        search = Search(opened, start, space, first, bool(grid), search_seeds, prune and not grid)
        search.run(most, seconds)
        result = _confirm(opened, start, fixed, fresh, space if grid else None)
    display.tuning(result, start.env.name)
    return result


def _space(
    start: Request, fixed: dict[str, Any], asked: dict[str, Any], is_grid: bool
) -> tuple[spaces.Space, Request, dict[str, Any]]:
    """What to search, the request with its algorithm decided, and the settings that it has."""
    for name in asked.keys() & fixed.keys():
        raise InputError(f"{name} is both fixed and searched. Give it once.")
    plan = study.checked(replace(start, searched=tuple(asked)))
    algo, continuous = plan.manifest.algo, plan.setup.interface.actions.n_continuous > 0
    if is_grid:
        space: spaces.Space = {k: spaces.Choice(spaces.values_of(k, v)) for k, v in asked.items()}
    else:
        space = spaces.parse_ranges(algo, asked) or spaces.default_space(algo, continuous)
    space = {name: each for name, each in space.items() if name not in fixed}
    if not space:
        raise InputError("All that the default space holds is fixed. Give a --range or a --grid.")
    for name, each in space.items():
        for value in each.values if isinstance(each, spaces.Choice) else (each.low, each.high):
            resolve.resolve(algo, start.given | {name: value}, {})
    return space, replace(start, algo=algo), plan.manifest.settings


def _confirm(
    opened: study.Study,
    start: Request,
    fixed: dict[str, Any],
    fresh: list[int],
    grid: spaces.Space | None,
) -> Tuning:
    trials = opened.manifest.trials
    complete = {trial.number: trial.score for trial in trials if trial.score is not None}
    if not complete:
        raise RunError(f"Every trial failed. The first: {trials[0].error}")
    winner = trials[max(complete, key=complete.__getitem__)]
    given = {"tuned": start.given | winner.settings, "defaults": fixed}
    given |= {"config": start.given} if start.given != fixed else {}
    folders = [f"confirm/{f'trial-{winner.number}' if name == 'tuned' else name}" for name in given]
    groups = {
        place: replace(start, given=own) for place, own in zip(folders, given.values(), strict=True)
    }

    config = {"algo": start.algo, "steps": opened.plans[0].manifest.steps} | given["tuned"]
    config |= trust.args_for_config(opened.manifest.env)
    files.write_atomically(
        opened.path / BEST_CONFIG,
        yaml.safe_dump(
            config, sort_keys=False, default_flow_style=None if start.env.args else False
        ).encode(),
    )
    opened.observer.note(f"Confirming trial {winner.number} on {len(fresh)} fresh seeds")
    results = opened.train(groups, fresh).values()
    found = [summaries.variant(*each, "last") for each in zip(given, results, strict=True)]
    confirmation = summaries.comparison(found, "last")
    result = Tuning(
        study=str(opened.path),
        best=Best(
            trial=winner.number,
            settings=winner.settings,
            search_score=complete[winner.number],
            score=found[0].iqm,
            config=str(opened.path / BEST_CONFIG),
        ),
        confirmation=confirmation,
        verdict=confirmation.verdict,
        trials=trials,
        grid={name: each.as_given() for name, each in grid.items()} if grid else None,
        report=str(opened.path / REPORT),
    )
    pages.write(opened.path / REPORT, pages.tuning(start.env.label, result))
    opened.finish(result.model_dump(mode="json", exclude={"trials"}))
    return result


def resume_study(
    venue: Venue, env: Any, env_args: Any, eval_env: Any, network: Any, quiet: bool
) -> Any:
    """Give the study's own command again: it skips whatever is finished."""
    from trimtab.commands.training import train

    assert venue.out is not None
    manifest = study.read(venue.out)
    objects = trust.objects_of(manifest, manifest.custom_network, env, env_args, eval_env, network)
    call = study.saved_call(manifest)
    settings = call.pop("settings")
    # Only plain options and settings may come from the file: nothing that names code or a path.
    spelling.refuse_options([*settings, *call.get("config", {})])
    known = {
        "algo",
        "steps",
        "seed",
        "variants",
        "config",
        "ranges",
        "grid",
        "trial_seeds",
        "prune",
    }
    saved = {
        k: v
        for k, v in (call | manifest.amounts).items()
        if k in known | {"seeds", "which", "trials", "time"}
    }
    command: Any = {"seeds": train, "compare": compare, "tune": tune}[manifest.kind]
    here = {
        "out": venue.out,
        "jobs": venue.jobs,
        "ray": venue.ray,
        "send": venue.send,
        "quiet": quiet,
    }
    return command(
        objects.env, eval_env=objects.eval_env, network=objects.network, **saved, **here, **settings
    )
