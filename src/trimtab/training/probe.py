"""Random play before training: it finds masks, scales, episode lengths and a baseline score."""

import dataclasses
import time
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from trimtab import seeds
from trimtab.arrays import Array
from trimtab.envs import habits
from trimtab.envs.faults import Fault
from trimtab.envs.importing import Function
from trimtab.envs.interface import Frame, Interface
from trimtab.envs.pool import Pool
from trimtab.envs.segment import Columns, Segment
from trimtab.envs.setup import Setup, Traits
from trimtab.envs.source import EnvSource
from trimtab.envs.steering import Gauges, Steering
from trimtab.envs.vector import is_vector
from trimtab.errors import InputError
from trimtab.settings.schema import Settings
from trimtab.training.episodes import Played

NO_LIMIT = 2**31 - 1
ENDLESS_LIMIT = 1000  # for an environment whose episodes were never seen to end
SAFETY_LIMIT = 10_000  # for one whose episodes do end: a stuck policy might still loop for ever
LONGEST_SEARCH = 100_000
ENOUGH_EPISODES, ENOUGH_STEPS = 20, 500
KEPT_BYTES = 32_000_000


@dataclass
class Probed:
    interface: Interface
    traits: Traits
    played: Played = field(default_factory=Played)
    steps: int = 0
    step_seconds: tuple[float, float] = (0.0, 0.0)
    sample: tuple[Frame, Array] | None = None  # frames and rewards, to start the scaling from
    first_returns: list[float] = field(default_factory=list)  # after `ENDLESS_LIMIT` steps
    info_keys: list[str] | None = None  # the numeric entries of `info` where episodes ended
    notes: list[str] = field(default_factory=list)


def probe(
    source: EnvSource,
    env: Any,
    interface: Interface,
    settings: Settings,
    budget: int,
    seed: int,
    potential: Function | None = None,
) -> Probed:
    """Play `env` at random. The interface that comes back is the one to train with."""
    wanted, limit = settings.probe_steps, settings.max_episode_steps
    if limit == "auto":
        limit = habits.declared_limit(env) or "auto"
    known_limit = NO_LIMIT if limit in ("auto", None) else int(limit or 0)
    looks_for_masks = settings.action_masks is not False and bool(interface.actions.choices)
    trial = dataclasses.replace(interface, masked=looks_for_masks, history=1)
    traits = Traits(known_limit, ("numpy", "random") * habits.is_old(env), seed=seed)
    pool = Setup(source, trial, traits).pool([env])
    if potential:  # so that a fault in it shows before any work
        pool.watcher = Gauges(Steering(potential=potential), pool.size)

    if wanted == "auto":
        usual = min(2000, max(200, budget // 20))
        # One whole episode is worth waiting for, as it shows that episodes end at all.
        most = min(max(ENDLESS_LIMIT, budget // 10), LONGEST_SEARCH)
    else:
        usual, most = wanted or 0, 0
    probed = Probed(trial, traits)
    try:
        with habits.seeded_globals(seed) as used_globals:
            rows = _play(pool, probed, usual, most, seed)
            global_random = traits.global_random or used_globals()
    except Fault as fault:
        message = f"{source.label} failed in a trial of random play, before any work: {fault}"
        raise InputError(message, fault.user_traceback) from fault.__cause__

    if limit == "auto":
        known_limit = _found_limit(probed)
    masked = looks_for_masks and (pool.saw_mask or settings.action_masks is True)
    masks: Any = "read" if masked else "none seen" if looks_for_masks else "ignored"
    probed.traits = Traits(
        known_limit, global_random, vector=is_vector(env), masks=masks, seed=seed
    )
    probed.interface = dataclasses.replace(interface, masked=masked, planes=interface.history)
    if rows is not None:
        _study(probed, Columns.of(trial, rows))
    return probed


def _play(pool: Pool, probed: Probed, usual: int, most: int, seed: int) -> Segment | None:
    rng, played = seeds.generator(seed, seeds.Purpose.PROBING, 1), probed.played
    next_seed = seeds.first_episode_seed(seed, seeds.Purpose.PROBING)
    pool.start([next_seed] * pool.size)
    row_bytes = sum(part.nbytes for part in pool.row if part is not None)
    kept = Segment.blank(
        pool.interface, max(1, min(usual // pool.size, KEPT_BYTES // row_bytes)), pool.size
    )
    totals, times, tick = np.zeros((2, pool.size)), [], 0
    started, last_infos = time.thread_time(), list[dict[str, float]]()
    while probed.steps < usual or (not played.returns and tick < most):
        action = pool.interface.random_action(rng, pool.now.frame)
        if not played.returns and tick + 1 >= most and probed.steps + pool.size >= usual:
            pool.watcher = _noting(last_infos)  # no episode may end, so this step stands in
        before = time.perf_counter()
        ended = pool.step(action)
        times.append(time.perf_counter() - before)
        if tick < len(kept.table):
            kept.put(tick, pool.row)
        tick += 1
        probed.steps += pool.size
        totals += pool.now.reward, pool.now.real
        if tick == ENDLESS_LIMIT:
            probed.first_returns = totals[0].tolist()
        for index in ended:
            played += Played([totals[0, index]], [int(totals[1, index])], [pool.final_info[index]])
            totals[:, index] = 0
        pool.proceed(ended, range(next_seed + 1, next_seed + 1 + len(ended)))
        next_seed += len(ended)
        if most and len(played.returns) >= ENOUGH_EPISODES and probed.steps >= ENOUGH_STEPS:
            break
    probed.played = dataclasses.replace(played, cut_short=pool.n_cut)
    if not tick:
        return None
    probed.info_keys = list({key: 0 for info in played.infos or last_infos for key in info})
    busy = (time.thread_time() - started) / probed.steps
    probed.step_seconds = sorted(times)[len(times) // 2] / pool.size, busy
    return kept.at(slice(tick))


def _noting(infos: list[dict[str, float]]) -> Callable[[int, Any, Any, bool], None]:
    return lambda index, observation, info, first: infos.append(habits.numeric_entries(info))


def _found_limit(probed: Probed) -> int:
    lengths = probed.played.lengths
    if lengths:
        return max(SAFETY_LIMIT, 2 * max(lengths))
    if not probed.first_returns:
        reason, limit = "It declares no time limit", SAFETY_LIMIT
    else:
        reason, limit = f"No episode ended in {probed.steps:,} steps of random play", ENDLESS_LIMIT
        n = len(probed.first_returns)
        probed.played = Played(probed.first_returns, [limit] * n, cut_short=n)
    probed.notes.append(
        f"{reason}, so episodes are cut at {limit:,} steps."
        " Change it with --set max_episode_steps=N."
    )
    return limit


def _study(probed: Probed, steps: Columns) -> None:
    """Fit the interface to the values that were seen."""
    interface, codec = probed.interface, probed.interface.observations
    reward = steps.reward.ravel()
    values = steps.frame.vector.reshape(len(reward), -1)[:, : codec.width].astype(float)
    mean, spread = values.mean(axis=0), values.std(axis=0)
    # float32 keeps 7 digits, which a timestamp or an absolute pressure can use up before it varies.
    far = (codec.counts >= 2**24) & (np.abs(mean) > 1e4 * np.maximum(spread, 1))
    origin = np.where(far, mean, 0)
    size = np.abs(values - origin).max(axis=0, initial=0)
    unit = np.where((size > 1e12) | ((size < 1e-12) & (size > 0) & (spread > 1e-3 * size)), size, 1)
    if far.any() or (unit != 1).any():
        interface = dataclasses.replace(interface, origin=origin.tolist(), unit=unit.tolist())
    pixels = None
    if steps.frame.pixels is not None and steps.next_frame.pixels is not None:
        pixels = steps.frame.pixels.reshape(len(reward), -1)
        if interface.history == 1 and len(codec.images) == 1:
            real = steps.real.ravel() > 0
            following = steps.next_frame.pixels.reshape(pixels.shape)
            planes = _stack_depth(codec.images[0].shape[0], pixels[real], following[real])
            interface = dataclasses.replace(interface, planes=planes)
    vector = interface.single.blank(len(reward)).vector
    vector[:, : codec.width] = (values - origin) / unit
    probed.interface, probed.sample = interface, (interface.begin(Frame(vector, pixels)), reward)


def _stack_depth(channels: int, pixels: Array, following: Array) -> int:
    """How many frames the environment itself stacks, seen from each step shifting them by one."""
    for depth in range(channels, 1, -1):
        plane = pixels.shape[1] // depth
        if channels % depth == 0 and np.array_equal(pixels[:, plane:], following[:, :-plane]):
            return depth
    return 1
