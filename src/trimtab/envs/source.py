"""Turns whatever the user names as ENV into something that builds environments."""

import dataclasses
import inspect
import re
import warnings
from contextlib import suppress
from dataclasses import dataclass, field
from functools import partial
from importlib.util import find_spec
from pathlib import Path
from typing import Any

import gymnasium as gym
from gymnasium.envs.registration import EnvSpec, load_env_creator

from trimtab.envs import atari, habits, importing, spaces
from trimtab.envs.compiled.protocol import AsGymnasium, CompiledEnv
from trimtab.envs.disturbances import DELAY, NOISE, check_delay
from trimtab.envs.faults import summary, user_traceback
from trimtab.envs.mirror import local_path
from trimtab.envs.ranges import Range
from trimtab.envs.varied import Varied
from trimtab.envs.vector import is_vector
from trimtab.errors import InputError, did_you_mean, import_extra, install_hint

_SHIPPED = ("gymnasium.envs.", "ale_py.", "trimtab.")
_TASK_FILES = ("map", "trace")
_EXTRAS = {"gymnasium.envs.box2d": "box2d", "gymnasium.envs.mujoco": "mujoco"}


@dataclass(frozen=True)
class EnvSource:
    label: str
    name: str | None  # how a later session finds it again, if it can
    target: Any  # a Gymnasium spec, a class, a factory or an instance
    args: dict[str, Any] = field(default_factory=dict)
    from_file: bool = False  # named as file.py:Name, and loaded by us

    @property
    def is_built(self) -> bool:
        return _is_environment(self.target)

    @property
    def is_instance(self) -> bool:
        return self.is_built and not isinstance(self.target, CompiledEnv)

    @property
    def is_shipped(self) -> bool:
        """Whether it is an id of Gymnasium, ALE or trimtab, so that no user's code runs."""
        entry = self.target.entry_point if isinstance(self.target, EnvSpec) else None
        return isinstance(entry, str) and entry.startswith(_SHIPPED)

    @property
    def is_task(self) -> bool:
        return self.is_shipped and self.target.namespace == "trimtab"

    @property
    def files(self) -> dict[str, str]:
        """The arguments that name a file for a task to read, each as an absolute path."""
        return {
            name: str(Path(path).expanduser().absolute())
            for name, path in self.args.items()
            if self.is_task and name in _TASK_FILES and isinstance(path, str | Path)
        }

    def holding(self, env: Any) -> "EnvSource":
        """This source, reduced to one environment that is already built."""
        fixed = {name: value for name, value in self.args.items() if name not in self.varying}
        return dataclasses.replace(self, target=env, args=fixed)

    def limited(self, limit: Any) -> "EnvSource":
        """A given time limit, or none, replaces a registered one, which would still cut in."""
        spec = self.target
        if not isinstance(spec, EnvSpec) or atari.is_atari(spec) or not spec.max_episode_steps:
            return self
        if limit is not None and (type(limit) not in (int, float) or limit < 1):
            return self
        steps = -1 if limit is None else int(limit)  # -1 is Gymnasium's word for none
        return dataclasses.replace(self, args=self.args | {"max_episode_steps": steps})

    @property
    def ranges(self) -> dict[str, Range]:
        return {name: span for name, span in self.args.items() if isinstance(span, Range)}

    @property
    def varying(self) -> dict[str, Any]:
        """The arguments that trimtab carries out: ranges, and added noise and delay."""
        return {k: v for k, v in self.args.items() if isinstance(v, Range) or k in (NOISE, DELAY)}

    @property
    def plain(self) -> "EnvSource":
        """This source with nothing added, and each range at its upper end."""
        highs = {name: span.high for name, span in self.ranges.items()}
        args = {k: v for k, v in (self.args | highs).items() if k not in (NOISE, DELAY)}
        return dataclasses.replace(self, args=args)

    def typed(self, name: str, span: Range) -> Range:
        """For an argument that is declared as a float, 0:1 is more than the two whole numbers."""
        if name == DELAY:
            check_delay(span)
            return Range(int(span.low), int(span.high))
        declared = self._parameter(name)
        is_real = isinstance(self.default_of(name), float) or "float" in str(
            declared and declared.annotation
        )
        return Range(float(span.low), float(span.high)) if is_real else span

    def default_of(self, name: str) -> Any:
        """What an argument is when nobody gives it, or None if that is unknown."""
        declared = self._parameter(name)
        default = declared.default if declared and declared.default is not declared.empty else None
        registered = self.target.kwargs if isinstance(self.target, EnvSpec) else {}
        return (registered | {NOISE: 0.0, DELAY: 0}).get(name, default)

    def _parameter(self, name: str) -> inspect.Parameter | None:
        # What cannot be imported or inspected here is explained when it is built.
        with suppress(Exception):
            creator = _creator(self.target) if isinstance(self.target, EnvSpec) else self.target
            if self.is_built:
                creator = type(getattr(creator, "unwrapped", creator))
            # A subclass may hand its **kwargs on to the class that declares the argument.
            for each in inspect.getmro(creator) if isinstance(creator, type) else [creator]:
                if declared := inspect.signature(each).parameters.get(name):
                    return declared
        return None

    def build(self, render_mode: str | None = None) -> Any:
        if not self.varying:
            return _as_gymnasium(self._bare({}, render_mode))
        plain = self.plain
        env = plain._bare({}, render_mode)
        if is_vector(env):
            raise InputError(
                f"{self.label} is a vector environment, which starts its own episodes, so trimtab"
                f" cannot vary {', '.join(self.varying)}. Give it a single environment."
            )
        if isinstance(env, CompiledEnv):
            from trimtab.envs.compiled.varied import CompiledVaried

            rebuild = None if self.is_built else partial(plain._bare, render_mode=None)
            compiled = CompiledVaried(env, self.varying, spaces.of(env), rebuild)
            if compiled.traces():
                return AsGymnasium(compiled)
        varied = Varied(
            _as_gymnasium(env),
            self.varying,
            lambda args: _as_gymnasium(plain._bare(args, render_mode)),
        )
        if self.is_built and varied.own and not varied.reconfigures:
            raise InputError(
                f"{self.label} is already built, so to vary {', '.join(varied.own)} it needs a"
                " reconfigure(**args) method that takes them. Or pass its class or a factory."
            )
        return varied

    def _bare(self, changed: dict[str, Any], render_mode: str | None) -> Any:
        if _is_environment(self.target):
            env = self.target
        else:
            files = {name: str(local_path(path)) for name, path in self.files.items()}
            env = self._construct(self.args | files | changed | self._render_argument(render_mode))
        if not _is_environment(env):
            raise InputError(
                f"{self.label} gave a {type(env).__name__}, not an environment: it needs"
                " reset() and step()."
            )
        return env

    def _render_argument(self, mode: str | None) -> dict[str, str]:
        takes_it = isinstance(self.target, EnvSpec) or (
            mode and "render_mode" in inspect.signature(self.target).parameters
        )
        return {"render_mode": mode} if mode and takes_it else {}

    def _construct(self, args: dict[str, Any]) -> Any:
        try:
            if not isinstance(self.target, EnvSpec):
                self._check_arguments(self.target, args)
                return self.target(**args)
            if atari.is_atari(self.target):
                return atari.make(self.target, args)
            own = {key: value for key, value in args.items() if key != "max_episode_steps"}
            creator = _creator(self.target)
            self._check_arguments(creator, self.target.kwargs | own)
            # Our own guards do the work of Gymnasium's checking wrappers.
            spec = dataclasses.replace(self.target, order_enforce=False, disable_env_checker=True)
            if not isinstance(creator, type) or habits.takes_seed(creator):
                return gym.make(spec, **args)
            # Gymnasium's TimeLimit cannot wrap the old API, so our own limit stands in.
            env = gym.make(spec, max_episode_steps=-1, **own)
            vars(env)["_max_episode_steps"] = args.get("max_episode_steps", spec.max_episode_steps)
            return env
        except InputError:
            raise
        except (Exception, SystemExit) as error:
            entry = str(getattr(self.target, "entry_point", ""))
            extra = next((x for prefix, x in _EXTRAS.items() if entry.startswith(prefix)), None)
            if extra and isinstance(error, gym.error.DependencyNotInstalled | ModuleNotFoundError):
                message = f"{self.label} needs the '{extra}' extra. {install_hint(extra)}"
                raise InputError(message) from None
            message = f"Building {self.label} raised {summary(error)}."
            raise InputError(message, user_traceback(error)) from error

    def _check_arguments(self, creator: Any, args: dict[str, Any]) -> None:
        try:
            signature = inspect.signature(creator)
        except ValueError:  # written in C
            return
        try:
            signature.bind_partial(**args)
            signature.bind(**args)
        except TypeError as error:
            unknown = next((key for key in args if key not in signature.parameters), "")
            raise InputError(
                f"Cannot build {self.label}: {error}.{did_you_mean(unknown, signature.parameters)}"
                f" Its arguments are: {', '.join(signature.parameters) or 'none'}."
                " Give one with --env-arg KEY=VALUE, or env_args in Python."
                + f" Any environment also takes {NOISE} and {DELAY}."
                * bool(unknown)
            ) from None


def find(env: Any, args: dict[str, Any] | None = None) -> EnvSource:
    """ENV is an id, `file.py:Name`, `package.module:Name`, a class, a factory or an instance."""
    if isinstance(env, EnvSource):
        source = env
    elif isinstance(env, str | Path):
        source = _from_text(str(env))
    elif isinstance(env, EnvSpec):
        source = EnvSource(env.id, None, env)
    elif _is_environment(env):
        label = getattr(getattr(env, "spec", None), "id", None)
        source = EnvSource(str(label or type(getattr(env, "unwrapped", env)).__name__), None, env)
    elif callable(env):
        label = getattr(env, "__name__", type(env).__name__).strip("<>")
        source = EnvSource(label, importing.name_of(env), env)
    else:
        raise InputError(
            f"ENV is {env!r:.80}. Give a Gymnasium id, file.py:Name, package.module:Name, or in"
            " Python a class, a factory or an instance."
        )
    if args is None:
        return source
    source = dataclasses.replace(source, args=dict(args))
    if source.is_built and args.keys() - source.varying.keys():
        raise InputError(f"{source.label} is already built, so it cannot take env_args.")
    if "max_episode_steps" in source.ranges:
        raise InputError("max_episode_steps cannot be randomised: a run has one time limit.")
    check_delay(args.get(DELAY, 0))
    typed = {name: source.typed(name, span) for name, span in source.ranges.items()}
    # A run must find a task's files again from any folder.
    return dataclasses.replace(source, args=source.args | typed | source.files)


def make_env(env: Any, **env_args: Any) -> Any:
    """Build ENV as training does, with Atari's preprocessing, for use in one's own loop."""
    return find(env, env_args).build()


def _is_environment(thing: Any) -> bool:
    return not isinstance(thing, type) and hasattr(thing, "step") and hasattr(thing, "reset")


def _as_gymnasium(env: Any) -> Any:
    return AsGymnasium(env) if isinstance(env, CompiledEnv) else env


def _creator(spec: EnvSpec) -> Any:
    entry = spec.entry_point
    return load_env_creator(entry) if isinstance(entry, str) else entry


def by_id(text: str) -> EnvSource | None:
    """A registered environment, or None if the text names code, which is then not imported."""
    if importing.split(text)[0]:
        return None
    spec = _registered(text.strip())
    return EnvSource(spec.id, spec.id, spec)


def _from_text(text: str) -> EnvSource:
    if registered := by_id(text):
        return registered
    place, name = importing.split(text)
    place = importing.resolved(place)
    module = importing.load(place)
    if hasattr(module, name):
        target = getattr(module, name)
        if callable(target) or _is_environment(target):
            return EnvSource(name, f"{place}:{name}", target, from_file=place.endswith(".py"))
    elif name in gym.registry or re.search(r"-v\d+$", name):
        return EnvSource(name, f"{place}:{name}", _registered(name))
    own = importing.defined_in(module)
    classes = [key for key in own if hasattr(getattr(module, key), "step")] or own
    problem = f"has no class or factory named {name!r}" if name else "needs a name, as file.py:Name"
    raise InputError(
        f"{place} {problem}.{did_you_mean(name, own)} It defines: {', '.join(classes) or 'none'}."
    )


def _registered(env_id: str) -> EnvSpec:
    is_atari = env_id.startswith("ALE/") or "NoFrameskip" in env_id
    if env_id not in gym.registry and (is_atari or find_spec("ale_py")):
        import_extra("ale_py", "atari")
    stem = re.sub(r"-v\d+$", "", env_id)
    versions = [s for s in gym.registry.values() if re.sub(r"-v\d+$", "", s.id) == stem]
    newest = max(versions, key=lambda spec: spec.version or 0, default=None)
    spec = gym.registry.get(env_id) or (newest if env_id == stem else None)
    # Gymnasium keeps some retired ids as stubs, whose entry point only raises.
    if spec and getattr(spec.entry_point, "__module__", "") != "gymnasium.envs":
        return spec
    if newest and newest is not spec:
        asked = int(env_id.rpartition("-v")[2])
        state = "is retired" if asked < (newest.version or 0) else "does not exist"
        raise InputError(f"{env_id} {state}. Use {newest.id}.")
    if spec:
        with warnings.catch_warnings(action="ignore"):
            EnvSource(env_id, None, spec).build()
        return spec
    raise InputError(
        f"No environment is registered as {env_id!r}.{did_you_mean(env_id, gym.registry)}"
        " For your own, write file.py:Name; for an id from a package, package:Id."
    )
