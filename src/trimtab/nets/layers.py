"""The kinds of layer, as data, and their arithmetic."""

from dataclasses import dataclass
from typing import Literal, TypeAlias

import numpy as np

from trimtab.arrays import Array, namespace, on_host

Activation: TypeAlias = Literal["tanh", "relu", "elu", "silu", "leaky_relu"]


def activate(name: Activation | None, x: Array) -> Array:
    xp = namespace(x)
    if name is None:
        return x
    if name == "tanh":
        return xp.tanh(x)
    if name == "relu":
        if xp is np:
            return np.maximum(x, 0)
        from trimtab.nets.kernels import relu

        return relu(x)
    if name == "elu":
        return xp.where(x > 0, x, xp.expm1(xp.minimum(x, 0)))
    if name == "silu":
        return x * (0.5 + 0.5 * xp.tanh(0.5 * x))
    return xp.where(x > 0, x, 0.01 * x)


@dataclass(frozen=True)
class Dense:
    inputs: int
    outputs: int
    activation: Activation | None

    @property
    def weight_shape(self) -> tuple[int, ...]:
        return self.inputs, self.outputs

    def __call__(self, weight: Array, bias: Array, x: Array) -> Array:
        if not on_host(x):
            from trimtab.nets.kernels import product

            return activate(self.activation, product(x.reshape(len(x), -1), weight) + bias)
        # One product for each row: BLAS rounds by the batch's size, and a row's result must
        # not depend on how environments are shared out among workers.
        y = np.vecmat(x if x.ndim == 2 else x.reshape(len(x), -1), weight)
        return activate(self.activation, y + bias)


@dataclass(frozen=True)
class Conv:
    """An unpadded convolution over (batch, height, width, channels), followed by ReLU."""

    inputs: int
    outputs: int
    kernel: tuple[int, int]
    stride: tuple[int, int]

    @property
    def weight_shape(self) -> tuple[int, ...]:
        return *self.kernel, self.inputs, self.outputs

    def output_size(self, height: int, width: int) -> tuple[int, int]:
        (tall, wide), (down, across) = self.kernel, self.stride
        return (height - tall) // down + 1, (width - wide) // across + 1

    def __call__(self, weight: Array, bias: Array, x: Array) -> Array:
        if not on_host(x):
            from trimtab.nets.kernels import convolve

            return convolve(x, weight, bias, self.stride, self.output_size(*x.shape[1:3]))
        windows = np.lib.stride_tricks.sliding_window_view(x, self.kernel, axis=(1, 2))
        windows = windows[:, :: self.stride[0], :: self.stride[1]].transpose(0, 1, 2, 4, 5, 3)
        patches = windows.reshape(len(x), -1, weight.size // self.outputs)
        y = patches @ weight.reshape(-1, self.outputs) + bias
        return activate("relu", y.reshape(*windows.shape[:3], self.outputs))


Layer: TypeAlias = Dense | Conv
