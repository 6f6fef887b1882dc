"""A trained policy, for use in the user's own loop."""

import copy
import csv
import io
import threading
import warnings
from collections.abc import Callable
from dataclasses import replace
from functools import lru_cache, partial
from typing import Any, Literal

import numpy as np

from trimtab.arrays import Array, all_finite
from trimtab.envs import spaces
from trimtab.envs.faults import BadValue
from trimtab.envs.interface import Frame
from trimtab.envs.observations import ObservationCodec
from trimtab.envs.spaces import row_of
from trimtab.errors import InputError
from trimtab.nets.actor import Acting, Actor, Weights
from trimtab.nets.heads import FORBIDDEN, Greedy
from trimtab.nets.table import Table, digits_of
from trimtab.runs import folder, snapshots, trust

Memory = tuple[Frame, Array]  # the latest frames, and the actions taken on them
_WHOLE = (int, np.integer)


class Policy:
    """Takes raw observations, and gives elements of the action space. It runs on NumPy."""

    def __init__(self, actor: Actor, weights: Weights) -> None:
        self.actor, self.weights = actor, weights
        self._interface = actor.interface
        self._desk = lru_cache(maxsize=8)(partial(_Desk, actor, weights))
        self._lock = threading.Lock()  # desks are reused, and a server may call from threads
        self._rng = np.random.default_rng()
        self._memory: Memory | None = None
        # A table never picks an action that it has not tried, so it does well without its mask.
        self._warn_of_mask = actor.interface.masked and not isinstance(actor.network, Table)

    def __reduce__(self) -> tuple[Any, ...]:
        return Policy, (replace(self.actor), self.weights)

    def __repr__(self) -> str:
        return f"Policy({self.observation_space} -> {self.action_space})"

    @property
    def observation_space(self) -> spaces.Space:
        return spaces.build(self._interface.observation_space)

    @property
    def action_space(self) -> spaces.Space:
        return spaces.build(self._interface.action_space)

    def reset(self, seed: int | None = None) -> None:
        """Call at the start of an episode: it clears the history. A seed fixes sampled actions."""
        self._memory = None
        if seed is not None:
            self._rng = np.random.default_rng(seed)

    def act(self, obs: Any, mask: Any = None, deterministic: bool = True) -> Any:
        """The action for one observation. `mask` has one flag for each option: true if legal."""
        with self._lock:
            desk = self._desk(1, deterministic, mask is not None)
            if desk.is_simple and desk.takes(obs):
                desk.action[...] = desk.act()
            else:
                self._memory = self._decide(desk, [obs], [mask], self._memory, None)
            return desk.decode()[0]

    def predict(
        self,
        observation: Any,
        state: Memory | None = None,
        episode_start: Array | None = None,
        deterministic: bool = True,
        action_masks: Any = None,
    ) -> tuple[Any, Memory | None]:
        """Actions for a batch, or for one observation, as Stable-Baselines3's `predict`."""
        size = self._batch_size(observation)
        rows = [observation] if size is None else [row_of(observation, i) for i in range(size)]
        if not rows or (state is not None and len(state[1]) != len(rows)):
            raise InputError("predict needs a batch that is not empty, and as large as `state`'s.")
        masks = [action_masks] * len(rows)
        if size is not None and action_masks is not None:
            masks = self._interface.actions.mask_rows(action_masks, size)
        with self._lock:
            desk = self._desk(len(rows), deterministic, action_masks is not None)
            memory = self._decide(desk, rows, masks, state, episode_start)
            if size is None:
                return desk.decode()[0], memory
            return self._interface.actions.batch(desk.action.copy()), memory

    def _batch_size(self, observation: Any) -> int | None:
        field = next(spaces.fields(self._interface.observation_space))
        try:
            shape = np.shape(field.pick(observation))
        except (KeyError, IndexError, TypeError, ValueError):
            return None  # encoding it says what is wrong
        return shape[0] if len(shape) > len(field.shape) else None

    def _decide(
        self,
        desk: "_Desk",
        observations: list[Any],
        masks: list[Any],
        memory: Memory | None,
        starts: Array | None,
    ) -> Memory | None:
        """Fill in the desk's action. Gives the history to remember, if the policy has one."""
        interface, seen = desk.interface, desk.seen
        try:
            _encode(interface.observations, observations, seen)
            allowed = self._flags(masks)
        except BadValue as error:
            raise InputError(f"The policy cannot act: {error}.") from None
        if interface.masked:
            seen.vector[:, interface.observations.width :] = 1 if allowed is None else allowed
        if interface.history > 1:
            desk.frame.fill(interface.begin(seen))
            if memory is not None:
                goes_on = ... if starts is None else np.reshape(starts, -1) == 0
                desk.frame.fill(interface.advance(*memory, seen), goes_on)
        noise = self.actor.head.noise(self._rng, (len(masks),)) if desk.samples else None
        desk.action[...] = desk.act(noise)
        return copy.deepcopy((desk.frame, desk.action)) if interface.history > 1 else None

    def _flags(self, masks: list[Any]) -> Array | None:
        codec = self._interface.actions
        if masks[0] is None:
            if self._warn_of_mask:
                self._warn_of_mask = False
                message = "This policy was trained with action masks: pass mask= to keep it legal."
                warnings.warn(message, stacklevel=4)
            return None
        flags = np.array([codec.flat_mask(mask) for mask in masks])
        if not codec.has_legal_action(flags).all():
            raise BadValue("the action mask", "allows no action")
        return flags

    def q_table(self) -> dict[Any, dict[Any, float]]:
        """For Q-learning: the value of each action that was tried, in each state."""
        table, head, interface = self.actor.network, self.actor.head, self._interface
        if not isinstance(table, Table) or not isinstance(head, Greedy):
            raise InputError("Only a policy from --algo q-learning has a Q-table.")
        values = table.unpack(self.weights.params)[0]
        actions = [
            _key(np.concatenate([np.ravel(x) for x in parts]))
            for parts in zip(*interface.actions.leaves(head.combinations), strict=True)
        ]
        seen = np.flatnonzero((values > FORBIDDEN).any(axis=1))
        origin = interface.observations.origin if interface.history == 1 else 0
        states = digits_of(seen, table.counts) + origin
        return {
            _key(state): {a: float(q) for a, q in zip(actions, row, strict=True) if q > FORBIDDEN}
            for state, row in zip(states, values[seen], strict=True)
        }

    def q_table_csv(self) -> str:
        table, text = self.q_table(), io.StringIO()
        actions = sorted({action for row in table.values() for action in row})
        writer = csv.writer(text, lineterminator="\n")
        writer.writerow(["state", *(f"action {action}" for action in actions), "best"])
        for state, row in table.items():
            values = [f"{row[action]:.6g}" if action in row else "" for action in actions]
            writer.writerow([state, *values, max(row, key=row.__getitem__)])
        return text.getvalue()


class _Desk:
    """The buffers, and the recorded program, for one kind of call."""

    def __init__(
        self, actor: Actor, weights: Weights, size: int, deterministic: bool, has_mask: bool
    ) -> None:
        if has_mask:  # a policy that was trained without masks can still obey one
            actor = replace(actor, interface=replace(actor.interface, masked=True))
        self.interface = interface = actor.interface
        self.samples = not deterministic
        self.frame = interface.blank(size)
        self.seen = interface.single.blank(size) if interface.history > 1 else self.frame
        noise = actor.head.noise(np.random.default_rng(0), (size,)) if self.samples else None
        self.act = Acting(actor, self.frame, weights, noise, explores=False)
        self.action = np.zeros((size, interface.actions.width), np.float32)
        self.decode = interface.actions.decoder(self.action)
        self.is_simple = deterministic and interface.history == 1 and not interface.masked
        codec, space = interface.observations, interface.observation_space
        self._row = self.seen.vector[0]
        self._plain_shape = codec.plain_shape if codec.largest is None else None
        discrete = space["kind"] == "Discrete"
        self._states = range(space["low"][0], space["high"][0] + 1) if discrete else range(0)

    def takes(self, observation: Any) -> bool:
        """The hot path for a sound observation of the two usual kinds. Others need `_encode`."""
        if type(observation) is np.ndarray and observation.shape == self._plain_shape:
            self._row[...] = observation
            return all_finite(self._row)
        if isinstance(observation, _WHOLE) and int(observation) in self._states:
            self._row[0] = int(observation) - self._states.start
            return True
        return False


def _encode(codec: ObservationCodec, observations: list[Any], seen: Frame) -> None:
    values = seen.vector[:, : codec.width]
    for row, observation in enumerate(observations):
        if type(observation) is np.ndarray and observation.shape == codec.plain_shape:
            values[row] = observation
        else:
            codec.write(observation, values[row], None if seen.pixels is None else seen.pixels[row])
    if not all_finite(values) or (codec.largest is not None and codec.outside(values).any()):
        for each in values:
            codec.check(each)
    if seen.pixels is not None:
        codec.check_pixels(seen.pixels)


def _key(numbers: Array) -> int | tuple[int, ...]:
    whole = tuple(int(number) for number in numbers)
    return whole[0] if len(whole) == 1 else whole


def from_snapshot(
    snapshot: snapshots.Snapshot, which: str, network: Callable[..., Any] | None
) -> Policy:
    manifest, weights = snapshot.manifest, snapshot.weights(which)
    actor = Actor.described(manifest.policy, trust.network_of(manifest.policy["custom"], network))
    if actor.network.size != weights.params.size:
        raise InputError(
            f"The run's network has {weights.params.size:,} parameters, but this one has"
            f" {actor.network.size:,}. Pass the network that it was trained with."
        )
    return Policy(actor, weights)


def load(
    run: Any, which: Literal["best", "last"] = "best", network: Callable[..., Any] | None = None
) -> Policy:
    """The policy in a run's folder: the best by evaluation, or the last. No code in it is run."""
    return from_snapshot(snapshots.for_policy(folder.existing(run)), which, network)
