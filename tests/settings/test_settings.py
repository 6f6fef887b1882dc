import numpy as np
import pytest
from support import weights
from support.envs import Walk

import trimtab
from trimtab.settings import resolve, spelling
from trimtab.settings.schema import ALGORITHMS

CLEAN = {
    "steps": 100_000,
    "learning_rate": 3e-4,
    "tanh_mean": True,
    "target_kl": None,
    "activation": "relu",
    "net_arch": [8, 4],
}
TOML = """steps = 100_000
learning_rate = 3e-4
tanh_mean = true
target_kl = 'none'
activation = 'relu'
net_arch = [8, 4]
"""
TYPED = """# mine

Steps = 1e5
[settings]
learning-rate = .0003
tanh_mean = True # on
target_kl = None
activation = ReLU
net_arch = (8, 4)"""
YAML = """steps: 1e5
learning_rate: 3e-4
tanh_mean: True
target_kl: None
activation: relu
net_arch:
  - 8
  - 4
"""


@pytest.mark.parametrize(
    ("name", "text"),
    [
        ("a.toml", TOML),
        ("a.TOML", TYPED),
        ("a.yaml", YAML),
        ("a.yml", YAML.replace("1e5", "100_000").replace("None", "~")),
    ],
)
@pytest.mark.parametrize(("encoding", "newline"), [("utf-8", "\n"), ("utf-8-sig", "\r\n")])
def test_a_config_reads_as_people_save_it(tmp_path, name, text, encoding, newline):
    (tmp_path / name).write_text(text, encoding, newline=newline)
    config = spelling.read_config(tmp_path / name)
    assert config | {"net_arch": list(config["net_arch"])} == CLEAN


def test_set_takes_the_same_spellings():
    pairs = [
        "steps=100_000",
        "Learning-Rate = 3e-4",
        "tanh_mean=TRUE",
        "target_kl=none",
        "activation=relu",
        "net_arch=[8, 4]",
    ]
    assert spelling.settings_from_pairs(pairs) == CLEAN


def test_environment_arguments_keep_their_case_and_text(tmp_path):
    (tmp_path / "a.yaml").write_text(
        "env_args:\n  Map: 8x8\n  rate: 1e-3\n  code: 007\n  flag: 'true'"
    )
    expected = {"Map": "8x8", "rate": 1e-3, "code": "007", "flag": "true"}
    assert spelling.read_config(tmp_path / "a.yaml")["env_args"] == expected
    assert spelling.parse_pairs(["Map=8x8", "rate=1e-3", "code=007", "flag='true'"], "") == expected


@pytest.mark.parametrize(
    ("name", "text", "cause"),
    [
        ("a.toml", "gamma = 0.9\nn_envs = = 3", "line 2"),
        ("a.toml", "gamma = 0.9\nGamma = 0.8", "gamma is given twice"),
        ("a.yaml", "gamma: 0.9\ngamma: 0.8", "gamma is given twice"),
        ("a.yaml", "gamma=0.9", "names with values"),
        ("a.yaml", "x: !!python/object/apply:os.getcwd []", "constructor"),
        ("a.ini", "", "must end in"),
    ],
)
def test_a_bad_config_names_the_cause(tmp_path, name, text, cause):
    (tmp_path / name).write_text(text)
    with pytest.raises(trimtab.InputError, match=cause):
        spelling.read_config(tmp_path / name)


@pytest.mark.parametrize(
    ("given", "cause"),
    [
        ({"gama": 0.9}, "Did you mean gamma"),
        ({"gamma": 1.5}, "gamma=1.5 .* less than or equal to 1"),
        ({"gamma": "0,99"}, "Write numbers as 0.99"),
        ({"learning_rate": float("nan")}, "learning_rate=nan"),
        ({"learning_rate": lambda x: x}, "lr_schedule"),
        ({"n_envs": 0}, "n_envs=0"),
        ({"n_envs": 2.5}, "integer"),
        ({"max_grad_norm": False}, "a number"),
        ({"buffer_size": 5}, "setting of dqn, sac, td3"),
        ({"vf_coef": 0.5}, "critic_learning_rate"),
        ({"small_sigma_start": True}, "state_sigma"),
        ({"n_steps": 10**9}, "would fit"),
        ({"net_arch": [10**5, 10**5]}, "parameters"),
        ({"steps": 0}, "steps must be"),
        ({"seed": -1}, "seed must be"),
        ({"algo": "PPO2"}, "Did you mean ppo"),
        ({"config": "missing.toml"}, "does not exist"),
    ],
)
def test_bad_input_is_refused_before_any_work(train, tmp_path, given, cause):
    with pytest.raises(trimtab.InputError, match=cause):
        train("CartPole-v1", **given)
    assert not list(tmp_path.iterdir())


def test_given_settings_win_and_the_critic_follows():
    preset = {"gamma": 0.9, "n_steps": 7, "critic_learning_rate": 0.5}
    settings = resolve.resolve("ppo", {"gamma": 0.8, "learning_rate": 0.01}, preset)
    assert (settings.gamma, settings.n_steps, settings.critic_learning_rate) == (0.8, 7, 0.01)
    split = resolve.resolve(
        "ppo",
        {"net_arch": {"pi": [3], "vf": [4]}, "learning_rate": 1, "critic_learning_rate": 2},
        {},
    )
    assert (split.net_arch, split.critic_net_arch, split.critic_learning_rate) == ((3,), (4,), 2)


def test_every_preset_is_valid_and_every_setting_has_help():
    for by_algo in resolve._presets().values():
        for algo, preset in by_algo.items():
            resolve.resolve(
                algo, {name: value for name, value in preset.items() if name != "steps"}, {}
            )
    assert all(
        field.description for kind in ALGORITHMS.values() for field in kind.model_fields.values()
    )


def test_presets_are_for_plain_ids_only(train):
    assert train("Pendulum-v1", gamma=0.5).manifest.preset.keys() >= {"n_steps"}
    assert not train("Pendulum-v1", env_args={"g": 5}).manifest.preset
    assert not train("Pendulum-v1", preset=False).manifest.preset


def test_a_runs_settings_are_a_config_that_repeats_it(train):
    run = train("Pendulum-v1", "a2c", 1500, seed=4, gamma=0.7, env_args={"g": 5.0})
    again = train("Pendulum-v1", None, None, config=run.path / "settings.json")
    assert weights(again) == weights(run)
    assert train("Pendulum-v1", None, None, config=run.path, gamma=0.6).settings["gamma"] == 0.6


def test_arguments_that_json_would_change_survive_in_a_config(train):
    given = []

    def make(walls):
        given.append(walls)
        return Walk()

    run = train(make, "q-learning", env_args={"walls": {(1, 2): (3,)}})
    train(make, None, None, config=run.path)
    assert given[-1] == {(1, 2): (3,)}


def test_a_time_limit_keeps_the_preset_and_none_lifts_it(train):
    assert train("Pendulum-v1", max_episode_steps=100).manifest.preset
    endless = train(
        "MountainCar-v0",
        max_episode_steps=None,
        compiled=False,
        probe_steps=0,
        eval_episodes=0,
        n_steps=256,
    )
    assert np.nanmin([*endless.metrics.get("episode_length", []), np.inf]) > 200
