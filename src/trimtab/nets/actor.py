"""A policy's whole path from frames to action vectors, described as data."""

from collections.abc import Callable
from dataclasses import asdict, dataclass
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np

from trimtab.arrays import Array, all_finite
from trimtab.envs.interface import Frame, Interface
from trimtab.errors import RunError
from trimtab.nets import heads
from trimtab.nets.layers import Activation
from trimtab.nets.network import Network
from trimtab.nets.scaling import Features, features_of
from trimtab.nets.table import Table

_HEADS = {
    h.__name__: h for h in (heads.Stochastic, heads.Greedy, heads.Squashed, heads.Deterministic)
}


class Weights(NamedTuple):
    """All that a policy has learned."""

    params: Array
    scaling: Array


class Diverged(RunError):
    """Some of the learner's own numbers are no longer finite."""


@dataclass(frozen=True)
class Actor:
    interface: Interface
    head: heads.Head
    net_arch: tuple[int, ...] | None  # None stands for a table
    activation: Activation = "relu"
    normalize: bool = False
    custom: Callable[..., Any] | None = None  # makes the user's own torso

    @cached_property
    def features(self) -> Features:
        return features_of(self.interface, self.normalize)

    def plan(self, hidden: tuple[int, ...], outputs: int, **options: int) -> Network:
        """A network over the same inputs, such as a critic."""
        torso = None
        if self.custom:
            from trimtab.nets.custom import torso_of

            torso = torso_of(self.custom, self.features)
        return Network.plan(self.features, hidden, self.activation, outputs, torso=torso, **options)

    @cached_property
    def network(self) -> Network | Table:
        if self.net_arch is None:
            return Table(tuple(map(int, self.interface.counts)), self.head.n_outputs)
        return self.plan(self.net_arch, self.head.n_outputs, n_free=self.head.n_free)

    def outputs(self, params: list[Array], scaling: Array, frame: Frame) -> Array:
        network = self.network
        if isinstance(network, Table):
            return params[0][network.row(frame.vector)]
        return network(params, self.features(scaling, frame))

    def bound(self, weights: Weights) -> Callable[..., Array]:
        """`act(frames, noise, explore)` with these weights, on NumPy arrays or inside JAX."""
        params, scaling = self.network.unpack(weights.params), weights.scaling
        on_host = type(scaling) is np.ndarray

        def act(
            frame: Frame, noise: Array | None, explore: Array = 0.0, mask: Array = None
        ) -> Array:
            outputs = self.outputs(params, scaling, frame)
            if on_host and not all_finite(outputs):
                raise Diverged("the policy's outputs are not finite (NaN or infinity)")
            mask = self.interface.mask(frame) if mask is None else mask
            return self.head.act(outputs, params[-1], mask, noise, explore)

        return act

    def describe(self) -> dict[str, Any]:
        return {
            "interface": asdict(self.interface),
            "head": {"kind": type(self.head).__name__, **asdict(self.head)},
            "net_arch": self.net_arch,
            "activation": self.activation,
            "normalize": self.normalize,
            "custom": self.custom is not None,
        }

    @staticmethod
    def described(data: dict[str, Any], custom: Callable[..., Any] | None) -> "Actor":
        head = {key: tuple(v) if isinstance(v, list) else v for key, v in data["head"].items()}
        return Actor(
            Interface(**data["interface"]),
            _HEADS[head.pop("kind")](**head),
            None if data["net_arch"] is None else tuple(data["net_arch"]),
            data["activation"],
            data["normalize"],
            custom,
        )
