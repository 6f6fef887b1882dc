"""The built-in networks, described as data. All of a network's parameters are one flat vector."""

from dataclasses import dataclass
from functools import cached_property, singledispatch
from itertools import accumulate, pairwise
from math import prod
from typing import TYPE_CHECKING

import numpy as np

from trimtab.arrays import Array, namespace
from trimtab.errors import InputError
from trimtab.nets.layers import Activation, Conv, Dense, Layer
from trimtab.nets.scaling import Features, Inputs

if TYPE_CHECKING:
    from trimtab.nets.custom import CustomTorso

MAX_PARAMETERS = 200_000_000


@dataclass(frozen=True)
class Network:
    """A tower for each image, or the user's own torso, and then a stack of dense layers."""

    towers: tuple[tuple[Layer, ...], ...]
    trunk: tuple[Dense, ...]
    n_free: int = 0  # parameters that belong to no layer, such as a Gaussian's log deviation
    torso: "CustomTorso | None" = None

    @staticmethod
    def plan(
        features: Features,
        hidden: tuple[int, ...],
        activation: Activation,
        outputs: int,
        *,
        extra_inputs: int = 0,
        n_free: int = 0,
        torso: "CustomTorso | None" = None,
    ) -> "Network":
        towers = () if torso else tuple(_tower(*shape) for shape in features.images)
        width = torso.outputs if torso else features.width + sum(t[-1].outputs for t in towers)
        sizes = [width + extra_inputs, *hidden]
        trunk = [Dense(before, after, activation) for before, after in pairwise(sizes)]
        network = Network(towers, (*trunk, Dense(sizes[-1], outputs, None)), n_free, torso)
        if network.size > MAX_PARAMETERS:
            raise InputError(
                f"net_arch={list(hidden)} gives {network.size:,} parameters; the limit is"
                f" {MAX_PARAMETERS:,}."
            )
        return network

    @cached_property
    def layers(self) -> list[Layer]:
        return [layer for stack in (*self.towers, self.trunk) for layer in stack]

    @cached_property
    def _parts(self) -> list[tuple[slice, tuple[int, ...]]]:
        shapes = [s for layer in self.layers for s in (layer.weight_shape, (layer.outputs,))]
        shapes += [(self.torso.size,)] if self.torso else []
        shapes += [(self.n_free,)] if self.n_free else []
        ends = pairwise(accumulate(map(prod, shapes), initial=0))
        return [(slice(*span), shape) for span, shape in zip(ends, shapes, strict=True)]

    @property
    def size(self) -> int:
        return self._parts[-1][0].stop  # type: ignore[no-any-return]

    def unpack(self, flat: Array) -> list[Array]:
        """Each layer's weight and bias, then the torso's parameters, then the free ones."""
        return [flat[span].reshape(shape) for span, shape in self._parts]

    def output_layer(self, params: list[Array]) -> list[Array]:
        return params[2 * len(self.layers) - 2 : 2 * len(self.layers)]

    def init(self, rng: np.random.Generator, *, orthogonal: bool, output_gain: float) -> Array:
        """Orthogonal weights, as is usual on-policy, or uniform ones scaled by their fan-in."""
        flat = np.zeros(self.size, np.float32)
        params = self.unpack(flat)
        for weight, bias in zip(params[: 2 * len(self.layers) : 2], params[1::2], strict=False):
            fan_in = weight.size // len(bias)
            is_output = weight is self.output_layer(params)[0]
            if orthogonal:
                gain = output_gain if is_output else np.sqrt(2)
                weight[...] = gain * _orthogonal(rng, fan_in, len(bias)).reshape(weight.shape)
            else:
                bound = (output_gain if is_output else 1) / np.sqrt(fan_in)
                weight[...] = rng.uniform(-bound, bound, weight.shape)
                bias[...] = rng.uniform(-bound, bound, bias.shape)
        if self.torso:
            params[2 * len(self.layers)][...] = self.torso.init(rng)
        return flat

    def __call__(self, params: list[Array], inputs: Inputs, extra: Array | None = None) -> Array:
        remaining = iter(params)
        parts = [inputs.vector]
        for tower, x in zip(self.towers, inputs.images, strict=False):
            for layer in tower:
                x = through(x, layer, next(remaining), next(remaining))
            parts.append(x)
        if self.torso:
            parts = [self.torso(params[2 * len(self.layers)], inputs)]
        if extra is not None:
            parts.append(extra)
        x = parts[0] if len(parts) == 1 else namespace(parts[-1]).concatenate(parts, axis=1)
        for layer in self.trunk:
            x = through(x, layer, next(remaining), next(remaining))
        return x


@singledispatch
def through(x: Array, layer: Layer, weight: Array, bias: Array) -> Array:
    """Apply a layer. Exports register their own kind of array, to keep each layer whole."""
    return layer(weight, bias, x)


def _tower(height: int, width: int, channels: int) -> tuple[Layer, ...]:
    """DQN's convolutions (Mnih et al. 2015) for large pictures, and a small set for grids."""
    large = min(height, width) >= 36
    plan = [(32, 8, 4), (64, 4, 2), (64, 3, 1)] if large else [(16, 3, 1)]
    layers: list[Layer] = []
    while plan or height * width > 100:
        outputs, kernel, stride = plan.pop(0) if plan else (max(channels, 32), 3, 2)
        conv = Conv(channels, outputs, (min(kernel, height), min(kernel, width)), (stride, stride))
        layers.append(conv)
        (height, width), channels = conv.output_size(height, width), outputs
    return (*layers, Dense(height * width * channels, 512 if large else 128, "relu"))


def _orthogonal(rng: np.random.Generator, rows: int, columns: int) -> Array:
    q, r = np.linalg.qr(rng.standard_normal((max(rows, columns), min(rows, columns))))
    q *= np.sign(np.diag(r))
    return q if rows >= columns else q.T
