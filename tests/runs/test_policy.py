import pickle
import subprocess
import sys

import gymnasium as gym
import numpy as np
import pytest
from support.envs import Cue, Masked, Recall

import trimtab


def test_a_loop_of_ones_own_gets_the_reported_score(train):
    run = train("Pendulum-v1", history=3, eval_episodes=4)
    policy, env, total = trimtab.load(run.path), gym.make("Pendulum-v1"), 0.0
    for seed in range(4):
        policy.reset()
        observation, truncated = env.reset(seed=seed)[0], False
        while not truncated:
            observation, reward, _, truncated, _ = env.step(policy.act(observation))
            total += reward
    assert total / 4 == pytest.approx(run.evaluation.mean, rel=1e-6)
    assert trimtab.evaluate(run, 4).evaluation == run.evaluation


def test_predict_takes_batches_and_carries_history(train):
    policy = train(Recall, "q-learning", 6000, history=3).policy
    state, answers = None, []
    for observations, starts in (([0, 1], [1, 1]), ([2, 2], [0, 0]), ([2, 2], [0, 0])) * 2:
        actions, state = policy.predict(
            np.array(observations)[:: 1 - 2 * (len(answers) > 2)], state, np.array(starts, bool)
        )
        answers.append(actions.tolist())
    assert (answers[2], answers[5]) == ([0, 1], [1, 0])
    assert policy.predict(np.int64(1))[0] in (0, 1)


def test_results_are_the_callers_to_keep(train):
    policy = train("Pendulum-v1").policy
    first, batch = policy.act([1, 0, 5]), policy.predict(np.float32([[1, 0, 5]]))[0]
    policy.act([-1, 0, -5])
    policy.predict(np.float32([[-1, 0, -5]]))
    assert first == batch[0] == pickle.loads(pickle.dumps(policy)).act([1, 0, 5])


def test_sampling_varies_and_a_seed_fixes_it(train):
    policy = train("Pendulum-v1").policy

    def sampled(seed):
        policy.reset(seed)
        return [policy.act([1, 0, 0], deterministic=False).item() for _ in range(3)]

    assert sampled(1) == sampled(1) != sampled(2)


@pytest.mark.parametrize(
    ("call", "cause"),
    [
        ({"obs": [1, 2]}, r"shape \(2,\)"),
        ({"obs": np.float32([0, np.nan, 0, 0])}, r"observation\[1\] is not finite"),
        ({"obs": (np.zeros(4), {})}, "declares numbers"),
        ({"obs": np.zeros(4), "mask": [0, 0]}, "allows no action"),
    ],
)
def test_a_bad_observation_is_named(train, call, cause):
    with pytest.raises(trimtab.InputError, match=cause):
        train("CartPole-v1").policy.act(**call)


def test_any_policy_obeys_a_mask_and_a_masked_one_asks_for_it(train):
    policy = train("CartPole-v1").policy
    assert [policy.act(np.zeros(4), mask=mask) for mask in ([1, 0], [0, 1])] == [0, 1]
    with pytest.warns(UserWarning, match="pass mask="):
        train(Masked).policy.act(0)


def test_loading_and_scoring_need_no_jax(train):
    code = "import sys, trimtab; trimtab.load(sys.argv[1]).act([1, 0, 0]);"
    code += "trimtab.evaluate(sys.argv[1], 2); sys.exit('jax' in sys.modules)"
    assert subprocess.run([sys.executable, "-c", code, train("Pendulum-v1")]).returncode == 0


def test_a_discrete_observation_counts_from_its_start_and_stays_in_range(train):
    policy = train(lambda: Cue(gym.spaces.Discrete(3, start=5), gym.spaces.Box(-1, 1, (1,)))).policy
    one_by_one = [policy.act(state) for state in (5, np.int8(6), np.array(7))]
    np.testing.assert_allclose(one_by_one, policy.predict(np.array([5, 6, 7]))[0], 1e-5, 1e-7)
    with pytest.raises(trimtab.InputError, match="outside its space's 5 to 7"):
        policy.act(8)
