"""`robustness`: policies scored while the world's arguments change."""

from collections.abc import Callable, Mapping, Sequence
from contextlib import closing
from dataclasses import replace
from itertools import product
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from trimtab.commands import evaluation, options, outputs
from trimtab.commands.evaluation import Which
from trimtab.envs import ranges, source
from trimtab.envs.controllers import Controller
from trimtab.envs.ranges import Range
from trimtab.envs.setup import Setup
from trimtab.envs.source import EnvSource
from trimtab.envs.steering import Objective
from trimtab.errors import InputError
from trimtab.runs import folder, trust
from trimtab.runs.manifest import Manifest
from trimtab.runs.policy import Policy
from trimtab.runs.robustness import Cell, Measure, Number, Robustness, Subject
from trimtab.settings import spelling
from trimtab.settings.resolve import whole_number
from trimtab.studies import breakage
from trimtab.studies.matches import Court, Match
from trimtab.training import baselines, setups
from trimtab.training.episodes import Played
from trimtab.views import heat_maps

MOST_POINTS = 25
REPORT = "robustness.html"
Axes = dict[str, list[Number]]


class _Entrant(NamedTuple):
    name: str
    manifest: Manifest
    player: Policy | Controller
    reference: Setup  # with the varied arguments as in training
    varied: Setup  # fit for the grid's corners


def robustness(
    *runs: Any,
    vary: Mapping[str, Any] | Sequence[str] | None = None,
    points: int | None = None,
    episodes: int = 50,
    tolerance: float = 0.1,
    out: options.Place | None = None,
    which: Which = "best",
    seed: int = 0,
    env: Any = None,
    env_args: dict[str, Any] | None = None,
    objective: str | None = None,
    baseline: Any = (),
    workers: int | None = None,
    network: Callable[..., Any] | None = None,
    quiet: bool = False,
) -> Robustness:
    """Score policies over a grid of one or two arguments, on the same episodes in each cell.

    Args:
        runs: Runs' folders, or what `train` returned.
        vary: For each argument `(low, high)` or "LOW:HIGH", or its values: a longer list, or "A,B".
        points: How many values to take from a range. The default is 9, or 5 for two arguments.
        episodes: In each cell.
        tolerance: A cell is broken once the policy clearly loses more than this share of its lead.
        out: The HTML page. The default is robustness.html in the first run's folder.
        which: The "best" policy of each run, or the "last".
        seed: The first episode's seed.
        env: The environment, if a run may not or cannot build it.
        env_args: Other arguments, held at these values.
        objective: Judge by this key of `info`, or "min:KEY".
        baseline: A controller, or a list of them, to score over the grid as well.
        workers: Processes that play. By default they are used where they pay.
        network: The network of runs that were trained with one of the user's own.
        quiet: Print nothing.
    """
    given = [run for each in runs for run in (each if isinstance(each, list | tuple) else [each])]
    paths = list(dict.fromkeys(map(folder.existing, given)))
    if not paths:
        raise InputError("robustness needs at least one run.")
    wanted, fixed = _wanted(vary), dict(env_args or {})
    for name in wanted.keys() & fixed.keys():
        raise InputError(f"{name} is both given a value and varied. Give it once.")
    if isinstance(tolerance, bool) or not (isinstance(tolerance, Number) and 0 <= tolerance < 1):
        raise InputError(f"tolerance must be a share from 0 to below 1, not {tolerance!r:.80}.")
    page = paths[0] / REPORT if out is None else outputs.path_of(out)
    outputs.check_replaceable(page, heat_maps.MARK, "an earlier page of robustness")
    whole_number(episodes, "episodes", 2, evaluation.MAX_EPISODES)
    usual = (9, 5)[len(wanted) - 1]
    points = usual if points is None else whole_number(points, "points", 2, MOST_POINTS)
    rivals, count = options.baselines(baseline), options.workers(workers)

    homes = [evaluation.opened(path, which, env, fixed, network) for path in paths]
    axes = {name: _axis(name, text, points, homes[0].setup.source) for name, text in wanted.items()}
    cells = [dict(zip(axes, values, strict=True)) for values in product(*axes.values())]
    entrants = []
    for name, (manifest, policy, setup) in zip(_names(paths), homes, strict=True):
        entrants.append(_Entrant(name, manifest, policy, setup, _fit(setup, manifest, cells)))
    first = entrants[0]
    with evaluation.built(first.reference, 1, None) as envs:
        chosen = baselines.chosen(first.reference, envs[0], rivals or ())
    entrants += [first._replace(name=f"baseline {c.label}", player=c) for c in chosen]

    numbers = evaluation.episode_seeds(seed, episodes, first.reference)
    matches = []
    for each in entrants:
        home = Match(each.name, each.reference, each.player, numbers, each.manifest.step_seconds[0])
        matches.append(home)
        for cell in cells:
            label = f"{each.name} at {heat_maps.spelled(cell)}"
            matches.append(home._replace(label=label, setup=_pinned(each.varied, cell)))
    played, text = list[Played](), objective or first.manifest.objective
    goal = None if text is None else Objective.parse(text)
    with (
        heat_maps.counting(len(matches), quiet) as advance,
        closing(Court()) as court,
        closing(court.play_all(matches, count)) as results,
    ):
        for result in results:
            if goal and objective and not played:
                goal.require_among(list(result.evaluation().info), "info when an episode ended")
            played.append(result)
            advance()

    has_success = any(breakage.SUCCESS in info for each in played for info in each.infos)
    measure: Measure = "objective" if goal else "return"
    if has_success and (objective is None or str(goal) == breakage.SUCCESS):
        measure = "success"
    judge = _Judge(axes, cells, measure, goal, has_success, tolerance)
    size = len(cells) + 1
    judged = [judge(each, played[i * size : (i + 1) * size]) for i, each in enumerate(entrants)]
    found = Robustness(
        env=first.reference.source.label,
        axes=axes,
        measure=measure,
        objective=str(goal) if goal else None,
        tolerance=tolerance,
        episodes=len(numbers),
        policies=[subject for subject, _ in judged],
        grid=[cell for _, grid in judged for cell in grid],
        notes=_notes(entrants, axes, fixed),
        report=str(page),
    )
    if goal and measure == "objective" and np.isnan(breakage.merits(played, measure, goal)).any():
        found.notes.append(
            f"Some episodes ended with no number for {goal.key}. A cell shows the mean of the"
            " others, and is also broken if clearly fewer of its episodes gave one."
        )
    for subject, path in zip(found.policies, paths, strict=False):
        subject.run = str(path)
    outputs.write_page(page, heat_maps.page(found))
    return found


def _wanted(vary: Any) -> dict[str, Any]:
    pairs = [vary] if isinstance(vary, str) else vary
    if isinstance(pairs, list | tuple) and all(isinstance(pair, str) for pair in pairs):
        vary = spelling.parse_pairs(pairs, "--vary", str)
        if len(vary) < len(pairs):
            raise InputError("--vary names one argument twice.")
    if not isinstance(vary, Mapping) or len(vary) not in (1, 2):
        raise InputError(
            "Vary one or two arguments, as --vary friction=0.5:1 or in Python"
            ' vary={"friction": (0.5, 1)}. Hold others with --env-arg.'
        )
    if "max_episode_steps" in vary:
        raise InputError("max_episode_steps cannot be varied: a run has one time limit.")
    return {str(name): values for name, values in vary.items()}


def _axis(name: str, given: Any, points: int, env: EnvSource) -> list[Number]:
    listed: list[Any] | None
    if isinstance(given, str):
        listed = None if ":" in given else [f"{value}:{value}" for value in given.split(",")]
    else:
        given = np.array(given, object).ravel().tolist()
        listed = None if len(given) == 2 else [(value, value) for value in given]
    if listed is not None:
        try:
            spans = [ranges.parse(name, ends) for ends in listed]
        except InputError:
            spans = []
        if not 2 <= len(spans) <= MOST_POINTS:
            raise InputError(
                f"--vary takes {name}=LOW:HIGH, or from 2 to {MOST_POINTS} numbers as {name}=A,B,C,"
                f" not {given!r:.80}."
            )
        return sorted({env.typed(name, span).low for span in spans})
    span = env.typed(name, ranges.parse(name, given))
    values = np.linspace(span.low, span.high, points)
    # Twelve digits, so that a value reads 0.3 and not 0.30000000000000004.
    return sorted({round(x) if span.whole else float(f"{x:.12g}") for x in values.tolist()})


def _names(paths: list[Path]) -> list[str]:
    names = [path.resolve().name for path in paths]
    return names if len({*names}) == len(names) else list(map(str, paths))


def _pinned(setup: Setup, cell: dict[str, Number]) -> Setup:
    env = setup.source
    # An instance takes new arguments only as ranges do, through its `reconfigure`.
    args = {name: Range(x, x) if env.is_built else x for name, x in cell.items()}
    return replace(setup, source=source.find(env, env.args | args))


def _fit(setup: Setup, manifest: Manifest, cells: list[dict[str, Number]]) -> Setup:
    """Try the far corners, where episodes may run longer or draw on other generators."""
    traits = setup.traits
    for cell in (cells[0], cells[-1]):
        how = setups.saved_settings(manifest), manifest.steps, manifest.seed
        try:
            corner, _ = setups.fitting_setup(_pinned(setup, cell).source, setup.interface, *how)
        except InputError as error:
            message = f"Cannot vary as far as {heat_maps.spelled(cell)}. {error}"
            raise InputError(message, error.user_traceback) from error.__cause__
        drawn = tuple(sorted({*traits.global_random, *corner.traits.global_random}))
        traits = replace(traits, limit=max(traits.limit, corner.traits.limit), global_random=drawn)
    return replace(setup, traits=traits)


def _trained(entrant: _Entrant, names: Sequence[str]) -> dict[str, tuple[Number, Number]]:
    if isinstance(entrant.player, Controller):
        return {}
    record = entrant.manifest.env
    saved = trust.saved_args(record)
    values = {name: saved.get(name, entrant.reference.source.default_of(name)) for name in names}
    known = {name: (x, x) for name, x in values.items() if isinstance(x, Number)} | record.ranges
    return {name: known[name] for name in names if name in known}


def _notes(entrants: list[_Entrant], axes: Axes, fixed: dict[str, Any]) -> list[str]:
    """Each run keeps its own other arguments, so two runs may not be in the same world."""
    worlds = [each.reference.source for each in entrants]
    held = ", ".join(f"{name}={value}" for name, value in fixed.items())
    notes = [f"Held at {held}."] * bool(fixed)
    if len({world.label for world in worlds}) > 1:
        return [*notes, "These runs play in different environments. To give them one, use --env."]
    differing = [
        name
        for name in sorted({name for world in worlds for name in world.args} - axes.keys())
        if len({repr(world.args.get(name, world.default_of(name))) for world in worlds}) > 1
    ]
    if differing:
        notes.append(
            f"These runs differ in {', '.join(differing)}, and each keeps its own. To compare them"
            " on equal terms, hold that with --env-arg."
        )
    return notes


class _Judge(NamedTuple):
    axes: Axes
    cells: list[dict[str, Number]]
    measure: Measure
    objective: Objective | None
    has_success: bool
    tolerance: float

    def __call__(self, entrant: _Entrant, played: list[Played]) -> tuple[Subject, list[Cell]]:
        """`played` begins with the reference."""
        by, trained = (self.measure, self.objective), _trained(entrant, list(self.axes))
        home, *merits = breakage.merits(played, *by)
        reference, *scores = (breakage.scored(x, self.objective, self.has_success) for x in played)
        floor = breakage.floor(entrant.manifest.random_play, *by)
        broken = [breakage.is_broken(each, home, floor or 0, self.tolerance) for each in merits]
        grid = [
            Cell(
                **dict(score),
                policy=entrant.name,
                args=args,
                trained_on=len(trained) == len(args)
                and all(low <= args[name] <= high for name, (low, high) in trained.items()),
                broken=is_broken,
            )
            for args, score, is_broken in zip(self.cells, scores, broken, strict=True)
        ]
        breaks = breakage.where(self.axes, np.reshape(broken, [*map(len, self.axes.values())]))
        if floor is not None and home.mean() <= floor:
            where = breaks if any(broken) else "has nothing to lose"
            breaks = f"does no better than random play even where it was trained, and {where}"
        return Subject(
            name=entrant.name, run=None, trained=trained, reference=reference, breaks=breaks
        ), grid
