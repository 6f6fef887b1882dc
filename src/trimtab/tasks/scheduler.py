"""Requests arrive in bursts, and each goes to one of several unequal servers or is rejected."""

from collections.abc import Callable
from dataclasses import dataclass
from itertools import cycle
from typing import Any, ClassVar

import numpy as np
from gymnasium import spaces

from trimtab.arrays import Array, Namespace
from trimtab.errors import InputError
from trimtab.tasks import arguments, canvas, traces
from trimtab.tasks.task import Controller, State, Task, normal

PAY = 10.0  # for a request served, in seconds of response time
SIZE_SPREAD = 1.0  # the standard deviation of the logarithm of a size
LARGEST_SIZE = 20.0  # times the mean
SPELL = 20  # the mean number of requests in a burst, and between two
GAP_MEMORY = 0.8  # of the running mean of the time between requests
MOST_SERVERS = 64


@dataclass(eq=False, kw_only=True)
class Scheduler(Task):
    """A step is one request. The action is the number of a server, or one more to reject it.

    The observation is the request's size, the recent time between requests, the number of
    requests at each server, and the seconds that each would take to answer this one.
    """

    reward: str = "throughput"
    speeds: Any = (2.0, 1.0, 0.5, 0.5)
    capacity: int = 10
    mean_size: float = 0.2
    load: float = 0.7
    burstiness: float = 4.0
    requests: int = 200
    trace: Any = None

    metadata = {"render_modes": ["rgb_array"], "render_fps": 8}  # noqa: RUF012
    knobs: ClassVar = {"load": (0.01, 10), "burstiness": (1, 100)}
    draws_at_start, draws_per_step = 3, 4

    def __post_init__(self) -> None:
        super().__post_init__()
        arguments.choice("reward", self.reward, ("latency", "throughput"))
        self.capacity = arguments.count("capacity", self.capacity, 1, 1000)
        self._max_episode_steps = arguments.count("requests", self.requests, 1, 10**7)
        listed: Any = self.speeds if np.iterable(self.speeds) else [self.speeds]
        if isinstance(listed, str) or not 1 <= len(listed) <= MOST_SERVERS:
            raise InputError(
                f"speeds must list 1 to {MOST_SERVERS} numbers, as [2, 1, 0.5], not {listed!r:.60}."
            )
        self.rates = np.array([arguments.number("A speed", x, 1e-6, 1e9) for x in listed], "f")
        self.mean_size = arguments.number("mean_size", self.mean_size, 1e-6, 1e6)
        self.arrivals = None if self.trace is None else traces.read(self.trace)
        if self.arrivals is not None:
            self._refuse_beside("trace", "mean_size", "load", "burstiness")
            self._max_episode_steps = min(self._max_episode_steps, len(self.arrivals.sizes))
        servers = len(self.rates)
        high = [1e30] * 2 + [self.capacity] * servers + [1e30] * servers
        self.observation_space = spaces.Box(0, np.array(high, np.float32))
        self.action_space = spaces.Discrete(servers + 1)

    @property
    def randomizable(self) -> tuple[str, ...]:
        return () if self.arrivals is not None else tuple(self.knobs)

    def begin(self, xp: Namespace, draws: Array) -> State:
        zero, names = xp.float32(0), ["response_time"] + ["throughput"] * (self.reward != "latency")
        state = {
            # For each place in each queue, the seconds until its request is done. 0 is a free one.
            "queues": xp.zeros((len(self.rates), self.capacity), np.float32),
            "gap": zero,
            "seen": xp.int32(0),
            "served": xp.int32(0),
            "waited": zero,
            "terms": dict.fromkeys(names, zero),
        }
        if self.arrivals is None:
            return state | {"in_burst": draws[0] < 0.5, "size": self._size(xp, draws[1:3])}
        # A long trace is replayed a stretch at a time.
        spare = len(self.arrivals.sizes) - (self._max_episode_steps or 0)
        row = xp.minimum(xp.int32(draws[0] * (spare + 1)), spare)
        return state | {"row": row, "size": xp.asarray(self.arrivals.sizes)[row]}

    def advance(self, xp: Namespace, state: State, action: Array, draws: Array) -> State:
        """A server works in order of arrival, so a response time is known once a request is in."""
        queues, done_in = state["queues"], self._response_times(state)
        takes = (np.arange(len(self.rates)) == action) & (queues.min(axis=1) == 0)
        place = takes[:, None] & (np.arange(self.capacity) == queues.argmin(axis=1)[:, None])
        served, response = takes.any(), (takes * done_in).sum()
        terms = {"response_time": 0 - response, "throughput": xp.float32(PAY * served)}
        gap, following = self._next_request(xp, state, draws)
        newest = xp.maximum(1 - GAP_MEMORY, 1 / xp.float32(state["seen"] + 1))
        return following | {
            "queues": xp.maximum(xp.where(place, done_in[:, None], queues) - gap, 0),
            "gap": state["gap"] + newest * (gap - state["gap"]),
            "seen": state["seen"] + 1,
            "served": state["served"] + served,
            "waited": state["waited"] + response,
            "terms": {name: terms[name] for name in state["terms"]},
        }

    def _next_request(self, xp: Namespace, state: State, draws: Array) -> tuple[Array, State]:
        if self.arrivals is not None:
            row = (state["row"] + 1) % len(self.arrivals.sizes)
            gaps, sizes = map(xp.asarray, self.arrivals)
            return gaps[row], {"row": row, "size": sizes[row]}
        # Poisson arrivals, `burstiness` times as dense in a burst. Half of all requests are in one.
        load, ratio = state["knobs"]["load"], state["knobs"]["burstiness"]
        in_burst = state["in_burst"] ^ (draws[0] < 1 / SPELL)
        mean_gap = self.mean_size / (load * self.rates.sum())
        gap = -mean_gap * xp.where(in_burst, 1, ratio) * 2 / (1 + ratio) * xp.log(1 - draws[3])
        return gap, {"in_burst": in_burst, "size": self._size(xp, draws[1:3])}

    def _size(self, xp: Namespace, draws: Array) -> Array:
        """Log-normal: most requests are small, and a few are very large."""
        spread = SIZE_SPREAD * normal(xp, draws)[0]
        return self.mean_size * xp.minimum(xp.exp(spread - SIZE_SPREAD**2 / 2), LARGEST_SIZE)

    def _response_times(self, state: State) -> Array:
        return state["queues"].max(axis=1) + state["size"] / self.rates

    def observe(self, xp: Namespace, state: State) -> Array:
        lengths = (state["queues"] > 0).sum(axis=1, dtype=np.float32)
        request = xp.stack([state["size"], state["gap"]])
        return xp.concatenate([request, lengths, self._response_times(state)])

    def outcome(self, state: State) -> dict[str, Array]:
        served, seen = state["served"], state["seen"]
        return {
            "served": served / (seen + (seen == 0)),
            "response_time": state["waited"] / (served + (served == 0)),
        }

    @property
    def baselines(self) -> dict[str, Callable[[], Controller]]:
        servers = len(self.rates)

        def round_robin() -> Controller:
            turns = cycle(range(servers))
            return lambda observation: next(turns)

        def shortest_queue(observation: Array) -> int:
            """Of equally short ones, the fastest server's."""
            return int(np.lexsort((-self.rates, observation[2 : 2 + servers]))[0])

        def earliest_finish(observation: Array) -> int:
            lengths, times = np.reshape(observation[2:], (2, servers))
            return int(np.lexsort((times, lengths >= self.capacity))[0])

        return {
            "earliest-finish": lambda: earliest_finish,
            "shortest-queue": lambda: shortest_queue,
            "round-robin": round_robin,
        }

    def draw(self, state: State) -> Array:
        """Each server's queue as a bar along time, with one block for each request."""
        servers, left, span = len(self.rates), 3.6, 10.0
        typical = (self.arrivals and self.arrivals.sizes.mean()) or self.mean_size
        horizon = float(f"{self.capacity * typical / self.rates.min():.1g}")
        picture = canvas.Canvas(left + span + 0.4, servers + 2.8, 44)
        score, rejected = self.outcome(state), state["seen"] - state["served"]
        picture.text((0.4, 0.6), f"served {state['served']}", 0.4, canvas.GREEN)
        picture.text((left, 0.6), f"rejected {rejected}", 0.4, canvas.RED)
        picture.text((left + 3.2, 0.6), f"mean response {score['response_time']:.3g} s", 0.4)
        picture.text((0.4, 1.5), "next request", 0.36)
        picture.box((left, 1.2), (span * min(1, state["size"] / horizon), 0.6), canvas.AMBER)
        for number, (queue, speed) in enumerate(zip(state["queues"], self.rates, strict=True)):
            top, ends = number + 2.2, np.minimum(np.sort(queue[queue > 0]) / horizon, 1) * span
            picture.text((0.4, top + 0.3), f"server {number}, speed {speed:.3g}", 0.33)
            picture.box((left, top), (span, 0.6), canvas.FAINT)
            colour = canvas.RED if len(ends) == self.capacity else canvas.BLUE
            picture.box((left, top), (ends.max(initial=0), 0.6), colour)
            for end in ends:
                picture.line([(left + end, top), (left + end, top + 0.6)], 0.04, canvas.PAPER)
        for share in (0, 0.5, 1):
            picture.text(
                (left + (span - 0.6) * share, servers + 2.25), f"{share * horizon:g} s", 0.3
            )
        return picture.pixels()
