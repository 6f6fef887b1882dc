import errno
import json
import os
import shutil

import numpy as np
import pytest
from support import ENVS, cli, recorded, small, stop_at, weights
from support.envs import Catch, Cue, Walk
from tensorboard.backend.event_processing.event_accumulator import EventAccumulator

import trimtab
from trimtab.runs import files, folder, record, trust
from trimtab.runs.snapshots import DamageWarning


def contents(path):
    return {file: file.read_bytes() for file in path.rglob("*") if file.is_file()}


def test_a_run_records_what_a_diagnosis_needs(train):
    run = train(lambda: Cue(action_space=Cue().observation_space), steps=4096)
    needed = """episode_return episode_length policy_loss value_loss entropy action_std
        clip_fraction approx_kl explained_variance actor_grad_norm
        critic_grad_norm info/is_success"""
    assert all(len(recorded(run, name)) == 2 for name in needed.split())
    samples = record.read_rows(run.path / folder.SAMPLES)[0]
    assert (np.shape(samples["actions"]), np.shape(samples["advantages"])) == ((128, 2), (128,))
    episodes = np.genfromtxt(run.path / folder.EPISODES, delimiter=",", names=True)
    assert len(episodes) == run.metrics["episodes"][-1] == 8 * 51
    manifest = json.loads((run.path / folder.MANIFEST).read_text())
    assert manifest["versions"]["numpy"] == np.__version__
    assert manifest["status"] == "finished"


def test_tensorboard_reads_the_events_after_a_resume(train):
    run = trimtab.resume(train(Walk, "q-learning", 4000, callback=stop_at(1000)), quiet=True)
    events = EventAccumulator(str(run.path / folder.TENSORBOARD)).Reload().Scalars("td_error")
    assert [event.step for event in events] == run.metrics["step"].tolist()
    np.testing.assert_allclose(
        [event.value for event in events], run.metrics["td_error"], rtol=1e-6
    )


def test_a_callback_sees_each_row_and_can_stop_the_run(train):
    seen = []
    run = train(Walk, "q-learning", 9000, callback=lambda row: seen.append(row) or len(seen) < 3)
    assert [row["step"] for row in seen] == run.metrics["step"].tolist() == [512, 1024, 1536]
    assert (run.steps, run.manifest.status) == (1536, "stopped")


def test_the_record_does_not_grow_with_the_budget(train):
    run = train("FrozenLake-v1", "q-learning", 2_000_000)
    assert len(run.metrics["step"]) < 300
    assert len(record.read_rows(run.path / folder.SAMPLES)) <= 51


def test_an_out_that_holds_a_run_stays_untouched(train):
    run = train(Walk, "q-learning")
    before = contents(run.path)
    with pytest.raises(trimtab.InputError, match="already holds a run"):
        train(Walk, out=run.path)
    assert contents(run.path) == before


def test_other_files_are_never_overwritten(train, tmp_path):
    (tmp_path / "settings.json").write_text("mine")
    with pytest.raises(trimtab.InputError, match="would overwrite"):
        train(Walk, out=tmp_path)
    with pytest.raises(trimtab.InputError, match="is a file"):
        train(Walk, out=tmp_path / "settings.json" / "run")


def test_default_folders_are_numbered(train):
    names = [train(Walk, "q-learning", out=None).path.name for _ in range(2)]
    assert names == ["Walk-q-learning", "Walk-q-learning-2"]


def cut_off(file):
    file.write_bytes(file.read_bytes()[:-40])


def flip_a_bit(file):
    data = bytearray(file.read_bytes())
    data[-9] ^= 1
    file.write_bytes(data)


@pytest.mark.parametrize("damage", [cut_off, flip_a_bit, lambda file: file.write_bytes(b"")])
@pytest.mark.parametrize("victim", ["checkpoints/state-*", "checkpoints/replay-*", "run.json"])
def test_resume_survives_a_damaged_file(train, victim, damage):
    settings = small("dqn") | {"steps": 2500, "checkpoint_every": 500, "eval_every": None}
    whole, part = (
        train(Walk, "dqn", **settings),
        train(Walk, "dqn", callback=stop_at(1500), **settings),
    )
    file = max(part.path.glob(victim))
    damage(file) if (victim, damage) != ("run.json", flip_a_bit) else file.write_text("[]")
    with pytest.warns(DamageWarning, match=file.name):
        trimtab.resume(part, quiet=True)
    assert weights(part) == weights(whole)


def test_load_falls_back_on_a_checkpoint_and_then_says_what_is_left(train):
    run = train(Walk, "q-learning")
    before = weights(run)
    flip_a_bit(run.path / folder.POLICY)
    with pytest.warns(DamageWarning, match="checksum"):
        assert weights(run) == before
    for file in folder.checkpoints(run.path):
        cut_off(file)
    with pytest.raises(trimtab.InputError, match="No whole state is left"):
        trimtab.load(run)


def test_a_cut_off_table_is_reported_and_mended(train):
    run = train(Walk, "q-learning", 3000, callback=stop_at(1500))
    cut_off(run.path / folder.METRICS)
    with pytest.warns(DamageWarning, match="gap"):
        steps = trimtab.resume(run, quiet=True).metrics["step"]
    assert steps.tolist() == [512, 1024, 2048, 2560, 3008]


def test_a_newer_format_is_refused_and_left_alone(train):
    run = train(Walk, "q-learning")
    manifest = run.path / folder.MANIFEST
    manifest.write_text(json.dumps(json.loads(manifest.read_text()) | {"format": files.FORMAT + 1}))
    before = contents(run.path)
    for opens in (trimtab.load, trimtab.resume, trimtab.evaluate):
        with pytest.raises(trimtab.InputError, match="newer trimtab"):
            opens(run)
    assert contents(run.path) == before


def test_a_full_disk_keeps_the_last_good_state(train, tmp_path, monkeypatch):
    def full(_):
        raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))

    def fill(metrics):
        if metrics["step"] > 1500:
            monkeypatch.setattr(os, "fsync", full)

    settings = {"steps": 4000, "checkpoint_every": 500}
    whole = train(Walk, "q-learning", **settings)
    with pytest.raises(trimtab.RunError, match=r"(?s)No space left.*step 1,024 is safe"):
        train(Walk, "q-learning", out=tmp_path / "full", callback=fill, **settings)
    monkeypatch.undo()
    assert not list(tmp_path.rglob("*.partial"))
    assert weights(trimtab.resume(tmp_path / "full", quiet=True)) == weights(whole)


def test_strided_arrays_are_stored_by_value(tmp_path):
    view = np.arange(6.0).reshape(2, 3).T
    files.write_arrays(tmp_path / "file", {"view": view, "scalar": np.float32(2)})
    arrays, _ = files.read_arrays(tmp_path / "file")
    np.testing.assert_array_equal(arrays["view"], view)
    assert arrays["scalar"].shape == ()


def test_a_strangers_folder_runs_no_code(tmp_path):
    (tmp_path / "trap.py").write_text(
        f"open('sprung', 'w').close()\nimport runpy\nWalk = runpy.run_path({ENVS!r})['Walk']"
    )
    assert cli("train", "trap.py:Walk", "--steps", 500, "--out", "run").returncode == 0
    assert cli("eval", "run", "--episodes", 1).returncode == 0
    (tmp_path / "sprung").unlink()
    stranger = os.environ | {"XDG_DATA_HOME": str(tmp_path / "elsewhere")}
    for words in (["eval"], ["resume"], ["play", "--gif", "x.gif"]):
        done = cli(*words, "run", env=stranger)
        assert (done.returncode, "--env" in done.stderr) == (2, True)
    assert trimtab.load("run").act(3) in (0, 1)
    assert not (tmp_path / "sprung").exists()
    assert cli("eval", "run", "--env", "trap.py:Walk", env=stranger).returncode == 0


@pytest.mark.parametrize(
    "edit", [{"name": "os:getcwd"}, {"name": "trap.py"}, {"args": "{'delay': 1}"}]
)
def test_an_edited_folder_is_a_strangers(train, monkeypatch, edit):
    manifest = train(f"{ENVS}:Walk", "q-learning").manifest
    monkeypatch.setattr(trust, "_session", {})
    assert trust.source_of(manifest, scoring=True).label == "Walk"
    edited = manifest.model_copy(update={"env": manifest.env.model_copy(update=edit)})
    with pytest.raises(trimtab.InputError, match="not trained by you"):
        trust.source_of(edited, scoring=True)


def test_a_moved_run_of_a_shipped_id_opens_anywhere(train, tmp_path):
    shutil.move(train("FrozenLake-v1", "q-learning").path, "moved")
    assert (
        cli("eval", "moved", env=os.environ | {"XDG_DATA_HOME": str(tmp_path / "x")}).returncode
        == 0
    )


def test_resume_does_not_write_through_links(train, tmp_path):
    run, precious = train(Walk, "q-learning"), tmp_path / "precious"
    precious.write_text("mine")
    (run.path / folder.METRICS).unlink()
    (run.path / folder.METRICS).symlink_to(precious)
    with pytest.raises(trimtab.InputError, match="link"):
        trimtab.resume(run, 9000)
    assert precious.read_text() == "mine"


@pytest.mark.parametrize(("env", "ring"), [(Walk, "rows"), (Catch, "planes"), (Catch, "numbers")])
def test_an_old_replay_chunk_that_is_damaged_costs_only_its_rows(train, env, ring):
    run = train(env, "dqn", 2500, checkpoint_every=500, callback=stop_at(1500), **small("dqn"))
    cut_off(min(run.path.glob(f"checkpoints/replay-{ring}-*")))
    with pytest.warns(DamageWarning, match="without that part"):
        resumed = trimtab.resume(run, quiet=True)
    assert (resumed.resumed_from, resumed.steps, resumed.exact) == (1500, 2500, False)
    assert trimtab.resume(run, 3000, quiet=True).exact
