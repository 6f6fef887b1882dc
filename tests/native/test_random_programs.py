"""Random programs of small whole numbers, which must give exactly what XLA gives.

Their steps go to threads at random, and every array lies against a page that cannot be touched.
For a longer hunt, call `check` with more seeds. XLA itself errs on a few, as where an array is
updated from an overlapping part of itself: `jax.disable_jit` settles who is right.
"""

import ctypes
import mmap
import random
from pathlib import Path
from unittest.mock import patch

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from jax import lax

from trimtab.native import building, helper, machine, schedule

pytestmark = pytest.mark.skipif(not machine.processor(), reason="compiles for x86-64 Linux only")
CHIPS = [machine.processor(), machine.Processor("haswell", "")]
SIDES = [0, *[1, 2, 3, 5, 16, 17, 31, 33, 64, 70] * 4]
DTYPES = [np.float32] * 4 + [np.int32, np.uint32, bool]


class Writer:
    """Draws operations on a growing pool of arrays. Each method makes one or more from `a`."""

    def __init__(self, seed, pool, depth=0):
        self.rng, self.pool, self.depth = random.Random(seed), list(pool), depth

    def grown(self, count):
        simple = [self.each] * 3 + [self.moved, self.product, self.updated] * 2
        simple += [self.reduced, self.joined, self.window, self.indexed]
        kinds = simple + [self.loop, self.scan, self.switch] * (self.depth < 2)
        for _ in range(count):
            made = self.rng.choice(kinds)(self.any())
            self.pool += made if isinstance(made, list) else [made]
        return self

    def any(self):
        return self.rng.choice(self.pool[-self.rng.choice([1, 3, 99]) :])

    def shaped(self, shape, dtype):
        alike = [x for x in self.pool if x.shape == shape]
        x = self.rng.choice(alike[-4:]) if alike and self.rng.random() < 0.9 else self.any()
        if x.shape != shape:
            x = jnp.resize(x, shape) if x.size else jnp.ones(shape)
        return x if x.dtype == dtype else (abs(x) if dtype == np.uint32 else x).astype(dtype)

    def like(self, a):
        return self.shaped(a.shape, a.dtype)

    def index(self):
        x = self.any()
        return x[(-1,) * x.ndim].astype(np.int32) if x.size else np.int32(1)

    def small(self, x):
        return x if x.dtype == bool else jnp.fmod(x, 7) if x.size < 99 else x.clip(0, 7)

    def each(self, a):
        b = self.shaped(tuple(self.rng.choice([n, n, n, 1]) for n in a.shape), a.dtype)
        if self.rng.random() < 0.2:
            return jnp.where(a > b, self.like(a), b)
        mixed = self.rng.choice([jnp.add, jnp.multiply, jnp.maximum, jnp.not_equal])(a, b)
        return self.small(mixed)

    def moved(self, a):
        rng = self.rng
        cuts = [slice(None), slice(None, None, -1), slice(1, None), slice(None, None, 2)]
        return rng.choice(
            [
                lambda: a.transpose(rng.sample(range(a.ndim), a.ndim)),
                lambda: a.T,
                lambda: a.reshape(a.shape[::-1]),
                lambda: a.ravel(),
                lambda: a[tuple(rng.choice(cuts) for _ in a.shape)],
                lambda: jnp.broadcast_to(a, (2, *a.shape)) if a.ndim < 3 else a[-1:],
            ]
        )()

    def product(self, a):
        a = a.astype(np.float32)
        if not (a.size and a.ndim) or a.shape[-1] > 99:
            return a
        shape = a.shape[-1], self.rng.choice([a.shape[-1], *SIDES[1:6]])
        turned = self.rng.random() < 0.5
        b = self.shaped(shape[::-1], a.dtype).T if turned else self.shaped(shape, a.dtype)
        return ((b.T @ a.T).T if a.ndim == 2 and self.rng.random() < 0.3 else a @ b).clip(-5, 7)

    def reduced(self, a):
        if not (a.size and a.ndim):
            return a.sum().astype(a.dtype)
        axes = tuple(self.rng.sample(range(a.ndim), self.rng.randint(1, a.ndim)))
        name = self.rng.choice(["sum", "sum", "max", "min", "any", "all", "argmax", "cumsum"])
        return self.small(getattr(a, name)(axes[0] if name in ("argmax", "cumsum") else axes))

    def joined(self, a):
        if not a.ndim or a.size > 3000:
            return a
        if self.rng.random() < 0.3:
            return jnp.pad(a, [(self.rng.randrange(2), self.rng.randrange(3)) for _ in a.shape])
        return jnp.concatenate([a, self.like(a)], self.rng.randrange(a.ndim))

    def _part(self, a):
        sizes = tuple(self.rng.choice([n, min(n, 1), n // 2 or n]) for n in a.shape)
        return [self.index() for _ in a.shape], sizes

    def window(self, a):
        return lax.dynamic_slice(a, *self._part(a))

    def updated(self, a):
        starts, sizes = self._part(a)
        own = self.rng.random() < 0.4
        part = lax.slice(a, [0] * a.ndim, sizes) if own else self.shaped(sizes, a.dtype)
        return lax.dynamic_update_slice(a, part, starts)

    def indexed(self, a):
        if not (a.size and a.ndim):
            return a
        rows = a.at[self.shaped((self.rng.choice([1, 3, 17]),), np.int32)]
        mode = self.rng.choice(["clip", "fill"])
        if self.rng.random() < 0.5:
            return rows.get(mode=mode, fill_value=1 if mode == "fill" else None)
        return rows.max(self.like(a[0]), mode=mode)

    def _body(self, likes):
        seed, outer = self.rng.random(), self.pool[-2:]

        def body(*given):
            inner = Writer(seed, [*outer, *map(jnp.asarray, given)], self.depth + 1).grown(4)
            return [inner.like(x) for x in likes]

        return body

    def loop(self, a):
        body = self._body(carry := [a, self.any(), self.like(a)])
        return lax.fori_loop(0, self.index() % 4, lambda i, c: body(i, *c), carry)

    def scan(self, a):
        if not a.ndim or len(a) > 40:
            return a
        carry = [self.any(), self.any()]
        body = self._body([*carry, jax.ShapeDtypeStruct(a.shape[1:], a.dtype)])

        def step(carry, row):
            *carry, made = body(*carry, row)
            return carry, made

        carry, made = lax.scan(step, carry, a, reverse=self.rng.random() < 0.5)
        return [*carry, made]

    def switch(self, a):
        given = [a, self.any()]
        branches = [self._body(given), lambda *same: list(same), self._body(given)]
        return lax.switch(self.index(), branches, *given)


def fenced(array, at_end):
    """A copy, with a forbidden page just after it or just before."""
    page, inner = mmap.PAGESIZE, -(-array.nbytes // mmap.PAGESIZE) * mmap.PAGESIZE
    raw = np.frombuffer(mmap.mmap(-1, inner + 2 * page), np.uint8)
    for start in (0, page + inner):
        assert not ctypes.CDLL(None).mprotect(ctypes.c_void_p(raw.ctypes.data + start), page, 0)
    first = page + (inner - array.nbytes) * at_end
    copy = raw[first : first + array.nbytes].view(array.dtype).reshape(array.shape)
    copy[...] = array
    return copy


def check(seed):
    rng, numbers = random.Random(seed), np.random.default_rng(seed)
    m, n = rng.choice(SIDES), rng.choice(SIDES)
    shapes = (m, n), (m, n), (n, n), (rng.choice(SIDES[:5]), n, 3), (n,), ()
    args = [numbers.integers(0, 7, shape).astype(rng.choice(DTYPES)) for shape in shapes]

    def function(*args):
        writer = Writer(seed, args[::-1]).grown(12)
        return [*map(writer.like, args[:3]), *writer.pool[-2:], writer.any()]

    with (
        patch.multiple(schedule, _HANDOVER_CYCLES=0.01, _TRIES=0),
        patch.object(schedule._Plans, "first", lambda x: [rng.randrange(2) for _ in x.steps]),
        patch.object(schedule._Plans, "cycles", lambda *_: rng.choice([0, 1e9])),
    ):
        built = building.build(function, args, range(3), rng.choice(CHIPS), Path("cache"))
    expected = jax.jit(function, compiler_options={"xla_backend_optimization_level": 0})(*args)
    loaded = machine.load(built.code, built.chip)
    for at_end in (False, True):
        made = [np.ones(*output) for output in built.outputs]
        litter = np.full(built.arena_bytes, 255, np.uint8)
        before = [litter, machine.blank_mailbox(), *args, *made, *built.constants]
        arrays = [fenced(np.asarray(array), at_end) for array in before]
        table = np.array([array.ctypes.data for array in arrays], np.uint64)
        if at_end:
            helper.Sharing(loaded).run(table, table.ctypes.data)
        else:
            loaded.run(table.ctypes.data)
        results = arrays[2:5] + arrays[8:11] + arrays[5:8]
        for ours, theirs in zip(results, expected + args[3:], strict=True):
            np.testing.assert_array_equal(ours, theirs, strict=True)


@pytest.mark.parametrize("seed", [*range(24), 476])  # the last aborts LLVM's NewGVN pass
def test_a_random_program(seed):
    check(seed)
