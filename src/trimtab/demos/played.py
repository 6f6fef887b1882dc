"""Makes demonstrations of episodes that were just played."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from trimtab.arrays import Array
from trimtab.demos.log import Log, Seen, parts_of
from trimtab.envs import habits, spaces
from trimtab.envs.controllers import Act
from trimtab.envs.interface import Interface
from trimtab.envs.rollouts import Episode, Player
from trimtab.runs.policy import Policy


@dataclass
class PolicyPlayer:
    policy: Policy
    masked: bool
    deterministic: bool = True

    def start(self, env: Any) -> Act:
        self.policy.reset()
        source = habits.mask_source(env)

        def act(observation: Any, info: Any) -> Any:
            mask = habits.mask_in(source, info) if self.masked else None
            return self.policy.act(observation, mask, self.deterministic)

        return act


@dataclass
class Bounded:
    """A player whose actions are clipped to the space, as a policy's are. It counts those."""

    player: Player
    interface: Interface
    clipped: int = 0

    def start(self, env: Any) -> Act:
        act, codec = self.player.start(env), self.interface.actions
        boxes = [part for part in codec.fields if not part.is_integer]

        def bounded(observation: Any, info: Any) -> Any:
            action = act(observation, info)
            inside = {
                part: np.clip(np.ravel(part.pick(action)), part.low, part.high).reshape(part.shape)
                for part in boxes
            }
            self.clipped += any((x != part.pick(action)).any() for part, x in inside.items())
            leaves = (inside.get(part, part.pick(action)) for part in codec.fields)
            return spaces.assemble(codec.description, leaves)

        return bounded if boxes else act

    def notes(self) -> list[str]:
        if not self.clipped:
            return []
        return [f"{self.clipped:,} of the controller's actions were clipped to their bounds."]


def stacked(description: spaces.Description, elements: list[Any]) -> Any:
    """One batch, nested as the space is. A part that no policy reads stays a list."""

    def nest(space: spaces.Description, path: spaces.Path, values: list[Any]) -> Any:
        if space["kind"] == spaces.UNREAD:
            return values
        if "parts" not in space:
            return _batch(next(spaces.fields(space, path)), elements)
        parts = {
            key: nest(part, (*path, key), [value[key] for value in values])
            for key, part in space["parts"]
        }
        return parts if space["kind"] == "Dict" else tuple(parts.values())

    return nest(description, (), elements)


def _batch(part: spaces.Field, elements: list[Any]) -> Array:
    """In the space's type, unless that would change a value."""
    given = np.array([part.checked(element) for element in elements])
    with np.errstate(invalid="ignore", over="ignore"):
        declared = given.astype(part.dtype)
    return declared if np.array_equal(declared, given) else given


def masks_of(episode: Episode, interface: Interface) -> Array | None:
    if not interface.masked:
        return None
    codec = interface.actions
    anything = np.ones(codec.n_options, bool)
    flags = [anything if mask is None else codec.flat_mask(mask) for mask in episode.masks]
    return np.array(flags, np.int8)


def log_of(episode: Episode, actions: list[Any], interface: Interface) -> Log:
    """An episode's observations, with these actions."""
    leaves = [_batch(part, episode.observations) for part in parts_of("obs", interface)]
    seen, steps = Seen(leaves, masks_of(episode, interface)), np.arange(len(actions))
    last = steps == steps[-1]
    return Log(
        lambda step: f"the episode with seed {episode.seed}, step {step}",
        seen.at(steps),
        [_batch(part, actions) for part in interface.actions.fields],
        last,
        last & episode.terminated,
        np.array(episode.rewards),
        seen.at(steps[-1:] + 1),
        steps[-1:],
    )
