"""A folder from elsewhere gets no code run and no outside file read."""

import json
from pathlib import Path

import numpy as np
import pytest

import trimtab
from trimtab.runs import folder, trust

LAKE = "FrozenLake-v1", "q-learning", 200
PYTHON = {"compiled": False, "n_envs": 2}


@pytest.fixture
def trap():
    Path("trap.py").write_text("open('sprung', 'w').close()\ndef f(place): return 0\n")
    yield
    assert not Path("sprung").exists()


@pytest.fixture
def later(monkeypatch, tmp_path):
    """Begins another session: of this user, or of one who trained nothing."""

    def begin(stranger):
        monkeypatch.setattr(trust, "_session", {})
        if stranger:
            monkeypatch.setattr(trust, "user_data_path", lambda name: tmp_path / "elsewhere")

    return begin


@pytest.mark.parametrize("name", ["trap.py ", "trap.py\n", " trap.py:f "])
def test_blanks_do_not_pass_a_file_off_as_an_id(train, trap, later, name):
    manifest = train(*LAKE, **PYTHON).manifest
    later(stranger=True)
    manifest.env.name = name
    with pytest.raises(trimtab.InputError, match="not trained by you"):
        trust.source_of(manifest, scoring=True)


@pytest.mark.parametrize("key", ["potential", "Potential", " POTENTIAL", "Baseline", "Demos"])
def test_no_spelling_of_a_studys_setting_names_code(train, trap, later, key):
    train(*LAKE, seeds=2, jobs=1, out="study", **PYTHON)
    later(stranger=True)
    file = Path("study", folder.STUDY)
    saved = json.loads(file.read_text())
    saved["call"] = saved["call"].replace("'settings': {", f"'settings': {{{key!r}: 'trap.py:f', ")
    file.write_text(json.dumps(saved))
    with pytest.raises(trimtab.InputError, match="not a setting"):
        trimtab.resume("study", quiet=True)


def test_a_tasks_file_is_read_only_for_who_trained_on_it_or_names_it(train, later):
    Path("map.txt").write_text("S.G\n")
    run = train("trimtab/Maze-v0", "q-learning", 200, env_args={"map": "map.txt"}, **PYTHON)
    later(stranger=False)
    score = trimtab.evaluate(run.path, 1).mean
    later(stranger=True)
    with pytest.raises(trimtab.InputError, match=r"not trained by you.*map\.txt"):
        trimtab.evaluate(run.path, 1)
    assert trimtab.evaluate(run.path, 1, env="trimtab/Maze-v0").mean == score
    assert trimtab.evaluate(run.path, 1, env_args={"map": "map.txt"}).mean == score


@pytest.mark.parametrize("option", ["init", "demos"])
def test_what_a_run_began_with_is_read_only_for_who_trained_it(train, later, option):
    np.savez("log.npz", observations=[0, 4, 8], actions=[1, 1, 2])
    began = {option: train(*LAKE, **PYTHON).path if option == "init" else "log.npz"}
    run = train(*LAKE, **PYTHON | began)
    train(*LAKE, seeds=2, jobs=1, out="study", **PYTHON | began)
    later(stranger=False)
    assert getattr(train(*LAKE, config=run.path).manifest, option)
    assert trimtab.resume("study", quiet=True)
    later(stranger=True)
    with pytest.raises(trimtab.InputError, match=f"not trained by you.*--{option}"):
        train(*LAKE, config=run.path)
    with pytest.raises(trimtab.InputError, match=f"not trained by you.*--{option}"):
        trimtab.resume("study", quiet=True)
    assert train(*LAKE, config=run.path, **began)
    assert trimtab.resume(run.path, 400, quiet=True).exact


def test_a_folder_given_as_a_config_names_only_files_that_this_user_trained_on(train, later):
    Path("map.txt").write_text("S.G\n")
    maze = "trimtab/Maze-v0", "q-learning", 200
    run = train(*maze, env_args={"map": "map.txt"}, **PYTHON)
    settings = run.path / folder.SETTINGS
    later(stranger=False)
    assert train(*maze, config=run.path).manifest.env.args == run.manifest.env.args
    original = settings.read_text()
    settings.write_text(original.replace("map.txt", "private.txt"))
    with pytest.raises(trimtab.InputError, match=r"not trained by you.*private\.txt"):
        train(*maze, config=run.path)
    settings.write_text(original)
    later(stranger=True)
    with pytest.raises(trimtab.InputError, match=r"not trained by you.*map\.txt.*settings\.json"):
        train(*maze, config=run.path)
    (run.path / folder.MANIFEST).unlink()
    with pytest.raises(trimtab.InputError, match="not trained by you"):
        train(*maze, config=run.path)
    assert train(*maze, config=settings)


def test_mujoco_parses_no_model_that_a_strangers_run_names(train, later):
    manifest = train(*LAKE, **PYTHON).manifest
    later(stranger=True)
    manifest.env.name, manifest.env.args = "Hopper-v5", repr({"xml_file": "./private.xml"})
    with pytest.raises(trimtab.InputError, match=r"not trained by you.*private\.xml"):
        trust.source_of(manifest, scoring=True)
