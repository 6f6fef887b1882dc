import shlex

import gymnasium as gym
import numpy as np
import pytest
from gymnasium.spaces import Box, Dict, Discrete, Sequence, Text, Tuple
from support.envs import Cue
from support.worlds import Noted

import trimtab
from trimtab.envs import features, spaces
from trimtab.envs.interface import Interface

NESTED = Dict(
    {
        "Lidar": Box(0, 9, (4,)),
        "arm": Dict(angle=Box(0, 9, (2, 2)), grip=Discrete(3, start=5)),
        "a.b": Tuple([Discrete(2), Discrete(9)]),
        "note": Text(5),
    }
)
SHOWN = {
    "Lidar": np.arange(4.0),
    "arm": {"angle": np.array([[4.0, 5], [6, 7]]), "grip": 7},
    "a.b": (1, 8),
    "note": "text",
}


def encoded(space, observation, given):
    observed = spaces.describe(space, "observation_space", lenient=True)
    kept = features.kept(observed, features.items_of(given))
    codec = Interface(observed, spaces.describe(Discrete(2), ""), kept=kept).observations
    values = np.zeros(codec.width)
    codec.write(observation, values, None)
    return values.tolist()


@pytest.mark.parametrize("given", ["0,2:4", "3, 0, -2", [0, range(2, 4)], [":1", slice(2, None)]])
def test_indices_and_ranges(given):
    assert encoded(Box(0, 9, (4,)), np.array([5.0, 6, 7, 8]), given) == [5, 7, 8]


@pytest.mark.parametrize(
    ("given", "expected"),
    [
        ("Lidar[1:3]", [1, 2]),
        ("arm", [4, 5, 6, 7, 2]),
        ("arm.angle[:, 1],Lidar[0]", [0, 5, 7]),
        ("observation['arm']['angle'][1, 0]", [6]),
        ("a.b[1]", [8]),
        ("a.b[0:2]", [1, 8]),
    ],
)
def test_keys(given, expected):
    assert encoded(NESTED, SHOWN, given) == expected


@pytest.mark.parametrize(
    ("given", "message"),
    [
        ("lidar", "Did you mean Lidar"),
        ("Lidar[4]", "0 to 3"),
        ("Lidar[2:2]", "empty"),
        ("Lidar.x", "takes indices"),
        ("note", "cannot read"),
        ("", "takes keys"),
    ],
)
def test_what_is_not_there_is_refused(given, message):
    with pytest.raises(trimtab.InputError, match=message):
        encoded(NESTED, SHOWN, given)


def test_the_policy_learns_from_a_part_and_takes_the_whole(train):
    run = train(Noted, features="sensors[1],mode", n_steps=32)
    assert run.evaluate(20).mean == 1
    observation, _ = (env := Noted()).reset(seed=0)
    assert trimtab.load(run).act(observation) == env.sign
    assert set(run.policy.observation_space) == {"note", "sensors", "mode"}
    assert trimtab.resume(run, 2304, quiet=True).exact


def test_a_compiled_run_ignores_what_is_left_out(train):
    run = train("CartPole-v1", features=[2, 3], eval_episodes=2)
    assert run.compiled
    assert run.policy.actor.interface.width == 2
    for angle in (-0.1, 0.1):
        assert run.policy.act([0, 0, angle, 0]) == run.policy.act([9, -9, angle, 0])


def test_a_vector_environment_may_batch_what_is_left_out_in_any_way(train):
    def make():
        space = Dict({**Noted.observation_space.spaces, "note": Sequence(Discrete(3))})
        return gym.wrappers.TransformObservation(Noted(), lambda x: x | {"note": (1, 2)}, space)

    env = gym.vector.SyncVectorEnv([make] * 8)
    assert train(env, features="sensors[1],mode", n_steps=32).evaluation.mean == 1


class Errand(Cue):
    """Has a mission in words, which is drawn for each episode."""

    def __init__(self, missions=("go home",), kind=None):
        super().__init__()
        self.missions = missions
        mission = Text(20) if kind is None else kind
        self.observation_space = Dict({"a,b": Dict(cue=Box(0, 1, (2,)), mission=mission)})

    def reset(self, *, seed=None, options=None):
        self.mission = self.missions[seed % len(self.missions)]
        return super().reset(seed=seed)

    def _show(self):
        return {"a,b": {"cue": super()._show(), "mission": self.mission}}


def test_a_text_that_never_changes_is_left_out_unasked(train):
    run = train(Errand, n_steps=32)
    assert run.evaluate(5).mean == 10
    assert "Left out observation['a,b']['mission'], which was always 'go home'" in "".join(
        run.manifest.notes
    )
    assert trimtab.resume(run, 2304, quiet=True).exact
    assert trimtab.check(Errand, time=0.5).passed


@pytest.mark.parametrize(
    ("options", "why"),
    [
        ({"env_args": {"missions": ["left", "right"]}}, "It changes, as from '(left|right)' to"),
        ({"env_args": {"kind": Sequence(Discrete(2))}}, r"is Sequence, which .* read\. If it"),
        ({"probe_steps": 0}, r"read\. If it"),
    ],
)
def test_any_other_is_refused_with_the_flag_that_leaves_it_out(train, options, why):
    with pytest.raises(trimtab.InputError, match=why) as caught:
        train(Errand, **options)
    flag, given = shlex.split(str(caught.value).rpartition(": ")[2])
    assert flag == "--features"
    shown = Errand().reset(seed=0)[0]
    assert encoded(Errand().observation_space, shown, given) == shown["a,b"]["cue"].tolist()
