"""Plays the cells of a grid, here or in helper processes. Neither changes a result."""

import pickle
import queue
import time
from collections.abc import Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from typing import Any, NamedTuple

from trimtab.envs.controllers import Controller
from trimtab.envs.faults import Fault
from trimtab.envs.setup import Setup
from trimtab.errors import InputError, RunError
from trimtab.nets.actor import Diverged
from trimtab.runs.policy import Policy
from trimtab.training import baselines, helpers, host, shipping
from trimtab.training.episodes import Played

WORTH_HELPERS = 3.0  # seconds of play


class Match(NamedTuple):
    label: str
    setup: Setup
    player: Policy | Controller
    seeds: range


class Court:
    """What a helper holds."""

    def play(self, match: Match | bytes) -> Played:
        label, setup, player, seeds = pickle.loads(match) if isinstance(match, bytes) else match
        count = 1 if isinstance(player, Controller) else min(len(seeds), host.SCORING_ENVS)
        envs = setup.build(count, fewer_will_do=True)
        try:
            if isinstance(player, Controller):
                return baselines.play(setup, envs[0], player, seeds)
            return host.play(setup.pool(envs), player.actor, player.weights, seeds, lambda: None)
        except (Fault, Diverged) as fault:
            message = f"{setup.source.label} failed for {label}: {fault}"
            raise RunError(message, fault.user_traceback) from fault.__cause__
        finally:
            setup.close(envs)


def play_all(matches: Sequence[Match], workers: int | None) -> Iterator[Played]:
    """In order. The first is timed, to see whether helpers would pay."""
    court, began = Court(), time.monotonic()
    yield court.play(matches[0])
    rest, seconds = matches[1:], time.monotonic() - began
    count = workers or (helpers.usable_cores() if seconds * len(rest) > WORTH_HELPERS else 1)
    sent = _pickled(rest, insist=bool(workers)) if min(count, len(rest)) > 1 else None
    yield from _spread(sent, min(count, len(rest))) if sent else map(court.play, rest)


def _pickled(matches: Sequence[Match], insist: bool) -> list[bytes] | None:
    try:
        if not all(match.setup.traits.replayable for match in matches):
            raise InputError("Workers need an id, a class or a factory, to build their own.")
        return [shipping.dumps(match) for match in matches]
    except InputError:
        if insist:
            raise
        return None


def _spread(matches: list[bytes], count: int) -> Iterator[Played]:
    started = [helpers.Process(count) for _ in range(count)]
    idle: queue.SimpleQueue[helpers.Process] = queue.SimpleQueue()
    threads = ThreadPoolExecutor(count)

    def play(match: bytes) -> Any:
        helper = idle.get()
        try:
            helper.call("play", match)
            return helper.answer(None)
        finally:
            idle.put(helper)

    try:
        for helper in started:
            helper.call("build", shipping.dumps((Court, ())))
        for helper in started:
            helper.answer(None)
            idle.put(helper)
        yield from threads.map(play, matches)
    except Fault as fault:
        raise RunError(str(fault), fault.user_traceback) from None
    finally:
        threads.shutdown(wait=False, cancel_futures=True)
        helpers.close_all(started)
