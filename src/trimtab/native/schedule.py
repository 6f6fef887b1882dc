"""Shares a block's steps between two threads, where that pays."""

from collections import defaultdict

from trimtab.native.steps import Fork, Nest, Step, Stretch
from trimtab.native.values import Buffer

_HANDOVER_CYCLES = 700
_BYTES_PER_CYCLE = 12  # from one core's cache to the other's
_LEAST_GAIN = 0.2


def forked(block: list[Step]) -> list[Step]:
    """The outermost blocks that gain become forks. The results are the same to the bit."""
    needs = _needs(block)
    threads, cycles = _shared_out(block, needs)
    if cycles < (1 - _LEAST_GAIN) * sum(step.cycles for step in block):
        return [Fork(_stretches(threads, needs))]
    for step in block:
        if isinstance(step, Nest):
            step.blocks = list(map(forked, step.blocks))
    return block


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


def _shared_out(block: list[Step], needs: dict[Step, set[Step]]) -> tuple[dict[Step, int], float]:
    """Each step's thread, in the order of running, and the time that it all takes.

    Steps with the longest way behind them go first, each to where it would be done soonest
    (Topcuoglu, Hariri and Wu 2002).
    """
    cycles = {step: step.cycles + 1 for step in block}
    remaining = dict(cycles)
    for step in reversed(block):
        for earlier in needs[step]:
            remaining[earlier] = max(remaining[earlier], cycles[earlier] + remaining[step])
    threads: dict[Step, int] = {}
    done: dict[Step, float] = {}
    free = [0.0, float(_HANDOVER_CYCLES)]

    def finish(step: Step, thread: int) -> float:
        theirs = [earlier for earlier in needs[step] if threads[earlier] != thread]
        fetched = {buffer for earlier in theirs for buffer in earlier.written & step.touched}
        fetching = min(sum(x.n_bytes for x in fetched) / _BYTES_PER_CYCLE, cycles[step])
        start = max([free[thread], *(done[earlier] + _HANDOVER_CYCLES for earlier in theirs)])
        return start + fetching + cycles[step] + _HANDOVER_CYCLES / 4 * bool(theirs)

    for step in sorted(block, key=lambda step: -remaining[step]):
        done[step], threads[step] = min((finish(step, thread), thread) for thread in (0, 1))
        free[threads[step]] = done[step]
    return threads, max(free[0], free[1] + _HANDOVER_CYCLES)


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
