"""Plays a controller, and keeps each episode as the environment gave it."""

import copy
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from functools import partial
from typing import Any, Protocol

import numpy as np

from trimtab.envs import habits
from trimtab.envs.controllers import Act
from trimtab.envs.faults import BadValue, Fault, as_data
from trimtab.envs.setup import Setup
from trimtab.envs.vector import is_vector
from trimtab.errors import InputError


class Player(Protocol):
    def start(self, env: Any) -> Act: ...


@dataclass
class Episode:
    """Observations, infos and masks begin with those of `reset`, so there is one more of each."""

    seed: int
    observations: list[Any] = field(default_factory=list)
    infos: list[Any] = field(default_factory=list)
    masks: list[Any] = field(default_factory=list)  # each is None if the environment has none
    actions: list[Any] = field(default_factory=list)
    rewards: list[float] = field(default_factory=list)
    terminated: bool = False
    cut_short: bool = False  # trimtab's own time limit ended it


def episodes(
    setup: Setup, env: Any, player: Player, seeds: Iterable[int], *, whole: bool = True
) -> Iterator[Episode]:
    """The episodes that a policy gets from these seeds. Unless `whole`, only ends are kept."""
    if is_vector(env):
        raise InputError(
            f"{setup.source.label} is a vector environment, and a controller needs a single one."
        )
    reset, step, masks = habits.resetter(env), env.step, habits.mask_source(env)
    if setup.traits.global_random:
        own = habits.OwnRandomness(setup.traits.global_random)
        reset, step = partial(own.reset, reset), partial(own.call, step)

    def show(observation: Any, info: Any, keep: bool) -> None:
        if keep:  # an environment may reuse its buffers
            shown = copy.deepcopy((observation, habits.mask_in(masks, info)))
            episode.observations.append(shown[0])
            episode.masks.append(shown[1])
            episode.infos.append(copy.copy(info))

    for seed in seeds:
        episode, during, over = Episode(seed), "reset()", False
        try:
            observation, info = reset(seed)
            show(observation, info, whole)
            act, during = player.start(env), "step()"
            while not over:
                action = act(observation, info)
                episode.actions.append(copy.deepcopy(action))
                observation, reward, terminated, truncated, info = habits.five_values(step(action))
                episode.rewards.append(reward := habits.one_number(reward, "the reward"))
                if not np.isfinite(reward):
                    raise BadValue.not_finite("the reward", reward)
                episode.terminated, over = bool(terminated), bool(terminated or truncated)
                episode.cut_short = not over and len(episode.rewards) >= setup.traits.limit
                over |= episode.cut_short
                show(observation, info, whole or over)
        except InputError:
            raise
        except (Exception, SystemExit) as error:
            fault = Fault.of(error, during)
            fault.seed, fault.actions = seed, list(map(as_data, episode.actions))
            raise fault from (error.__cause__ if fault is error else error)
        yield episode
