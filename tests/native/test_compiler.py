"""Each compiled function must give what XLA gives."""

import os
import tracemalloc
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from unittest.mock import Mock

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from jax import lax

from trimtab.native import helper, machine
from trimtab.native.program import Program

pytestmark = pytest.mark.skipif(not machine.processor(), reason="compiles for x86-64 Linux only")
CHIPS = [machine.processor(), machine.Processor("haswell", "")]
EDGES = np.float32([0, -0.0, 1, -1, 0.5, 1.5, 2.5, -2.5, 1e-7, -1e-7, 1e-30, 3e9, -3e9, 87, -87])
EDGES = np.append(EDGES, np.float32([100, -120, 1e30, np.inf, -np.inf, np.nan]))
INTEGERS = np.int32([0, 1, -1, 2, 7, -7, 31, 32, 33, 2**31 - 1, -(2**31)])


def refuse():
    raise AssertionError("left to XLA")


def program(function, donated=None, chip=CHIPS[0], identity=None, fallback=refuse):
    return Program(function, donated, identity, chip, Path("cache"), fallback)


def same(function, *args, chip=CHIPS[0], rtol=2e-5, atol=2e-5):
    ours, theirs = program(function, chip=chip)(*args), jax.jit(function)(*args)
    assert jax.tree.structure(ours) == jax.tree.structure(theirs)
    for (path, a), b in zip(jax.tree.leaves_with_path(ours), jax.tree.leaves(theirs), strict=True):
        exact = a.dtype.kind != "f"
        np.testing.assert_allclose(
            a, b, rtol * (not exact), atol * (not exact), err_msg=str(path), strict=True
        )


def normal(*shape, seed=0):
    return np.random.default_rng([seed, *shape]).standard_normal(shape, np.float32)


def applied(names, *args):
    return {name: getattr(jnp, name)(*args) for name in names.split()}


def test_functions_of_floats_hold_at_the_edges_and_to_a_few_roundings():
    names = "exp expm1 log log1p tanh sqrt sin cos abs sign floor ceil rint isfinite isnan square"
    x = np.concatenate([EDGES, normal(500) * np.logspace(-6, 1.4, 500, dtype=np.float32)])

    def functions(x):
        rest = x.astype(np.int32), x.astype(bool), lax.round(x), x**3, x**-2, jax.nn.sigmoid(x)
        return applied(names, x), rest

    same(functions, x, rtol=1e-6, atol=1e-37)
    pairs = "maximum minimum divide fmod less greater_equal equal not_equal logaddexp power"
    same(lambda x: applied(pairs, x[:, None], x), EDGES, rtol=1e-5, atol=1e-30)


@pytest.mark.parametrize("dtype", [np.int32, np.uint32])
def test_integers_neither_trap_nor_differ(dtype):
    def functions(x):
        a, b = jnp.broadcast_arrays(x[:, None], x)
        names = "add multiply maximum less bitwise_xor left_shift floor_divide remainder"
        rest = lax.div(a, b), lax.rem(a, b), lax.shift_right_logical(a, b), ~x, x.astype("f")
        return applied(names, a, b), rest, applied("max min sum argmax", x)

    same(functions, INTEGERS.astype(dtype))


@pytest.mark.parametrize("shape", [(1, 1), (3, 5), (100, 2), (2, 100), (17, 64), (5, 7, 600)])
def test_reductions_along_every_axis(shape):
    def reductions(x):
        return [
            (applied("sum max min argmax argmin cumsum", x, axis), applied("any all", x > 1, axis))
            for axis in [None, *range(x.ndim)]
        ]

    same(reductions, normal(*shape), atol=2e-3)


def test_a_nan_is_the_greatest_and_the_least():
    x = np.where(np.arange(40) == 23, np.nan, normal(40))
    same(lambda x: (applied("max min argmax argmin", x), jax.nn.relu(x), x.clip(-1, 1)), x)


@pytest.mark.parametrize("chip", CHIPS, ids=["host", "avx2"])
@pytest.mark.parametrize("batch, sizes", [(1, (3, 64, 2)), (37, (19, 100, 33)), (64, (1, 8, 16))])
def test_a_network_and_its_gradient(chip, batch, sizes):
    def loss(weights, x):
        hidden = jnp.tanh(x @ weights[0] + weights[1])
        return (jax.nn.relu(hidden @ weights[2]) ** 2).mean()

    weights = normal(*sizes[:2]) / 4, normal(sizes[1]), normal(*sizes[1:]) / 4
    same(jax.value_and_grad(loss, (0, 1)), weights, normal(batch, sizes[0]), chip=chip)


def test_products_of_other_ranks():
    def products(a, b):
        batched = jnp.einsum("bij,bjk->bik", a, b)
        return (
            batched,
            jnp.einsum("bij,cjk->kbci", a, b),
            a[0] @ b[0, :, 0],
            a[0] @ b[0] + a[1] @ b[1],
        )

    same(products, normal(3, 20, 5), normal(3, 5, 17))


def test_indexing_inside_and_outside_the_bounds():
    def indexing(x, i):
        modes = [x.at[i].get(mode=mode) for mode in ("clip", "fill")]
        got = x[:, i % 5], x[i % 9, i % 5], jax.vmap(lambda row, k: row[k % 5])(x[:6], i), x[i[0]]
        put = x.at[i].set(-1, mode="drop"), x.at[i].add(1, mode="clip"), x.at[:, i].max(0.5)
        windows = [lax.dynamic_slice(x, (k, k), (2, 3)) for k in i]
        changed = [lax.dynamic_update_slice(x, x[:2, 2:], (k, k)) for k in i]
        return modes, got, put, windows, changed, jax.grad(lambda x: x[i % 9, 1:3].sum())(x)

    same(indexing, normal(9, 5), np.int32([2, -1, 9, 2, -20, 400]))


def test_random_numbers_are_jaxs():
    def from_parts(key):
        (first, second), many = jax.random.split(key), jax.random.split(key, 5)
        return [jax.random.bits(part) for part in (first, second, many[3], many[::2][1])]

    def draws(data):
        keys = jax.random.wrap_key_data(data)
        return jax.vmap(lambda key: (jax.random.uniform(key, (3, 7)), from_parts(key)))(keys)

    same(draws, np.arange(10, dtype=np.uint32).reshape(5, 2) * np.uint32(987654321))


def two_chains(pair):
    def step(_, pair):
        a, b = (jnp.tanh(jnp.tanh(x @ x / 64) @ x) for x in pair)
        return a + 0.1 * b.mean(), b - 0.1 * a.mean()

    return (lax.fori_loop(0, 50, step, pair),)


def test_help_from_a_second_thread_changes_no_bit(monkeypatch):
    shared, pair = program(two_chains, donated=0), (normal(64, 64), normal(64, 64, seed=1))
    assert shared.prepare(pair)[0].built.forks
    with ThreadPoolExecutor(3) as threads:
        results = list(threads.map(lambda _: shared(pair), range(60)))
    monkeypatch.setattr(helper._alone, "is_set", lambda: True)
    alone = shared(pair)
    assert all(np.array_equal(result, alone) for result in results)


def test_a_donated_result_is_changed_in_place_from_then_on():
    count = program(lambda x: (x + 1,), donated=0)
    (first,) = count(given := np.zeros(3, np.float32))
    assert not given.any()  # it was not the program's own
    assert count(first)[0] is first and first.tolist() == [2, 2, 2]


def test_what_is_unknown_is_left_to_xla():
    sort = program(jnp.sort, fallback=lambda: jax.jit(jnp.sort))
    assert sort(np.float32([2, 1])).tolist() == [1, 2]


def test_a_known_function_is_traced_once_unless_its_file_is_damaged():
    traces = []

    def double(x):
        traces.append(x)
        return 2 * x

    def call():
        return program(lambda x: double(x), identity="double")(np.float32(4))

    assert call() == call() == 8 and len(traces) == 1
    for file in Path("cache").iterdir():
        file.write_bytes(file.read_bytes()[:-9] + bytes(9))
    assert call() == 8 and len(traces) == 2


def test_an_array_that_is_also_given_to_be_read_is_not_changed():
    flip = program(lambda x, y: (x + y[::-1],), donated=0)
    (own,) = flip(np.arange(100.0), np.zeros(100))
    assert (flip(own, own)[0] == 99).all() and own.tolist() == list(range(100))


def test_loops_are_compiled_though_the_user_has_turned_jit_off():
    with jax.disable_jit():
        assert program(lambda n: lax.fori_loop(0, n, lambda i, x: x + i, 0))(5) == 10


def test_keys_of_another_generator_are_left_to_xla():
    def draw(data):
        return jax.random.bits(jax.random.wrap_key_data(data, impl="rbg"), (3,))

    assert program(draw, fallback=lambda: draw).built(np.arange(4, dtype=np.uint32)) is None


@pytest.mark.parametrize("wrong", [np.zeros(3, "f"), np.zeros(4), np.zeros(8, "f")[::2]])
def test_machine_code_refuses_arrays_that_it_was_not_made_for(wrong):
    built, right = program(lambda x: (x + 1,), donated=0).built(np.zeros(4)), np.zeros(4, "f")
    machine.in_turn(built, [[right], [right]])()
    assert right.tolist() == [2] * 4
    with pytest.raises(ValueError, match="compiled for"):
        machine.in_turn(built, [[right], [wrong]])


@pytest.mark.parametrize(
    "part, error", [("_llvm", ImportError), ("_llvm", OSError), ("check_jit_execution", OSError)]
)
def test_without_llvm_or_executable_memory_all_goes_to_xla(part, error, monkeypatch):
    monkeypatch.setattr(
        machine if part == "_llvm" else machine._llvm(), part, Mock(side_effect=error)
    )
    assert machine.processor.__wrapped__() is None


@pytest.mark.filterwarnings("ignore:.*fork")
def test_a_forked_child_has_a_second_thread_of_its_own():
    assert helper.meanwhile(int).result() == 0
    if not (child := os.fork()):
        try:
            os._exit(helper.meanwhile(int).result(timeout=20))
        finally:
            os._exit(1)
    assert os.waitpid(child, 0)[1] == 0


def test_a_program_runs_alone_once_no_thread_can_be_had(monkeypatch):
    shared, pair = program(two_chains, donated=0), (normal(64, 64), normal(64, 64, seed=1))
    monkeypatch.setattr(helper, "_helper", helper._Helper())
    helper._helper.thread.shutdown()  # as Python does when the main thread ends
    np.testing.assert_allclose(shared(pair), two_chains(pair), atol=1e-4)


def test_a_large_arena_is_given_back():
    spread, x = program(lambda x: jnp.outer(x, x).cumsum(0).max()), np.ones(3000)
    assert spread.built(x).arena_bytes > 35e6
    tracemalloc.start()
    result, (held, _) = spread(x), tracemalloc.get_traced_memory()
    tracemalloc.stop()
    assert result == 3000 and held < 1e6
