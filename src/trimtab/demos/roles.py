"""What the columns of a log, or the arrays of an archive, can be, and what they may be called."""

from collections.abc import Mapping, Sequence
from typing import Any, TypeAlias

from trimtab.errors import InputError, did_you_mean
from trimtab.tables import key

Chosen: TypeAlias = dict[str, tuple[str, ...]]  # for some roles, the user's own names

_OBSERVATION = ("obs", "observation", "observations", "state", "states")
SPELLINGS = {
    "obs": _OBSERVATION,
    "action": ("action", "actions", "act", "acts"),
    "next_obs": tuple(f"next_{name}" for name in _OBSERVATION),
    "mask": ("action_mask", "action_masks", "mask", "masks"),
    "reward": ("reward", "rewards", "rew", "rews"),
    "terminated": ("terminated", "termination", "terminations", "terminal", "terminals"),
    "truncated": ("truncated", "truncation", "truncations", "timeout", "timeouts"),
    "done": ("done", "dones"),
    "episode": ("episode", "episodes", "episode_id", "episode_ids", "episode_index", "ep"),
    "first": ("first", "is_first", "episode_start", "episode_starts"),
    "step": ("step", "timestep"),
}
WIDE = ("obs", "action", "next_obs", "mask")  # the others take one value for each step
FLAGS = ("terminated", "truncated", "done", "first")
BOUNDARIES = (*FLAGS, "episode")


def chosen(columns: Any) -> Chosen:
    """Check the user's names: for each role a list, or one text with commas between them."""
    if not isinstance(columns, Mapping | None):
        raise InputError(f"columns must be a dict from roles to names, not {columns!r:.80}.")
    roles = {key(name): role for role, names in SPELLINGS.items() for name in names}
    checked = {}
    for given, value in (columns or {}).items():
        if not (role := roles.get(key(str(given)))):
            raise InputError(
                f"A column cannot have the role {given!r}.{did_you_mean(str(given), SPELLINGS)}"
                f" Write ROLE=NAME,NAME, where ROLE is one of {', '.join(SPELLINGS)}."
            )
        names = value.split(",") if isinstance(value, str) else value
        if not isinstance(names, Sequence) or not all(isinstance(name, str) for name in names):
            raise InputError(f"The columns for {given} must be names, not {value!r:.80}.")
        checked[role] = tuple(name.strip() for name in names if name.strip())
        if len(checked[role]) > 1 and role not in WIDE:
            raise InputError(f"{given} takes one column, not {len(names)}.")
    return checked


def spellings(role: str, own: Chosen) -> tuple[str, ...]:
    """What a role may be called. A name that the user gave to one role is no other's."""
    taken = {key(name) for names in own.values() for name in names}
    return own.get(role, tuple(name for name in SPELLINGS[role] if key(name) not in taken))
