"""What is known of an environment once it has been probed, and how to build pools of it."""

from contextlib import suppress
from dataclasses import dataclass
from typing import Any, Literal

from trimtab.envs import habits, spaces
from trimtab.envs.faults import summary, user_traceback
from trimtab.envs.instances import Instances
from trimtab.envs.interface import Interface
from trimtab.envs.pool import Pool
from trimtab.envs.source import EnvSource
from trimtab.envs.varied import Varied
from trimtab.envs.vector import Vectorised, is_vector
from trimtab.errors import InputError


@dataclass(frozen=True)
class Traits:
    limit: int  # the longest that an episode may last
    global_random: tuple[str, ...] = ()  # the global generators that it draws from
    single: bool = False  # there can be only one, which evaluation shares
    vector: bool = False
    masks: Literal["read", "ignored", "none seen"] = "ignored"
    seed: int = 0  # of the global generators, while it is built

    @property
    def replayable(self) -> bool:
        """Whether we build and seed each environment, so that an episode can be played again."""
        return not (self.single or self.vector)


@dataclass(frozen=True)
class Setup:
    source: EnvSource
    interface: Interface
    traits: Traits

    def build(
        self, count: int, render_mode: str | None = None, *, fewer_will_do: bool = False
    ) -> list[Any]:
        """That many environments, or just one if it is a vector or all there is."""
        envs: list[Any] = []
        try:
            while len(envs) < count:
                # A world that the constructor draws from the global generators is one world.
                with habits.seeded_globals(self.traits.seed):
                    envs.append(self.source.build(render_mode))
                if len(envs) == 1:
                    self.check_spaces(envs[0])
                if self.traits.single or self.source.is_instance or is_vector(envs[0]):
                    break
        except BaseException as error:
            # A simulator may have only so many licences.
            if not (fewer_will_do and envs and isinstance(error, InputError) and error.__cause__):
                self.close(envs)
                raise
        return envs

    def pool(self, envs: list[Any]) -> Pool:
        if is_vector(envs[0]):
            return Vectorised(envs[0], self.interface, self.traits.limit)
        return Instances(
            envs,
            self.interface,
            self.traits.limit,
            self.traits.global_random,
            self.traits.masks == "none seen",
        )

    def close(self, envs: list[Any]) -> None:
        """Close what we built. An instance that the user passed stays theirs."""
        if not self.source.is_instance:
            close_all(envs)

    def check_ranges(self, env: Any) -> None:
        """Try both ends of the ranges, so that no later episode fails on them or changes shape."""
        for end in ("low", "high") if isinstance(env, Varied) and env.own else ():
            args = {name: getattr(self.source.ranges[name], end) for name in env.own}
            shown = ", ".join(f"{name}={value}" for name, value in args.items())
            try:
                env.configure(args)
                self.check_spaces(env.env)
            except Exception as error:
                ours = isinstance(error, InputError)
                problem = error if ours else f"reconfigure() raised {summary(error)}."
                trace = (
                    error.user_traceback if isinstance(error, InputError) else user_traceback(error)
                )
                raise InputError(f"Cannot randomise as far as {shown}. {problem}", trace) from error

    def check_spaces(self, env: Any) -> None:
        mine = self.interface
        observed, acted = describe_spaces(env, lenient=mine.kept is not None)
        for name, theirs, ours, same in (
            ("observation_space", observed, mine.observation_space, spaces.layout),
            ("action_space", acted, mine.action_space, _layout_and_bounds),
        ):
            if same(theirs) != same(ours):
                raise InputError(
                    f"The {name} of {self.source.label} is {spaces.build(theirs)}, but the"
                    f" policy's is {spaces.build(ours)}."
                )


def _layout_and_bounds(description: spaces.Description) -> list[Any]:
    every = spaces.fields(description)
    return sorted((str(f.path), f.kind, f.shape, f.low.tolist(), f.high.tolist()) for f in every)


def describe_spaces(
    env: Any, lenient: bool = False
) -> tuple[spaces.Description, spaces.Description]:
    """If `lenient`, the observation may have parts that cannot be read."""
    observed, acted = spaces.of(env, "single_" * is_vector(env))
    return (
        spaces.describe(observed, "observation_space", lenient),
        spaces.describe(acted, "action_space"),
    )


def close_all(envs: list[Any]) -> None:
    for env in envs:
        # The work is done or has failed by now; a broken close() must not hide either.
        with suppress(Exception):
            env.close()
