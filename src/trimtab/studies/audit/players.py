"""The policies that need no training."""

from collections.abc import Iterator
from dataclasses import replace
from itertools import islice, product
from math import prod
from pathlib import Path
from typing import Any

import numpy as np

from trimtab.arrays import Array
from trimtab.envs import habits, spaces
from trimtab.envs.actions import ActionCodec
from trimtab.envs.controllers import Act
from trimtab.envs.interface import Interface
from trimtab.nets.actor import Actor, Weights
from trimtab.nets.heads import Stochastic
from trimtab.nets.scaling import Statistics
from trimtab.runs import files, folder, snapshots
from trimtab.runs.manifest import Manifest
from trimtab.runs.policy import Policy

MOST_CONSTANTS = 32


class Random:
    def __init__(self, interface: Interface, seed: int) -> None:
        self._codec, self._rng = interface.actions, np.random.default_rng(seed)
        self._masked = interface.masked

    def start(self, env: Any) -> Act:
        codec, masks = self._codec, habits.mask_source(env)
        action = np.zeros((1, codec.width), np.float32)
        decode, flags = codec.decoder(action), np.ones((1, codec.n_options))

        def act(observation: Any, info: Any) -> Any:
            if self._masked:
                flags[0] = codec.flat_mask(habits.mask_in(masks, info))
            action[...] = codec.random(self._rng, flags)
            return decode()[0]

        return act


def _vectors(codec: ActionCodec) -> Iterator[tuple[float, ...]]:
    """Every combination if there are few. Otherwise the extremes, and one entry moved at a time."""
    levels = [0, -1, 1, -0.5, 0.5] if codec.n_continuous <= 2 else [0, -1, 1]
    options: list[Any] = [levels] * codec.n_continuous
    options += [np.linspace(0, n - 1, min(n, MOST_CONSTANTS)).round() for n in codec.choices]
    if prod(map(len, options)) <= MOST_CONSTANTS:
        yield from product(*options)
        return
    rest = [each[0] for each in options]
    yield from (tuple(rest), tuple(map(min, options)), tuple(map(max, options)))
    for turn in range(1, max(map(len, options))):
        for place, each in islice(enumerate(options), MOST_CONSTANTS):
            if turn < len(each):
                yield *rest[:place], each[turn], *rest[place + 1 :]


def constants(interface: Interface) -> Iterator[tuple[str, Policy]]:
    """Each is a real policy, whose output layer holds only a bias. A mask can overrule it."""
    interface = replace(interface, style="any", history=1, tabular=False)
    codec = interface.actions
    actor = Actor(interface, Stochastic(codec.n_continuous, codec.choices), ())
    scaling = Statistics.empty(actor.features).scaling(actor.features)
    for vector in islice(dict.fromkeys(_vectors(codec)), MOST_CONSTANTS):
        params = np.zeros(actor.network.size, np.float32)
        bias = actor.network.output_layer(actor.network.unpack(params))[1]  # type: ignore[union-attr]
        bias[: codec.n_continuous] = vector[: codec.n_continuous]
        for offset, choice in zip(codec.offsets, vector[codec.n_continuous :], strict=False):
            bias[codec.n_continuous + offset + int(choice)] = 1
        action = codec.each(np.array([vector], np.float32))[0]
        yield f"always {_spelled(codec, action)}", Policy(actor, Weights(params, scaling))


def flat(fields: list[spaces.Field], element: Any) -> Array:
    return np.concatenate([[], *(np.ravel(field.pick(element)) for field in fields)])


def _spelled(codec: ActionCodec, action: Any) -> str:
    numbers = [f"{value:.4g}" for value in flat(codec.fields, action)]
    return numbers[0] if len(numbers) == 1 else f"[{' '.join(numbers)}]"


def keep(policy: Policy, name: str, like: Manifest, path: Path) -> None:
    """Write a policy that was not trained as a run, with enough for `play`, `eval` and `export`."""
    changes = {"policy": policy.actor.describe(), "outcome": None, "steps": 0}
    manifest = like.model_copy(update=changes | {"notes": [f"Not trained: it is {name}."]})
    about = manifest.model_dump(mode="json")
    folder.create(path, name)
    arrays = snapshots.policy_arrays(policy.weights, policy.weights)
    files.write_arrays(path / folder.POLICY, arrays, {"run": about})
    files.write_json(path / folder.MANIFEST, about)
