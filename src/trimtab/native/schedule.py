"""Shares a block's steps between two threads, where that pays."""

import random
from collections import defaultdict
from dataclasses import replace

from trimtab.native.steps import Fork, Nest, Step, Stretch
from trimtab.native.values import Buffer

_TRIES = 3000
_HANDOVER_CYCLES = 1000.0
_MISS_CYCLES = 300
_BYTES_PER_CYCLE = 5  # from one core's cache to the other's
_LEAST_GAIN, _SURE_GAIN = 0.1, 0.35


def forked(block: list[Step]) -> list[Step]:
    """With a fork in its place, or within its steps. The results are the same to the bit."""
    alone = sum(step.cycles for step in block)
    if alone < 10 * _HANDOVER_CYCLES:
        return block
    plans = _Plans(block, needs := _needs(block))
    threads = plans.first()
    gain = 1 - plans.cycles(threads) / alone
    if gain < _SURE_GAIN:
        within = [
            replace(step, blocks=list(map(forked, step.blocks))) if isinstance(step, Nest) else step
            for step in block
        ]
        # One fork is surer than many small ones, so theirs counts for half.
        if gain < max((1 - sum(step.cycles for step in within) / alone) / 2, _LEAST_GAIN):
            return within
    if not any(isinstance(step, Nest) and step.cycles > alone / 4 for step in block):
        threads = plans.improved(threads)
    stretches = _stretches(dict(zip(plans.steps, threads, strict=True)), needs)
    return [Fork(stretches, together=plans.cycles(threads))]


def _needs(block: list[Step]) -> dict[Step, set[Step]]:
    """For each step, the earlier ones that must be done first."""
    writer: dict[Buffer, Step] = {}
    readers: dict[Buffer, set[Step]] = defaultdict(set)
    needs = {}
    for step in block:
        needs[step] = {writer[buffer] for buffer in step.touched if buffer in writer}
        for buffer in step.written:
            needs[step] |= readers.pop(buffer, set())
            writer[buffer] = step
        for buffer in step.touched - step.written:
            readers[buffer].add(step)
    return needs


class _Plans:
    """Ways to give each step a thread. Those with the longest way behind them run first."""

    def __init__(self, block: list[Step], needs: dict[Step, set[Step]]) -> None:
        cycles = {step: step.cycles + 1 for step in block}
        remaining = dict(cycles)
        for step in reversed(block):
            for earlier in needs[step]:
                remaining[earlier] = max(remaining[earlier], cycles[earlier] + remaining[step])
        self.steps = sorted(block, key=lambda step: -remaining[step])
        number = {step: place for place, step in enumerate(self.steps)}
        self._cycles = [cycles[step] for step in self.steps]
        self._needs = [
            sorted((number[x] for x in needs[step]), reverse=True) for step in self.steps
        ]
        # What it costs each step to fetch another's result from the other core. Until a buffer
        # is written, it holds what the last time through the block left there.
        writer = {buffer: step for step in block for buffer in step.written}
        self._fetches: list[list[tuple[int, float]]] = [[] for _ in block]
        self._neighbours: list[list[int]] = [[] for _ in block]
        for step in block:
            for buffer in sorted(step.touched & writer.keys(), key=lambda x: x.number):
                n_bytes = min(each.n_bytes_of(buffer) for each in (step, writer[buffer]))
                cost = min(n_bytes / _BYTES_PER_CYCLE, cycles[step]) + _MISS_CYCLES
                self._fetches[number[step]].append((number[writer[buffer]], cost))
                self._neighbours[number[step]].append(number[writer[buffer]])
                self._neighbours[number[writer[buffer]]].append(number[step])
            writer |= dict.fromkeys(step.written, step)

    def cycles(self, threads: list[int]) -> float:
        free, seen = [0.0, _HANDOVER_CYCLES], [-1, -1]
        done: list[float] = []
        for step, thread in enumerate(threads):
            time = free[thread]
            for earlier in self._needs[step]:
                if threads[earlier] != thread and earlier > seen[thread]:
                    time = max(time, done[earlier] + _HANDOVER_CYCLES) + _MISS_CYCLES
                    seen[thread] = earlier
            for source, cost in self._fetches[step]:
                if source < len(threads) and threads[source] != thread:
                    time += cost
            free[thread] = time + self._cycles[step]
            done.append(free[thread])
        return max(free[0], free[1] + _HANDOVER_CYCLES)

    def first(self) -> list[int]:
        """Each step goes where it would be done soonest (Topcuoglu, Hariri and Wu 2002)."""
        threads: list[int] = []
        done: list[float] = []
        free = [0.0, _HANDOVER_CYCLES]

        def finish(step: int, thread: int) -> float:
            theirs = [done[x] + _HANDOVER_CYCLES for x in self._needs[step] if threads[x] != thread]
            fetches = [cost for x, cost in self._fetches[step] if x < step and threads[x] != thread]
            return max([free[thread], *theirs]) + sum(fetches) + self._cycles[step]

        for step in range(len(self.steps)):
            time, thread = min((finish(step, thread), thread) for thread in (0, 1))
            threads.append(thread)
            done.append(time)
            free[thread] = time
        return threads

    def improved(self, threads: list[int]) -> list[int]:
        """Moves connected steps across at random, and keeps what does no harm."""
        rng, best = random.Random(0), self.cycles(threads)
        for _ in range(_TRIES):
            moved = [rng.randrange(len(threads))]
            for _ in range(rng.choice([0, 2, 5, 12, 30])):
                moved.append(rng.choice(self._neighbours[rng.choice(moved)] or moved))
            changed = list(threads)
            swaps = rng.random() < 0.3
            for step in moved:
                changed[step] = 1 - threads[step if swaps else moved[0]]
            if (cycles := self.cycles(changed)) <= best:
                threads, best = changed, cycles
        return threads


def _stretches(threads: dict[Step, int], needs: dict[Step, set[Step]]) -> list[list[Step]]:
    """Cuts each thread's steps before those that wait, and after those that are waited for."""
    order = {step: place for place, step in enumerate(threads)}
    waits: dict[Step, Step] = {}
    seen = [-1, -1]
    for step, thread in threads.items():
        theirs = [earlier for earlier in needs[step] if threads[earlier] != thread]
        if theirs and order[latest := max(theirs, key=order.__getitem__)] > seen[thread]:
            waits[step], seen[thread] = latest, order[latest]
    stretches: list[list[Step]] = [[], []]
    number: dict[Step, int] = {}
    current: list[list[Step] | None] = [None, None]
    awaited = set(waits.values())
    for step, thread in threads.items():
        steps = current[thread]
        if steps is None or step in waits:
            steps = []
            after = number[waits[step]] if step in waits else 0
            stretches[thread].append(Stretch([steps], after=after))
        steps.append(step)
        number[step] = len(stretches[thread])
        current[thread] = None if step in awaited else steps
    return stretches
