"""`tune`."""

from collections.abc import Mapping
from dataclasses import replace
from math import inf, prod
from typing import Any

import yaml

from trimtab.commands import options, outputs
from trimtab.commands.shared import Shared
from trimtab.errors import InputError, RunError, import_extra
from trimtab.runs import files, folder, trust
from trimtab.runs.studies import Best, Tuning
from trimtab.settings import resolve, spelling
from trimtab.studies import spaces, study, summaries
from trimtab.studies.search import Search
from trimtab.training.request import Request
from trimtab.views import pages
from trimtab.views.studies import StudyDisplay

BEST_CONFIG = "best.yaml"
FRESH_SEEDS = 1000  # how far from the search's seeds the confirming ones begin
MAX_TRIALS = 100_000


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
        prune: Stop a trial that lags behind the finished ones at a quarter or half of its budget.
    """
    import_extra("optuna", "tune")
    if ranges and grid:
        raise InputError("Give ranges or a grid, not both.")
    shared = Shared.taken_from(settings)
    venue, display = shared.venue(), StudyDisplay(shared.quiet)
    fixed = spelling.canonical(settings)
    from_file = options.from_config(shared.config, fixed)
    start = study.only_compared(shared.request(env, from_file | fixed))
    fixed = {name: value for name, value in start.given.items() if name in fixed}
    asked = {spelling.setting_name(k): spelling.plain(v) for k, v in (grid or ranges or {}).items()}
    space, start, first = _space(start, fixed, asked, bool(grid))

    trials, time = spelling.plain((trials, time))
    seconds = inf if time is None else spelling.parse_seconds(time)
    cells = prod(len(each.values) for each in space.values() if isinstance(each, spaces.Choice))
    usual = cells if grid else 20 if time is None else MAX_TRIALS
    most = resolve.whole_number(usual if trials is None else trials, "trials", 1, MAX_TRIALS)
    # Lists of values that the trials can cover are tried once each, not drawn again and again.
    listed = all(isinstance(each, spaces.Choice) for each in space.values())
    covers = bool(grid) or (listed and cells <= most)
    most = min(most, cells) if covers else most
    trial_seeds = (3 if grid else 1) if trial_seeds is None else trial_seeds
    search_seeds = options.seeds_from(start.seed, trial_seeds, "trial_seeds")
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
        search = Search(opened, start, space, first, covers, search_seeds, prune and not grid)
        search.run(most, seconds)
        if search.first_failure and all(trial.score is None for trial in search.trials):
            message, traceback = search.first_failure
            raise RunError(f"Every trial failed. The first: {message}", traceback)
        result = _confirm(opened, start, fixed, fresh, space if grid else None)
    display.tuning(result, start.env.name, _beside_config(start))
    return result


def _beside_config(request: Request) -> list[str]:
    """The command line's words for what a config cannot hold, as it names no code and no file."""
    named, potential = request.named, request.potential
    words = ["--potential", potential.name or "FILE:FUNCTION"] if potential else []
    for option in (name for name in ("init", "demos") if name in named):
        words += [f"--{option}", named[option]]
    for role, names in named.get("columns", {}).items():
        words += ["--columns", f"{role}={','.join(names)}"]
    return words + ["--clip-actions"] * ("clip_actions" in named)


def _space(
    start: Request, fixed: dict[str, Any], asked: dict[str, Any], is_grid: bool
) -> tuple[spaces.Space, Request, dict[str, Any]]:
    """What to search, the request with its algorithm decided, and the settings that it has."""
    for name in asked.keys() & fixed.keys():
        raise InputError(f"{name} is both fixed and searched. Give it once.")
    for name in (name for name in asked if name in ("steps", "algo") or name.startswith("env.")):
        raise InputError(f"tune searches settings, and {name} is none. `compare` can vary it.")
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
    winner = trials[max(complete, key=complete.__getitem__)]
    given = {"tuned": start.given | winner.settings, "defaults": fixed}
    given |= {"config": start.given} if start.given != fixed else {}
    folders = [f"confirm/{f'trial-{winner.number}' if name == 'tuned' else name}" for name in given]
    groups = {
        place: replace(start, given=own) for place, own in zip(folders, given.values(), strict=True)
    }

    config = {"algo": start.algo, "steps": opened.plans[0].manifest.steps} | given["tuned"]
    config |= {k: v for k, v in start.named.items() if k in ("objective", "features")}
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
        report=str(opened.path / folder.REPORT),
    )
    outputs.write_page(opened.path / folder.REPORT, pages.tuning(start.env.label, result))
    opened.finish(result.model_dump(mode="json", exclude={"trials"}))
    return result
