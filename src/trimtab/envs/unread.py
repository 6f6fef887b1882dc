"""Parts of an observation that no policy can be shown, such as a mission written in words."""

import re
import shlex
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import replace
from functools import reduce
from operator import getitem
from typing import Any, NamedTuple

import numpy as np

from trimtab.envs import features, habits, spaces
from trimtab.envs.faults import Fault
from trimtab.envs.interface import Interface
from trimtab.envs.setup import Setup, Traits, describe_spaces
from trimtab.envs.source import EnvSource
from trimtab.envs.spaces import UNREAD, Description, Path, field_name
from trimtab.envs.vector import is_vector
from trimtab.errors import InputError

# A mission is drawn at a reset, so many short beginnings show more than one long episode.
EPISODES, STEPS_OF_EACH = 20, 10


class LeftOut(NamedTuple):
    features: list[str] | None  # all that is left, if anything was left out
    notes: list[str]
    steps: int


def left_out(source: EnvSource, env: Any, seed: int, may_play: bool = True) -> LeftOut:
    """A text that never changes says nothing. Any other such part is the user's to decide on."""
    observed, acted = describe_spaces(env, lenient=True)
    unread = {path: part["text"] for path, part in _parts(observed) if part["kind"] == UNREAD}
    rest = [_spelled(path) for path, part in _parts(observed) if any(spaces.fields(part))]
    if not (unread and rest):
        return LeftOut(None, [], 0)
    interface = Interface(observed, acted, kept=features.kept(observed, rest))
    seen, steps = dict[Path, list[str]](), 0
    if may_play and not is_vector(env) and all(_is_text(env, path) for path in unread):
        with suppress(Fault):  # the space is named first, and the probe meets the fault again
            seen, steps = _texts(source, env, interface, list(unread), seed)
    for path, kind in unread.items():
        if len(values := seen.get(path, [])) != 1:
            varies = " It changes, as from {!r:.60} to {!r:.60}.".format(*values) if values else ""
            raise InputError(
                f"The environment's {field_name('observation', path)} is {kind}, which a policy"
                f" cannot read.{varies} If it matters, encode it as numbers in a wrapper. To leave"
                f" it out: --features {shlex.quote(','.join(rest))}"
            )
    notes = [
        f"Left out {field_name('observation', path)}, which was always {value!r:.60} in"
        f" {EPISODES} short episodes."
        for path, (value,) in seen.items()
    ]
    return LeftOut(rest, notes, steps)


def _parts(description: Description, path: Path = ()) -> Iterator[tuple[Path, Description]]:
    """The largest parts that are wholly read, or wholly unread."""
    inner = [
        each for key, part in description.get("parts", []) for each in _parts(part, (*path, key))
    ]
    is_mixed = any(part["kind"] == UNREAD for _, part in inner)
    yield from inner if is_mixed else [(path, description)]


def _is_text(env: Any, path: Path) -> bool:
    dtype = getattr(reduce(getitem, path, env.observation_space), "dtype", None)
    return np.dtype(dtype).kind == "U"


def _spelled(path: Path) -> str:
    keys = (f".{key}" if re.fullmatch(r"\w+", str(key)) else f"[{key!r}]" for key in path)
    return "".join(keys).removeprefix(".")


def _texts(
    source: EnvSource, env: Any, interface: Interface, paths: list[Path], seed: int
) -> tuple[dict[Path, list[str]], int]:
    """The different texts in each part in random play, and the steps that it took."""
    seen: dict[Path, dict[str, None]] = {path: {} for path in paths}

    def watch(index: int, observation: Any, info: Any, first: bool) -> None:
        for path, values in seen.items():
            values[str(reduce(getitem, path, observation))] = None

    masked = replace(interface, masked=bool(interface.actions.choices))
    pool = Setup(source, masked, Traits(STEPS_OF_EACH)).pool([env])
    pool.watcher, rng, steps = watch, np.random.default_rng(seed), 0
    with habits.seeded_globals(seed):
        for episode_seed in rng.integers(2**30, size=EPISODES).tolist():
            pool.start([episode_seed])
            while pool.active:
                pool.proceed(pool.step(masked.random_action(rng, pool.now.frame)), None)
                steps += 1
    return {path: list(values) for path, values in seen.items()}, steps
