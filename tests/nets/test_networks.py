from types import SimpleNamespace

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from gymnasium.spaces import Box, Dict, Discrete, MultiDiscrete
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import stats

from trimtab.envs.interface import Frame, Interface
from trimtab.envs.spaces import describe
from trimtab.nets import heads, kernels
from trimtab.nets.actor import Acting, Actor, Weights
from trimtab.nets.layers import Conv
from trimtab.nets.scaling import Features, Statistics

RNG = np.random.default_rng(0)


def random_case(observation_space, activation, size):
    action_space = Dict(a=Box(-1, 1, (2,)), b=MultiDiscrete([2, 3]))
    interface = Interface(describe(observation_space, "o"), describe(action_space, "a"), history=2)
    actor = Actor(interface, heads.Stochastic(2, (2, 3)), (64, 33), activation, normalize=True)
    frame = interface.blank(size)
    frame.vector[...] = RNG.integers(3, size=frame.vector.shape)
    if frame.pixels is not None:
        frame.pixels[...] = RNG.integers(256, size=frame.pixels.shape)
    seen = Statistics.empty(actor.features).updated(actor.features, frame, np.zeros(size))
    params = actor.network.init(RNG, orthogonal=True, output_gain=1)
    return (
        actor,
        Weights(params, seen.scaling(actor.features)),
        frame,
        actor.head.noise(RNG, (size,)),
    )


@pytest.mark.parametrize(
    ("space", "activation"),
    [
        *((Box(0, 2, (3,)), name) for name in ("tanh", "relu", "elu", "silu", "leaky_relu")),
        (
            Dict(eye=Box(0, 255, (40, 50, 3), np.uint8), map=Box(0, 1, (2, 6, 30)), n=Discrete(3)),
            "relu",
        ),
    ],
)
def test_numpy_and_jax_act_alike_and_rows_are_independent(space, activation):
    actor, weights, frame, noise = random_case(space, activation, 7)
    on_host = Acting(actor, frame, weights, noise, explores=False)(noise)
    traced = jax.jit(
        lambda w, f: actor.act(actor.network.unpack(w.params), w.scaling, f, noise, None)
    )
    np.testing.assert_allclose(on_host, traced(weights, frame)[0], atol=1e-4)
    for rows in (slice(2, 3), slice(3, 6)):
        part = Frame(*(x if x is None else x[rows] for x in frame))
        alone = Acting(actor, part, weights, noise[rows], explores=False)(noise[rows])
        np.testing.assert_array_equal(alone, on_host[rows])


@pytest.mark.parametrize("outputs", [1, 9])
def test_the_fast_kernels_have_the_usual_gradients(outputs):
    x, weight = RNG.normal(size=(6, 4)), RNG.normal(size=(4, outputs))
    ours = jax.grad(lambda *a: (kernels.relu(kernels.product(*a)) ** 2).sum(), (0, 1))(x, weight)
    plain = jax.grad(lambda x, w: (jax.nn.relu(x @ w) ** 2).sum(), (0, 1))(x, weight)
    for got, expected in zip(ours, plain, strict=True):
        np.testing.assert_allclose(got, expected, atol=1e-5)


def test_log_probability_and_entropy_match_scipy():
    outputs, log_std = np.float32([[0.3, 1.0, 5.0, -1.0]]), np.float32([-0.4])
    action, mask = np.float32([[0.9, 2]]), np.float32([[1, 0, 1]])
    log_prob, entropy = heads.Stochastic(1, (3,)).judge(outputs, log_std, mask, action)
    normal, chances = stats.norm(0.3, np.exp(-0.4)), np.exp([1, -1]) / np.exp([1, -1]).sum()
    assert log_prob[0] == pytest.approx(normal.logpdf(0.9) + np.log(chances[1]), abs=1e-5)
    assert entropy[0] == pytest.approx(normal.entropy() + stats.entropy(chances), abs=1e-5)


def frequencies(head, outputs, mask, explore, n=20_000):
    outputs, mask = (np.tile(np.float32(x), (n, 1)) for x in (outputs, mask))
    actions = head.act(outputs, np.zeros(0), mask, head.noise(RNG, (n,)), explore)
    return np.bincount(actions[:, 0].astype(int), minlength=mask.shape[1]) / n


def test_sampling_follows_the_softmax_and_the_mask():
    got = frequencies(heads.Stochastic(0, (3,)), np.log([1, 50, 3]), [1, 0, 1], None)
    np.testing.assert_allclose(got, [0.25, 0, 0.75], atol=0.015)


def test_epsilon_greedy_shares_ties_and_explores_only_legal_actions():
    got = frequencies(heads.Greedy((4,)), [1, 9, 1, 0], [1, 0, 1, 1], 0.3)
    np.testing.assert_allclose(got, [0.45, 0, 0.45, 0.1], atol=0.015)


def test_a_combination_is_legal_only_if_each_part_is():
    allowed = heads.Greedy((2, 3)).allowed(np.float32([[0, 1, 1, 0, 1]]))
    assert allowed.tolist() == [[False, False, False, True, False, True]]


def test_the_squashed_density_accounts_for_tanh():
    normal = jnp.linspace(-3, 3, 7)[:, None]
    action, log_prob = heads.Squashed(1).sample(jnp.tile(jnp.float32([0.5, -0.2]), (7, 1)), normal)
    action = np.float64(action[:, 0])
    expected = stats.norm(0.5, np.exp(-0.2)).logpdf(np.arctanh(action)) - np.log(1 - action**2)
    np.testing.assert_allclose(log_prob, expected, atol=1e-4)


@settings(derandomize=True, max_examples=30, deadline=None, database=None)
@given(st.lists(st.integers(1, 20), min_size=2, max_size=5), st.sampled_from([1e-8, 1.0, 1e7]))
def test_running_statistics_equal_those_of_all_the_data(sizes, unit):
    features = Features(
        Interface(describe(Box(-9, 9, (2,)), "o"), describe(Discrete(2), "a")), True
    )
    batches = [
        np.float32(unit * np.random.default_rng(i).normal(5, 1, (n, 2)))
        for i, n in enumerate(sizes)
    ]
    seen = Statistics.empty(features)
    for batch in batches:
        seen = seen.updated(features, Frame(batch, None), batch[:, 0])
    everything = np.concatenate(batches).astype(float)
    expected = [everything.mean(axis=0), 1 / everything.std(axis=0)]
    np.testing.assert_allclose(seen.scaling(features), expected, rtol=1e-5)
    assert seen.reward_size() == pytest.approx(np.sqrt((everything[:, 0] ** 2).mean()))


def slow_convolution(x, weight, bias, stride, slope):
    """The result, and the gradients that `slope` on it gives, one place at a time."""
    y, for_x, for_weight = np.zeros(slope.shape), np.zeros(x.shape), np.zeros(weight.shape)
    for n, row, column in np.ndindex(slope.shape[:3]):
        top, left = row * stride[0], column * stride[1]
        window = np.s_[n, top : top + weight.shape[0], left : left + weight.shape[1]]
        y[n, row, column] = np.maximum(np.tensordot(x[window], weight, 3) + bias, 0)
        passed = slope[n, row, column] * (y[n, row, column] > 0)
        for_x[window] += weight @ passed
        for_weight += x[window][..., None] * passed
    return y, for_x, for_weight, (slope * (y > 0)).sum(axis=(0, 1, 2))


@pytest.mark.parametrize(
    ("way", "batch", "kernel", "stride"),
    [
        ("whole", 2, (4, 3), (3, 2)),
        ("whole", 1, (3, 3), (1, 1)),
        ("chunks", 5, (4, 3), (3, 2)),
        ("chunks", 4, (8, 8), (4, 4)),
        ("chunks", 1, (1, 3), (2, 2)),
        ("gpu", 2, (4, 3), (3, 2)),
    ],
)
def test_convolutions_equal_the_sums_written_out(monkeypatch, way, batch, kernel, stride):
    if way == "chunks":
        monkeypatch.setattr(kernels, "_AT_ONCE", 1)
    if way == "gpu":
        monkeypatch.setattr(kernels.devices, "current", lambda: SimpleNamespace(platform="gpu"))
    layer, rng = Conv(3, 5, kernel, stride), np.random.default_rng(0)
    shapes = (batch, 14, 13, 3), layer.weight_shape, 5, (batch, *layer.output_size(14, 13), 5)
    x, weight, bias, slope = (np.float32(rng.normal(size=shape)) for shape in shapes)

    @jax.jit
    def ours(*args):
        y, gradient = jax.vjp(lambda x, weight, bias: layer(weight, bias, x), *args)
        return y, *gradient(slope)

    expected = slow_convolution(x, weight, bias, stride, slope)
    np.testing.assert_allclose(layer(weight, bias, x), expected[0], atol=1e-4)
    for got, wanted in zip(ours(x, weight, bias), expected, strict=True):
        np.testing.assert_allclose(got, wanted, atol=1e-4)
