"""Running statistics, and the scaled inputs that networks take."""

from functools import cache
from typing import NamedTuple

import numpy as np

from trimtab.arrays import Array, namespace
from trimtab.envs.interface import Frame, Interface

CLIP = 10.0


class Moments(NamedTuple):
    """A running mean and variance (Chan, Golub and LeVeque 1979)."""

    n: Array
    mean: Array
    variance: Array

    def merged(self, other: "Moments") -> "Moments":
        n = self.n + other.n
        share = other.n / (n + (n == 0))
        shift = other.mean - self.mean
        within = self.variance + share * (other.variance - self.variance)
        return Moments(n, self.mean + share * shift, within + share * (1 - share) * shift**2)


class Inputs(NamedTuple):
    vector: Array  # scaled numbers, then one-hot codes
    images: tuple[Array, ...]  # each (batch, height, width, channels)


class Features:
    """Maps frames to network inputs by a `scaling`: a row of offsets over a row of factors.

    Its columns are the real-valued entries of the vector, and then the images' channels.
    """

    def __init__(self, interface: Interface, normalize: bool) -> None:
        self.interface, self.normalize = interface, normalize
        categories = interface.categories
        self.numbers = np.flatnonzero(categories == 0)
        self.hot_column = np.repeat(np.arange(len(categories)), categories)
        self.hot_value = np.concatenate([[], *map(np.arange, categories)]).astype(np.float32)
        only = np.flatnonzero(categories).tolist()  # a single column needs no gathering
        self._hot_source = slice(only[0], only[0] + 1) if len(only) == 1 else self.hot_column
        self.width = len(self.numbers) + len(self.hot_column)
        self.shapes = [image.shape for image in interface.observations.images]
        # A history adds channels.
        self.images = [(h, w, c * interface.history) for c, h, w in self.shapes]
        self.n_channels = sum(channels for channels, _, _ in self.shapes)

    def __call__(self, scaling: Array, frame: Frame) -> Inputs:
        xp, n = namespace(frame.vector), len(self.numbers)
        vector = self.numbers_of(frame)
        if self.normalize and n:
            vector = ((vector - scaling[0, :n]) * scaling[1, :n]).clip(-CLIP, CLIP)
        if len(self.hot_column):
            hot = frame.vector[:, self._hot_source] == self.hot_value
            vector = xp.concatenate([vector, hot], axis=1, dtype=np.float32)
        images = []
        for image, shape in zip(self.images_of(frame), self.images, strict=True):
            offset, factor = (scaling[row, n : n + image.shape[2]] for row in (0, 1))
            n += image.shape[2]
            scaled = (image.transpose(0, 3, 4, 1, 2).astype(np.float32) - offset) * factor
            images.append(scaled.reshape(-1, *shape))
        return Inputs(vector, tuple(images))

    def numbers_of(self, frame: Frame) -> Array:
        if len(self.hot_column):
            return frame.vector[..., self.numbers]
        return frame.vector[..., : len(self.numbers)]

    def images_of(self, frame: Frame) -> list[Array]:
        """Each image as (batch, history, channels, height, width)."""
        if frame.pixels is None:
            return []
        per_step = self.interface.observations.n_pixels
        steps = frame.pixels.reshape(-1, self.interface.history, per_step)
        ends = np.cumsum([0, *map(np.prod, self.shapes)])
        return [
            steps[:, :, start:end].reshape(*steps.shape[:2], *shape)
            for start, end, shape in zip(ends, ends[1:], self.shapes, strict=False)
        ]


features_of = cache(Features)


class Statistics(NamedTuple):
    """What has been seen so far, kept on the host in float64."""

    values: Moments
    darkest: Array  # for each channel
    brightest: Array
    rewards: Moments

    @staticmethod
    def empty(features: Features) -> "Statistics":
        zeros, nothing = np.zeros(len(features.numbers)), np.zeros(())
        unseen = np.full(features.n_channels, np.inf)
        return Statistics(Moments(nothing, zeros, zeros), unseen, -unseen, Moments(*[nothing] * 3))

    def updated(self, features: Features, frame: Frame, reward: Array) -> "Statistics":
        numbers = features.numbers_of(frame)
        columns = np.array(numbers.reshape(reward.size, -1).T, float, order="C")
        images = features.images_of(frame)
        darkest = np.concatenate([[], *(image.min(axis=(0, 1, 3, 4)) for image in images)])
        brightest = np.concatenate([[], *(image.max(axis=(0, 1, 3, 4)) for image in images)])
        return Statistics(
            self.values.merged(_moments(columns)),
            np.minimum(self.darkest, darkest),
            np.maximum(self.brightest, brightest),
            self.rewards.merged(_moments(reward.astype(float).ravel())),
        )

    def scaling(self, features: Features) -> Array:
        """Numbers get mean 0 and deviation 1; each channel's range becomes 0 to 1."""
        spread = np.sqrt(self.values.variance)
        # Below float32's resolution, a deviation is only rounding: the entry is constant so far.
        spread = np.where(spread > 1e-8 * np.abs(self.values.mean), spread, 1)
        span = self.brightest - self.darkest
        usual = 255 if features.interface.observations.pixel_dtype == np.uint8 else 1
        known = features.normalize & (span > 0)
        offsets = [self.values.mean, np.where(known, self.darkest, 0)]
        spreads = [spread, np.where(known, span, usual)]
        return np.array([np.concatenate(offsets), 1 / np.concatenate(spreads)], np.float32)

    def reward_size(self) -> float:
        """The root mean square of the rewards, or 1 before any was paid."""
        return float(np.sqrt(self.rewards.variance + self.rewards.mean**2)) or 1.0


def _moments(samples: Array) -> Moments:
    n = samples.shape[-1]
    mean = samples.sum(axis=-1) / n
    centred = samples - mean[..., None]
    return Moments(np.float64(n), mean, np.einsum("...i,...i->...", centred, centred) / n)
