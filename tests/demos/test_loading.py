import csv
import json
from pathlib import Path

import numpy as np
import pytest
from gymnasium.spaces import Box, Dict, Discrete, MultiBinary, MultiDiscrete, Tuple

from trimtab.demos import datasets
from trimtab.demos.demonstrations import Demonstrations
from trimtab.demos.loading import DemoSource
from trimtab.envs import spaces
from trimtab.envs.interface import Interface
from trimtab.envs.rollouts import Episode
from trimtab.errors import InputError


def interface_of(observed=None, acted=None, **options):
    observed, acted = observed or Box(-9, 9, (2,)), acted or Discrete(3, start=1)
    return Interface(spaces.describe(observed, ""), spaces.describe(acted, ""), **options)


def load(path, interface=None, limit=None, **options):
    return DemoSource.of(path, **options).load(interface or interface_of(), limit)


def load_text(text, *args, **options):
    Path("log.csv").write_text(text)
    return load("log.csv", *args, **options)


HEADER = "episode,obs_0,obs_1,action,reward,terminated,truncated\n"
ROWS = "0,0.5,1,1,1,0,0\n0,1.5,2,3,2,1,0\n1,2.5,3,2,3,0,0\n1,3.5,4,1,4,0,0\n1,4.5,5,2,5,0,1\n"
CLEAN = HEADER + ROWS
ARRAYS = {
    "observations": np.array([[0.5, 1], [1.5, 2], [2.5, 3], [3.5, 4], [4.5, 5]]),
    "actions": np.array([1, 3, 2, 1, 2]),
    "rewards": np.arange(1, 6),
    "terminals": np.array([0, 1, 0, 0, 0], bool),
}
# observation, next observation, action, reward, terminated, truncated, first, real
TABLE = [
    [0.5, 1, 1.5, 2, 0, 1, 0, 0, 1, 1],
    [1.5, 2, 1.5, 2, 2, 2, 1, 0, 0, 1],
    [2.5, 3, 3.5, 4, 1, 3, 0, 0, 1, 1],
    [3.5, 4, 4.5, 5, 0, 4, 0, 1, 0, 1],
    [4.5, 5, 4.5, 5, 1, 5, 0, 1, 0, 0],
]
WITH_ENDINGS = np.array(TABLE)
WITH_ENDINGS[1, 2:4], WITH_ENDINGS[4, 2:4], WITH_ENDINGS[3, 7], WITH_ENDINGS[4, 9] = 7, 8, 0, 1


@pytest.mark.parametrize(
    ("header", "columns"),
    [
        (HEADER, None),
        ("Episode,Observation 1,Observation 2,Action 0,Reward,Terminal,Timeout\n", None),
        ("A log\n\nep,state[0],state[1],act,rew,terminations,truncations\n", None),
        ("ep,s0,s1,u,r,done,cut\n", {"obs": "s", "action": "u", "reward": "r", "truncated": "cut"}),
        ("ep,x,Speed,gear,reward,terminated,truncated\n", {"obs": "x, speed", "act": ["gear"]}),
    ],
)
def test_a_log_gives_its_transitions(header, columns):
    demos = load_text(header + ROWS, columns=columns)
    np.testing.assert_array_equal(demos.segment.table, TABLE)
    assert (demos.has_rewards, demos.returns.tolist()) == (True, [3, 12])


def test_columns_go_by_their_numbers_not_by_their_places():
    order = np.random.default_rng(0).permutation(12)
    text = "".join(f"obs_{i}," for i in order) + "action\n" + "".join(f"{i}," for i in order) + "1"
    demos = load_text(text, interface_of(Box(0, 20, (12,))))
    assert demos.steps.frame.vector.tolist() == [list(range(12))]
    assert not demos.has_rewards


def test_a_last_row_or_next_columns_give_what_an_episode_led_to():
    text = CLEAN.replace("1,2.5", "0,7,7,,,,\n1,2.5") + "1,8,8,,0,,\n"
    np.testing.assert_array_equal(load_text(text).segment.table, WITH_ENDINGS)
    header = "obs_0,obs_1,next_obs_0,next_obs_1,action,reward,terminated"
    np.savetxt("log.csv", WITH_ENDINGS[:, :7] + np.eye(7)[4], delimiter=",", header=header)
    np.testing.assert_array_equal(load("log.csv").segment.table, WITH_ENDINGS)


@pytest.mark.parametrize(
    ("name", "cells", "terminated"),
    [
        ("done", [0, 1, 0, 0, 1], [0, 1, 0, 0, 0]),  # the second episode ran into the limit
        ("episode", "aabbb", [0] * 5),
        ("episode_start", [1, 0, 1, 0, 0], [0] * 5),
        ("step", [0, 1, 0, 1, 2], [0] * 5),
    ],
)
def test_any_one_column_can_mark_the_episodes(name, cells, terminated):
    text = f"obs_0,obs_1,action,{name}\n" + "".join(f"0,0,1,{cell}\n" for cell in cells)
    demos = load_text(text, limit=3)
    assert (demos.lengths.tolist(), demos.steps.terminated.tolist()) == ([2, 3], terminated)


def counted(mark, rows):
    return f"obs_0,obs_1,action,{mark},step\n" + "".join(f"0,0,1,{row}\n" for row in rows.split())


@pytest.mark.parametrize(
    ("mark", "rows"),
    [
        ("terminated", "0,0 0,1 0,0 0,1 1,2"),  # nothing else shows the time limit
        ("done", "0,0.021 1,0.02 0,0.022 0,0.019 1,0.02"),
        ("episode", "a,heat a,cool b,heat b, b,cool"),
    ],
)
def test_a_count_of_steps_completes_the_other_marks(mark, rows):
    assert load_text(counted(mark, rows)).lengths.tolist() == [2, 3]


@pytest.mark.parametrize(("mark", "rows"), [("episode", "a,0 a,2 a,1"), ("reward", "0,3 0,2 0,1")])
def test_rows_out_of_order_are_refused(mark, rows):
    with pytest.raises(InputError, match=r"row 4: step 1 follows step 2.*--columns step="):
        load_text(counted(mark, rows))
    assert load("log.csv", columns={"step": ""}).lengths.tolist() == [3]


def test_logs_that_were_joined_may_each_have_a_byte_order_mark():
    text = "\ufeff" + CLEAN.replace("1,2.5", f"\ufeff{HEADER}1,2.5")
    Path("log.csv").write_text(text, encoding="utf-8")
    np.testing.assert_array_equal(load("log.csv").segment.table, TABLE)


def test_a_folder_of_logs_is_one_set(tmp_path):
    (tmp_path / "logs").mkdir()
    (tmp_path / "logs/metadata.json").write_text('{"robot": 7}')
    for number, rows in enumerate((ROWS.splitlines()[:2], ROWS.splitlines()[2:])):
        (tmp_path / f"logs/{number}.CSV").write_text(HEADER + "\n".join(rows))
    np.testing.assert_array_equal(load("logs").segment.table, TABLE)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (CLEAN.replace("obs_1", "x"), r"has shape \(1,\), but the environment's has shape \(2,\)"),
        (CLEAN.replace("reward", "obs_2"), r"obs_0 to obs_2.*shape \(3,\).*shape \(2,\)"),
        (CLEAN.replace("obs_1", "obs_2"), "'obs_0' and 'obs_2' have no column between"),
        (CLEAN.replace("obs_0,obs_1", "obs_2,obs_3"), "begins at 'obs_2'"),
        (CLEAN.replace("action", "u"), "lacks the column action.*'u'.*--columns action="),
        (CLEAN + "1,0,0,4,0,0,0\n", "row 7: action is 4, outside its space's 1 to 3"),
        (CLEAN + "1,0,0,1.5,0,0,0\n", "row 7: action is 1.5, but its space holds whole numbers"),
        (CLEAN + "1,0,0,1,0,2,0\n", "row 7: terminated is 2, not 0 or 1"),
        (CLEAN + "1,0,0,1,,0,0\n", "row 7, column 'reward': the cell holds no number"),
        (CLEAN + "1,1e60,0,1,0,0,0\n", "row 7: observation is too large"),
        (CLEAN + ",0,0,1,0,0,0\n", "row 7, column 'episode': the cell is empty"),
        (CLEAN + "2,0,0,,0,0,0\n2,0,0,1,0,0,0\n", "row 7, column 'action': the cell is empty"),
        (CLEAN.replace("3.5,4,1", "3.5,4,"), "row 5, column 'action': the cell is empty"),
        (CLEAN.replace("0.5,1,1", "0.5,1,"), "row 2, column 'action': the cell is empty"),
        (CLEAN.replace("1,3.5", "2,3.5"), "row 6: episode 1 goes on after rows of another"),
    ],
)
def test_a_log_that_does_not_fit_is_refused(text, message):
    with pytest.raises(InputError, match=message):
        load_text(text)


def test_nothing_is_clipped_or_left_out_in_silence():
    interface = interface_of(acted=Box(-np.pi, np.pi, (1,)))
    text = "obs_0,obs_1,action,who\n0,0,3.1416,me\n0,90,{},me\n"
    with pytest.raises(InputError, match=r"row 3: action\[0\] is -3.2, outside.*--clip-actions"):
        load_text(text.format(-3.2), interface)
    demos = load("log.csv", interface, limit=1, clip_actions=True)
    assert demos.steps.action.tolist() == [[1], [-1]]
    assert demos.steps.frame.vector[1, 1] == 90
    for words in ("not read: who", "observation[1] is 90", "2 of 2 actions were", "marks episodes"):
        assert words in " ".join(demos.notes)
    assert "such as row 7" in load_text(CLEAN + "1,8,8,,,,\n").notes[0]
    assert "only by rounding" in load_text(text.format(0), interface).notes[-1]


def test_masks_are_read_and_must_allow_the_action():
    text, masked = (
        "obs_0,obs_1,action,mask_0,mask_1,mask_2\n0,0,3,1,0,1\n",
        interface_of(masked=True),
    )
    assert load_text(text, masked).steps.frame.vector.tolist() == [[0, 0, 1, 0, 1]]
    with pytest.raises(InputError, match="row 3: the action mask forbids"):
        load_text(text + "0,0,2,1,0,1\n", masked)
    with pytest.raises(InputError, match=r"shape \(2,\), but the action space has 3"):
        load_text(text.replace("mask_2", "x"), masked)
    assert "no action masks" in load_text(CLEAN, masked).notes[0]


def test_an_archive_gives_its_transitions():
    np.savez("a.npz", **ARRAYS, infos=np.array([{}], object))
    np.testing.assert_array_equal(load("a.npz").segment.table, TABLE)
    closed = np.insert(ARRAYS["observations"], [2, 5], [[7], [8]], axis=0)
    np.savez("a.npz", **ARRAYS | {"observations": closed})
    np.testing.assert_array_equal(load("a.npz").segment.table, WITH_ENDINGS)
    rest = {name: x for name, x in ARRAYS.items() if name != "observations"}
    np.savez(
        "a.npz", x=WITH_ENDINGS[:, 0], v=WITH_ENDINGS[:, 1], next_obs=WITH_ENDINGS[:, 2:4], **rest
    )
    np.testing.assert_array_equal(load("a.npz", columns={"obs": "x,v"}).segment.table, WITH_ENDINGS)


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"observations": np.zeros((5, 3))}, r"shape \(3,\), but the environment's has shape \(2,"),
        ({"observations": np.zeros((6, 2))}, "6 observations for 5 actions in 2 episode"),
        ({"observations": np.full((5, 2), np.nan)}, r"index 0: observation\[0\] is nan.* 4 more"),
        ({"actions": np.array([{}] * 5)}, "a pickle could run code"),
        ({"actions": np.array(list("abcde"))}, "not an array of numbers"),
        ({"rewards": np.zeros(4)}, r"reward has shape \(4,\).*shape \(5,\)"),
        ({"rewards": np.full(5, np.inf)}, "index 0: the reward is inf"),
    ],
)
def test_an_archive_that_does_not_fit_is_refused(changes, message):
    np.savez("a.npz", **ARRAYS | changes)
    with pytest.raises(InputError, match=message):
        load("a.npz")


def test_paths_that_hold_no_demonstrations_are_refused(tmp_path, monkeypatch):
    monkeypatch.setenv("MINARI_DATASETS_PATH", str(tmp_path / "home"))
    (tmp_path / "cut.npz").write_bytes(b"PK\x03\x04")
    (tmp_path / "empty").mkdir()
    for path, message in (
        ("cut.npz", "cannot be read as an .npz"),
        ("cut.np", "Did you mean cut.npz"),
        ("D4RL/door/human-v2", "minari download"),
        ("empty", "holds no demonstrations"),
        (None, "must be the path"),
    ):
        with pytest.raises(InputError, match=message):
            load(path)
    np.savez("a.npz", **ARRAYS)
    with pytest.raises(InputError, match="steps would fit"):
        DemoSource.of("a.npz").load(interface_of(history=200), usable_bytes=5000)


SPACES = [
    (Discrete(5, start=-2), Box(np.float32([-1, 3]), np.float32([1, 7]))),
    (Box(-1, 1, (2, 3)), MultiDiscrete([2, 3], start=[4, -1])),
    (Box(0, 255, (32, 32, 3), np.uint8), MultiBinary(2)),
    (Tuple([Box(0, 1, (2,)), Discrete(3)]), Tuple([Discrete(2), Box(0, 30, (2,), np.int64)])),
    (
        Dict(arm=Dict(joint1=Box(0, 1, (2,)), on=MultiBinary(1)), view=Box(0, 9, (5, 5), np.uint8)),
        Dict(gear=Discrete(3), push=Box(-np.inf, np.inf, (2,))),
    ),
]


def leaves(description, elements):
    return [np.array([part.pick(x) for x in elements]) for part in spaces.fields(description)]


def write(kind, interface, observations, actions):
    """Episodes of 1 and 4 steps, with the observations that they end in."""
    described = {"obs": interface.observation_space, "action": interface.action_space}
    seen, acted = map(leaves, described.values(), (observations, actions))
    if kind == "minari":
        episodes = [
            Episode(0, observations[a], actions=actions[b], rewards=[1.0] * n)
            for n, a, b in ((1, slice(2), slice(1)), (4, slice(2, 7), slice(1, 5)))
        ]
        datasets.write(Path("set"), interface, spaces.build(described["obs"]), episodes, {})
        return "set"
    names = [
        "/".join(map(str, (role, *part.path)))
        for role, space in described.items()
        for part in spaces.fields(space)
    ]
    named = dict(zip(names, seen + acted, strict=True))
    if kind == "npz":
        np.savez("a.npz", episode=[0, 1, 1, 1, 1], **named)
        return "a.npz"
    columns = [["episode", 0, 0, 1, 1, 1, 1, 1]]
    for name, array in named.items():
        for index in np.ndindex(array.shape[1:]):
            cells = array[:, *index].tolist()
            cells = cells if len(cells) == 7 else [cells[0], "", *cells[1:], ""]
            columns.append([name + (str(list(index)) if index else ""), *cells])
    with open("a.csv", "w") as file:
        csv.writer(file).writerows(zip(*columns[::-1], strict=True))
    return "a.csv"


@pytest.mark.parametrize("kind", ["csv", "npz", "minari"])
@pytest.mark.parametrize(("observed", "acted"), SPACES)
def test_every_space_gives_the_frames_that_playing_would(kind, observed, acted, tmp_path):
    observed.seed(0), acted.seed(0)
    observations, actions = (
        [observed.sample() for _ in range(7)],
        [acted.sample() for _ in range(5)],
    )
    interface = interface_of(observed, acted, history=3)
    demos = load(write(kind, interface, observations, actions), interface)

    def seen(index):
        frame = interface.single.blank(1)
        pixels = None if frame.pixels is None else frame.pixels[0]
        interface.observations.write(observations[index], frame.vector[0], pixels)
        return frame

    steps, following = demos.steps, None
    for step, index in enumerate([0, 2, 3, 4, 5]):
        frame = interface.begin(seen(index)) if step < 2 else following
        following = interface.advance(frame, steps.action[step : step + 1], seen(index + 1))
        for got, expected in zip(
            (*steps.frame, *steps.next_frame), (*frame, *following), strict=True
        ):
            assert expected is None or (got[step] == expected[0]).all()
    for got, expected in zip(
        interface.actions.leaves(steps.action), leaves(interface.action_space, actions), strict=True
    ):
        np.testing.assert_allclose(got, expected, atol=1e-5)
    demos.save(tmp_path / "kept")
    np.testing.assert_equal(
        Demonstrations.saved(tmp_path / "kept", interface).segment, demos.segment
    )


def test_a_minari_data_set_is_found_by_id_and_checked(tmp_path, monkeypatch):
    path = write("minari", interface_of(), np.zeros((7, 2), np.float32), np.ones(5, int))
    monkeypatch.setenv("MINARI_DATASETS_PATH", str(tmp_path))
    monkeypatch.chdir(path)
    assert len(load("set")) == len(load("data")) == 5
    with pytest.raises(InputError, match=r"shape \(2,\), but the environment's is .*shape \(4,\)"):
        load("set", interface_of(Box(0, 1, (4,))))
    with pytest.raises(InputError, match=r"Discrete\(3, start=1\).*Discrete\(4\)"):
        load("set", interface_of(acted=Discrete(4)))
    (tmp_path / "set/data/main_data.hdf5").write_bytes(b"cut")
    with pytest.raises(InputError, match="Minari cannot read"):
        load("set")
    (tmp_path / "set/data/metadata.json").write_text(json.dumps({"env_spec": "{}"}))
    with pytest.raises(InputError, match="does not state its spaces"):
        load("set")
