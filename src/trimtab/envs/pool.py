"""A batch of Python environments behind one guarded `step`."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Sequence
from operator import itemgetter
from typing import Any

import numpy as np

from trimtab.arrays import Array, all_finite
from trimtab.envs.faults import BadValue, Fault, as_data
from trimtab.envs.interface import Interface
from trimtab.envs.segment import Columns, Segment


class Pool(ABC):
    """Holds one transition for each environment in `row`, whose parts `now` names.

    `step` fills the row in; `proceed` turns its outcome into the next starting point.
    """

    def __init__(self, interface: Interface, size: int, limit: int) -> None:
        self.interface, self.size, self.limit = interface, size, limit
        self.row = Segment.blank(interface, size)
        self.now = Columns.of(interface, self.row)
        self.active = list(range(size))
        self.seeds = [0] * size
        self.final_info: list[Any] = [{}] * size
        self.saw_mask = False
        # Sees each raw observation: (index, observation, info, whether an episode begins).
        self.watcher: Callable[[int, Any, Any, bool], Any] | None = None
        self.n_cut = 0  # episodes that our limit ended
        self._stacked = interface.history > 1
        self._seen = interface.single.blank(size) if self._stacked else self.now.next_frame
        self._values = self._seen.vector[:, : interface.observations.width]
        self._masks = interface.single.mask(self._seen)
        self._tick = 0
        self._began = [0] * size
        self._trail: list[bytes] = []  # every action batch since the oldest episode began
        self._flags_set = False
        self._table, self._vector = self.row.table, self.now.frame.vector
        self._next_vector = self.now.next_frame.vector
        # Whether finite numbers in the row are all that there is to check.
        self._only_numbers = not (self._stacked or interface.masked or interface.n_pixels)
        self._only_numbers &= interface.observations.largest is None

    @abstractmethod
    def _reset(self, index: int, seed: int) -> None:
        """Start an episode, and write what it shows."""

    @abstractmethod
    def _step(self, action: Array) -> list[int]:
        """Write each active environment's outcome, and return the ones whose episode ended."""

    def start(self, seeds: Sequence[int]) -> None:
        """Begin new episodes in the first environments. The others rest."""
        self.active = list(range(len(seeds)))
        self.row.table[...] = 0
        self.now.real[...] = 1
        if self._masks is not None:
            self._masks[...] = 1
            self.now.frame.vector[:, self.interface.n_values :] = 1
        self._begin(self.active, seeds)

    def step(self, action: Array) -> list[int]:
        now = self.now
        if action is not now.action:
            now.action[...] = action
        self._trail.append(action.tobytes())
        self._tick += 1
        ended = self._step(action)
        if self._stacked:
            now.next_frame.fill(self.interface.advance(now.frame, action, self._seen))
        if not (self._only_numbers and all_finite(self._table)):
            self._guard("step()", self.active, ended)
        return ended

    def proceed(self, ended: list[int], seeds: Sequence[int] | None) -> None:
        """Ended environments begin again from `seeds`, or rest if there are none."""
        now = self.now
        self._vector[...] = self._next_vector
        if now.frame.pixels is not None:
            now.frame.pixels[...] = now.next_frame.pixels
        if self._flags_set:
            now.first[...] = 0
            self._flags_set = False
        if ended:
            now.terminated[...] = now.truncated[...] = 0
            if seeds is None:
                self.active = [index for index in self.active if index not in ended]
            else:
                self._begin(ended, seeds)

    def _begin(self, indices: list[int], seeds: Sequence[int]) -> None:
        for index, seed in zip(indices, seeds, strict=True):
            self.seeds[index], self._began[index] = seed, self._tick
            self._reset(index, seed)
        self._guard("reset()", indices, [])
        self._show_first(indices)
        del self._trail[: len(self._trail) - (self._tick - min(self._began[: len(self.active)]))]

    def _show_first(self, indices: list[int]) -> None:
        begun = self.interface.begin(self._seen)
        for index in indices:
            self.now.first[index] = 1
            self.now.frame.fill(begun, index)
        self._flags_set = True

    def trail(self, index: int) -> list[bytes]:
        """The action batches of one environment's current episode, as they are cheapest kept."""
        return self._trail[len(self._trail) - (self._tick - self._began[index]) :]

    def actions_in(self, trail: list[bytes], index: int) -> Array:
        row = self.now.action[index]
        own = itemgetter(slice(index * row.nbytes, (index + 1) * row.nbytes))
        return np.frombuffer(b"".join(map(own, trail)), np.float32).reshape(-1, len(row))

    def fault(self, index: int, error: BaseException, during: str) -> Fault:
        fault = Fault.of(error, during)
        fault.seed = self.seeds[index]
        fault.actions = list(
            map(as_data, self.interface.actions.each(self.actions_in(self.trail(index), index)))
        )
        return fault

    def _write(self, index: int, observation: Any) -> None:
        pixels = None if self._seen.pixels is None else self._seen.pixels[index]
        self.interface.observations.write(observation, self._values[index], pixels)

    def _write_mask(self, index: int, mask: Any, over: bool = False) -> None:
        assert self._masks is not None
        self.saw_mask |= mask is not None
        is_flat = type(mask) is np.ndarray and mask.shape == self._masks.shape[1:]
        if is_flat and not over and mask.dtype.kind in "biuf":
            self._masks[index] = mask.astype(bool, copy=False)
            return
        flags = 1 if mask is None else self.interface.actions.flat_mask(mask)
        # No action follows an episode's end, so an empty mask there is no fault.
        if over and mask is not None and not self.interface.actions.has_legal_action(flags):
            flags = 1
        self._masks[index] = flags

    def _guard(self, during: str, indices: Iterable[int], ended: list[int]) -> None:
        """Screen the whole batch at once, and look closer only if something is off."""
        codec, pixels = self.interface.observations, self._seen.pixels
        if (
            all_finite(self.row.table)
            and (not self._stacked or all_finite(self._values))
            and (pixels is None or pixels.dtype == np.uint8 or all_finite(pixels))
            and (codec.largest is None or not codec.outside(self._values).any())
            and (self._masks is None or self.interface.actions.has_legal_action(self._masks).all())
        ):
            return
        for index in indices:
            try:
                self._check(index, index in ended)
            except BadValue as error:
                raise self.fault(index, error, during) from None

    def _check(self, index: int, ended: bool) -> None:
        codec, reward, masks = self.interface.observations, self.now.reward[index], self._masks
        if not np.isfinite(reward):
            raise BadValue.not_finite("the reward", reward)
        # A counter often steps past its range just as the episode ends, which harms nothing.
        codec.check(self._values[index], ranges=not ended)
        if self._seen.pixels is not None:
            codec.check_pixels(self._seen.pixels[index])
        if masks is not None and not self.interface.actions.has_legal_action(masks[index]):
            raise BadValue("the action mask", "allows no action, though the episode goes on")
