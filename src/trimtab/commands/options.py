"""Checks the options that the commands which train have in common."""

import re
from collections.abc import Callable, Mapping, Sequence
from os import PathLike
from pathlib import Path
from typing import TYPE_CHECKING, Any

from trimtab import seeds
from trimtab.envs import controllers, features, importing, ranges, source
from trimtab.envs.controllers import Controller
from trimtab.envs.ranges import Range
from trimtab.envs.steering import Objective
from trimtab.errors import InputError
from trimtab.runs import folder, trust
from trimtab.settings import spelling
from trimtab.settings.resolve import check_algo, whole_number
from trimtab.studies.venue import Venue
from trimtab.training import cluster
from trimtab.training.request import Request

if TYPE_CHECKING:
    from trimtab.demos.loading import DemoSource

MAX_STEPS = 2_000_000_000
MAX_PROCESSES = 4096
MAX_SEEDS = 10_000
Place = str | PathLike[str]
Callback = Callable[[dict[str, float]], Any]


def from_config(config: Any, direct: Mapping[str, Any]) -> dict[str, Any]:
    """Its ranges count among its `env_args`, so that a direct value or range wins, name by name."""
    given = _configured(config, direct)
    if spans := randomized(given.pop("randomize", None)):
        given["env_args"] = _with_ranges(given.get("env_args"), spans)
    return given


def _with_ranges(args: Mapping[str, Any] | None, spans: dict[str, Range]) -> dict[str, Any]:
    for name in spans.keys() & (args or {}).keys():
        raise InputError(f"{name} is both given a value and randomised. Give it once.")
    return dict(args or {}) | spans


def _configured(config: Any, direct: Mapping[str, Any]) -> dict[str, Any]:
    """A run's folder also gives what it began with and was shaped by, unless `direct` does."""
    if config is None or isinstance(config, Mapping):
        return spelling.canonical(dict(config or {}))
    if not isinstance(config, str | PathLike):
        raise InputError(f"config must be the path of a file, not {config!r:.80}.")
    path = Path(config).expanduser()
    given = spelling.read_config(path)
    if path.is_dir():
        trust.check_config(path, given.get("env_args"))
    if (path / folder.MANIFEST).is_file():
        manifest = folder.read_manifest(path)
        if "potential" not in direct:
            given["potential"] = trust.potential_of(manifest, None)
        way_out = f"Give that yourself, or for the settings only: --config {path / folder.SETTINGS}"
        origins = trust.origins_of(manifest, way_out, replaced=direct)
        reading = {"columns", "clip_actions"} if "demos" in origins else set()
        given |= origins | manifest.model_dump(include=reading, exclude_none=True)
    return given


def merged(config: Any, settings: dict[str, Any], **options: Any) -> dict[str, Any]:
    """Options and settings in one table, where what is given directly wins over the config."""
    direct = {name: value for name, value in options.items() if value is not None}
    direct = spelling.canonical(settings) | spelling.canonical(direct)
    return from_config(config, direct) | direct


def request(env: Any, given: dict[str, Any], env_args: Any, eval_env: Any, network: Any) -> Request:
    """`given` holds the settings, and the options that `merged` put among them."""
    given = dict(given)
    if not isinstance(env_args, Mapping | None):
        raise InputError(f"env_args must be a dict of keyword arguments, not {env_args!r:.80}.")
    spans = randomized(given.pop("randomize", None))
    args = (given.pop("env_args", None) or {}) | _with_ranges(env_args, spans)
    objective, kept, potential = (
        given.pop(k, None) for k in ("objective", "features", "potential")
    )
    is_option = spelling.names_controller("baseline", given.get("baseline"))
    rivals = given.pop("baselines", given.pop("baseline", None) if is_option else None)
    seed, count = given.pop("seed", None), workers(given.pop("workers", None))
    init, demos = given.pop("init", None), _demos(given)
    return Request(
        algo=check_algo(given.pop("algo", None) or "auto"),
        steps=steps(given.pop("steps", None)),
        seed=whole_number(0 if seed is None else seed, "seed", 0, seeds.MAX_SEED),
        env=source.find(env, args or None),
        eval_env=None if eval_env is None else source.find(eval_env),
        given=given,
        network=network,
        workers=count,
        objective=None if objective is None else Objective.parse(objective),
        features=None if kept is None else features.items_of(kept),
        potential=None if potential is None else importing.function(potential, "A potential"),
        baselines=baselines(rivals),
        init=None if init is None else folder.existing(init).absolute(),
        demos=demos,
    )


def _demos(given: dict[str, Any]) -> "DemoSource | None":
    path, columns, clip = (given.pop(k, None) for k in ("demos", "columns", "clip_actions"))
    if path is None:
        if columns or clip:
            raise InputError("--columns and --clip-actions say how to read --demos: give that too.")
        return None
    from trimtab.demos.loading import DemoSource

    if isinstance(columns, list | tuple):
        columns = spelling.parse_pairs(columns, "--columns", str)
    return DemoSource.of(path, columns or None, bool(clip))


def randomized(given: Any) -> dict[str, Range]:
    """From a dict of ranges, or from pairs as the command line takes them."""
    if isinstance(given, str):
        given = re.split(r"[\s,]+", given.strip())
    if isinstance(given, list | tuple) and all(isinstance(pair, str) for pair in given):
        given = spelling.parse_pairs(given, "--randomize", str)
    if not isinstance(given, Mapping | None):
        raise InputError(
            f'randomize must be a dict such as {{"friction": (0.5, 1)}}, not {given!r:.80}.'
        )
    return {str(name): ranges.parse(name, ends) for name, ends in (given or {}).items()}


def baselines(given: Any) -> tuple[Controller, ...] | None:
    """One controller or several. None stands for a task's own, and "none" for none at all."""
    if given is None:
        return None
    each = given if type(given) in (list, tuple) else [given]
    return tuple(controllers.find(one) for one in each if one != "none")


def venue(out: Any, jobs: Any, ray: str | None, send: Any, callback: Callback | None) -> Venue:
    if callback is not None and not callable(callback):
        raise InputError("callback must be a function that takes a dict of metrics.")
    if ray:
        cluster.check_address(str(ray))
    paths: Sequence[Any] = [send] if isinstance(send, str | PathLike) else send or ()
    count = None if jobs is None else whole_number(jobs, "jobs", 1, MAX_PROCESSES)
    return Venue(None if out is None else Path(out).expanduser(), count, ray, paths, callback)


def steps(value: Any) -> int | None:
    return None if value is None else whole_number(value, "steps", 1, MAX_STEPS)


def workers(value: Any) -> int | None:
    return None if value is None else max(1, whole_number(value, "workers", 0, MAX_PROCESSES))


def seeds_from(first: int, count: Any, name: str = "seeds") -> list[int]:
    count = whole_number(count, name, 1, MAX_SEEDS)
    return [(first + offset) % (seeds.MAX_SEED + 1) for offset in range(count)]
