"""A folder gets no code run and no outside file read, unless this user trained the run here."""

import ast
import hashlib
import json
import shlex
import warnings
from collections.abc import Callable, Collection, Mapping
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from typing import Any, NamedTuple

from platformdirs import user_data_path

from trimtab.envs import controllers, importing, ranges
from trimtab.envs import source as sources
from trimtab.envs.controllers import Controller
from trimtab.envs.importing import Function
from trimtab.envs.setup import Traits
from trimtab.envs.source import EnvSource
from trimtab.errors import InputError
from trimtab.runs import folder
from trimtab.runs.manifest import EnvRecord, Manifest, Named
from trimtab.runs.studies import StudyManifest

_REMEMBERED = 1024
_ORIGINS = ("init", "demos")
_FILE_ARGS = ("map", "trace", "xml_file")  # of the tasks, and of MuJoCo's environments


class Objects(NamedTuple):
    """What a run was given in Python, and no file can hold."""

    env: EnvSource
    eval_env: EnvSource | None
    network: Callable[..., Any] | None
    potential: Function | None = None
    baselines: tuple[Controller, ...] | None = None  # None stands for those that a task brings


_session: dict[str, Objects] = {}


def _is_literal(value: Any) -> bool:
    try:
        ast.literal_eval(repr(value))
    except (ValueError, SyntaxError, TypeError):
        return False
    return True


def record_of(source: EnvSource, traits: Traits, objects: Objects | None = None) -> EnvRecord:
    """The record of the environment that trains also names the functions among the `objects`."""
    saved = {key: value for key, value in source.args.items() if _is_literal(value)}
    unsaved = sorted(source.args.keys() - saved.keys() - source.ranges.keys())
    record = EnvRecord(
        label=source.label, name=source.name, args=repr(saved), unsaved_args=unsaved, **vars(traits)
    )
    record.ranges = {name: (span.low, span.high) for name, span in source.ranges.items()}
    if objects and objects.potential:
        record.potential = Named(label=objects.potential.label, name=objects.potential.name)
    if objects and objects.baselines is not None:
        record.baselines = [Named(label=each.label, name=each.name) for each in objects.baselines]
    return record


def _marker(manifest: Manifest | StudyManifest) -> Path:
    """Its name covers all that says which code to run, so an edited folder is a stranger's."""
    named: list[Any] = [env and (env.name, env.args) for env in (manifest.env, manifest.eval_env)]
    more = {"ranges", "potential", "baselines"}
    named += manifest.env.model_dump(include=more, exclude_defaults=True).items()
    named += _origins(manifest).items()
    digest = hashlib.sha256(json.dumps([manifest.id, named]).encode()).hexdigest()
    return user_data_path("trimtab") / "trained-here" / digest


def _trained_here(manifest: Manifest | StudyManifest) -> bool:
    return manifest.id in _session or _marker(manifest).exists()


def _files_in(args: Mapping[str, Any]) -> dict[str, str]:
    return {k: str(v) for k, v in args.items() if k in _FILE_ARGS and isinstance(v, str | Path)}


def check_config(path: Path, env_args: Mapping[str, Any] | None) -> None:
    """A folder that stands for a config names only files that this user's run itself read."""
    named = {*_files_in(env_args or {}).items()}
    if named and (path / folder.MANIFEST).is_file():
        manifest = folder.read_manifest(path)
        if _trained_here(manifest):
            named -= _files_in(saved_args(manifest.env)).items()
    for name, file in sorted(named):
        raise InputError(
            f"{path} was not trained by you on this machine as it stands, and would have the"
            f" environment read {file!r} as its {name}. If you trust that, or replace it with"
            " --env-arg, name the config itself:"
            f" --config {shlex.quote(str(path / folder.SETTINGS))}"
        )


def _origins(manifest: Manifest | StudyManifest) -> dict[str, Any]:
    saved = dict(manifest)
    if isinstance(manifest, StudyManifest):
        with suppress(InputError):  # variants may hold objects, and are then never read back
            saved = saved_call(manifest)
    return {name: saved[name] for name in _ORIGINS if saved.get(name) is not None}


def origins_of(
    manifest: Manifest | StudyManifest, way_out: str, replaced: Collection[str] = ()
) -> dict[str, Any]:
    """The earlier run and the demonstrations that it began with, as `train` takes them."""
    origins = {name: path for name, path in _origins(manifest).items() if name not in replaced}
    if origins and not _trained_here(manifest):
        flags = " ".join(f"--{name} {path!r}" for name, path in origins.items())
        raise InputError(
            f"This run was not trained by you on this machine, and would read {flags}. {way_out}"
        )
    return origins


def remember(manifest: Manifest | StudyManifest, objects: Objects) -> None:
    _session[manifest.id] = objects
    while len(_session) > _REMEMBERED:
        del _session[next(iter(_session))]
    names_more = objects.potential or objects.baselines or _origins(manifest)
    if names_more or any(
        env and (_files_in(env.args) or not env.is_shipped) for env in objects[:2]
    ):
        # With a read-only home the run still trains; later commands then ask for --env.
        with suppress(OSError):
            _marker(manifest).parent.mkdir(parents=True, exist_ok=True)
            _marker(manifest).touch()


def network_of(is_custom: bool, given: Callable[..., Any] | None) -> Callable[..., Any] | None:
    if not is_custom:
        if given is not None:
            raise InputError("This run uses a built-in network, so it takes no network=.")
        return None
    if given is None:
        raise InputError(
            "This run was trained with a network of the user's own, and a run holds no code."
            " Pass the same one again from Python, as network=..."
        )
    return given


def session_network(manifest: Manifest | StudyManifest) -> Callable[..., Any] | None:
    return _session[manifest.id].network if manifest.id in _session else None


def saved_args(record: EnvRecord) -> dict[str, Any]:
    return _table(record.args, "The run's environment arguments")


def saved_call(manifest: StudyManifest) -> dict[str, Any]:
    return _table(manifest.call, "The study's options")


def _table(literal: str, what: str) -> dict[str, Any]:
    try:
        return dict(ast.literal_eval(literal))
    except (ValueError, SyntaxError, TypeError):
        raise InputError(f"{what} are damaged: {literal:.80}") from None


def args_for_config(record: EnvRecord) -> dict[str, Any]:
    """A config's `env_args`: a table, or a Python literal where JSON would change them."""
    args, spans = saved_args(record), {name: [*ends] for name, ends in record.ranges.items()}
    randomize = {"randomize": spans} if spans else {}
    with suppress(TypeError, ValueError):
        if json.loads(json.dumps(args)) == args:
            return ({"env_args": args} if args else {}) | randomize
    return {"env_args": record.args, **randomize}


def source_of(
    manifest: Manifest | StudyManifest,
    *,
    scoring: bool,
    env: Any = None,
    env_args: dict[str, Any] | None = None,
) -> EnvSource:
    """The run's environment for training or for scoring, or `env` if the user names one."""
    other = scoring and manifest.eval_env is not None
    record = manifest.eval_env if other and manifest.eval_env else manifest.env
    spans = {name: ranges.parse(name, ends) for name, ends in record.ranges.items()}
    args = saved_args(record) | spans | (env_args or {})
    known = None
    if manifest.id in _session:
        objects = _session[manifest.id]
        known = objects.eval_env if other and objects.eval_env else objects.env
        args = known.args | (env_args or {})
    named = known if env is None else sources.find(env)
    # The saved arguments belong to the saved environment.
    if named and named.label != record.label:
        return sources.find(named, env_args)
    if named and named.is_built:
        # An instance takes a value only as it takes a drawn one.
        given = {
            k: ranges.parse(k, (v, v)) if k in spans else v for k, v in (env_args or {}).items()
        }
        return sources.find(named, replace(named, args=args).varying | given)
    if missing := [name for name in record.unsaved_args if name not in args]:
        raise InputError(
            f"The run could not save these arguments of {record.label}, as they are not plain"
            f" data: {', '.join(missing)}. Give them again as env_args, in Python. Or write a"
            " function that builds the environment, and name it with --env file.py:function."
        )
    if named:
        return sources.find(named, args)
    flag = "--eval-env" if other else "--env"
    if record.name is None:
        raise InputError(
            f"{record.label} was given in Python, so the run cannot build it. Name it again with"
            f" {flag} file.py:Name, or {flag[2:].replace('-', '_')}= in Python."
        )
    if _marker(manifest).exists():
        return sources.find(record.name, args)
    risk = f"run the code in {record.name!r} with the arguments {record.args}"
    if (bare := sources.by_id(record.name)) and bare.is_shipped:
        unasked = [path for name, path in _files_in(args).items() if name not in (env_args or {})]
        if not unasked:
            return sources.find(bare, args)
        risk = f"have {record.name!r} read {unasked[0]!r}"
    raise InputError(
        f"This run was not trained by you on this machine, and opening it would {risk}. If you"
        f" trust that, name it yourself with {'--env' if scoring else flag}."
    )


def objects_of(
    manifest: Manifest | StudyManifest,
    is_custom: bool,
    env: Any,
    env_args: dict[str, Any] | None,
    eval_env: Any,
    network: Callable[..., Any] | None,
    potential: Any = None,
) -> Objects:
    """All that is needed to go on, from what the user names again and what may be trusted."""
    if eval_env is not None and not manifest.eval_env:
        raise InputError("This run has no environment of its own for evaluation to name again.")
    if changed := (env_args or {}).keys() - {*manifest.env.unsaved_args}:
        raise InputError(
            f"A run goes on with the arguments that it began with, so {min(changed)} cannot change."
        )
    return Objects(
        source_of(manifest, scoring=False, env=env, env_args=env_args),
        source_of(manifest, scoring=True, env=eval_env) if manifest.eval_env else None,
        network_of(is_custom, network or session_network(manifest)),
        potential_of(manifest, potential),
        _baselines_of(manifest),
    )


def potential_of(manifest: Manifest | StudyManifest, given: Any) -> Function | None:
    saved = manifest.env.potential
    if saved is None:
        if given is not None:
            raise InputError("This run began with no potential, so it goes on with none.")
        return None
    if given is None and manifest.id in _session:
        return _session[manifest.id].potential
    if given is None and not (saved.name and _marker(manifest).exists()):
        why = (
            f"was not trained by you on this machine, and would run the code in {saved.name!r}"
            if saved.name
            else f"is shaped by {saved.label}, which was given in Python"
        )
        raise InputError(f"This run {why}. Name it yourself with --potential, or potential=.")
    return importing.function(saved.name if given is None else given, "A potential")


def _baselines_of(manifest: Manifest | StudyManifest) -> tuple[Controller, ...] | None:
    """Training does not depend on them, so one that cannot be had is only left out."""
    if manifest.id in _session:
        return _session[manifest.id].baselines
    if manifest.env.baselines is None:
        return None
    found = []
    for saved in manifest.env.baselines:
        if saved.name == saved.label:  # the environment's own, for which nothing is imported
            found.append(Controller(saved.label))
            continue
        with suppress(InputError):
            if saved.name and _marker(manifest).exists():
                found.append(controllers.find(saved.name))
                continue
        message = f"The baseline {saved.label} is left out. To score it: trimtab eval --baseline"
        warnings.warn(message, stacklevel=2)
    return tuple(found)
