"""The replay buffer: rings that are only ever appended to.

A transition is one row of the segment's table. Pixels live in a ring of their own, cut into
planes, and a row keeps only the numbers of its planes. So a frame is stored once, though it is
one step's outcome, the next step's start, and a part of several stacks.
"""

from dataclasses import dataclass
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np

from trimtab.algorithms import formulas
from trimtab.algorithms.learner import learned_reward
from trimtab.arrays import Array
from trimtab.envs.interface import SPARE_PLANES, Frame, Interface
from trimtab.envs.segment import Columns, Segment, table_width
from trimtab.settings.schema import Settings


class Ring(NamedTuple):
    """Entry number `i` lies at `i % len(data)`, until it is overwritten."""

    data: Array
    written: Array
    floor: Array  # entries below it were lost with a damaged file

    @property
    def oldest(self) -> Array:
        return jnp.maximum(self.written - len(self.data), self.floor)

    def __call__(self, numbers: Array) -> Array:
        place = jax.lax.rem(numbers, np.int32(len(self.data)))
        return self.data.at[place].get(mode="clip", wrap_negative_indices=False)

    def appended(self, block: Array) -> "Ring":
        """The ring's length must be a multiple of the block's."""
        start = jax.lax.rem(self.written, np.int32(len(self.data)))
        data = jax.lax.dynamic_update_slice_in_dim(
            self.data, block, start, 0, allow_negative_indices=False
        )
        return Ring(data, self.written + len(block), self.floor)


class Pictures(NamedTuple):
    planes: Ring
    numbers: Ring  # for each row: the planes of its frame, then those of its next frame
    oldest: Array  # the first row whose planes are all still there


class Buffer(NamedTuple):
    rows: Ring
    pictures: Pictures | None


class Batch(NamedTuple):
    frame: Frame
    action: Array
    reward: Array  # summed over up to `n_steps`
    discount: Array  # of the next frame's value; 0 after termination
    next_frame: Frame
    weight: Array  # for taking means; 0 where a row is no transition


@dataclass(frozen=True)
class Replay:
    interface: Interface
    n_envs: int
    block: int  # the rows in one segment
    wanted: int

    @property
    def capacity(self) -> int:
        return -(-self.wanted // self.block) * self.block

    @property
    def _plane_capacity(self) -> int:
        # The floor lets a whole segment in, even if each of its steps began an episode.
        floor = 2 * self.interface.planes * (self.block + self.interface.planes * self.n_envs)
        return int(self.capacity * SPARE_PLANES) + floor

    def blank(self) -> Buffer:
        """Zeros that take no memory until they are written."""

        def ring(length: int, width: int, dtype: np.typing.DTypeLike) -> Ring:
            return Ring(
                np.broadcast_to(np.zeros((), dtype), (length, width)), *np.zeros(2, np.int32)
            )

        interface, k = self.interface, self.interface.planes
        rows = ring(self.capacity, table_width(interface), np.float32)
        if not interface.n_pixels:
            return Buffer(rows, None)
        planes = ring(
            self._plane_capacity, interface.n_pixels // k, interface.observations.pixel_dtype
        )
        numbers = ring(self.capacity, 2 * k, np.int32)
        return Buffer(rows, Pictures(planes, numbers, np.zeros((), np.int32)))

    def add(self, buffer: Buffer, segment: Segment) -> Buffer:
        rows = buffer.rows.appended(segment.table.reshape(self.block, -1))
        if buffer.pictures is None:
            return Buffer(rows, None)
        first = Columns.of(self.interface, segment).first > 0
        steps = segment.pixels, segment.next_pixels, first
        (planes, numbers, oldest), _ = jax.lax.scan(self._add_pixels, buffer.pictures, steps)
        lost, newest = planes.oldest, rows.written - self.n_envs
        oldest = jax.lax.while_loop(
            lambda row: (numbers(row + np.arange(self.n_envs)).min() < lost) & (row < newest),
            lambda row: row + self.n_envs,
            jnp.stack([oldest, rows.oldest, numbers.oldest]).max(),
        )
        return Buffer(rows, Pictures(planes, numbers, oldest))

    def _add_pixels(self, pictures: Pictures, step: tuple[Array, ...]) -> tuple[Pictures, None]:
        (planes, numbers, oldest), k, n = pictures, self.interface.planes, self.n_envs
        before, after, first = step[0].reshape(n, k, -1), step[1].reshape(n, k, -1), step[2]
        shifted = (after[:, :-1] == before[:, 1:]).all(axis=(1, 2))
        is_new = jnp.concatenate(
            [jnp.tile(first[:, None], k), ~shifted[:, None] | (np.arange(k) == k - 1)], axis=1
        )
        fresh = planes.written + is_new.cumsum().reshape(n, 2 * k) - 1
        previous = numbers(numbers.written - n + np.arange(n))[:, k:]
        shown = jnp.where(first[:, None], fresh[:, :k], previous)
        led_to = jnp.where(is_new[:, k:], fresh[:, k:], jnp.roll(shown, -1, axis=1))
        place = jnp.where(is_new, fresh % len(planes.data), len(planes.data))
        data = planes.data.at[place].set(jnp.concatenate([before, after], axis=1), mode="drop")
        numbers = numbers.appended(jnp.concatenate([shown, led_to], axis=1))
        return Pictures(
            Ring(data, planes.written + is_new.sum(), planes.floor), numbers, oldest
        ), None

    def sample(self, buffer: Buffer, picks: Array, settings: Settings, n_steps: int) -> Batch:
        """`picks` are random whole numbers, one for each transition."""
        rows, pictures = buffer
        oldest = pictures.oldest if pictures else rows.oldest
        start = oldest + jax.lax.rem(picks, rows.written - oldest)
        # An environment's next step lies `n_envs` rows further on.
        chain = start + self.n_envs * np.arange(n_steps, dtype=np.int32)[:, None]
        table = rows(chain)
        steps = Columns.of(self.interface, Segment(table, None, None))
        follows = jnp.roll((chain < rows.written) & (steps.first == 0), -1, axis=0)
        reward, discount, last = formulas.n_step_return(
            learned_reward(settings, steps.reward),
            steps.terminated > 0,
            follows & ~steps.ended,
            settings.gamma,
        )
        next_vector = steps.next_frame.vector[0]
        for k in range(1, n_steps):
            next_vector = jnp.where(last[:, None] == k, steps.next_frame.vector[k], next_vector)
        pixels = next_pixels = None
        if pictures:
            k, numbers = self.interface.planes, pictures.numbers
            pixels = pictures.planes(numbers(start)[:, :k]).reshape(len(picks), -1)
            next_pixels = pictures.planes(numbers(start + self.n_envs * last)[:, k:]).reshape(
                pixels.shape
            )
        weight = steps.real[0] / jnp.maximum(steps.real[0].sum(), 1)
        frames = Frame(steps.frame.vector[0], pixels), Frame(next_vector, next_pixels)
        return Batch(frames[0], steps.action[0], reward, discount, frames[1], weight)
