"""Scores controllers on the very episodes that a policy was scored on."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from trimtab import seeds
from trimtab.envs import controllers, habits, rollouts
from trimtab.envs.controllers import Controller
from trimtab.envs.faults import Fault
from trimtab.envs.setup import Setup
from trimtab.envs.steering import Objective
from trimtab.envs.vector import is_vector
from trimtab.errors import InputError
from trimtab.runs.manifest import Baseline, Interval
from trimtab.training.episodes import Played


def chosen(setup: Setup, env: Any, given: Sequence[Controller] | None) -> tuple[Controller, ...]:
    """Those given, each tried on one observation. By default, those that a task brings."""
    if given is None:
        # Nobody wants a real robot handed to a controller unasked.
        return () if setup.source.is_instance else tuple(controllers.of_task(env))
    if given and is_vector(env):
        raise InputError(
            f"{setup.source.label} is a vector environment, whose episodes cannot be played"
            " again for a baseline. Give a single environment to evaluate on."
        )
    for controller in given:
        seed = seeds.first_episode_seed(setup.traits.seed, seeds.Purpose.PROBING)
        try:
            with habits.seeded_globals(seed):
                shown = habits.resetter(env)(seed)
                controller.start(env)(*shown)
        except Fault as fault:
            message = f"The controller failed on its first observation: {fault}"
            raise InputError(message, fault.user_traceback) from fault.__cause__
    return tuple(given)


def play(setup: Setup, env: Any, controller: Controller, episode_seeds: Sequence[int]) -> Played:
    played = Played()
    for episode in rollouts.episodes(setup, env, controller, episode_seeds, whole=False):
        played.add(episode)
    return played


def beside(
    policy: Played, theirs: Played, controller: Controller, objective: Objective | None
) -> Baseline:
    gains = []
    if objective:
        ours, others = (played.values_of(objective.key) for played in (policy, theirs))
        gains = [gain for gain in ours - others if np.isfinite(gain)]
    return Baseline(
        name=controller.label,
        evaluation=theirs.evaluation(objective),
        difference=Interval.of(np.subtract(policy.returns, theirs.returns).tolist()),
        objective_difference=Interval.of(gains) if gains else None,
    )
