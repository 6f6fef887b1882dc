"""Every space, head and network exports, here with random weights."""

from functools import partial

import numpy as np
import onnx
import pytest
from gymnasium.spaces import Box, Dict, Discrete, MultiBinary, MultiDiscrete, Tuple

from trimtab.envs import spaces
from trimtab.envs.interface import Interface
from trimtab.exports import agreement, manual, program, to_onnx, to_torch
from trimtab.nets import heads
from trimtab.nets.actor import Actor, Weights
from trimtab.runs.policy import Policy

VECTOR, PICTURE = Box(-2, 2, (3,)), Box(0, 255, (40, 38, 3), np.uint8)
THREE = Discrete(3)
COUNTERS = Tuple([Discrete(3, start=-1), MultiDiscrete([2, 4]), MultiBinary(2)])
MIXED = Dict(speed=VECTOR, grid=Box(0, 1, (2, 6, 7)), gear=Discrete(3, start=5), none=Box(0, 1, ()))
CHOICES = MultiDiscrete([[2, 3], [2, 1]], np.int8, start=[[-5, 0], [1, 9]])
QUANTITIES = [
    Box(800, 3600, (1,)),
    Box(0.1, 0.3, (2, 2), np.float64),
    Box(-1, 1, ()),
    Box(-1, 1, (2,), np.float16),
    Box(-np.inf, np.inf, (2,)),
    Box(-np.inf, np.inf, (2,), np.float64),
    Box(np.float32([5, -np.inf, 2]), np.float32([np.inf, -7, 2])),
    Box(np.finfo(np.float32).min, np.finfo(np.float32).max, (1,)),
    Box(1e20, 2e20, (1,), np.float64),
    Box(2**60 + 1, 2**60 + 99, (1,), np.int64),
    Box(-3, 100, (2,), np.int8),
    Box(-np.inf, np.inf, (1,), np.int64),
    Box(0, 1, (2,), bool),
    Box(0, 20, (1,), np.int64),
    Box(0, 300, (1,), np.uint16),
    Box(0, 1, (1,), np.float64),
]
BOTH = Dict(turn=Box(-1, 1, (2,)), tool=Tuple([Discrete(3, start=1), MultiBinary([2, 2])]))
CASES = [
    *({"acted": space, "head": head} for space in QUANTITIES for head in ("ppo", "sac")),
    *({"activation": name} for name in ("tanh", "elu", "silu", "leaky_relu")),
    {"acted": VECTOR, "head": "td3", "history": 3},
    {"acted": VECTOR, "head": "tanh ppo"},
    {"acted": BOTH, "masked": True, "history": 2},
    {"acted": CHOICES, "head": "dqn", "masked": True},
    {"observed": PICTURE, "head": "dqn"},
    {"observed": Box(0, 255, (4, 12, 12, 3), np.uint8), "history": 2, "acted": VECTOR},
    {"observed": MIXED, "acted": BOTH, "history": 3},
    {"observed": Discrete(5), "history": 2},
    {"observed": Discrete(5, start=2), "head": "dqn", "table": True},
    {"observed": COUNTERS, "acted": CHOICES, "head": "dqn", "table": True, "masked": True},
    {"observed": Discrete(4), "head": "dqn", "table": True, "history": 2},
    {"origin": [1.0, 2.0, 0.0], "unit": [1.0, 0.5, 4.0]},
]
FORMATS = ["onnx", pytest.param("torch", marks=pytest.mark.extras)]


def random_policy(
    observed=VECTOR, acted=THREE, head="ppo", table=False, activation="relu", **options
):
    style = {"dqn": "choices", "sac": "bounded", "td3": "bounded"}.get(head, "any")
    described = (spaces.describe(space, "space") for space in (observed, acted))
    interface = Interface(*described, style, tabular=table, **options)
    n, choices = interface.actions.n_continuous, interface.actions.choices
    made = {
        "ppo": heads.Stochastic(n, choices),
        "tanh ppo": heads.Stochastic(n, choices, tanh_mean=True, state_sigma=True),
        "dqn": heads.Greedy(choices),
        "sac": heads.Squashed(n),
        "td3": heads.Deterministic(n, 0.1),
    }
    actor = Actor(interface, made[head], None if table else (16, 8), activation, normalize=True)
    rng, features = np.random.default_rng(0), actor.features
    if table:
        params = rng.standard_normal(actor.network.size, np.float32)
    else:
        params = actor.network.init(rng, orthogonal=False, output_gain=3)
    scaling = rng.uniform(0.5, 2, (2, len(features.numbers) + features.n_channels))
    scaling[1, len(features.numbers) :] /= 20
    return Policy(actor, Weights(params, scaling.astype(np.float32)))


def written(policy, format, file):
    """Gives the lines that use the file, and a function that runs it."""
    interface, traced = policy.actor.interface, program.trace(policy.actor, policy.weights, "f4")
    about = manual.metadata(interface, traced)
    if format == "onnx":
        file.write_bytes(to_onnx.serialised(traced, about))
        runner = to_onnx.runner
    else:
        file.write_bytes(to_torch.serialised(traced, about, format == "pt2"))
        runner = partial(to_torch.runner, as_pt2=format == "pt2")
    return manual.usage(interface, traced, file, format), runner(file.read_bytes())


def flat(space, action):
    fields = spaces.fields(spaces.describe(space, "space"))
    return np.concatenate([np.ravel(field.pick(action)) for field in fields], dtype=float)


@pytest.mark.filterwarnings("ignore:`torch.jit.load`")
@pytest.mark.parametrize("format", FORMATS)
@pytest.mark.parametrize("case", CASES, ids=lambda case: str(case)[:60])
def test_the_printed_lines_act_as_the_policy_does(case, format, tmp_path):
    policy = random_policy(**case)
    usage, run = written(policy, format, tmp_path / "policy")
    theirs, observed, acted = {}, policy.observation_space, policy.action_space
    exec(usage, theirs)
    observed.seed(0)
    rng, codec = np.random.default_rng(0), policy.actor.interface.actions
    for step in range(20):
        if step % 7 == 0:
            policy.reset()
            theirs.get("reset", lambda: None)()
        given = [observed.sample()]
        if case.get("masked"):
            given.append(rng.random(codec.n_options) < 0.5)
            given[1][codec.offsets + rng.integers(codec.choices)] = True
        action, wanted = theirs["act"](*given), policy.act(*given)
        assert acted.contains(action)
        digits = 1e-3 if acted.dtype == np.float16 else 1e-5
        np.testing.assert_allclose(flat(acted, action), flat(acted, wanted), digits, 1e-5)

    witness = agreement.Witness(policy)
    witness.imagine(20)
    assert agreement.check(run, witness, np.float32, real=False).largest_difference <= 1e-5


@pytest.mark.parametrize("acted", [Discrete(3), VECTOR])
def test_the_check_fails_a_file_that_differs(acted, tmp_path):
    policy = random_policy(acted=acted)
    witness = agreement.Witness(policy)
    witness.imagine(200)
    params = policy.weights.params.copy()
    bias = policy.actor.network.output_layer(policy.actor.network.unpack(params))[1]
    bias[:] += 1e-4 if acted is VECTOR else [-9, 0, 9]
    other = Policy(policy.actor, policy.weights._replace(params=params))
    with pytest.raises(agreement.Differs, match="where the policy gives"):
        agreement.check(written(other, "onnx", tmp_path / "x")[1], witness, np.float32, real=False)


def test_the_check_lets_only_a_near_tie_pass():
    def check(values):
        policy = random_policy(Discrete(1), head="dqn", table=True)
        policy.weights.params[:] = values
        witness = agreement.Witness(policy)
        witness.imagine(1)
        return agreement.check(lambda inputs: [np.array([1])], witness, np.float32, real=False)

    assert check([1.000001, 1, 0]).near_ties == 1
    with pytest.raises(agreement.Differs):
        check([1.001, 1, 0])


def test_each_onnx_node_has_a_name_of_its_own(tmp_path):
    written(random_policy(MIXED, BOTH, history=3), "onnx", tmp_path / "policy")
    names = [node.name for node in onnx.load(tmp_path / "policy").graph.node]
    assert len(set(names)) == len(names) > 1
