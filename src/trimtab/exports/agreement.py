"""Sets an exported file's answers beside the policy's own."""

import copy
from collections.abc import Callable
from itertools import pairwise
from typing import Any, NamedTuple

import numpy as np

from trimtab.arrays import Array
from trimtab.envs import habits, spaces
from trimtab.envs.actions import NO_REAL_BOUNDS
from trimtab.errors import RunError
from trimtab.exports import program
from trimtab.runs.manifest import Data
from trimtab.runs.policy import Memory, Policy

TOLERANCE = 1e-5  # of an action's range
NUDGES = 24
BATCH = 64
# Without bounds, an action grows as sinh(4x) of an output x that spans 2.
OPEN_RANGE = 8


class Agreement(Data):
    observations: int
    real: bool  # from the environment, and not drawn from its space
    largest_difference: float  # of a continuous action, as a share of its range
    near_ties: int  # choices that differ, where the policy itself is torn


class Differs(RunError):
    """The file does not act as the policy does."""


class Call(NamedTuple):
    observation: Any
    mask: Any
    before: Memory | None
    action: Any
    after: Memory | None


class Witness:
    """A controller that plays a policy, and keeps what it was asked and what it answered."""

    def __init__(self, policy: Policy) -> None:
        self.policy, self.calls = policy, list[Call]()

    def start(self, env: Any) -> Callable[[Any, Any], Any]:
        masks, memory = habits.mask_source(env), None
        interface = self.policy.actor.interface

        def act(observation: Any, info: Any) -> Any:
            nonlocal memory
            mask = None
            if interface.masked:
                mask = interface.actions.flat_mask(habits.mask_in(masks, info))
            memory = self.ask(observation, mask, memory).after
            return copy.deepcopy(self.calls[-1].action)  # an environment may change it in place

        return act

    def ask(self, observation: Any, mask: Any, memory: Memory | None) -> Call:
        action, after = self.policy.predict(observation, memory, action_masks=mask)
        self.calls.append(Call(copy.deepcopy(observation), mask, memory, action, after))
        return self.calls[-1]

    def imagine(self, steps: int) -> None:
        """Ask about random observations, where there is no environment to give real ones."""
        interface, rng, memory = self.policy.actor.interface, np.random.default_rng(0), None
        fields = list(spaces.fields(interface.observation_space))
        mask = np.ones(interface.actions.n_options, bool) if interface.masked else None
        for _ in range(steps):
            drawn = (_drawn(field, rng) for field in fields)
            observation = spaces.assemble(interface.observation_space, drawn)
            memory = self.ask(observation, mask, memory).after


def _drawn(field: spaces.Field, rng: np.random.Generator) -> Array:
    low, high = field.low.astype(float), field.high.astype(float)
    middle = np.clip(0, low, high)
    values = rng.uniform(np.maximum(low, middle - 255), np.minimum(high, middle + 255))
    return (values.round() if field.is_integer else values).astype(field.dtype).reshape(field.shape)


def _batch(space: spaces.Description, elements: list[Any]) -> Array:
    leaves = [
        np.array([np.reshape(field.pick(element), field.shape) for element in elements])
        for field in spaces.fields(space)
    ]
    return program.laid_out(space, leaves)


def _histories(policy: Policy, memories: list[Memory | None]) -> Array:
    interface = policy.actor.interface
    blank = np.zeros((1, program.history_width(interface)), np.float32)
    return np.concatenate([program.packed(interface, *m) if m else blank for m in memories])


def check(
    run: Callable[[dict[str, Array]], list[Array]], witness: Witness, dtype: Any, real: bool
) -> Agreement:
    """Each call gets the policy's own history, so that one near-tie does not spoil the rest."""
    policy, largest, ties = witness.policy, 0.0, 0
    interface = policy.actor.interface
    # The first batch is of one row, as a robot's is.
    starts = [0, *range(1, len(witness.calls), BATCH), len(witness.calls)]
    for start, end in pairwise(starts):
        calls = witness.calls[start:end]
        observations, masks, befores, actions, afters = map(list, zip(*calls, strict=True))
        with np.errstate(over="ignore"):
            inputs = {
                "observation": _batch(interface.observation_space, observations).astype(dtype)
            }
        if interface.masked:
            inputs["mask"] = np.array(masks, np.float32)
        if interface.history > 1:
            inputs["history"] = _histories(policy, befores)
        theirs, *history = run(inputs)
        gaps, whole = _gaps(interface.action_space, _batch(interface.action_space, actions), theirs)
        differs = ~(gaps <= TOLERANCE)
        for row in np.flatnonzero(differs.any(axis=1)):
            if differs[row, ~whole].any() or not _is_torn(policy, calls[row], theirs[row], whole):
                raise Differs(
                    f"at observation {start + row:,} it gives the action {theirs[row]}, where the"
                    f" policy gives {actions[row]}"
                )
            ties += 1
        same = ~differs.any(axis=1)
        if history and not np.allclose(
            history[0][same], _histories(policy, afters)[same], TOLERANCE, 2 * TOLERANCE
        ):
            raise Differs("its next_history is not the policy's")
        largest = max(largest, float(gaps[:, ~whole].max(initial=0)))
    return Agreement(
        observations=len(witness.calls), real=real, largest_difference=largest, near_ties=ties
    )


def _gaps(space: spaces.Description, ours: Array, theirs: Array) -> tuple[Array, Array]:
    """Each entry's difference as a share of its range, and which entries are whole numbers."""
    ours, theirs = ours.reshape(len(ours), -1), theirs.reshape(len(ours), -1)
    gaps, whole = np.zeros(ours.shape), np.zeros(ours.shape[1], bool)
    for field, span in program.columns(space):
        mine, other, whole[span] = ours[:, span], theirs[:, span], field.is_integer
        if field.kind != "Box":
            gaps[:, span] = mine != other
            continue
        size, width = (
            np.abs(mine, dtype=float),
            field.high.astype(float) / 2 - field.low.astype(float) / 2,
        )
        open_range = OPEN_RANGE * np.maximum(size, 1)
        scale = np.where(width < NO_REAL_BOUNDS * open_range, 2 * width, open_range)
        # A dtype as coarse as float16 has neighbouring values further apart than the tolerance.
        step = TOLERANCE if field.is_integer else np.spacing(size.astype(field.dtype)).astype(float)
        # Large whole numbers can differ by less than float64 resolves.
        difference = np.maximum(np.abs(mine.astype(float) - other), (mine != other) * whole[span])
        gaps[:, span] = difference / np.maximum(scale, step / TOLERANCE)
    return gaps, whole


def _is_torn(policy: Policy, call: Call, theirs: Array, whole: Array) -> bool:
    """Whether the policy makes those choices too, once its weights move in their last digits."""
    space, rng = policy.actor.interface.action_space, np.random.default_rng(0)
    params, matched = policy.weights.params, ~whole
    for _ in range(NUDGES):
        nudged = params * (1 + TOLERANCE * rng.standard_normal(params.shape, np.float32))
        other = Policy(policy.actor, policy.weights._replace(params=nudged))
        action, _ = other.predict(call.observation, call.before, action_masks=call.mask)
        matched = matched | (_batch(space, [action]).ravel() == theirs.ravel())
        if matched.all():
            return True
    return False
