"""What every algorithm is: pure functions over an explicit state."""

import copy
import os
from abc import ABC, abstractmethod
from collections.abc import Callable, Collection, Sequence
from functools import cached_property, lru_cache
from math import prod
from typing import Any, ClassVar, NamedTuple, Self, TypeVar

import jax
import jax.numpy as jnp
import numpy as np

from trimtab import compiling, devices
from trimtab.arrays import Array, Tree
from trimtab.envs.interface import Interface
from trimtab.envs.segment import Columns, Segment
from trimtab.nets.actor import Actor
from trimtab.nets.heads import Head
from trimtab.nets.network import Network
from trimtab.settings.schema import NetworkSettings, Settings

N_SAMPLES = 128
# Multiplications in a layer, for one batch. Above it XLA does as well, as it uses every core.
MOST_NATIVE_WORK = max(2**24, 2**28 // (os.cpu_count() or 1))
Method = TypeVar("Method", bound=Callable[..., Any])


class Cues(NamedTuple):
    """What the schedules say for one segment. The host works them out, in NumPy."""

    explore: Array = 0.0  # the chance of a random action
    lr_factor: Array = 1.0
    learning: Array = 1.0  # 0 during a warm-up
    sync_target: Array = 0.0
    reward_size: Array = 1.0
    acting: Array = 1.0  # 0 while only a critic learns, beside a policy that is good already
    cloning: Array = 0.0  # the weight of the cloning loss
    draw: Array = 0.0  # a whole number that differs from segment to segment


class Context(NamedTuple):
    """The numbers that programs take as arguments, so that a change compiles nothing."""

    numbers: Array  # the cues, then every setting that is a float
    scaling: Array
    guidance: Any = None  # a `Guidance`, if there are demonstrations


class Report(NamedTuple):
    totals: Array  # the number of updates, then each metric summed over them
    advantages: Array | None = None  # a sample


class Learner(ABC):
    """An algorithm. It knows nothing of environments, files or printing.

    Inside a program, `at(context)` gives a copy whose `settings`, `cues` and `scaling` hold
    traced numbers. Learners that differ only in those numbers are equal, and share programs.
    """

    metrics: ClassVar[tuple[str, ...]]
    on_policy: ClassVar[bool] = False
    context: Context
    cues: Cues
    scaling: Array
    guidance: Any
    has_policy = False  # the run began with one, so it needs no random play

    def __init__(
        self, settings: Any, interface: Interface, custom: Callable[..., Any] | None = None
    ) -> None:
        self.settings, self.interface = settings, interface
        values = settings.model_dump()
        self._floats = {name: value for name, value in values.items() if isinstance(value, float)}
        if isinstance(settings, NetworkSettings):
            shape = settings.net_arch, settings.activation, settings.normalize_obs
            self.actor = Actor(interface, self.head(), *shape, custom)
        else:
            self.actor = Actor(interface, self.head(), None)
        structure = tuple((values | dict.fromkeys(self._floats, float)).items())
        self.identity = type(self), self.actor, structure
        self._hash = hash(self.identity)

    @cached_property
    def _identity(self) -> tuple[Any, ...]:
        """Only asked for once the run has its device."""
        return self.identity, devices.current(), jax.config.jax_enable_x64  # type: ignore[attr-defined]

    def __hash__(self) -> int:
        return self._hash

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Learner) and self._identity == other._identity

    @abstractmethod
    def head(self) -> Head: ...

    @property
    @abstractmethod
    def segment_length(self) -> int:
        """The steps that each environment takes between updates."""

    @abstractmethod
    def init(self, rng: np.random.Generator) -> Tree:
        """The first state, as NumPy arrays."""

    @abstractmethod
    def acting_params(self, state: Tree) -> Array: ...

    @abstractmethod
    def update(
        self, context: Context, state: Tree, segment: Segment, draws: Tree
    ) -> tuple[Tree, Report]:
        """Learn from one segment."""

    @abstractmethod
    def with_policy(self, state: Tree, params: Array) -> Tree:
        """The state with another policy, given as `deployed_params` gives one."""

    def renewed(self, params: Array, given: Collection[str]) -> Array:
        """An earlier run's policy, under the `given` settings that say how a policy begins."""
        return params

    def primed(self, state: Tree, scaling: Array, shown: Columns, rewarded: bool) -> Tree:
        """The state of a clone of these steps, made ready to go on learning."""
        return state

    def draws(self, rng: np.random.Generator, segments: int) -> Tree:
        """All the randomness of that many updates, each array with one row for each."""
        return ()

    def schedule(self, step: Array, progress: Array) -> Cues:
        """The cues of segments that begin at these steps, and these shares of the budget."""
        return Cues(lr_factor=1 - progress if self.settings.lr_schedule == "linear" else 1.0)

    def deployed_params(self, state: Tree) -> Array:
        """The parameters of the policy that is evaluated and saved."""
        return np.array(self.acting_params(state))

    def values(self, context: Context, state: Tree, segment: Segment) -> tuple[Array, Array]:
        """For value methods: the worth of each action taken, and of the state that it led to."""
        raise NotImplementedError

    @cached_property
    def segment_size(self) -> int:
        return int(self.segment_length * self.settings.n_envs)

    @property
    def segments_per_round(self) -> int:
        """Short segments run in batches, between which the loop records and checks."""
        return -(-500 // self.segment_size)

    @property
    def batch_size(self) -> int:
        return self.segment_size

    @cached_property
    def is_native(self) -> bool:
        """Whether its programs go to `trimtab.native`, and so work on NumPy arrays."""
        critic = getattr(self.settings, "critic_net_arch", None) or ()
        return suits_native(self.actor, self.batch_size, critic)

    def jit(self, function: Callable[..., Any], *about: Any, **options: Any) -> Callable[..., Any]:
        """A program that depends on nothing but this learner and `about`."""
        identity = function.__qualname__, self.identity, about
        return compiling.jit(function, native=self.is_native, identity=identity, **options)

    def at_hand(self, inputs: Tree) -> Tree:
        return inputs if self.is_native else compiling.at_hand(inputs)

    @property
    def drives_itself(self) -> bool:
        """Whether `update` is called from Python and runs programs of its own."""
        return False

    def programs(self, context: Context, state: Tree, segment: Segment, draws: Tree) -> list[Any]:
        """If it drives itself: each program of `update`, with arguments like the real ones."""
        return []

    def empty_report(self) -> Report:
        samples = np.zeros(min(N_SAMPLES, self.segment_size), np.float32)
        return Report(
            np.zeros(1 + len(self.metrics), np.float32), samples if self.on_policy else None
        )

    def totals(self, updates: Array, metrics: dict[str, Array]) -> Array:
        return updates * jnp.stack(
            [1.0, *(metrics[name] for name in self.metrics)], dtype=np.float32
        )

    def numbers(self, cues: Cues, segments: int) -> Array:
        """One row of `Context.numbers` for each segment."""
        rows = np.empty((segments, len(cues) + len(self._floats)), np.float32)
        rows[:, len(cues) :] = list(self._floats.values())
        for column, cue in enumerate(cues):
            rows[:, column] = cue
        return rows

    def at(self, context: Context) -> Self:
        bound, n = copy.copy(self), len(Cues._fields)
        numbers = jnp.unstack(context.numbers)
        bound.cues, bound.scaling = Cues(*numbers[:n]), context.scaling
        bound.context, bound.guidance = context, context.guidance
        bound.settings = self.settings.model_copy(
            update=dict(zip(self._floats, numbers[n:], strict=True))
        )
        return bound

    def run(self, method: Callable[..., Any], context: Context, *args: Any) -> Any:
        """Call a method with traced numbers: as its own program, or within the current one."""
        if isinstance(context.numbers, jax.core.Tracer):
            return method(self.at(context), *args)
        return program_of(self, method)(context, *args)


def suits_native(actor: Actor, batch_size: int, critic_widths: Sequence[int] = ()) -> bool:
    if actor.custom or actor.interface.n_pixels or not compiling.has_native():
        return False
    layers = actor.network.layers if isinstance(actor.network, Network) else []
    sizes = [prod(layer.weight_shape) for layer in layers] + [n * n for n in critic_widths]
    return max(sizes, default=1) * batch_size <= MOST_NATIVE_WORK


def stage(*, replaces: bool = False, light: bool = False) -> Callable[[Method], Method]:
    """Marks a method that can be a program of its own.

    If its result `replaces` its first argument, that one's memory is reused.
    """

    def mark(method: Method) -> Method:
        vars(method)["options"] = {"donate": (1,) if replaces else (), "light": light}
        return method

    return mark


@lru_cache(maxsize=64)
def program_of(learner: Learner, method: Callable[..., Any]) -> Callable[..., Any]:
    def program(context: Context, *args: Any) -> Any:
        return method(learner.at(context), *args)

    program.__name__ = method.__name__
    return learner.jit(program, method.__qualname__, **vars(method)["options"])


def learned_reward(settings: Settings, reward: Array) -> Array:
    """The reward as the algorithm sees it. Scores are never in these units."""
    reward = (reward + settings.reward_shift) * settings.reward_scale
    bound = settings.reward_clip
    return reward if bound is None else reward.clip(-bound, bound)
