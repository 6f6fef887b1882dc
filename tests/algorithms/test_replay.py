import jax
import numpy as np
import pytest
from gymnasium.spaces import Box, Discrete
from support.envs import Catch

import trimtab
from trimtab.algorithms.replay import Replay
from trimtab.envs.interface import Interface
from trimtab.envs.segment import Columns, Segment
from trimtab.envs.spaces import describe
from trimtab.settings.schema import DQNSettings
from trimtab.training import memory


def stacked(depth, side):
    spaces = describe(Box(0, 255, (depth, side, side), np.uint8), "o"), describe(Discrete(2), "a")
    return Interface(*spaces, planes=depth)


def experience(interface, steps, n_envs, end_chance, glitch_chance):
    """Stacks of random frames. Each reward is the number of its row."""
    rng, segment = np.random.default_rng(0), Segment.blank(interface, steps, n_envs)
    columns, plane = Columns.of(interface, segment), interface.n_pixels // interface.planes
    columns.reward[...], columns.real[...] = np.arange(steps * n_envs).reshape(steps, n_envs), 1
    columns.truncated[...] = rng.random((steps, n_envs)) < end_chance
    columns.first[0], columns.first[1:] = 1, columns.truncated[:-1]
    segment.pixels[...], segment.next_pixels[...] = rng.integers(
        256, size=(2, *segment.pixels.shape)
    )
    for time, env in np.ndindex(steps, n_envs):
        if not columns.first[time, env]:
            segment.pixels[time, env] = segment.next_pixels[time - 1, env]
        if rng.random() >= glitch_chance:
            segment.next_pixels[time, env, :-plane] = segment.pixels[time, env, plane:]
    return segment


@pytest.mark.parametrize(("end_chance", "glitch_chance"), [(0.0, 0.0), (0.3, 0.1), (1.0, 1.0)])
def test_sampled_frames_are_the_ones_that_were_stored(end_chance, glitch_chance):
    interface, n_envs, steps = stacked(3, 5), 2, 120
    segment = experience(interface, steps, n_envs, end_chance, glitch_chance)
    replay, settings = Replay(interface, n_envs, 4 * n_envs, 60), DQNSettings(n_steps=2, gamma=0)
    buffer, add = replay.blank(), jax.jit(replay.add)
    for time in range(0, steps, 4):
        buffer = add(buffer, segment.at(slice(time, time + 4)))
    batch = jax.jit(
        lambda b: replay.sample(b, np.arange(200, dtype=np.int32), settings, settings.n_steps)
    )(buffer)

    rows = np.asarray(batch.reward, int)
    ended = Columns.of(interface, segment).truncated.ravel()[rows] > 0
    last = np.where(ended | (rows + n_envs >= steps * n_envs), rows, rows + n_envs)
    np.testing.assert_array_equal(batch.frame.pixels, segment.pixels.reshape(-1, 75)[rows])
    np.testing.assert_array_equal(
        batch.next_frame.pixels, segment.next_pixels.reshape(-1, 75)[last]
    )
    assert rows.max() == steps * n_envs - 1
    if not end_chance:
        assert len(set(rows)) == replay.capacity
        assert buffer.pictures.planes.written == (steps + 3) * n_envs


def test_a_million_atari_steps_fit_in_8_gb():
    interface = stacked(4, 84)
    size = sum(leaf.nbytes for leaf in jax.tree.leaves(Replay(interface, 1, 4, 10**6).blank()))
    assert size < 8e9
    assert size == pytest.approx(10**6 * memory.replay_row_bytes(interface), rel=0.01)


def test_a_buffer_that_cannot_fit_is_refused_with_the_size_that_would(train, tmp_path, monkeypatch):
    monkeypatch.setattr(memory, "usable_bytes", lambda: 1e9)
    with pytest.raises(trimtab.InputError, match=r"buffer_size=360000 would fit"):
        train(Catch, "dqn", buffer_size=10**6, env_args={"zoom": 10})
    assert not list(tmp_path.iterdir())


def test_an_environments_own_frame_stack_is_noticed(train):
    import gymnasium as gym

    run = train(lambda: gym.wrappers.FrameStackObservation(Catch(), 3), "dqn", 100)
    assert run.policy.actor.interface.planes == 3
