"""Training takes the same course whichever back end compiles it."""

import numpy as np
import pytest

import trimtab
from trimtab import compiling
from trimtab.algorithms import learner
from trimtab.native import machine
from trimtab.native.program import Program
from trimtab.runs import files, folder
from trimtab.training import compiled, recording, stepped

pytestmark = pytest.mark.skipif(not machine.processor(), reason="compiles for x86-64 Linux only")
REPLAY = {"learning_starts": 100, "train_freq": 4, "gradient_steps": 1, "batch_size": 32}
CASES = [
    ("Taxi-v4", "q-learning", {"compiled": True}),
    ("CartPole-v1", "dqn", REPLAY | {"n_steps": 3, "net_arch": [32], "compiled": False}),
    ("CartPole-v1", "reinforce", {"n_envs": 2, "n_steps": 64, "history": 2, "compiled": False}),
    ("trimtab/Maze-v0", "a2c", {"n_envs": 4, "n_steps": 8, "compiled": True}),
    ("Pendulum-v1", "ppo", {"n_envs": 2, "n_steps": 256, "n_epochs": 2, "compiled": True}),
    ("Pendulum-v1", "ppo", {"n_envs": 1, "n_steps": 512, "target_kl": 0.01, "compiled": False}),
    ("Pendulum-v1", "a2c", {"n_steps": 8, "randomize": {"g": (5, 15), "added_delay": (0, 2)}}),
    ("Pendulum-v1", "sac", REPLAY | {"net_arch": [20, 20], "compiled": True}),
    ("Pendulum-v1", "td3", REPLAY | {"net_arch": [20, 20], "compiled": False}),
]


@pytest.fixture
def forget():
    """Programs are kept by their learners, which do not say who compiled them."""

    def clear():
        for module in (learner, compiled, stepped, recording):
            for cached in vars(module).values():
                getattr(cached, "cache_clear", int)()

    clear()
    yield clear
    clear()


@pytest.mark.parametrize("env, algo, settings", CASES, ids=[case[1] for case in CASES])
def test_the_weights_are_those_that_xla_reaches(env, algo, settings, train, forget, monkeypatch):
    def weights():
        run = train(env, algo, 512, eval_episodes=1, eval_every=None, **settings)
        return trimtab.load(run.path, "last").weights.params

    def spy(program, *args, bound=Program.bound):
        built.append(program.built(*args))
        return bound(program, *args)

    built = []
    monkeypatch.setattr(Program, "bound", spy)
    ours = weights()
    assert built and all(built)  # nothing was left to XLA
    forget()
    monkeypatch.setattr(compiling, "has_native", lambda: False)
    np.testing.assert_allclose(ours, weights(), 2e-3, 2e-4)


def test_a_long_run_has_longer_rounds_and_still_resumes_exactly(train):
    options = {"n_envs": 4, "n_steps": 128, "batch_size": 512, "n_epochs": 1, "net_arch": [8]}
    options |= {"eval_episodes": 1}
    whole = train("CartPole-v1", "ppo", 400_000, **options)
    part = train("CartPole-v1", "ppo", 400_000, callback=lambda r: r["step"] < 99_000, **options)
    again = trimtab.resume(part.path, quiet=True)
    assert whole.steps == again.steps == 400_384 and whole.updates == 782
    np.testing.assert_array_equal(whole.metrics["value_loss"], again.metrics["value_loss"])
    about = files.read_arrays(folder.checkpoints(whole.path)[0])[1]
    assert about["progress"]["rounds"] < 782 / 2
