"""Turns whatever the user names as ENV into something that builds environments."""

import dataclasses
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path
from typing import Any

import gymnasium as gym
from gymnasium.envs.registration import EnvSpec

from trimtab.envs import atari, building, importing, registry, spaces
from trimtab.envs.compiled.protocol import AsGymnasium, CompiledEnv
from trimtab.envs.disturbances import DELAY, NOISE, check_delay
from trimtab.envs.mirror import local_path
from trimtab.envs.ranges import Range
from trimtab.envs.varied import Varied
from trimtab.envs.vector import is_vector
from trimtab.errors import InputError, did_you_mean

_SHIPPED = ("gymnasium.envs.", "ale_py.", "trimtab.")
_TASK_FILES = ("map", "trace")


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
        declared = building.parameter(self._maker, name)
        is_real = isinstance(self.default_of(name), float) or "float" in str(
            declared and declared.annotation
        )
        return Range(float(span.low), float(span.high)) if is_real else span

    def default_of(self, name: str) -> Any:
        """What an argument is when nobody gives it, or None if that is unknown."""
        return {NOISE: 0.0, DELAY: 0}.get(name, building.default(self._maker, name))

    @property
    def _maker(self) -> Any:
        return (
            type(getattr(self.target, "unwrapped", self.target)) if self.is_built else self.target
        )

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
            env = building.built(self.label, self.target, self.args | files | changed, render_mode)
        if not _is_environment(env):
            raise InputError(
                f"{self.label} gave a {type(env).__name__}, not an environment: it needs"
                " reset() and step()."
            )
        return env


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


def by_id(text: str) -> EnvSource | None:
    """A registered environment, or None if the text names code, which is then not imported."""
    if importing.split(text)[0]:
        return None
    spec = registry.spec_of(text.strip())
    return EnvSource(spec.id, spec.id, spec)


def _from_text(text: str) -> EnvSource:
    place, name = importing.split(text)
    if not place:
        package, spec = registry.import_owner(name), registry.spec_of(name)
        # As package:Id, a class of the same name would win over the id.
        is_clear = package and not hasattr(importing.load(package), spec.id)
        return EnvSource(spec.id, f"{package}:{spec.id}" if is_clear else spec.id, spec)
    place = importing.resolved(place)
    module = importing.load(place)
    if hasattr(module, name):
        target = getattr(module, name)
        if callable(target) or _is_environment(target):
            return EnvSource(name, f"{place}:{name}", target, from_file=place.endswith(".py"))
    elif name in gym.registry or registry.VERSION.search(name):
        return EnvSource(name, f"{place}:{name}", registry.spec_of(name))
    own = importing.defined_in(module)
    classes = [key for key in own if hasattr(getattr(module, key), "step")] or own
    problem = f"has no class or factory named {name!r}" if name else "needs a name, as file.py:Name"
    raise InputError(
        f"{place} {problem}.{did_you_mean(name, own)} It defines: {', '.join(classes) or 'none'}."
    )
