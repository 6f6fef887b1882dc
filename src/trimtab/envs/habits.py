"""Accepts the harmless ways in which environments depart from Gymnasium's API."""

import copy
import inspect
import random
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from numbers import Real
from typing import Any

import numpy as np

from trimtab.envs.faults import BadValue

MAX_INFO_KEYS = 64
_HARM_OF_WRAPPERS = {
    "NormalizeObservation": "the wrapper's statistics would not be saved with the policy",
    "NormalizeReward": "with it the scores are not in your own units",
    "ClipAction": "the wrapper hides the action's bounds",
}
_global: Any = np.random  # its stubs lack the functions that swap the global generator


def layers(env: Any) -> Iterator[Any]:
    """An environment and all that it wraps, from the outside in."""
    while env is not None:
        yield env
        env = getattr(env, "__dict__", {}).get("env")


def attribute(env: Any, name: str) -> Any:
    """An attribute of an environment or of anything that it wraps, or None."""
    return next((getattr(each, name) for each in layers(env) if hasattr(each, name)), None)


def wrapper_notes(env: Any) -> list[str]:
    """On the wrappers that other trainers need, which do harm here."""
    names = {type(each).__name__ for each in layers(env) if "gym" in type(each).__module__}
    return [
        f"Remove the wrapper {name}: trimtab does that itself, and {harm}."
        for name, harm in _HARM_OF_WRAPPERS.items()
        if name in names
    ]


def mask_source(env: Any) -> Callable[[], Any] | None:
    """Reads `action_masks`, be it a method, a property or an attribute."""
    holder = next((each for each in layers(env) if "action_masks" in dir(each)), None)
    if holder is None:
        return None

    def read() -> Any:
        masks = holder.action_masks
        return masks() if callable(masks) else masks

    return read


def mask_in(source: Callable[[], Any] | None, info: Any) -> Any:
    """The current mask, from what `mask_source` gave or else from `info`, or None."""
    if source:
        return source()
    return info.get("action_mask") if isinstance(info, dict) else None


def declared_limit(env: Any) -> int | None:
    limit = attribute(env, "_max_episode_steps")
    limit = limit or getattr(getattr(env, "spec", None), "max_episode_steps", None)
    return int(float(limit)) if isinstance(limit, Real) and 0 < float(limit) < np.inf else None


def takes_seed(env: Any) -> bool:
    try:
        parameters = inspect.signature(env.reset).parameters
    except ValueError:  # written in C
        return True
    return "seed" in parameters or any(p.kind is p.VAR_KEYWORD for p in parameters.values())


def is_old(env: Any) -> bool:
    """Whether it follows the old Gym's API, in which `reset` takes no seed."""
    return not takes_seed(getattr(env, "unwrapped", env))


def resetter(env: Any) -> Callable[[int], tuple[Any, Any]]:
    """A function from a seed to (observation, info), under the old API or the new."""
    inner = getattr(env, "unwrapped", env)
    seeded = takes_seed(env) and (takes_seed(inner) or hasattr(type(env), "seeds_what_it_wraps"))

    def reset(seed: int) -> tuple[Any, Any]:
        if not seeded:
            inner.np_random = np.random.default_rng(seed)
            if callable(getattr(inner, "seed", None)):
                inner.seed(seed)
        result = env.reset(seed=seed) if seeded else env.reset()
        if isinstance(result, tuple) and len(result) == 2 and _is_info(env, result[1]):
            return result[0], result[1] or {}
        return result, {}

    return reset


def _is_info(env: Any, second: Any) -> bool:
    """Whether a pair from reset() ends with the info, and is not itself a Tuple observation."""
    parts = getattr(getattr(env, "observation_space", None), "spaces", None)
    if isinstance(second, dict) and isinstance(parts, tuple) and len(parts) == 2:
        inner = getattr(parts[1], "spaces", None)
        return not (isinstance(inner, dict) and inner.keys() == second.keys())
    return second is None or isinstance(second, dict)


def five_values(result: Any) -> tuple[Any, Any, Any, Any, Any]:
    """A step's result in today's form, given the old (observation, reward, done, info)."""
    if not isinstance(result, tuple | list) or len(result) not in (4, 5):
        given = f"{len(result)} values" if isinstance(result, tuple | list) else f"{result!r:.60}"
        wanted = "(observation, reward, terminated, truncated, info)"
        raise BadValue("the result", f"is {given}, not {wanted}")
    if len(result) == 5:
        return result[0], result[1], result[2], result[3], result[4]
    observation, reward, done, info = result
    timed_out = isinstance(info, dict) and bool(info.get("TimeLimit.truncated"))
    return observation, reward, done and not timed_out, done and timed_out, info


def one_number(value: Any, name: str) -> float:
    array = np.asarray(value)
    if array.dtype.kind not in "fiub":
        raise BadValue(name, f"is {value!r:.60}, not a number")
    if array.size != 1:
        raise BadValue(name, f"has shape {array.shape}, but must be one number")
    return float(array.item())


def numeric_entries(info: Any, prefix: str = "") -> dict[str, float]:
    entries: dict[str, float] = {}
    for key, value in info.items() if isinstance(info, dict) else ():
        if isinstance(value, np.ndarray) and value.size == 1:
            value = value.item()
        if isinstance(value, dict) and not prefix:
            entries |= numeric_entries(value, f"{key}/")
        elif isinstance(value, Real | np.bool_) and len(entries) < MAX_INFO_KEYS:
            entries[f"{prefix}{key}"] = float(value)
    return entries


class OwnRandomness:
    """Private copies of the global generators, for an environment that draws from those."""

    def __init__(self, modules: tuple[str, ...]) -> None:
        self._numpy = np.random.MT19937(0) if "numpy" in modules else None
        self._python = random.getstate() if "random" in modules else None

    def call(self, function: Callable[[Any], Any], argument: Any) -> Any:
        self._swap()
        try:
            return function(argument)
        finally:
            self._swap()

    def reset(self, function: Callable[[int], Any], seed: int) -> Any:
        def seeded(seed: int) -> Any:
            if self._numpy:
                np.random.seed(seed)
            if self._python:
                random.seed(seed)
            return function(seed)

        return self.call(seeded, seed)

    def _swap(self) -> None:
        if self._numpy:
            theirs = _global.get_bit_generator()
            _global.set_bit_generator(self._numpy)
            self._numpy = theirs
        if self._python:
            state = random.getstate()
            random.setstate(self._python)
            self._python = state


@contextmanager
def seeded_globals(seed: int) -> Iterator[Callable[[], tuple[str, ...]]]:
    """Seed the global generators for a while. Yields a function that names the ones used."""

    def states() -> dict[str, Any]:
        numpy: Any = np.random.get_state()
        return {"numpy": (numpy[1].tobytes(), numpy[2:]), "random": random.getstate()}

    theirs = _global.get_bit_generator(), random.getstate()
    _global.set_bit_generator(np.random.MT19937(seed))
    random.seed(seed)
    before = states()
    try:
        yield lambda: tuple(name for name, state in states().items() if state != before[name])
    finally:
        _global.set_bit_generator(theirs[0])
        random.setstate(theirs[1])


def with_globals_as_now(function: Callable[[Any], Any]) -> Callable[[Any], Any]:
    """Each call finds the global generators as they are now, and leaves no trace in them."""
    numpy, python = copy.deepcopy(_global.get_bit_generator()), random.getstate()
    start = numpy.state

    def call(argument: Any) -> Any:
        theirs = _global.get_bit_generator(), random.getstate()
        numpy.state = start
        _global.set_bit_generator(numpy)
        random.setstate(python)
        try:
            return function(argument)
        finally:
            _global.set_bit_generator(theirs[0])
            random.setstate(theirs[1])

    return call
