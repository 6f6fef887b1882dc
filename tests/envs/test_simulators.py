import numpy as np
import pytest
from support import small, stop_at, weights

import trimtab

pytestmark = pytest.mark.extras


@pytest.mark.parametrize(
    ("env", "algo"), [("Hopper-v5", "ppo"), ("HalfCheetah-v5", "sac"), ("LunarLander-v3", "dqn")]
)
def test_real_simulators_resume_exactly(train, env, algo):
    settings = small(algo) | {
        "steps": 6200,
        "eval_episodes": 1,
        "probe_steps": 200,
        "preset": False,
    }
    whole, part = train(env, algo, **settings), train(env, algo, callback=stop_at(2100), **settings)
    assert trimtab.resume(part, quiet=True, workers=1).exact
    assert weights(part) == weights(whole)


def test_atari_is_preprocessed_and_scored_by_whole_games(train):
    run = train(
        "ALE/Pong-v5",
        "dqn",
        400,
        eval_episodes=1,
        eval_every=None,
        learning_starts=300,
        buffer_size=2000,
    )
    interface = run.policy.actor.interface
    assert (run.policy.observation_space.shape, interface.planes) == ((4, 84, 84), 4)
    assert -21 <= run.evaluation.mean <= -15
    assert run.evaluation.cut_short == 0
    env = trimtab.make_env("ALE/Pong-v5")
    assert env.action_space.contains(run.policy.act(env.reset(seed=0)[0]))


def test_ales_own_vector_environment_trains(train):
    from ale_py.vector_env import AtariVectorEnv

    run = train(AtariVectorEnv("breakout", 2), steps=512, n_steps=256, n_epochs=1, eval_episodes=0)
    assert run.policy.actor.interface.planes == 4
    assert np.nanmin(run.metrics["episode_length"]) > 50
