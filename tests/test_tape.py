import numpy as np
import pytest

from trimtab.tape import Tape


def mixed(x, weight, scale):
    y = np.tanh(np.vecmat((x - scale[0]) * np.exp(scale[1]), weight) + 1)
    picked = np.where(y > 0.5, y, -y)[:, [2, 0]].T.reshape(-1, len(x)).T
    parts = [picked, y.argmax(axis=1, keepdims=True), x[:, np.array([3, -2, 3])].astype(int)]
    return np.concatenate(parts, axis=1, dtype=np.float32)


@pytest.mark.parametrize("rows", [1, 5])
def test_a_replay_equals_running_the_code_on_new_inputs(rows):
    rng = np.random.default_rng(0)
    buffers = [np.zeros(shape, np.float32) for shape in ((rows, 4), (4, 3), (2, 4))]
    slow = Tape()
    fast = Tape(slower=slow)
    result = mixed(fast.input(buffers[0]), *map(slow.input, buffers[1:]))
    for _ in range(3):
        for buffer in buffers:
            buffer[...] = rng.normal(size=buffer.shape)
        slow.replay()
        fast.replay()
        np.testing.assert_array_equal(result.value, mixed(*buffers))


def test_work_on_slow_inputs_stays_off_the_fast_tape():
    slow = Tape()
    fast = Tape(slower=slow)
    fast.input(np.ones((2, 3)))[:, :2] * np.exp(slow.input(np.ones(2)) + 1)
    assert len(fast.operations) == 1


def test_branching_on_contents_is_refused():
    with pytest.raises(TypeError, match="branch"):
        bool(Tape().input(np.ones(1)) > 0)


@pytest.mark.parametrize("shape", [(1, 1, 4, 40, 40), (3, 2, 3, 20, 21), (2, 5, 4, 12, 12)])
def test_a_replay_on_large_pictures_equals_running_the_code(shape):
    def scaled(planes, offset):
        moved = planes.transpose(0, 3, 4, 1, 2).astype(np.float32)
        return np.maximum(moved - offset, 0)[:, ::2].reshape(len(planes), -1)

    rng, slow = np.random.default_rng(0), Tape()
    planes, offset = np.zeros(shape, np.uint8), np.zeros(shape[2], np.float32)
    fast = Tape(slower=slow)
    result = scaled(fast.input(planes), slow.input(offset))
    planes[...], offset[...] = rng.integers(256, size=shape), rng.uniform(0, 99, shape[2])
    slow.replay()
    fast.replay()
    np.testing.assert_array_equal(result.value, scaled(planes, offset))
