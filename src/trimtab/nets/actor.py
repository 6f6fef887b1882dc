"""A policy's whole path from frames to action vectors, described as data."""

from collections.abc import Callable
from dataclasses import asdict, dataclass
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np

from trimtab.arrays import Array, all_finite, copy_in_line
from trimtab.envs.interface import Frame, Interface
from trimtab.errors import RunError
from trimtab.nets import heads
from trimtab.nets.layers import Activation
from trimtab.nets.network import Network
from trimtab.nets.scaling import Features, features_of
from trimtab.nets.table import Table
from trimtab.tape import Tape

NOT_FINITE = "the policy's outputs are not finite (NaN or infinity)"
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

    def act(
        self, params: list[Array], scaling: Array, frame: Frame, noise: Array | None, explore: Array
    ) -> tuple[Array, Array]:
        """Action vectors, and the network's outputs that they came from."""
        outputs, mask = self.outputs(params, scaling, frame), self.interface.mask(frame)
        return self.head.act(outputs, params[-1], mask, noise, explore), outputs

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
        head: Any = {key: tuple(v) if isinstance(v, list) else v for key, v in data["head"].items()}
        return Actor(
            Interface(**data["interface"]),
            _HEADS[head.pop("kind")](**head),
            None if data["net_arch"] is None else tuple(data["net_arch"]),
            data["activation"],
            data["normalize"],
            custom,
        )


class Acting:
    """An actor on NumPy, tied to buffers of frames that the caller keeps up to date."""

    def __init__(
        self, actor: Actor, frame: Frame, like: Weights, noise: Array | None, explores: bool
    ) -> None:
        self._weights = Weights(*map(copy_in_line, like))
        self._noise = None if noise is None else np.array(noise)
        self._explore = np.zeros((), np.float32)
        self._loading = Tape()
        tape = Tape(slower=self._loading)
        params, scaling, explore = map(self._loading.input, (*self._weights, self._explore))
        action, outputs = actor.act(
            actor.network.unpack(params),
            scaling,
            Frame(*map(tape.input, frame)),
            tape.input(self._noise),
            explore if explores else None,
        )
        self._operations, self._action = tape.operations, action.value
        self._outputs = outputs.ravel().value

    def load(self, weights: Weights, explore: float = 0.0) -> None:
        self._weights.params[...], self._weights.scaling[...] = weights
        self._explore[...] = explore
        self._loading.replay()

    def __call__(self, noise: Array | None = None) -> Array:
        """The action vectors for the current frames. The next call overwrites them."""
        if self._noise is not None:
            self._noise[...] = noise
        for operation in self._operations:
            operation()
        if not all_finite(self._outputs):
            raise Diverged(NOT_FINITE)
        return self._action
