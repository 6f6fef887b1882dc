"""Chooses the actions for a segment of Python environments' steps. It never imports JAX."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from trimtab.arrays import Array, namespace, zeros_in_line
from trimtab.envs.interface import Frame
from trimtab.envs.segment import Columns
from trimtab.native import machine
from trimtab.nets.actor import NOT_FINITE, Acting, Actor, Diverged, Weights


class Choice(NamedTuple):
    action: Array
    tick: Array  # the next row of the noise
    finite: Array


def choose(
    actor: Actor, last: Choice, weights: Weights, explore: Array, vector: Array, noise: Array
) -> Choice:
    """One environment's next action: a result must not depend on which others share its worker."""
    params, frame = actor.network.unpack(weights.params), Frame(vector[None], None)
    action, outputs = actor.act(params, weights.scaling, frame, noise[last.tick][None], explore)
    return Choice(action[0], last.tick + 1, last.finite & namespace(action).isfinite(outputs).all())


class InMachineCode:
    """Runs `choose`, as it was compiled, on the environments' own rows."""

    def __init__(self, built: machine.Built, now: Columns, like: Weights, noise: Array) -> None:
        self._weights = [zeros_in_line(part.shape, np.float32) for part in like]
        self._explore, self._finite = np.zeros((), np.float32), np.ones((), bool)
        self._ticks = np.zeros(len(now.action), np.int32)
        self._noise, self._action = np.zeros_like(noise.swapaxes(0, 1), order="C"), now.action
        shared, own = (self._finite, *self._weights, self._explore), (now.frame.vector, self._noise)
        calls = [
            (action, self._ticks[row, ...], *shared, *(x[row, ...] for x in own))
            for row, action in enumerate(now.action)
        ]
        self._run = machine.in_turn(built, calls)

    def actions(self, weights: Weights, noise: Array, explore: float) -> Iterator[Array]:
        self._weights[0][...], self._weights[1][...] = weights
        self._noise[...], self._explore[...] = noise.swapaxes(0, 1), explore
        self._ticks[...] = 0
        run, finite = self._run, self._finite.reshape(1).data
        for _ in range(len(noise)):
            run()
            if not finite[0]:
                raise Diverged(NOT_FINITE)
            yield self._action


class InNumPy:
    def __init__(self, actor: Actor, now: Columns) -> None:
        self._actor, self._frame = actor, now.frame
        self._acting: dict[bool, Acting] = {}

    def actions(self, weights: Weights, noise: Array, explore: float) -> Iterator[Array]:
        explores = explore > 0
        if explores not in self._acting:
            self._acting[explores] = Acting(self._actor, self._frame, weights, noise[0], explores)
        self._acting[explores].load(weights, explore)
        return map(self._acting[explores], noise)
