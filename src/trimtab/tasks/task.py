"""What the tasks share: dynamics as pure array code, and the Gymnasium environment around them."""

import dataclasses
from abc import ABC, abstractmethod
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, ClassVar, TypeAlias

import gymnasium as gym
import numpy as np

from trimtab.arrays import Array, Namespace
from trimtab.envs.compiled.protocol import CompiledEnv
from trimtab.errors import InputError, did_you_mean
from trimtab.tasks import arguments

State: TypeAlias = dict[str, Any]
Controller: TypeAlias = Callable[[Any], Any]  # for one episode, from an observation to an action


@dataclass(eq=False, kw_only=True)
class Task(gym.Env[Any, Any], ABC):
    """A task's fields are its arguments. Its dynamics run on `xp`, NumPy here and JAX in the twin.

    They draw nothing themselves, but are handed numbers that are uniform in [0, 1). A state holds
    the last step's `terms`, whose sum is the reward, and the `knobs`.
    """

    render_mode: str | None = None

    # The arguments that live in the state, so that even the twin can change them, with ranges.
    knobs: ClassVar[dict[str, tuple[float, float]]] = {}
    draws_at_start = draws_per_step = 0

    def __post_init__(self) -> None:
        self._max_episode_steps: int | None = None  # for a task that ends its own episodes
        arguments.choice("render_mode", self.render_mode, (None, "rgb_array"))
        for name, bounds in self.knobs.items():
            setattr(self, name, arguments.number(name, getattr(self, name), *bounds))

    @abstractmethod
    def begin(self, xp: Namespace, draws: Array) -> State:
        """The first state, apart from the knobs, on which it must not depend."""

    @abstractmethod
    def advance(self, xp: Namespace, state: State, action: Array, draws: Array) -> State:
        """The entries of the state that a step changes."""

    @abstractmethod
    def observe(self, xp: Namespace, state: State) -> Array: ...

    @abstractmethod
    def outcome(self, state: State) -> dict[str, Array]:
        """What the user wants of an episode, for `info`."""

    def is_over(self, state: State) -> Array:
        return False

    @abstractmethod
    def draw(self, state: State) -> Array:
        """A picture of a state held in NumPy arrays."""

    @property
    @abstractmethod
    def baselines(self) -> dict[str, Callable[[], Controller]]:
        """Classical controllers by name, the best first. Call one anew for each episode."""

    def _refuse_beside(self, given: str, *unused: str) -> None:
        for name in unused:
            if getattr(self, name) != getattr(type(self), name):
                raise InputError(f"{name} has no effect beside a {given}. Leave one of them out.")

    @property
    def randomizable(self) -> tuple[str, ...]:
        """The knobs that have an effect, given the other arguments."""
        return tuple(self.knobs)

    def first_state(self, xp: Namespace, draws: Array) -> State:
        knobs = {name: xp.float32(getattr(self, name)) for name in self.knobs}
        return self.begin(xp, draws) | {"knobs": knobs}

    def twin(self) -> CompiledEnv:
        from trimtab.tasks.twin import Twin

        return Twin(self)

    def reconfigure(self, **args: Any) -> None:
        """Change arguments. Call `reset` next."""
        known = [field.name for field in dataclasses.fields(self)]
        for name in args.keys() - known:
            raise InputError(f"There is no argument {name!r}.{did_you_mean(name, known)}")
        if args.keys() <= set(self.randomizable):
            vars(self).update({k: arguments.number(k, v, *self.knobs[k]) for k, v in args.items()})
            return
        changed = dataclasses.replace(self, **args)
        if changed._sizes() != self._sizes():
            raise InputError(f"Changing {', '.join(args)} would change the environment's spaces.")
        vars(self).update(vars(changed))

    def _sizes(self) -> list[int]:
        return [gym.spaces.flatdim(space) for space in (self.observation_space, self.action_space)]

    def _draws(self, count: int) -> Array:
        return self.np_random.random(count, np.float32) if count else None

    def reset(
        self, *, seed: int | None = None, options: dict[str, Any] | None = None
    ) -> tuple[Any, dict[str, Any]]:
        super().reset(seed=seed)
        self.state, self._age = self.first_state(np, self._draws(self.draws_at_start)), 0
        return self.observe(np, self.state), {}

    def step(self, action: Any) -> tuple[Any, float, bool, bool, dict[str, Any]]:
        changes = self.advance(
            np, self.state, self._checked(action), self._draws(self.draws_per_step)
        )
        self.state = state = self.state | changes
        self._age += 1
        terms = {name: float(value) for name, value in state["terms"].items()}
        info = {name: value.item() for name, value in self.outcome(state).items()}
        return (
            self.observe(np, state),
            sum(terms.values()),
            bool(self.is_over(state)),
            self._age >= (self._max_episode_steps or np.inf),
            info | {"reward_terms": terms},
        )

    def _checked(self, action: Any) -> Array:
        space, given = self.action_space, np.asarray(action)
        if isinstance(space, gym.spaces.Discrete):
            if given.size == 1 and given.item() in range(space.n):
                return int(given.item())
        elif given.shape == space.shape and np.isfinite(given).all():
            return given.astype(np.float32)
        raise InputError(f"The action {action!r:.60} does not fit {space}.")

    def render(self) -> Any:
        return self.draw(self.state) if self.render_mode else None


def normal(xp: Namespace, draws: Array) -> Array:
    """Standard normal numbers from uniform ones, by Box and Muller's method."""
    size, angle = xp.sqrt(-2 * xp.log(1 - draws[::2])), 2 * np.pi * draws[1::2]
    return xp.concatenate([size * xp.cos(angle), size * xp.sin(angle)])
