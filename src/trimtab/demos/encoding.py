"""Checks a log against the spaces, and turns it into frames and action vectors."""

import numpy as np

from trimtab.arrays import Array
from trimtab.demos.demonstrations import Demonstrations
from trimtab.demos.log import Log, Seen, parts_of
from trimtab.envs.faults import BadValue
from trimtab.envs.interface import Frame, Interface
from trimtab.envs.segment import Columns
from trimtab.envs.spaces import Field
from trimtab.errors import InputError

ROUNDING = 1e-4  # of a Box's range: a bound of pi is often logged as 3.1416


def encode(log: Log, interface: Interface, clip_actions: bool = False) -> Demonstrations:
    every = np.arange(len(log.last))
    first = np.roll(log.last, 1)
    seen = _frames(log, log.seen, every, interface, final=False)
    action = _vectors(log, interface, clip_actions)
    if interface.masked:
        _check_legal(log, interface, seen, action)
    rewards = np.zeros(len(every)) if log.rewards is None else log.rewards
    unusable = np.flatnonzero(~(np.abs(rewards) <= np.finfo(np.float32).max))
    log.refuse(unusable, lambda step: f"the reward is {rewards[step]}, not a finite number.")

    # Where an episode's end is unknown, its last frame stands in. A termination needs none.
    following = _at(seen, every + ~log.last)
    known = ~log.last | log.terminated
    if log.endings is not None:
        endings = _frames(log, log.endings, log.before_endings, interface, final=True)
        for whole, piece in zip(following, endings, strict=True):
            if whole is not None:
                whole[log.before_endings] = piece
        known[log.before_endings] = True
    truncated = (log.last & ~log.terminated) | np.roll(~known & ~first, -1)
    frames = _with_history(interface, seen, action, following, first)
    steps = Columns(*frames, action, rewards, log.terminated, truncated, first, known)
    return Demonstrations(interface, steps.packed(), log.rewards is not None, tuple(log.notes))


def _at(frame: Frame, rows: Array) -> Frame:
    return Frame(*(x if x is None else x[rows] for x in frame))


def _with_history(
    interface: Interface, seen: Frame, action: Array, following: Frame, first: Array
) -> tuple[Frame, Frame]:
    """Each pass moves every frame on by a step, until the whole history is filled."""
    frame = begun = interface.begin(seen)
    for _ in range(interface.history if interface.history > 1 else 0):
        frame = _at(interface.advance(frame, action, following), np.arange(len(first)) - 1)
        frame.fill(begun, first)
    return frame, interface.advance(frame, action, following)


def _refuse_entries(
    log: Log, steps: Array, root: str, part: Field, values: Array, wrong: Array, problem: str
) -> None:
    """`problem` may mention the {span} of the first wrong entry."""

    def sentence(step: int) -> str:
        row = np.searchsorted(steps, step)
        entry = int(wrong[row].argmax())
        reason = problem.format(span=_span(part, entry))
        return f"{part.entry_name(root, entry)} is {values[row, entry]:.8g}, {reason}"

    log.refuse(steps[wrong.any(axis=1)], sentence)


def _span(part: Field, entry: int) -> str:
    return f"its space's {part.low[entry]:.8g} to {part.high[entry]:.8g}"


def _numbers(log: Log, steps: Array, root: str, part: Field, leaf: Array) -> Array:
    values = leaf.reshape(len(leaf), part.size)
    if values.dtype.kind == "f":
        where = log, steps, root, part, values
        _refuse_entries(*where, ~np.isfinite(values), "not a finite number.")
        if part.is_integer:
            _refuse_entries(*where, values % 1 != 0, "but its space holds whole numbers.")
    return values


def _beyond(part: Field, values: Array) -> tuple[Array, Array]:
    """Which entries lie outside the bounds, and which of them by more than rounding."""
    if part.is_integer:
        outside = (values < part.low) | (values > part.high)
        return outside, outside
    low, high = part.low.astype(float), part.high.astype(float)
    with np.errstate(over="ignore"):
        nearest = np.maximum(np.minimum(np.abs(low), np.abs(high)), 1)
        slack = ROUNDING * np.minimum(high - low, 10 * nearest.clip(max=1e30))
        exact = values.astype(part.dtype)
    return (exact < low) | (exact > high), (values < low - slack) | (values > high + slack)


def _frames(log: Log, seen: Seen, steps: Array, interface: Interface, final: bool) -> Frame:
    root, codec = "the next observation" if final else "observation", interface.observations
    images = [image.field.path for image in codec.images if codec.pixel_dtype == np.uint8]
    leaves = dict(zip((part.path for part in parts_of("obs", interface)), seen.leaves, strict=True))
    for part in (*codec.fields, *(image.field for image in codec.images)):
        values = _numbers(log, steps, root, part, leaves[part.path])
        if final:  # a counter often steps past its range just as the episode ends
            continue
        outside = _beyond(part, values)[1]
        if part.kind != "Box" or interface.tabular or part.path in images:
            _refuse_entries(log, steps, root, part, values, outside, "outside {span}.")
        for step, entry in np.argwhere(outside)[:1]:
            log.notes.append(
                f"{outside.any(axis=1).sum():,} observations lie outside their space, and are used"
                f" as they are. At {log.place(step)}, {part.entry_name(root, entry)} is"
                f" {values[step, entry]:.8g}, beyond {_span(part, entry)}: check the units."
            )
    frame = interface.single.blank(len(steps))
    try:
        with np.errstate(over="ignore"):
            codec.write_batch(
                lambda f: leaves[f.path], frame.vector[:, : codec.width], frame.pixels
            )
    except BadValue as error:
        raise InputError(f"In the demonstrations, {error}.") from None
    log.refuse(steps[~np.isfinite(frame.vector).all(axis=1)], f"{root} is too large for float32.")
    if interface.masked:
        frame.vector[:, codec.width :] = _flags(log, seen.mask, steps, interface, final)
    return frame


def _flags(log: Log, masks: Array | None, steps: Array, interface: Interface, final: bool) -> Array:
    if masks is None:
        if not final:
            log.notes.append(
                "The demonstrations have no action masks, so every action counts as legal in them."
            )
        return 1
    log.refuse(
        steps[((masks != 0) & (masks != 1)).any(axis=1)],
        "an action mask holds only 0 and 1.",
    )
    try:
        # Widening one mask of each kind is quick, and there are few kinds.
        kinds, kind = np.unique(np.packbits(masks != 0, axis=1), axis=0, return_inverse=True)
        distinct = np.unpackbits(kinds, axis=1, count=masks.shape[1])
        flags = np.array(list(map(interface.actions.widened, distinct)))[kind.ravel()]
    except BadValue as error:
        raise InputError(f"{log.place(steps[0])}: {error}.") from None
    if final:
        flags[~interface.actions.has_legal_action(flags)] = True
    return flags


def _check_legal(log: Log, interface: Interface, seen: Frame, action: Array) -> None:
    codec = interface.actions
    options = action[:, codec.n_continuous :].astype(int) + codec.offsets
    legal = np.take_along_axis(interface.single.mask(seen), options, axis=1).all(axis=1)
    log.refuse(np.flatnonzero(~legal), "the action mask forbids the action that was taken.")


def _vectors(log: Log, interface: Interface, clip: bool) -> Array:
    codec, steps, leaves = interface.actions, np.arange(len(log.last)), []
    for part, leaf in zip(codec.fields, log.actions, strict=True):
        values = _numbers(log, steps, "action", part, leaf)
        outside, far = _beyond(part, values)
        can_clip = part.kind == "Box"
        if not (clip and can_clip):
            advice = " If the environment clips such actions, pass --clip-actions." * can_clip
            _refuse_entries(log, steps, "action", part, values, far, "outside {span}." + advice)
        if outside.any():
            count = outside.any(axis=1).sum()
            cause = "" if far.any() else " They passed them only by rounding."
            log.notes.append(
                f"{count:,} of {len(steps):,} actions were clipped to their bounds.{cause}"
            )
        leaves.append(values.clip(part.low, part.high))
    action = codec.vectors(leaves)
    beyond = (np.abs(action[:, : codec.n_continuous]) > codec.reach * (1 + ROUNDING)).any(axis=1)
    log.refuse(
        np.flatnonzero(beyond),
        "the action is larger than this algorithm can reach in a Box without bounds. Declare the"
        " real bounds, or use ppo.",
    )
    return action
