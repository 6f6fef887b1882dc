"""Runs every probe within a budget of steps and of time."""

import time
from collections.abc import Callable
from contextlib import suppress
from typing import Any

import numpy as np
from threadpoolctl import threadpool_limits

from trimtab.checks import predictions, replays, values
from trimtab.checks.player import Episode, Player
from trimtab.envs import features, habits, unread
from trimtab.envs.faults import Fault
from trimtab.envs.instances import Instances
from trimtab.envs.interface import Interface
from trimtab.envs.pool import Pool
from trimtab.envs.setup import Setup, Traits, close_all, describe_spaces
from trimtab.envs.source import EnvSource
from trimtab.envs.vector import is_vector
from trimtab.errors import InputError
from trimtab.runs.findings import Checked, Finding

GLANCE_STEPS, UNIFORM_STEPS, HELD_STEPS, SPARSE_STEPS = 10, 15_000, 10_000, 80_000
ENDLESS_LIMIT, LONG_LIMIT = 1000, 10_000
_ORDER = {"error": 0, "warning": 1, "note": 2}
_REPEATS = ("unseeded", "incomplete-reset", "shared-state")
_PREDICTED = ("hidden-state", "useless-features")


def examine(source: EnvSource, seconds: float, seed: int, kept: list[str] | None) -> Checked:
    began = time.monotonic()
    player = Player(_setup(source, seed, kept), seconds)
    findings: list[Finding | None] = []
    skipped: dict[str, str] = {}
    with player.fresh() as pool, threadpool_limits(1):
        uniform, sparse = _uniform_play(player, pool)
        player.allow(0.15)
        # Held actions reach the extremes that uniform ones average out.
        held = _play(player, pool, HELD_STEPS, lambda number: (5, 20, 1000)[number % 3])
        episodes = uniform + held
        long = [] if sparse else _long_play(player, pool, episodes)
        findings += [*values.bad_values(episodes + long), sparse]
        if not any(each and each.code == "out-of-space" for each in findings):
            findings.append(values.out_of_bounds(player.interface, uniform, held))
        findings += _replayed(player, pool, episodes, skipped)
        findings += _predicted(
            player.interface, uniform, episodes + long, sparse is not None, skipped
        )
    if sum(each.has_ended for each in uniform + long) < values.FEWEST_EPISODES:
        skipped["timeout-as-terminal"] = "too few episodes ended"
    if len(uniform) < values.FEWEST_EPISODES:
        skipped["sparse-reward"] = "too few episodes fit in --time"
    found = sorted(filter(None, findings), key=lambda finding: _ORDER[finding.severity])
    return Checked(
        env=source.label,
        findings=found,
        skipped={code: why for code, why in skipped.items() if all(f.code != code for f in found)},
        steps=player.steps,
        episodes=player.episodes,
        seconds=round(time.monotonic() - began, 2),
    )


def _setup(source: EnvSource, seed: int, items: list[str] | None) -> Setup:
    env = source.build()
    try:
        if is_vector(env):
            raise InputError("check takes a single environment, not a vector of them.")
        items = items or unread.left_out(source, env, seed).features
        spaces = describe_spaces(env, lenient=items is not None)
        kept = features.kept(spaces[0], items) if items else None
        masked = bool(Interface(*spaces, kept=kept).actions.choices)
        interface = Interface(*spaces, masked=masked, kept=kept)
        limit = max(habits.declared_limit(env) or 0, ENDLESS_LIMIT)
        drawn_from = ("numpy", "random") if habits.is_old(env) else _globals_used(env, interface)
        return Setup(source, interface, Traits(limit, drawn_from, seed=seed))
    finally:
        close_all([] if source.is_instance else [env])


def _globals_used(env: Any, interface: Interface) -> tuple[str, ...]:
    pool, rng = Instances([env], interface, GLANCE_STEPS, (), False), np.random.default_rng(0)
    with habits.seeded_globals(0) as used:
        with suppress(Fault):  # the probes will meet it again
            pool.start([0])
            while pool.active:
                pool.proceed(pool.step(interface.random_action(rng, pool.now.frame)), None)
        return used()


def _play(player: Player, pool: Pool, steps: int, hold: Callable[[int], int]) -> list[Episode]:
    episodes: list[Episode] = []
    choosers = {each: player.at_random(each) for each in map(hold, range(3))}
    goal = player.steps + player.episodes + steps  # a reset counts, as it may fail every time
    while not episodes or (player.steps + player.episodes < goal and player.has_time):
        episodes.append(player.play(pool, player.new_seed(), choosers[hold(len(episodes))]))
    return episodes


def _uniform_play(player: Player, pool: Pool) -> tuple[list[Episode], Finding | None]:
    def sparse() -> Finding | None:
        limit = player.setup.traits.limit
        return values.sparse_reward([e for e in episodes if e.has_ended or len(e) == limit])

    player.allow(0.35)
    episodes = _play(player, pool, UNIFORM_STEPS, lambda _: 1)
    if sparse():  # a reward that is only rare deserves a longer look
        player.allow(0.1)
        episodes += _play(player, pool, SPARSE_STEPS, lambda _: 1)
    return episodes, sparse()


def _long_play(player: Player, pool: Pool, so_far: list[Episode]) -> list[Episode]:
    """Where we cut episodes short, see how they end: data often runs out only there."""
    usual, long = pool.limit, list[Episode]()
    if usual >= LONG_LIMIT or not any(len(e) == usual and not e.has_ended for e in so_far):
        return long
    player.allow(0.1)
    pool.limit, choose = LONG_LIMIT, player.at_random()
    while len(long) < values.FEWEST_EPISODES and (not long or long[-1].has_ended):
        long.append(player.play(pool, player.new_seed(), choose))
    pool.limit = usual
    return long


def _replayed(
    player: Player, pool: Pool, episodes: list[Episode], skipped: dict[str, str]
) -> list[Finding | None]:
    source = player.setup.source
    try:
        if source.is_instance:
            raise InputError("an instance was given")
        player.allow(0.2)
        faults = replays.repeatability(player, pool)
    except InputError as error:
        skipped |= dict.fromkeys(_REPEATS, f"no other instance can be built ({error})")
        player.allow(0.05)
        faults = []
        if any(player.strays(pool, episode) is not None for episode in episodes[:3]):
            skipped["action-ignored"] = "episodes do not repeat"
            return []
    grave = [f.code for f in faults if "global_generators" not in f.evidence]
    if {*grave} - {"shared-state"}:
        hidden = _REPEATS[1:] if "unseeded" in grave else ()
        skipped |= dict.fromkeys(("action-ignored", *hidden), "episodes do not repeat")
        return [*faults]
    player.allow(0.15)
    ignored = replays.ignored_actions(player, pool, episodes)
    if not player.has_time:
        skipped["action-ignored"] = "--time ran out before every action was tried"
    return [*faults, ignored]


def _predicted(
    interface: Interface,
    uniform: list[Episode],
    episodes: list[Episode],
    is_sparse: bool,
    skipped: dict[str, str],
) -> list[Finding | None]:
    if interface.n_pixels or interface.observations.width > predictions.MOST_COLUMNS:
        why = f"the observation has images or over {predictions.MOST_COLUMNS} entries"
        skipped |= dict.fromkeys((*_PREDICTED, "timeout-as-terminal"), why)
        return []
    findings = [predictions.timeout_as_terminal(interface, episodes)]
    data = predictions.Transitions.of(interface, uniform) if any(map(len, uniform)) else None
    if data is None or not data.are_enough:
        skipped |= dict.fromkeys(_PREDICTED, "too few steps fit in --time")
        return findings
    if is_sparse:
        skipped["useless-features"] = "the reward is too sparse to show what matters"
    return [
        *findings,
        predictions.hidden_state(data),
        None if is_sparse else predictions.useless_features(data),
    ]
