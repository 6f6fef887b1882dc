"""DAgger (Ross, Gordon and Bagnell 2011, arXiv:1011.0686): the clone acts, and the expert says
what it would have done. So the clone learns to recover from its own mistakes."""

import copy
from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Any

from trimtab.demos.demonstrations import Demonstrations
from trimtab.demos.encoding import encode
from trimtab.demos.played import log_of
from trimtab.envs import rollouts
from trimtab.envs.controllers import Act
from trimtab.envs.rollouts import Player
from trimtab.envs.setup import Setup


@dataclass
class _Supervised:
    pupil: Player
    expert: Player
    advice: list[Any] = field(default_factory=list)  # for each step of the current episode

    def start(self, env: Any) -> Act:
        act, advise, self.advice = self.pupil.start(env), self.expert.start(env), []

        def supervised(observation: Any, info: Any) -> Any:
            action = act(observation, info)
            self.advice.append(copy.deepcopy(advise(observation, info)))
            return action

        return supervised


def lesson(
    setup: Setup, env: Any, pupil: Player | None, expert: Player, seeds: Iterator[int], steps: int
) -> Demonstrations:
    """Whole episodes of at least that many steps in all, with the expert's actions.

    With no pupil the expert plays. Otherwise the actions did not lead to the next frames, so no
    row is `real`.
    """
    supervised, parts = _Supervised(pupil, expert) if pupil else None, []
    for episode in rollouts.episodes(setup, env, supervised or expert, seeds):
        # A history holds the actions that were really taken.
        parts.append(
            part := encode(log_of(episode, episode.actions, setup.interface), setup.interface)
        )
        if supervised:
            advised = encode(log_of(episode, supervised.advice, setup.interface), setup.interface)
            part.steps.action[...], part.steps.real[...] = advised.steps.action, 0
        if (steps := steps - len(part)) <= 0:
            break
    return Demonstrations.joined(parts)
