"""Demonstrations as a learner's programs take them: a replay buffer that never changes."""

from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np

from trimtab.algorithms.cloning import cloning_loss
from trimtab.algorithms.replay import Batch, Buffer, Pictures, Replay, Ring
from trimtab.arrays import Array
from trimtab.envs.interface import Interface
from trimtab.envs.segment import Segment
from trimtab.nets.actor import Actor
from trimtab.settings.schema import Settings


class Guidance(NamedTuple):
    buffer: Buffer
    has_rewards: Array

    @staticmethod
    def of(interface: Interface, segment: Segment, has_rewards: bool) -> "Guidance":
        """`segment` has one row for each step, with the episodes one after another."""

        def ring(data: Array) -> Ring:
            return Ring(data, np.int32(len(data)), np.int32(0))

        pictures = None
        if segment.pixels is not None and segment.next_pixels is not None:
            both = np.concatenate([segment.pixels, segment.next_pixels], axis=1)
            numbers = np.arange(2 * interface.planes * len(both), dtype=np.int32)
            planes = both.reshape(len(numbers), -1)
            pictures = Pictures(ring(planes), ring(numbers.reshape(len(both), -1)), np.int32(0))
        return Guidance(Buffer(ring(segment.table), pictures), np.float32(has_rewards))

    def sample(self, interface: Interface, picks: Array, settings: Settings, n_steps: int) -> Batch:
        size = len(self.buffer.rows.data)
        return Replay(interface, 1, size, size).sample(self.buffer, picks, settings, n_steps)

    def mixed(self, own: Batch, shown: Batch, share: Array) -> Batch:
        """`own` with a share of its rows given over to demonstrations, if those have rewards."""
        size = len(own.weight)
        taken = (np.arange(size) < share * size * self.has_rewards) & (shown.weight > 0)

        def pick(theirs: Array, ours: Array) -> Array:
            return jnp.where(taken.reshape(-1, *[1] * (ours.ndim - 1)), theirs, ours)

        batch: Batch = jax.tree.map(pick, shown, own)
        real = batch.weight > 0
        return batch._replace(weight=real / jnp.maximum(real.sum(), 1))


def scattered(counters: Array) -> Array:
    """Whole numbers that look random, from ones that only differ (Knuth's multiplicative hash)."""
    return ((counters.astype(np.uint32) * np.uint32(2654435761)) >> 1).astype(np.int32)


def distance(actor: Actor, params: list[Array], scaling: Array, shown: Batch) -> Array:
    """The cloning loss on a batch of demonstrations."""
    outputs, mask = actor.outputs(params, scaling, shown.frame), actor.interface.mask(shown.frame)
    return cloning_loss(actor, outputs, params[-1], mask, shown.action).mean()
