"""Calls a class, a factory or a registered id with the user's arguments, and explains failures."""

import dataclasses
import inspect
import os
from collections.abc import Mapping
from contextlib import suppress
from typing import Any

import gymnasium as gym
from gymnasium.envs.registration import EnvSpec, load_env_creator

from trimtab.envs import atari, habits
from trimtab.envs.disturbances import DELAY, NOISE
from trimtab.envs.faults import summary, user_traceback
from trimtab.errors import InputError, did_you_mean, install_hint

_EXTRAS = {"gymnasium.envs.box2d": "box2d", "gymnasium.envs.mujoco": "mujoco"}
_FOR_OBJECTS = (
    " To pass an object, such as a DataFrame, write a function that builds the environment, and"
    " name it as file.py:function."
)


def built(label: str, target: Any, args: dict[str, Any], render_mode: str | None = None) -> Any:
    try:
        args = _nested(target, args) | _render_argument(label, target, render_mode)
        if isinstance(target, EnvSpec):
            return _made(label, target, args)
        _check_arguments(label, target, args)
        return target(**args)
    except InputError:
        raise
    except (Exception, SystemExit) as error:
        raise _explained(label, target, args, error) from error


def _made(label: str, spec: EnvSpec, args: dict[str, Any]) -> Any:
    if atari.is_atari(spec):
        return atari.make(spec, args)
    if spec.entry_point is None:
        return gym.make_vec(spec, **args)
    own = {key: value for key, value in args.items() if key != "max_episode_steps"}
    creator = _creator(spec)
    _check_arguments(label, creator, spec.kwargs | own)
    # Our own guards do the work of Gymnasium's checking wrappers.
    spec = dataclasses.replace(spec, order_enforce=False, disable_env_checker=True)
    if not isinstance(creator, type) or habits.takes_seed(creator):
        return gym.make(spec, **args)
    # Gymnasium's TimeLimit cannot wrap the old API, so our own limit stands in.
    env = gym.make(spec, max_episode_steps=-1, **own)
    vars(env)["_max_episode_steps"] = args.get("max_episode_steps", spec.max_episode_steps)
    return env


def _creator(target: Any) -> Any:
    if not isinstance(target, EnvSpec):
        return target
    entry = target.entry_point or target.vector_entry_point
    return load_env_creator(entry) if isinstance(entry, str) else entry


def parameter(target: Any, name: str) -> inspect.Parameter | None:
    # What cannot be imported or inspected here is explained when it is built.
    with suppress(Exception):
        creator = _creator(target)
        # A subclass may hand its **kwargs on to the class that declares the argument.
        for each in inspect.getmro(creator) if isinstance(creator, type) else [creator]:
            if declared := inspect.signature(each).parameters.get(name):
                return declared
    return None


def default(target: Any, name: str) -> Any:
    """What an argument is when nobody gives it, or None if that is unknown."""
    first, *keys = name.split(".")
    declared = parameter(target, first)
    value = declared.default if declared and declared.default is not declared.empty else None
    value = target.kwargs.get(first, value) if isinstance(target, EnvSpec) else value
    for key in keys:
        value = value.get(key) if isinstance(value, Mapping) else None
    return value


def _nested(target: Any, args: dict[str, Any]) -> dict[str, Any]:
    """`config.lanes=3` sets one entry of the argument `config`, and keeps the others."""
    whole = {name: value for name, value in args.items() if "." not in name}
    for name in sorted(args.keys() - whole.keys()):
        first, *keys = name.split(".")
        whole[first] = _with_entry(whole.get(first, default(target, first)), keys, args[name], name)
    return whole


def _with_entry(table: Any, keys: list[str], value: Any, name: str) -> Any:
    if not keys:
        return value
    if not isinstance(table, Mapping | None):
        raise InputError(f"{name} names an entry of a dict, but that is {table!r:.60}.")
    table = dict(table or {})
    return table | {keys[0]: _with_entry(table.get(keys[0]), keys[1:], value, name)}


def _render_argument(label: str, target: Any, mode: str | None) -> dict[str, str]:
    if not mode:
        return {}
    creator = _creator(target)
    declared = getattr(creator, "metadata", None)
    modes = declared.get("render_modes") if isinstance(declared, dict) else None
    if modes and mode not in modes:
        raise InputError(
            f"{label} draws no picture that can be shown: its render modes are"
            f" {', '.join(map(str, modes))}, and not {mode}."
        )
    is_declared = isinstance(target, EnvSpec) or parameter(target, "render_mode")
    with suppress(TypeError):
        inspect.signature(creator).bind_partial(render_mode=mode)
        return {"render_mode": mode} if is_declared else {}
    return {}


def _check_arguments(label: str, creator: Any, args: dict[str, Any]) -> None:
    try:
        signature = inspect.signature(creator)
    except ValueError:  # written in C
        return
    try:
        signature.bind_partial(**args)
        signature.bind(**args)
    except TypeError as error:
        known = signature.parameters
        unknown = next((key for key in args if key not in known), "")
        tables = [name for name in known if "config" in name or name.endswith("kwargs")]
        more = f" Any environment also takes {NOISE} and {DELAY}." if unknown else _FOR_OBJECTS
        if unknown and tables:
            more = f" For an entry of {tables[0]}, write {tables[0]}.{unknown}.{more}"
        raise InputError(
            f"Cannot build {label}: {error}.{did_you_mean(unknown, known)}"
            f" Its arguments are: {', '.join(known) or 'none'}."
            f" Give one with --env-arg KEY=VALUE, or env_args in Python.{more}"
        ) from None


def _explained(label: str, target: Any, args: dict[str, Any], error: BaseException) -> InputError:
    entry = str(getattr(target, "entry_point", ""))
    extra = next((x for prefix, x in _EXTRAS.items() if entry.startswith(prefix)), None)
    if extra and isinstance(error, gym.error.DependencyNotInstalled | ModuleNotFoundError):
        return InputError(f"{label} needs the '{extra}' extra. {install_hint(extra)}")
    # Gymnasium raises a TypeError anew, with every argument printed and none of the user's frames.
    if isinstance(target, EnvSpec) and isinstance(error.__cause__, TypeError):
        error = error.__cause__
    message = f"Building {label} raised {summary(error)}."
    files = [name for name, x in args.items() if isinstance(x, str) and os.path.isfile(x)]
    if files and isinstance(error, AttributeError | TypeError | AssertionError):
        message += f" It was given {files[0]} as text, the file's name.{_FOR_OBJECTS}"
    return InputError(message, user_traceback(error))
