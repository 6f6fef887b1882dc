import gymnasium as gym
import pytest
from support import ENVS
from support.envs import Walk

import trimtab
from trimtab.envs import source


@pytest.mark.parametrize(
    ("env", "args", "message"),
    [
        ("Pendulm-v1", {}, "Did you mean Pendulum-v1"),
        ("cartpole-v1", {}, "Did you mean CartPole-v1"),
        ("Pendulum-v0", {}, "retired. Use Pendulum-v1"),
        ("Taxi-v3", {}, "retired. Use Taxi-v4"),
        ("Hopper-v3", {}, "retired. Use Hopper-v5"),
        ("CartPole-v9", {}, "does not exist. Use CartPole-v1"),
        ("nowhere.py:Env", {}, "nowhere.py does not exist"),
        ("no_such_package:Env", {}, "No module named 'no_such_package'"),
        (f"{ENVS}:Wlak", {}, "Did you mean Walk"),
        (ENVS, {}, "needs a name"),
        (f"{ENVS}:Faulty", {}, "missing a required argument: 'fault'"),
        (f"{ENVS}:Walk", {"dealy": 1}, "Did you mean delay"),
        ("Pendulum-v1", {"gravity": 1}, "unexpected keyword argument 'gravity'"),
        (Walk(), {"delay": 1}, "already built"),
        (lambda: 5, {}, "not an environment"),
        (5, {}, "Give a Gymnasium id"),
    ],
)
def test_a_wrong_name_gets_its_cause(env, args, message):
    with pytest.raises(trimtab.InputError, match=message):
        source.find(env, args).build()


def test_a_file_imports_its_siblings_and_hides_no_module(tmp_path):
    (tmp_path / "own_costs.py").write_text("LEAK = 0.25")
    file = tmp_path / "json.py"
    file.write_text(
        "from own_costs import LEAK\nfrom support.envs import Walk\n"
        "def make(): return Walk(delay=LEAK)"
    )
    assert trimtab.make_env(f"{file}:make").delay == 0.25
    assert hasattr(__import__("json"), "dumps")
    file.write_text(file.read_text().replace("=LEAK", "=2 * LEAK"))
    assert trimtab.make_env(f"{file}:make").delay == 0.5


def test_a_file_in_a_package_keeps_its_relative_imports(tmp_path):
    package = tmp_path / "own_plant"
    package.mkdir()
    (package / "__init__.py").touch()
    (package / "parts.py").write_text("from support.envs import Walk")
    (package / "env.py").write_text("from .parts import Walk")
    for name in ("own_plant/env.py:Walk", "own_plant.env:Walk"):
        assert isinstance(trimtab.make_env(name), Walk)


def test_a_module_may_register_an_id(tmp_path):
    (tmp_path / "own_ids.py").write_text(
        "import gymnasium\ngymnasium.register('Own-v0', 'support.envs:Walk', max_episode_steps=5)"
    )
    assert trimtab.make_env("own_ids:Own-v0").spec.max_episode_steps == 5
    del gym.registry["Own-v0"]


def test_only_the_users_own_code_gets_a_traceback(tmp_path):
    (tmp_path / "broken.py").write_text("def make():\n    return 1 / 0")
    with pytest.raises(trimtab.InputError, match="ZeroDivisionError") as caught:
        trimtab.make_env("broken.py:make")
    assert 'broken.py", line 2' in caught.value.user_traceback
    assert "source.py" not in caught.value.user_traceback
