"""Findings from playing a seed again: on a new instance, a used one, or with other actions."""

from collections import Counter
from collections.abc import Callable, Iterator
from functools import partial
from itertools import combinations, islice

import numpy as np

from trimtab.arrays import Array
from trimtab.checks.player import Episode, Player
from trimtab.envs.pool import Pool
from trimtab.runs.findings import Finding, Fix

TRIES = 6
LONGEST = 300  # steps of an episode that are compared
CHANGES_TRIED = 1500  # before an action is said to make no difference
FEWEST_CHANGES = 50
MOST_PAIRS = 500

_REPEATS = {
    "unseeded": (
        "two new instances, given the same seed and actions,",
        "Call super().reset(seed=seed), and draw every random number from self.np_random.",
    ),
    "incomplete-reset": (
        "a used instance and a new one, given the same seed and actions,",
        "Set in reset() everything that step() changes.",
    ),
    "shared-state": (
        "an instance alone and one beside another, given the same seed and actions,",
        "Move class attributes, globals and mutable default arguments into __init__.",
    ),
}


def _finding(code: str, episode: Episode, step: int) -> Finding:
    who, fix = _REPEATS[code]
    when = f"after {step} step{'s' * (step != 1)}" if step else "already at reset()"
    return Finding(
        code=code,
        severity="warning" if code == "unseeded" else "error",
        message=f"{who} differed {when} (seed {episode.seed})",
        evidence={"seed": episode.seed, "step": step},
        fix=Fix(text=fix, settings={"n_envs": 1} if code == "shared-state" else {}),
    )


def _short(player: Player, pool: Pool, hold: int) -> Episode:
    choose = player.at_random(hold)
    return player.play(
        pool, player.new_seed(), lambda t, mask: choose(t, mask) if t < LONGEST else None
    )


def repeatability(player: Player, used: Pool) -> list[Finding]:
    """Training seeds the global generators, so one that draws from those can be probed further."""
    found, drawn_from = _differences(player, used, bare=True), player.setup.traits.global_random
    if not (drawn_from and found and found[0].code == "unseeded"):
        return found
    rest = _differences(player, used, bare=False)
    if any(each.code == "unseeded" for each in rest):
        return found
    names = " and ".join(name.replace("numpy", "np.random") for name in drawn_from)
    found[0].message += f"; it draws from the global {names}, which only trimtab seeds for it"
    found[0].evidence["global_generators"] = drawn_from
    return found + rest


def _differences(player: Player, used: Pool, bare: bool) -> list[Finding]:
    """The three faults share a symptom. New, used and interleaved instances tell them apart."""
    found: dict[str, Finding] = {}
    for attempt in range(TRIES):
        if not player.has_time:
            break
        with player.fresh(bare) as first:
            original = _short(player, first, hold=1 + 4 * (attempt % 2))
        with player.fresh(bare) as second:
            if (step := player.strays(second, original)) is not None:
                return [_finding("unseeded", original, step)]
        _short(player, used, hold=1 + 9 * (attempt % 3))
        if (step := player.strays(used, original)) is not None:
            found.setdefault("incomplete-reset", _finding("incomplete-reset", original, step))
        with player.fresh(bare) as one, player.fresh(bare) as other:
            beside = _endless(player, other)
            for step in player.replays(one, original):
                if step is not None:
                    found.setdefault("shared-state", _finding("shared-state", original, step))
                    break
                next(beside)
    return list(found.values())


def _endless(player: Player, pool: Pool) -> Iterator[Episode]:
    while True:
        yield from player.stepwise(pool, player.new_seed(), player.at_random())


def ignored_actions(player: Player, pool: Pool, episodes: list[Episode]) -> Finding | None:
    """Change one part of every action in an episode, and see whether anything else changes."""
    codec, inert, alike = player.interface.actions, [], []
    sound = [each for each in episodes if not each.fault and len(each)]

    def never_matters(column: int, pair: tuple[int, int] | None) -> bool:
        changes = 0
        for episode in (sound[index] for index in player.rng.permutation(len(sound))):
            if not player.has_time:
                break
            actions = np.array(episode.actions)
            changed = _changed(player, episode, actions, column, pair)
            count = int((changed != actions).sum())
            if count and player.strays(pool, episode, list(changed)) is not None:
                return False
            changes += count * player.has_time
            if changes >= CHANGES_TRIED:
                break
        return changes >= FEWEST_CHANGES

    for column in range(codec.width):
        if never_matters(column, None):
            inert.append(codec.column_name(column))
        elif column >= codec.n_continuous and (n := codec.choices[column - codec.n_continuous]) > 2:
            for group in _groups(n, partial(never_matters, column)):
                *most, last = (str(codec.option(column, option)) for option in group)
                alike.append(f"{codec.column_name(column)} = {', '.join(most)} and {last}")
    if not inert and not alike:
        return None
    seen = [f"{name} changes nothing" for name in inert]
    seen += [f"{group} always act alike" for group in alike]
    return Finding(
        code="action-ignored",
        severity="warning",
        message="; ".join(seen[:5]) + (f"; and {len(seen) - 5} more" if len(seen) > 5 else ""),
        evidence={"no_effect": inert, "alike": alike},
        fix=Fix(text="Check how step() reads the action, or take what is unused out of the space."),
    )


def _groups(count: int, are_alike: Callable[[tuple[int, int]], bool]) -> list[list[int]]:
    """The options that act alike. Each is tried only against the first of a group."""
    first_of = list(range(count))
    for one, other in islice(combinations(range(count), 2), MOST_PAIRS):
        if first_of[one] == one and first_of[other] == other and are_alike((one, other)):
            first_of[other] = one
    shared = (first for first, size in Counter(first_of).items() if size > 1)
    return [[each for each in range(count) if first_of[each] == first] for first in shared]


def _changed(
    player: Player, episode: Episode, actions: Array, column: int, pair: tuple[int, int] | None
) -> Array:
    """The actions with one column drawn anew, or with two of its options exchanged where legal."""
    codec, changed = player.interface.actions, actions.copy()
    masks = np.array(episode.vectors[: len(actions)])[:, player.interface.n_values :]
    if pair is None:
        changed[:, column] = codec.random(player.rng, masks)[:, column]
        return changed
    legal = masks[:, codec.offsets[column - codec.n_continuous] + np.array(pair)].all(axis=1)
    swap = legal & np.isin(actions[:, column], pair)
    changed[swap, column] = sum(pair) - actions[swap, column]
    return changed
