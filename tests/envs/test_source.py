import sys
from dataclasses import replace

import gymnasium as gym
import pytest
from gymnasium.envs.registration import EnvSpec
from support import ENVS
from support.envs import Walk

import trimtab
from trimtab.envs import source
from trimtab.envs.ranges import Range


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


@pytest.fixture
def install(tmp_path, monkeypatch):
    """Lays a package out as pip does."""
    monkeypatch.syspath_prepend(site := tmp_path / "site")
    monkeypatch.setattr(gym.envs.registration, "registry", own := dict(gym.registry))
    monkeypatch.setattr(gym, "registry", own)
    modules = []

    def lay_out(module, code, requires="gymnasium>=1.0"):
        (site / module).mkdir(parents=True)
        (site / module / "__init__.py").write_text(code)
        (about := site / f"pkg_{module}-1.0.dist-info").mkdir()
        (about / "METADATA").write_text(f"Name: pkg-{module}\nRequires-Dist: {requires}\n")
        (about / "RECORD").write_text(f"{module}/__init__.py,,\n")
        modules.append(module)

    yield lay_out
    for module in modules:
        sys.modules.pop(module, None)


REGISTERS = "import gymnasium\ngymnasium.register(f'Barn-{2 + 3}x5-v1', 'support.envs:Walk')"


def test_an_id_is_found_in_the_installed_package_that_registers_it(install):
    install("own_aaa_broken", REGISTERS.replace("gymnasium", "no_such_package", 1))
    install("own_agents", "register = 'Silo-v0'")
    install("own_barns", REGISTERS)
    install("own_asides", REGISTERS, requires="gymnasium; extra == 'rl'")
    with pytest.raises(trimtab.InputError, match="No environment is registered"):
        source.by_id("Barn-5x5-v1")  # all that a stranger's folder gets
    assert "own_barns" not in sys.modules
    assert source.find("Barn-5x5").name == "own_barns:Barn-5x5-v1"
    assert not {"own_agents", "own_asides"} & sys.modules.keys()


def test_a_misspelled_id_of_a_package_gets_its_neighbour(install):
    install("own_barns", REGISTERS)
    with pytest.raises(trimtab.InputError, match="Did you mean Barn-5x5-v1"):
        source.find("Barn-5x6-v1")


def test_a_package_that_cannot_be_imported_is_named(install):
    install("own_barns", REGISTERS.replace("gymnasium", "no_such_package", 1))
    with pytest.raises(trimtab.InputError, match="Importing own_barns raised ModuleNotFound"):
        source.find("Barn-5x5-v1")


class Road(Walk):
    metadata = {"render_modes": ["human"]}  # noqa: RUF012

    def __init__(self, config=None, table=(), render_mode=None):
        super().__init__()
        self.config, self.columns, self.render_mode = config, table + (), render_mode  # noqa: RUF005


ROAD = EnvSpec("Road-v0", Road, kwargs={"config": {"lanes": 2, "cars": {"count": 5, "gap": 1.0}}})


def test_a_dotted_argument_sets_one_entry_of_a_dict():
    changed = trimtab.make_env(ROAD, **{"config.cars.count": 9, "config.rain": True})
    assert changed.config == {"lanes": 2, "cars": {"count": 9, "gap": 1.0}, "rain": True}
    assert ROAD.kwargs["config"]["cars"]["count"] == 5
    assert trimtab.make_env(Road, **{"config.b": 2, "config": {"a": 1}}).config == {"a": 1, "b": 2}
    with pytest.raises(trimtab.InputError, match="entry of a dict, but that is 2"):
        trimtab.make_env(ROAD, **{"config.lanes.width": 3})
    with pytest.raises(trimtab.InputError, match=r"write config\.lanes"):
        trimtab.make_env(ROAD, lanes=3)


def test_an_entry_of_a_dict_can_be_randomised():
    env = source.find(ROAD, {"config.cars.gap": Range(2, 3)}).build()
    env.reset(seed=0)
    assert 2 < env.unwrapped.config["cars"]["gap"] < 3


def test_a_files_name_in_the_place_of_its_table_gets_the_way_out(tmp_path):
    (tmp_path / "prices.csv").touch()
    with pytest.raises(trimtab.InputError, match=r"table as text.*file\.py:function") as caught:
        trimtab.make_env(ROAD, table="prices.csv")
    assert "with kwargs" not in str(caught.value)
    assert "test_source.py" in caught.value.user_traceback


def test_a_render_mode_goes_only_where_it_is_taken():
    class Drawn(Road):
        metadata = {"render_modes": ["rgb_array"]}  # noqa: RUF012

        def __init__(self, **options):
            super().__init__(**options)

    assert source.find(Drawn).build("rgb_array").render_mode == "rgb_array"
    assert source.find(EnvSpec("Walk-v0", Walk)).build("rgb_array").render_mode is None
    with pytest.raises(trimtab.InputError, match="its render modes are human"):
        source.find(ROAD).build("rgb_array")


def test_an_id_may_have_only_a_vector_form():
    spec = replace(gym.spec("CartPole-v1"), entry_point=None)
    assert trimtab.make_env(spec, num_envs=3).num_envs == 3
