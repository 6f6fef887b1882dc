"""The environment as every algorithm sees it: frames in, action vectors out."""

import json
from dataclasses import asdict, dataclass, replace
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np

from trimtab.arrays import Array, namespace
from trimtab.envs.actions import ActionCodec, Style
from trimtab.envs.features import Kept
from trimtab.envs.observations import ObservationCodec
from trimtab.envs.spaces import Description

SPARE_PLANES = 1.03  # replay needs over one plane a step: an episode's first frame is stored whole


class Frame(NamedTuple):
    """All that a policy is shown at one step.

    `vector` holds one block for each observation in the history, oldest first, and then the
    action mask. With a history, each block ends with the action that led to it.
    """

    vector: Array
    pixels: Array | None

    def fill(self, source: "Frame", rows: Any = ...) -> None:
        """Copy some rows of `source` into these buffers."""
        self.vector[rows] = source.vector[rows]
        if self.pixels is not None and source.pixels is not None:
            self.pixels[rows] = source.pixels[rows]


@dataclass(frozen=True, eq=False)
class Interface:
    observation_space: Description
    action_space: Description
    style: Style = "any"
    history: int = 1
    masked: bool = False
    origin: list[float] | None = None
    unit: list[float] | None = None
    # Into how many planes the pixels divide, where each step adds just one: see the replay.
    planes: int = 1
    tabular: bool = False  # every entry indexes a table, so none may leave its range
    kept: Kept | None = None  # the part of the observation that is used, if not all

    @cached_property
    def _identity(self) -> str:
        return json.dumps(asdict(self))

    def __hash__(self) -> int:
        return hash(self._identity)

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Interface) and self._identity == other._identity

    @cached_property
    def observations(self) -> ObservationCodec:
        return ObservationCodec(
            self.observation_space, self.origin, self.unit, self.tabular, self.kept
        )

    @cached_property
    def actions(self) -> ActionCodec:
        return ActionCodec(self.action_space, self.style)

    def _per_column(self, observed: Array, continuous_action: float) -> Array:
        if self.history == 1:
            return observed
        action = [continuous_action] * self.actions.n_continuous + list(self.actions.choices)
        return np.tile(np.concatenate([observed, action]), self.history)

    @cached_property
    def categories(self) -> Array:
        """For each column before the mask: its number of values if one-hot encoded, else 0."""
        return self._per_column(self.observations.categories, 0).astype(int)

    @cached_property
    def counts(self) -> Array:
        """For each column before the mask: its number of values, infinite for a real number."""
        return self._per_column(self.observations.counts, np.inf)

    @cached_property
    def n_values(self) -> int:
        return len(self.categories)

    @cached_property
    def width(self) -> int:
        return self.n_values + self.masked * self.actions.n_options

    @cached_property
    def n_pixels(self) -> int:
        return self.observations.n_pixels * self.history

    def mask(self, frame: Frame) -> Array | None:
        return frame.vector[..., self.n_values :] if self.masked else None

    def random_action(self, rng: np.random.Generator, frame: Frame) -> Array:
        """One uniformly random legal action for each row."""
        mask = self.mask(frame)
        free = np.ones((len(frame.vector), self.actions.n_options))
        return self.actions.random(rng, free if mask is None else mask)

    def blank(self, *batch: int) -> Frame:
        """Zeroed buffers for frames."""
        dtype = self.observations.pixel_dtype
        pixels = np.zeros((*batch, self.n_pixels), dtype) if self.n_pixels else None
        return Frame(np.zeros((*batch, self.width), np.float32), pixels)

    @cached_property
    def single(self) -> "Interface":
        """The same with no history. Its frames are what `begin` and `advance` take."""
        return self if self.history == 1 else replace(self, history=1)

    def begin(self, seen: Frame) -> Frame:
        """The frames that start episodes: the first observation fills the history."""
        if self.history == 1:
            return seen
        xp = namespace(seen.vector)
        sizes = self.actions.n_continuous, len(self.actions.choices)
        no_action = np.repeat(np.array([0, -1], np.float32), sizes)
        values, mask = self._split(seen)
        block = [values, xp.broadcast_to(no_action, (len(values), len(no_action)))]
        pixels = None if seen.pixels is None else xp.tile(seen.pixels, (1, self.history))
        return Frame(xp.concatenate([*block * self.history, mask], axis=1), pixels)

    def advance(self, frame: Frame, action: Array, seen: Frame) -> Frame:
        """The frames that follow `frame`, once `action` has led to `seen`."""
        if self.history == 1:
            return seen
        xp = namespace(seen.vector)
        reach = np.array([*self.actions.reach, *self.actions.choices], np.float32)
        values, mask = self._split(seen)
        kept = frame.vector[:, self.n_values // self.history : self.n_values]
        vector = xp.concatenate([kept, values, xp.clip(action, -reach, reach), mask], axis=1)
        if frame.pixels is None:
            return Frame(vector, None)
        kept = frame.pixels[:, self.observations.n_pixels :]
        return Frame(vector, xp.concatenate([kept, seen.pixels], axis=1))

    def _split(self, seen: Frame) -> tuple[Array, Array]:
        width = self.observations.width
        return seen.vector[:, :width], seen.vector[:, width:]
