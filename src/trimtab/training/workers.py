"""Spreads a run's environments over worker processes."""

from collections.abc import Callable, Sequence
from itertools import chain, pairwise
from typing import Any

import numpy as np

from trimtab.arrays import Array, Tree
from trimtab.envs.interface import Frame
from trimtab.envs.segment import Segment
from trimtab.nets.actor import Weights
from trimtab.training import helpers, shipping
from trimtab.training.episodes import Played
from trimtab.training.helpers import Helper
from trimtab.training.host import Collected, Host, Job, Position

MOST_WAITING_WORKERS = 16
ROUND_TRIP_SECONDS = 200e-6
START_SECONDS = 600.0


def worthwhile(job: Job, steps: int, segment_size: int, step_seconds: tuple[float, float]) -> int:
    """How many workers pay for this run. The clock may decide, since no result depends on it."""
    wall, busy = step_seconds
    cores = helpers.usable_cores()
    # An environment that waits leaves its core to others.
    waits = wall > 2 * busy
    count = min(job.n_envs, max(cores, MOST_WAITING_WORKERS) if waits else cores)
    saving = steps * (wall * (1 - 1 / count) - count * ROUND_TRIP_SECONDS / segment_size)
    # The user's own code may count on its process, so it takes a larger gain to move it.
    enough = 0.5 if job.setup.source.is_shipped else 3.0
    return count if saving > enough and not job.actor.custom else 1


class Workers:
    """The methods of a `Host`, each answered by all the workers together."""

    def __init__(
        self, job: Job, count: int, timeout: float | None, new_helper: Callable[[int], Helper]
    ) -> None:
        self._timeout, self._shares = timeout, _shares(job.n_envs, count)
        calls = [(shipping.dumps((Host, (job, range(job.n_envs)[s]))),) for s in self._shares]
        self._workers = [new_helper(count) for _ in range(count)]
        try:
            self._all("build", calls, START_SECONDS)
        except BaseException:
            self.close()
            raise

    def _all(
        self, method: str, calls: list[tuple[Any, ...]], timeout: float | None = None
    ) -> list[Any]:
        for each, args in zip(self._workers, calls, strict=True):
            each.call(method, *args)
        return [each.answer(timeout or self._timeout) for each in self._workers]

    def begin(self, episode: list[int]) -> None:
        self._all("begin", [(episode[share],) for share in self._shares])

    def replay(
        self, episode: list[int], actions: list[Array], previous: list[Array]
    ) -> tuple[Frame, Array]:
        calls = [(episode[share], actions[share], previous[share]) for share in self._shares]
        frames, returns = zip(*self._all("replay", calls), strict=True)
        return Frame(*_joined(frames, 0)), np.concatenate(returns, axis=1)

    def position(self) -> Position:
        *lists, frames = zip(*self._all("position", [()] * len(self._shares)), strict=True)
        episode, actions, previous = ([*chain(*parts)] for parts in lists)
        return Position(episode, actions, previous, Frame(*_joined(frames, 0)))

    def collect(self, weights: Weights, noise: Array, explore: float) -> Collected:
        calls = [(weights, noise[:, share], explore) for share in self._shares]
        segments, infos, levels = zip(*self._all("collect", calls), strict=True)
        return Collected(
            Segment(*_joined(segments, 1)),
            sorted(chain(*infos), key=lambda info: info[:2]),
            None if levels[0] is None else np.concatenate(levels, 1),
        )

    def evaluate(self, weights: Weights, episode_seeds: Sequence[int]) -> Played:
        shares = _shares(len(episode_seeds), len(self._workers))
        return sum(self._all("evaluate", [(weights, episode_seeds[s]) for s in shares]), Played())

    def close(self) -> None:
        helpers.close_all(self._workers)


def _shares(total: int, count: int) -> list[slice]:
    return [slice(*ends) for ends in pairwise(total * part // count for part in range(count + 1))]


def _joined(parts: Sequence[Tree], axis: int) -> list[Any]:
    return [None if x[0] is None else np.concatenate(x, axis) for x in zip(*parts, strict=True)]
