"""Other trainers' TensorBoard logs, written here with TensorBoard's own classes."""

import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
from tensorboard.compat.proto import event_pb2, summary_pb2
from tensorboard.summary.writer.record_writer import RecordWriter
from tensorboard.util.tensor_util import make_tensor_proto

import trimtab
from trimtab.diagnosis import events, reading
from trimtab.runs.snapshots import DamageWarning


def write(file, rows, table=None, time=1.7e9):
    Path(file).parent.mkdir(parents=True, exist_ok=True)
    with Path(file).open("wb") as opened:
        writer = RecordWriter(opened)

        def add(step, **value):
            summary = summary_pb2.Summary(value=[summary_pb2.Summary.Value(**value)])
            event = event_pb2.Event(wall_time=time, step=step, summary=summary)
            writer.write(event.SerializeToString())

        writer.write(
            event_pb2.Event(wall_time=1.7e9, file_version="brain.Event:2").SerializeToString()
        )
        if table:
            text = "|param|value|\n|-|-|\n" + "\n".join(f"|{k}|{v}|" for k, v in table.items())
            add(0, tag="hyperparameters/text_summary", tensor=make_tensor_proto([text]))
        for step, values in rows:
            for tag, value in values.items():
                add(step, tag=tag, simple_value=value)
    return Path(file)


def sb3_rows(learns, kl, entropy=0.5):
    """Each mean covers the last 100 episodes."""
    returns = (
        20
        + np.random.default_rng(0).normal(size=4000) * 10
        + learns * np.arange(4000).clip(0, 2000) / 10
    )
    for row in range(1, 41):
        logged = {"rollout/ep_rew_mean": returns[100 * row - 100 : 100 * row].mean()}
        logged |= {"rollout/ep_len_mean": 20, "train/approx_kl": kl, "train/clip_fraction": 0.1}
        logged |= {"train/entropy_loss": -entropy - 0.1 / row, "train/explained_variance": 0.8}
        yield (
            2000 * row,
            logged | {"train/loss": 9, "train/value_loss": 2, "train/learning_rate": 0.01},
        )


def test_scalars_come_back_as_written():
    steps = [0, 1, 127, 128, 16_384, 2**31 + 5, 2**40]
    values = np.float32([0, -1.5, 1e-30, np.inf, 3, 4, 5])
    tags = ["a/loss", "loss", "b/loss", "a/loss2"]  # each the end or the start of another
    rows = [(s, {t: v + i for i, t in enumerate(tags)}) for s, v in zip(steps, values, strict=True)]
    read = events.Events(write("log/events.out.tfevents.1", rows))
    for index, tag in enumerate(tags):
        np.testing.assert_array_equal(read.scalars(tag), [steps, values + index])
    assert read.scalars("oss")[0].size == 0


def test_a_file_cut_off_anywhere_gives_its_whole_records():
    file = write("log/events.out.tfevents.1", [(step, {"x": step}) for step in range(4)])
    whole, counts = file.read_bytes(), []
    for size in range(len(whole) + 1):
        file.write_bytes(whole[:size])
        steps, values = events.Events(file).scalars("x")
        assert steps.tolist() == values.tolist() == list(range(len(steps)))
        counts.append(len(steps))
    assert set(counts) == {0, 1, 2, 3, 4}


def test_a_later_file_replaces_the_steps_that_it_repeats():
    write("log/events.out.tfevents.1", [(s, {"rollout/ep_rew_mean": 1}) for s in (10, 20, 30)])
    write("log/events.out.tfevents.2", [(s, {"rollout/ep_rew_mean": 2}) for s in (20, 40)])
    np.testing.assert_array_equal(
        reading.read(Path("log"))["episode_return"], [[10, 20, 40], [1, 2, 2]]
    )


def test_files_of_the_same_second_go_by_their_times_and_not_their_names():
    for count in (9, 10, 11):
        rows = [(count, {"rollout/ep_rew_mean": 1})]
        write(f"log/events.out.tfevents.1700000000.host.7.{count}", rows, time=1.7e9 + count / 100)
    assert reading.read(Path("log"))["episode_return"].steps.tolist() == [9, 10, 11]


def test_steps_that_go_back_within_a_file_replace_the_earlier_ones():
    logged = [(10, 1), (20, 1), (30, 1), (20, 2), (20, 3), (25, 4)]
    write("log/events.out.tfevents.1", [(s, {"rollout/ep_rew_mean": x}) for s, x in logged])
    found = reading.read(Path("log"))["episode_return"]
    np.testing.assert_array_equal(found, [[10, 20, 20, 25], [1, 2, 3, 4]])


@pytest.mark.filterwarnings("ignore::trimtab.runs.snapshots.DamageWarning")
def test_no_damaged_byte_gives_a_wrong_scalar():
    file = write("log/events.out.tfevents.1", [(step, {"x": step}) for step in (1, 2, 3)])
    whole = file.read_bytes()
    for at in range(len(whole)):
        file.write_bytes(whole[:at] + bytes([whole[at] ^ 0x41]) + whole[at + 1 :])
        assert set(zip(*events.Events(file).scalars("x"), strict=True)) <= {(1, 1), (2, 2), (3, 3)}


@pytest.mark.parametrize(
    ("damaged", "steps"),
    [(lambda raw: raw + bytes(4096), [1, 2]), (lambda raw: raw[:-5] + b"\x7f" + raw[-4:], [1])],
)
def test_damage_is_told(damaged, steps):
    file = write("log/events.out.tfevents.1", [(step, {"x": step}) for step in (1, 2)])
    file.write_bytes(damaged(file.read_bytes()))
    with pytest.warns(DamageWarning, match="left out"):
        assert events.Events(file).scalars("x")[0].tolist() == steps


def test_stable_baselines3s_log():
    write("logs/PPO_1/events.out.tfevents.1", sb3_rows(learns=False, kl=0.9))
    found = trimtab.doctor("logs")
    assert (found.trainer, found.algo, found.steps) == ("Stable-Baselines3", "ppo", 80_000)
    assert [each.code for each in found.findings] == ["updates-too-large"]
    assert found.findings[0].fix.settings == {"learning_rate": 3e-4}
    assert {"short-horizon", "observation-scale", "eval-gap"} <= found.skipped.keys()
    history = reading.read(Path(found.run))
    assert (history["value_loss"].median(), history["entropy"].median() > 0) == (2, True)
    with pytest.raises(trimtab.InputError, match="another trainer"):
        trimtab.doctor("logs", verify=True)

    write("logs/PPO_2/events.out.tfevents.1", sb3_rows(learns=True, kl=0.9))
    assert [each.passed for each in trimtab.doctor("logs").runs] == [False, True]


def test_cleanrls_log_with_its_settings():
    returns = np.random.default_rng(0).normal(size=300)
    rows = [
        (200 * row, {"charts/episodic_return": value, "charts/episodic_length": 200})
        for row, value in enumerate(returns, 1)
    ]
    rows += [(1000 * row, {"losses/td_loss": 0.1, "losses/q_values": 0.1}) for row in range(60)]
    table = {"env_id": "Shop-v0", "learning_rate": 0.00025, "start_e": 1, "gamma": 0.5}
    write("run/events.out.tfevents.1", rows, table)
    found = trimtab.doctor("run")
    assert (found.trainer, found.algo) == ("CleanRL", "dqn")
    assert [each.code for each in found.findings] == ["short-horizon"]
    assert "--gamma 0.99" in found.findings[0].fix.text


@pytest.mark.filterwarnings("ignore::trimtab.runs.snapshots.DamageWarning")
@pytest.mark.parametrize("content", [b"", b"\xff" * 200, None])
def test_a_log_of_something_else_is_refused(content):
    file = write("log/events.out.tfevents.1", [(1, {"accuracy": 0.9})])
    file.write_bytes(file.read_bytes() if content is None else content)
    with pytest.raises(trimtab.InputError, match="no scalar"):
        trimtab.doctor("log")


def test_reading_and_recording_import_no_jax():
    write("log/events.out.tfevents.1", sb3_rows(learns=True, kl=0.01))
    code = (
        "import sys, trimtab; trimtab.doctor('log'); trimtab.report('log');"
        " trimtab.Recorder().close(); assert 'jax' not in sys.modules"
    )
    subprocess.run([sys.executable, "-c", code], check=True)
    assert "Clip fraction" in Path("report.html").read_text()
