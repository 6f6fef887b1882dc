"""Plays single episodes and keeps all that they showed."""

import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field

import numpy as np

from trimtab.arrays import Array
from trimtab.envs import habits
from trimtab.envs.faults import Fault
from trimtab.envs.instances import Instances
from trimtab.envs.pool import Pool
from trimtab.envs.setup import Setup

Choose = Callable[[int, Array], Array | None]  # from the time and the mask; None ends the episode


@dataclass
class Episode:
    seed: int
    vectors: list[Array] = field(default_factory=list)  # one more than the steps; with masks
    pictures: list[int] = field(default_factory=list)  # a hash of the pixels beside each vector
    actions: list[Array] = field(default_factory=list)
    rewards: list[float] = field(default_factory=list)
    terminated: bool = False
    truncated: bool = False  # by the environment itself
    fault: Fault | None = None

    def __len__(self) -> int:
        return len(self.actions)

    @property
    def has_ended(self) -> bool:
        return self.terminated or self.truncated

    def differs_at(self, other: "Episode", step: int) -> bool:
        """Whether the two showed or paid something else after that many steps."""
        if step >= min(len(self.vectors), len(other.vectors)):
            return len(self.vectors) != len(other.vectors)
        paid = step > 0 and not np.isclose(self.rewards[step - 1], other.rewards[step - 1], 1e-5, 0)
        mine, theirs = self.vectors[step], other.vectors[step]
        shown = mine.tobytes() != theirs.tobytes() and not np.allclose(mine, theirs, 1e-5, 0)
        return bool(paid or shown or self.pictures[step] != other.pictures[step])


class Player:
    """Counts the steps, and knows when the time is up."""

    def __init__(self, setup: Setup, seconds: float) -> None:
        self.setup, self.interface = setup, setup.interface
        self.steps = self.episodes = 0
        self.rng = np.random.default_rng(setup.traits.seed)
        self._seconds, self._deadline = seconds, 0.0

    def allow(self, share: float) -> None:
        """Give the next probe this share of the time."""
        self._deadline = time.monotonic() + share * self._seconds

    @property
    def has_time(self) -> bool:
        return time.monotonic() < self._deadline

    def new_seed(self) -> int:
        return int(self.rng.integers(2**31))

    @contextmanager
    def fresh(self, bare: bool = False) -> Iterator[Pool]:
        """A new instance as in training, or if `bare` with the global generators left alone."""
        env = self.setup.source.build() if bare else self.setup.build(1)[0]
        traits = self.setup.traits
        # The old API has no other way to be seeded than through the global generators.
        seeded = () if bare and not habits.is_old(env) else traits.global_random
        try:
            yield Instances([env], self.interface, traits.limit, seeded, False)
        finally:
            self.setup.close([env])

    def at_random(self, hold: int = 1) -> Choose:
        """Uniform legal actions, each kept for `hold` steps while it stays legal."""
        codec, free = self.interface.actions, np.ones((256, self.interface.actions.n_options))
        ahead: list[Array] = []
        held: list[Array] = []

        def choose(step: int, mask: Array) -> Array:
            if not mask.all():
                return codec.random(self.rng, mask[None])[0]
            if step % hold == 0 or not held:
                ahead.extend([] if ahead else codec.random(self.rng, free))
                held[:] = [ahead.pop()]
            return held[0]

        return choose

    def play(self, pool: Pool, seed: int, choose: Choose) -> Episode:
        *_, episode = self.stepwise(pool, seed, choose)
        return episode

    def stepwise(self, pool: Pool, seed: int, choose: Choose) -> Iterator[Episode]:
        """Yields the episode after its reset and after each step. A bad value ends it."""
        episode, now, cut_before = Episode(seed), pool.now, pool.n_cut
        self.episodes += 1

        def look() -> None:
            episode.vectors.append(now.frame.vector[0].copy())
            episode.pictures.append(
                0 if now.frame.pixels is None else hash(now.frame.pixels.tobytes())
            )

        try:
            pool.start([seed])
            look()
            yield episode
            while pool.active and self.has_time:
                action = choose(len(episode), now.frame.vector[0, self.interface.n_values :])
                if action is None:
                    return
                self.steps += 1
                ended = pool.step(action[None])
                episode.actions.append(action)
                episode.rewards.append(float(now.reward[0]))
                episode.terminated = bool(now.terminated[0])
                episode.truncated = bool(now.truncated[0]) and pool.n_cut == cut_before
                pool.proceed(ended, None)
                look()
                yield episode
        except Fault as fault:
            if not fault.code:
                raise
            episode.fault = fault
            yield episode

    def replays(
        self, pool: Pool, original: Episode, actions: list[Array] | None = None
    ) -> Iterator[int | None]:
        """Plays an episode's seed again. After each step, yields it if the episode has strayed."""
        taken = original.actions if actions is None else actions
        for again in self.stepwise(
            pool, original.seed, lambda t, _: taken[t] if t < len(taken) else None
        ):
            if again.fault and original.fault is None:
                yield len(again) + 1
            elif not again.fault:
                yield len(again) if again.differs_at(original, len(again)) else None

    def strays(
        self, pool: Pool, original: Episode, actions: list[Array] | None = None
    ) -> int | None:
        """The first step at which a replay differs, if it does."""
        return next(
            (step for step in self.replays(pool, original, actions) if step is not None), None
        )
