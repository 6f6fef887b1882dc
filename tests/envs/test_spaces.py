import json

import numpy as np
import pytest
from gymnasium.spaces import (
    Box,
    Dict,
    Discrete,
    Graph,
    MultiBinary,
    MultiDiscrete,
    OneOf,
    Sequence,
    Text,
    Tuple,
)
from hypothesis import given, settings
from hypothesis import strategies as st
from support import small
from support.envs import Cue

import trimtab
from trimtab.envs import spaces
from trimtab.envs.actions import ActionCodec
from trimtab.envs.observations import ObservationCodec

LEAVES = [
    Box(800, 3600, (1,)),
    Box(0.1, 0.3, (2, 2), np.float64),
    Box(-1, 1, ()),
    Box(-1, 1, (2,), np.float16),
    Box(-np.inf, np.inf, (2,)),
    Box(np.float32([5, -np.inf, 2]), np.float32([np.inf, -7, 2])),
    Box(np.finfo(np.float32).min, np.finfo(np.float32).max, (1,)),
    Box(1e20, 2e20, (1,), np.float64),
    Box(1e20, np.inf, (1,)),
    Box(0, np.inf, (1,), np.float16),
    Box(2**60 + 1, 2**60 + 99, (1,), np.int64),
    Box(-3, 100, (2,), np.int8),
    Box(0, 2, (2,), np.uint8),
    Box(0, 1, (2,), bool),
    Box(-np.inf, np.inf, (1,), np.int64),
    Discrete(3, start=-1),
    MultiDiscrete([[2, 3], [4, 1]], np.int8, start=[[-5, 0], [1, 9]]),
    MultiBinary(3),
    MultiBinary([2, 2]),
]
NESTED = st.recursive(
    st.sampled_from(LEAVES),
    lambda inner: (
        st.lists(inner, min_size=1, max_size=3).map(Tuple)
        | st.lists(inner, min_size=1, max_size=3).map(
            lambda x: Dict(list(zip("zam", x, strict=False)))
        )
    ),
    max_leaves=5,
)
QUICK = settings(derandomize=True, max_examples=150, deadline=None, database=None)


@QUICK
@given(NESTED)
def test_a_space_survives_json(space):
    text = json.dumps(spaces.describe(space, "space"), allow_nan=False)
    assert spaces.build(json.loads(text)) == space


@QUICK
@given(NESTED, st.sampled_from(["any", "bounded"]), st.sampled_from([0.0, 1.0, 1e6]))
def test_any_output_becomes_an_element_of_the_action_space(space, style, size):
    codec, rng = ActionCodec(spaces.describe(space, "space"), style), np.random.default_rng(0)
    vectors = codec.random(rng, np.ones((4, codec.n_options)))
    vectors[:, : codec.n_continuous] = size * np.sign(vectors[:, : codec.n_continuous])
    for action in codec.each(vectors):
        assert space.contains(action), action


def test_the_unit_range_reaches_both_bounds_and_integers_evenly():
    def stretched(space, values):
        return np.ravel(
            ActionCodec(spaces.describe(space, "s"), "bounded").each(np.float32(values)[:, None])
        )

    assert stretched(Box(800, 3600, (1,)), [-1, 0, 1]).tolist() == [800, 2200, 3600]
    whole = stretched(Box(0, 9, (1,), int), np.linspace(-0.999, 0.999, 1000))
    assert np.bincount(whole).tolist() == [100] * 10


@pytest.mark.parametrize(
    ("shape", "dtype", "image"),
    [
        ((84, 84, 3), np.uint8, (3, 84, 84)),
        ((4, 84, 84), np.uint8, (4, 84, 84)),
        ((4, 20, 30, 3), np.uint8, (12, 20, 30)),
        ((7, 9), np.uint8, (1, 7, 9)),
        ((8, 8, 2), np.float32, (2, 8, 8)),
        ((10, 6), np.float32, None),
        ((2, 3, 4), np.uint8, None),
    ],
)
def test_images_are_told_from_tables(shape, dtype, image):
    codec = ObservationCodec(spaces.describe(Box(0, 255, shape, dtype), "s"), None, None)
    assert [found.shape for found in codec.images] == ([image] if image else [])


EYE = Box(0, 255, (12, 8, 3), np.uint8)
DEEP = Dict(
    z=Tuple([Discrete(4, start=-2), Dict(bits=MultiBinary([2, 2]))]), a=MultiDiscrete([[2, 3]])
)


@pytest.mark.parametrize(
    ("algo", "observed", "acted"),
    [
        ("ppo", DEEP, Dict(mode=Discrete(3, start=1), power=Box(0, 5e4, (1,)))),
        (
            "a2c",
            Dict(eye=EYE, speed=Box(-1, 1, (2,))),
            Tuple([MultiBinary(2), Box(0, 20, (1,), int)]),
        ),
        ("reinforce", Box(0, 9, (2, 2), np.int16), MultiDiscrete([2, 3], start=[4, -1])),
        ("q-learning", DEEP, Tuple([MultiBinary(1), Discrete(2, start=3)])),
        ("dqn", Tuple([Box(0, 1, (3, 6, 6)), Discrete(2)]), Box(-1, 1, (2,), np.int32)),
        ("sac", Dict(eye=EYE, n=Discrete(2)), Dict(a=Box(-3, 9, (1, 2)), b=Box(0, 30, (1,), int))),
        ("td3", DEEP, Box(-np.inf, np.inf, (1,))),
    ],
)
def test_every_algorithm_learns_in_odd_spaces(train, algo, observed, acted):
    steps = {"ppo": 8000, "a2c": 8000, "reinforce": 15_000, "dqn": 4000}.get(algo, 2000)
    run = train(lambda: Cue(observed, acted), algo, steps, gamma=0.5, **small(algo))
    policy = trimtab.load(run.path)
    assert run.evaluation.mean > 7
    assert (policy.observation_space, policy.action_space) == (observed, acted)
    assert acted.contains(policy.act(observed.sample(), deterministic=False))


@pytest.mark.parametrize("cues", [(1e-9, 2e-9), (1.7e9, 1.7e9 + 1), (1e23, 2e23), (1e-25, 3e-25)])
def test_observations_may_be_in_any_unit(train, cues):
    space = Box(-np.inf, np.inf, (1,), np.float64)
    run = train(
        lambda: Cue(space, cues=[np.array([cue]) for cue in cues]),
        steps=8000,
        gamma=0.5,
        **small("ppo"),
    )
    assert run.evaluation.mean == 10


@pytest.mark.parametrize(
    "space",
    [Text(5), Sequence(Discrete(2)), Graph(Discrete(2), None), OneOf([Discrete(2), Discrete(3)])],
)
def test_a_space_that_cannot_work_is_named(train, space):
    env = Cue()
    env.observation_space = Dict(ok=Discrete(2), bad=Tuple([space]))
    with pytest.raises(trimtab.InputError, match=rf"\['bad'\]\[0\] is {type(space).__name__}"):
        train(env)


def test_a_vast_space_is_refused_at_once(train):
    env = Cue()
    env.observation_space = Discrete(10**12)
    with pytest.raises(trimtab.InputError, match="limits are"):
        train(env)
