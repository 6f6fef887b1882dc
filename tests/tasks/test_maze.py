import gymnasium as gym
import numpy as np
import pytest
from scipy.sparse import csgraph

import trimtab
from trimtab.tasks.maze import Maze

MAP = "#####\n#S.T#\n#.#.#\n#..G#\n#####\n"
UP, RIGHT, DOWN, LEFT = range(4)


def rewards(maze, actions):
    """Of an episode that these actions end."""
    maze.reset()
    steps = [maze.step(action) for action in actions]
    assert [step[2] for step in steps] == [False] * (len(steps) - 1) + [True]
    return [step[1] for step in steps]


def route(maze, act):
    cells, over = [maze.reset()[0]], False
    while not over and len(cells) < 1000:
        cell, _, over, _, info = maze.step(act(cells[-1]))
        cells.append(cell)
    return cells, info["is_success"]


def test_the_goal_and_a_trap_pay_and_end_the_episode():
    sparse, distance = (Maze(map=MAP.split(), reward=each) for each in ("sparse", "distance"))
    to_goal, to_trap = [UP, DOWN, DOWN, RIGHT, RIGHT], [RIGHT, RIGHT]
    assert rewards(sparse, to_goal) == [0, 0, 0, 0, 100]
    assert rewards(sparse, to_trap) == [0, -100]
    assert rewards(distance, to_goal) == pytest.approx([-0.4, -0.3, -0.2, -0.1, 100])
    assert rewards(distance, to_trap) == pytest.approx([-0.3, -100.2])


def test_the_potential_changes_every_episodes_discounted_return_alike():
    sparse, shaped = (Maze(map=MAP.split(), reward=r, gamma=0.9) for r in ("sparse", "potential"))
    for actions in ([RIGHT, RIGHT], [DOWN, UP, LEFT, DOWN, DOWN, RIGHT, RIGHT]):
        added = np.subtract(rewards(shaped, actions), rewards(sparse, actions))
        assert added @ 0.9 ** np.arange(len(actions)) == pytest.approx(-100 * 0.9**3, abs=1e-3)


def test_the_edge_of_a_map_is_a_wall():
    assert rewards(Maze(map=["SG"]), [UP, LEFT, DOWN, RIGHT]) == [0, 0, 0, 100]


@pytest.mark.parametrize(("size", "loops"), [(2, 0), (7, 0), (9, 0.3), (12, 1)])
def test_the_baseline_takes_a_shortest_path(size, loops):
    maze = Maze(size=size, loops=loops, maze_seed=size)
    safe = np.argwhere(~np.isin(maze.grid, ["#", "T"]))
    steps = csgraph.shortest_path(np.abs(safe[:, None] - safe).sum(axis=2) == 1, indices=0)
    assert np.isfinite(steps).all()
    cells, success = route(maze, maze.baselines["shortest-path"]())
    assert (len(cells) - 1, success) == (steps[-1], True)


def test_a_seed_decides_the_maze():
    one, same, other = (Maze(maze_seed=seed).grid for seed in (1, 1, 2))
    assert (one == same).all()
    assert (one != other).any()


@pytest.mark.parametrize(
    "text",
    [
        "\ufeff" + MAP.replace("\n", "\r\n"),
        "\n \n" + MAP.replace("\n", " \t\n\n"),
        MAP.lower().replace(".", " ").rstrip(),
        "".join(f"    {line}\n" for line in MAP.split()),
        "\n".join(" ".join(line) for line in MAP.split()),
    ],
)
def test_a_map_as_people_type_it(text, tmp_path):
    (tmp_path / "map.txt").write_bytes(text.encode())
    assert list(map("".join, Maze(map="map.txt").grid)) == MAP.split()


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        (b"\n\nS..\n.x.\n..G", "'x' in line 4"),
        (b"S..\n\n.#\n..G", "2 cells in line 3, but 3 in other lines"),
        (b"S..\n\n.SG", "a second start in line 3"),
        (b"S..", "no goal"),
        (b"S.T.G", "cut the start off"),
        (b" \n", "is empty"),
        (MAP.encode("utf-16"), "not UTF-8"),
        (b"S" + b"." * 200 + b"G", "more than 101"),
        (b"\n" * 100_001, "larger than"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_bad_map_is_refused_with_its_line(content, cause, tmp_path):
    (tmp_path / "map.txt").write_bytes(content)
    with pytest.raises(trimtab.InputError, match=cause):
        Maze(map="map.txt")


def test_shaping_finds_the_shortest_path_where_the_sparse_reward_finds_nothing(train):
    maze = gym.make("trimtab/Maze-v0").unwrapped
    runs = [
        train("trimtab/Maze-v0", "auto", 60_000, env_args={"reward": reward}, eval_episodes=1)
        for reward in ("sparse", "potential")
    ]
    sparse, shaped = (route(maze, run.policy.act) for run in runs)
    assert shaped == route(maze, maze.baselines["shortest-path"]())
    assert not sparse[1]
    assert runs[0].compiled
