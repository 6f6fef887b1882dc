"""Steps a share of a run's Python environments with frozen weights. It never imports JAX."""

import time
from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import wraps
from typing import Any, NamedTuple, TypeVar, cast

import numpy as np

from trimtab import seeds
from trimtab.arrays import Array
from trimtab.envs.faults import Fault
from trimtab.envs.instances import Instances
from trimtab.envs.interface import Frame
from trimtab.envs.pool import Pool
from trimtab.envs.segment import Segment
from trimtab.envs.setup import Setup
from trimtab.envs.steering import Gauges, Steering
from trimtab.errors import InputError
from trimtab.native import machine
from trimtab.nets.actor import Acting, Actor, Weights
from trimtab.training.acting import InMachineCode, InNumPy
from trimtab.training.episodes import Played

SCORING_ENVS = 10
Method = TypeVar("Method", bound=Callable[..., Any])


@dataclass(frozen=True)
class Job:
    setup: Setup
    scoring: Setup | None  # None if nothing will be evaluated
    actor: Actor
    seed: int
    n_envs: int
    steering: Steering | None = None
    acting: machine.Built | None = None  # `acting.choose`, compiled


class Position(NamedTuple):
    """Where each environment stands: enough to get there again, and to check that it did."""

    episode: list[int]  # how many it has begun before this one
    actions: list[Array]
    previous: list[Array]  # the actions of the episode before
    frame: Frame


class Collected(NamedTuple):
    segment: Segment
    infos: list[tuple[int, int, dict[str, float]]]  # the final ones, by time and environment
    levels: Array | None  # see `Steering.taught`


_at_work: list["Host"] = []


def pulse() -> int:
    """A number that stands still only while an environment of this process is stuck."""
    working = _at_work[-1:]
    return working[0].pulse if working else time.monotonic_ns()


def _watched(method: Method) -> Method:
    @wraps(method)
    def watched(host: "Host", *args: Any) -> Any:
        _at_work.append(host)
        try:
            return method(host, *args)
        finally:
            _at_work.remove(host)

    return cast(Method, watched)


class Host:
    """Nothing that it returns depends on which other environments it hosts."""

    def __init__(self, job: Job, indices: range) -> None:
        self._job, self._indices = job, indices
        self._first_seed = seeds.first_episode_seed(job.seed, seeds.Purpose.ENVIRONMENT)
        self._episode = [0] * len(indices)
        self._envs = job.setup.build(len(indices))
        self._previous: list[Any] = []
        self._scoring_envs: list[Any] = []
        self._pool = job.setup.pool(self._envs) if self._envs else None
        self._gauges = (
            Gauges(job.steering, self._pool.size) if self._pool and job.steering else None
        )
        if self._pool:
            self._pool.watcher = self._gauges
        self._scoring_pool: Pool | None = None
        self._acting: InMachineCode | InNumPy | None = None
        self.pulse = 0  # rises with each step, so that a watcher can tell slow from hung

    @property
    def pool(self) -> Pool:
        assert self._pool is not None
        return self._pool

    def _seeds(self, places: Sequence[int]) -> list[int]:
        first, stride = self._first_seed + self._indices.start, self._job.n_envs
        return [seeds.wrapped(first + place + stride * self._episode[place]) for place in places]

    @_watched
    def begin(self, episode: list[int]) -> None:
        self._episode, self._previous = list(episode), [[] for _ in episode]
        self.pool.start(self._seeds(range(len(episode))))

    @_watched
    def replay(
        self, episode: list[int], actions: list[Array], previous: list[Array]
    ) -> tuple[Frame, Array]:
        """Redo the episodes in progress, and before them the last finished ones.

        Gives the frames that they come to, and the returns of both. A finished episode shows up
        state that is carried between episodes, even where the current one has not yet.
        """
        pool, returns = self.pool, np.full((2, len(episode)), np.nan)
        assert isinstance(pool, Instances)
        with suppress(Fault):  # saved actions can be illegal in an episode that went another way
            for back, taken in ((1, previous), (0, actions)):
                self._episode = [number - back for number in episode]
                returns[back] = pool.replay(self._seeds(range(len(episode))), taken, self._beat)
        self._previous = list(previous)
        return pool.now.frame, returns

    def _beat(self) -> None:
        self.pulse += 1

    def position(self) -> Position:
        pool = self.pool
        actions = [pool.actions_in(pool.trail(place), place) for place in range(pool.size)]
        previous = [
            pool.actions_in(taken, place) if isinstance(taken, list) else taken
            for place, taken in enumerate(self._previous)
        ]
        return Position(self._episode, actions, previous, pool.now.frame)

    @_watched
    def collect(self, weights: Weights, noise: Array, explore: float) -> Collected:
        """One step for each row of noise."""
        pool, infos, gauges = self.pool, [], self._gauges
        acting = self._acting = self._acting or self._new_acting(weights, noise)
        row, pixels = pool.row.table, pool.row.pixels
        table = np.empty((len(noise), *row.shape), np.float32)
        if pixels is None:
            segment = Segment(table, None, None)
        else:
            segment = Segment(table, *np.empty((2, len(noise), *pixels.shape), pixels.dtype))
        levels: Any = np.empty((len(noise), pool.size, 2, 2)) if gauges else None
        for tick, action in enumerate(acting.actions(weights, noise, explore)):
            try:
                if gauges:
                    levels[tick, :, 0] = gauges.levels
                ended = pool.step(action)
                if gauges:
                    levels[tick, :, 1] = gauges.levels
                if pixels is None:
                    table[tick] = row
                else:
                    segment.put(tick, pool.row)
                for place in ended:
                    self._episode[place] += 1
                    self._previous[place] = pool.trail(place)
                    if pool.final_info[place]:
                        infos.append((tick, self._indices[place], pool.final_info[place]))
                pool.proceed(ended, self._seeds(ended) if ended else ())
            except Fault as fault:
                fault.steps_into_segment = (tick + 1) * self._job.n_envs
                raise
            self.pulse += 1
        return Collected(segment, infos, levels)

    def _new_acting(self, weights: Weights, noise: Array) -> InMachineCode | InNumPy:
        built = self._job.acting
        if built and built.chip == machine.processor():  # a cluster's node may have another
            return InMachineCode(built, self.pool.now, weights, noise)
        return InNumPy(self._job.actor, self.pool.now)

    @_watched
    def evaluate(self, weights: Weights, episode_seeds: Sequence[int]) -> Played:
        pool = self._scoring_pool = self._scoring_pool or self._pool_for_scoring()
        try:
            played = play(pool, self._job.actor, weights, episode_seeds, self._beat)
        except Fault as fault:
            assert self._job.scoring is not None
            fault.problem = f"while evaluating on {self._job.scoring.source.label}, {fault.problem}"
            raise
        if pool is self._pool:
            self.begin([episode + 1 for episode in self._episode])
        return played

    def _pool_for_scoring(self) -> Pool:
        """Environments of its own if there can be more, so that training's are not cut off."""
        job = self._job
        assert job.scoring is not None
        can_share = job.scoring is job.setup and self._pool is not None
        if can_share and job.setup.traits.single:
            return self.pool
        share = SCORING_ENVS * len(self._indices) // job.n_envs if self._envs else SCORING_ENVS
        try:
            self._scoring_envs = job.scoring.build(max(2, share), fewer_will_do=True)
        except InputError:
            if not can_share:
                raise
            return self.pool
        return job.scoring.pool(self._scoring_envs)

    def close(self) -> None:
        self._job.setup.close(self._envs)
        if self._job.scoring:
            self._job.scoring.close(self._scoring_envs)


def play(
    pool: Pool,
    actor: Actor,
    weights: Weights,
    episode_seeds: Sequence[int],
    each_step: Callable[[], Any],
) -> Played:
    """One whole episode for each seed, with the policy's best actions.

    Episodes run in waves. Taking the first to finish instead would favour short ones.
    """
    actor = replace(actor, interface=pool.interface)  # this one may have masks
    played, act = Played(), Acting(actor, pool.now.frame, weights, None, False)
    for start in range(0, len(episode_seeds), pool.size):
        wave = episode_seeds[start : start + pool.size]
        pool.start(wave)
        returns, totals = [0.0] * len(wave), np.zeros(pool.size)
        lengths, infos = [0] * len(wave), [{} for _ in wave]  # type: ignore[var-annotated]
        cut_before, tick = pool.n_cut, 0
        each_step()
        while pool.active:
            ended = pool.step(act())
            totals += pool.now.reward
            tick += 1
            for place in ended:
                returns[place], lengths[place] = float(totals[place]), tick
                infos[place] = pool.final_info[place]
            each_step()
            pool.proceed(ended, None)
        played += Played(returns, lengths, infos, pool.n_cut - cut_before)
    return played
