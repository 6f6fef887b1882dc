"""Controllers that are no trained policy: the user's own, and the baselines of a task."""

import inspect
from collections.abc import Callable, Mapping
from contextlib import suppress
from dataclasses import dataclass
from typing import Any

import numpy as np

from trimtab.arrays import Array
from trimtab.envs import habits, importing, spaces
from trimtab.envs.faults import BadValue, Fault
from trimtab.envs.importing import Function
from trimtab.errors import InputError, did_you_mean

Act = Callable[[Any, Any], Any]  # from an observation and its info to an action


@dataclass(frozen=True)
class Controller:
    """A function of the observation, which may also take `info` and `mask`.

    A class is built anew for each episode, and an object has its `reset()` called. Either acts
    through `act`, or by being called. With no function, `label` names one of a task's baselines.
    """

    label: str
    function: Function | None = None

    @property
    def name(self) -> str | None:
        """How a later session finds it again, if it can."""
        return self.function.name if self.function else self.label

    def start(self, env: Any) -> Act:
        """Call after each reset."""
        factory = None if self.function else self._of_task(env)
        fields = list(spaces.fields(acted := spaces.describe(env.action_space, "action_space")))
        masks, during = habits.mask_source(env), f"the controller {self.label}"
        try:
            decide = factory() if factory else self._begun()
        except (Exception, SystemExit) as error:
            raise Fault.of(error, during) from error
        wanted = _keywords(decide)

        def act(observation: Any, info: Any) -> Any:
            extras = {
                name: info if name == "info" else habits.mask_in(masks, info) for name in wanted
            }
            try:
                action = decide(observation, **extras)
                return spaces.assemble(acted, (_checked(field, action) for field in fields))
            except (Exception, SystemExit) as error:
                raise Fault.of(error, during) from error

        return act

    def _of_task(self, env: Any) -> Callable[[], Any]:
        known = _baselines(env)
        if self.label not in known:
            own = f" This environment's baselines are: {', '.join(known)}." if known else ""
            raise InputError(
                f"There is no baseline {self.label!r}.{did_you_mean(self.label, known)}{own}"
                " For a controller of your own, write file.py:function."
            )
        return known[self.label]

    def _begun(self) -> Any:
        assert self.function is not None
        target = self.function.target
        if isinstance(target, type):
            target = target()
        if callable(getattr(target, "reset", None)):
            target.reset()
        return getattr(target, "act", target)


def find(given: Any) -> Controller:
    """From `file.py:function`, `package.module:function`, a baseline's name or a callable."""
    if isinstance(given, Controller):
        return given
    if isinstance(given, str) and not importing.split(given)[0]:
        return Controller(given.strip())
    function = importing.function(given, "A controller", "act")
    return Controller(function.label, function)


def of_task(env: Any) -> list[Controller]:
    return [Controller(name) for name in _baselines(env)]


def _baselines(env: Any) -> dict[str, Callable[[], Any]]:
    found = getattr(getattr(env, "unwrapped", env), "baselines", None)
    items = found.items() if isinstance(found, Mapping) else ()
    return {str(name): factory for name, factory in items if callable(factory)}


def _keywords(function: Any) -> list[str]:
    with suppress(TypeError, ValueError):
        return [
            name
            for name in [*inspect.signature(function).parameters][1:]
            if name in ("info", "mask")
        ]
    return []


def _checked(field: spaces.Field, action: Any) -> Array:
    """A quantity beyond its bounds is left to the environment, as in the user's own loop."""
    value, name = field.checked(action, "action"), spaces.field_name("action", field.path)
    for bad in value[~np.isfinite(value)]:
        raise BadValue.not_finite(name, bad)
    flat = value.ravel()
    if field.is_integer and (flat != flat // 1).any():
        raise BadValue(name, f"is {value}, but its space holds whole numbers")
    if field.is_integer and ((flat < field.low) | (flat > field.high)).any():
        span = f"{field.low.min()} to {field.high.max()}"
        raise BadValue(name, f"is {value}, outside its space's {span}")
    return int(value) if field.kind == "Discrete" else value.astype(field.dtype)
