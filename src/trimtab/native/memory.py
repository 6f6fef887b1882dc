"""Places temporary buffers in one arena, reusing space so that the work stays in the cache."""

from trimtab.native.steps import Fork, Nest, Step
from trimtab.native.values import Buffer

ALIGNMENT = 64
Span = tuple[int, int]


def places(block: list[Step], wanted: set[Buffer]) -> dict[Buffer, Span]:
    """The first byte of each wanted buffer, and the one after its last."""
    placed: dict[Buffer, Span] = {}

    def place(block: list[Step], taken: list[Span]) -> list[Span]:
        """Gives all the space that the block uses."""
        users: dict[Buffer, list[Step]] = {}
        for step in block:
            for buffer in sorted(step.touched & wanted - placed.keys(), key=lambda x: x.number):
                users.setdefault(buffer, []).append(step)
        live: dict[Buffer, Span] = {}
        used = []
        for step in block:
            for buffer, steps in users.items():
                if steps[0] is step and (len(steps) > 1 or not _is_within_one_block(buffer, step)):
                    span = _first_gap([*taken, *live.values()], buffer.n_bytes)
                    live[buffer] = placed[buffer] = span
                    used.append(span)
            blocked = [*taken, *live.values()]
            for inner in step.blocks if isinstance(step, Nest) else ():
                spans = place(inner, blocked)
                used += spans
                if isinstance(step, Fork):
                    blocked += spans
            live = {buffer: span for buffer, span in live.items() if users[buffer][-1] is not step}
        return used

    place(block, [])
    return placed


def _is_within_one_block(buffer: Buffer, step: Step) -> bool:
    if not isinstance(step, Nest) or (step.control and buffer in step.control.buffers):
        return False
    return sum(any(buffer in inner.touched for inner in block) for block in step.blocks) == 1


def _first_gap(taken: list[Span], n_bytes: int) -> Span:
    start, size = 0, -(-n_bytes // ALIGNMENT) * ALIGNMENT
    for first, end in sorted(taken):
        if first - start >= size:
            break
        start = max(start, end)
    return start, start + size
