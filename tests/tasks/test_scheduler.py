import numpy as np
import pytest

import trimtab
from trimtab.tasks import traces
from trimtab.tasks.scheduler import Scheduler

CLEAN = "time,size\n10,1.5\n10.25,0.5\n12,2\n"


def saved(tmp_path, text):
    (tmp_path / "trace.csv").write_bytes(text.encode())
    return "trace.csv"


def played(env, control, seed=0):
    steps = [(env.reset(seed=seed)[0], 0, False, False)]
    while not steps[-1][3]:
        steps.append(env.step(control(steps[-1][0])))
    return steps[1:]


@pytest.mark.parametrize(("reward", "pay"), [("latency", 0), ("throughput", 10)])
def test_response_times_equal_those_of_plain_queues(reward, pay, tmp_path):
    rng, speeds = np.random.default_rng(0), [2, 0.5]
    times, sizes = rng.exponential(0.5, 150).cumsum(), rng.exponential(1, 150)
    actions = rng.integers(3, size=150)
    finishes, expected = [[], []], []
    for time, size, server in zip(times, sizes, actions, strict=True):
        waiting = [] if server == 2 else [end for end in finishes[server] if end > time]
        if server == 2 or len(waiting) == 3:
            expected.append(0)
        else:
            finishes[server].append(max([time, *waiting]) + size / speeds[server])
            expected.append(pay - (finishes[server][-1] - time))
    assert expected.count(0) > (actions == 2).sum()  # some met a full queue

    text = "time,size\n" + "".join(f"{t},{s}\n" for t, s in zip(times, sizes, strict=True))
    env = Scheduler(reward=reward, speeds=speeds, capacity=3, trace=saved(tmp_path, text))
    turns = iter(actions)
    steps = played(env, lambda _: next(turns))
    np.testing.assert_allclose([step[1] for step in steps], expected, atol=1e-4)
    assert steps[-1][4]["served"] == pytest.approx(np.count_nonzero(expected) / 150)


def test_one_server_without_bursts_obeys_pollaczek_and_khinchine():
    env = Scheduler(speeds=[1], mean_size=1, load=0.4, burstiness=1, capacity=200, requests=12_000)
    waiting = 0.4 * np.e / (2 * (1 - 0.4))  # the mean square of the sizes is e
    assert played(env, lambda _: 0)[-1][4]["response_time"] == pytest.approx(1 + waiting, rel=0.1)


def test_bursts_keep_the_load_and_bunch_the_arrivals():
    env = Scheduler(burstiness=9, load=0.5, mean_size=1)
    env.reset(seed=0)
    gaps = []
    for draws in np.random.default_rng(0).random((20_000, 4)):
        gap, following = env._next_request(np, env.state, draws)
        env.state |= following
        gaps.append(gap)
    assert np.mean(gaps) == pytest.approx(1 / (0.5 * 4), rel=0.07)
    assert np.corrcoef(gaps[1:], gaps[:-1])[0, 1] > 0.2


def test_each_baseline_chooses_by_its_rule():
    made = {
        name: make() for name, make in Scheduler(speeds=[1, 4, 2], capacity=5).baselines.items()
    }
    seen = np.float32([1, 0, 1, 5, 1, 0.7, 0.3, 0.9])
    assert [made["round-robin"](seen) for _ in range(4)] == [0, 1, 2, 0]
    assert (made["shortest-queue"](seen), made["earliest-finish"](seen)) == (2, 0)


@pytest.mark.parametrize(("reward", "served"), [("latency", 0), ("throughput", 1)])
def test_the_reward_decides_whether_the_agent_rejects(train, reward, served):
    run = train(
        "trimtab/Scheduler-v0", "auto", 150_000, env_args={"reward": reward}, eval_episodes=5
    )
    assert run.evaluation.info["served"] == pytest.approx(served, abs=0.05)


def test_a_long_trace_is_replayed_a_stretch_at_a_time(tmp_path):
    text = "time,size\n" + "".join(f"{row},{row}\n" for row in range(6))
    env = Scheduler(trace=saved(tmp_path, text), requests=4)
    assert {env.reset(seed=seed)[0][0] for seed in range(30)} == {0, 1, 2}
    assert len(played(env, lambda _: 0)) == 4


@pytest.mark.parametrize(
    "text",
    [
        CLEAN,
        "\ufeffRequests\r\n\r\nid;Size;Arrival Time\r\na;1,5;10\r\nb;0,5;10,25\r\n;;\r\nc;2;12\r\n",
        "time,size\n12,2\n10,1.5\n10.25,0.5\n",
        "time,size\n1700000010,1.5\n1700000010.25,0.5\n1700000012,2\n",
        "timestamp,size\n2024-03-01 23:59:59,1.5\n2024-03-01T23:59:59.25,.5\n2024-03-02 00:00:01,2",
    ],
)
def test_a_trace_as_people_save_it(text, tmp_path):
    trace = traces.read(saved(tmp_path, text))
    assert (trace.gaps.tolist(), trace.sizes.tolist()) == ([0, 0.25, 1.75], [1.5, 0.5, 2])


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("time,bytes\n1,2\n2,3\n", "needs a column size.*'bytes'"),
        (CLEAN + "13,-1\n", "row 5, column 'size': a size is from 0"),
        (CLEAN + "soon,1\n", "row 5, column 'time': 'soon' is not a number"),
        ("time,size\n01/02/2024 10:00,1\n01/02/2024 10:01,1\n", "row 2.*neither seconds nor"),
        ("time,size\n1,1\n", "at least two"),
    ],
)
def test_a_bad_trace_is_refused_with_its_row(text, cause, tmp_path):
    with pytest.raises(trimtab.InputError, match=cause):
        Scheduler(trace=saved(tmp_path, text))
