import jax.numpy as jnp
import numpy as np
import pytest

from trimtab.algorithms import formulas
from trimtab.algorithms.optimiser import Trainee
from trimtab.algorithms.ppo import clipped_objective
from trimtab.settings.schema import DQNSettings

STEPS, GAMMA = 14, 0.9
REWARD, VALUE, NEXT = np.random.default_rng(0).normal(size=(3, STEPS)).astype(np.float32)
TERMINATED = np.isin(range(STEPS), [3, 9])
ENDED = TERMINATED | np.isin(range(STEPS), [6, 7])


def episode_from(start):
    """The steps from `start` to the end of its episode, or of the segment."""
    return range(start, next((t for t in range(start, STEPS) if ENDED[t]), STEPS - 1) + 1)


@pytest.mark.parametrize("lam", [0.0, 0.7, 1.0])
def test_gae_is_the_weighted_sum_of_td_errors(lam):
    error = REWARD + GAMMA * NEXT * ~TERMINATED - VALUE
    expected = [
        sum((GAMMA * lam) ** (t - s) * error[t] for t in episode_from(s)) for s in range(STEPS)
    ]
    got = formulas.gae(REWARD, VALUE, NEXT, TERMINATED, ENDED, gamma=GAMMA, lam=lam)
    np.testing.assert_allclose(got, expected, atol=1e-5)


def test_returns_split_into_what_was_obtained_and_what_a_cut_hid():
    obtained, beyond = formulas.returns_until_cut(REWARD, TERMINATED, ENDED, GAMMA, NEXT)
    for start in range(STEPS):
        span = episode_from(start)
        hidden = 0 if TERMINATED[span[-1]] else GAMMA ** len(span) * NEXT[span[-1]]
        assert obtained[start] == pytest.approx(
            sum(GAMMA**k * REWARD[t] for k, t in enumerate(span)), abs=1e-5
        )
        assert beyond[start] == pytest.approx(hidden, abs=1e-5)


@pytest.mark.parametrize("n", [1, 3])
def test_an_n_step_return_stops_with_its_episode(n):
    chain = np.arange(STEPS - n) + np.arange(n)[:, None]
    total, discount, last = formulas.n_step_return(
        REWARD[chain], TERMINATED[chain], ~ENDED[chain], GAMMA
    )
    for start in range(STEPS - n):
        span = episode_from(start)[:n]
        assert total[start] == pytest.approx(
            sum(GAMMA**k * REWARD[t] for k, t in enumerate(span)), abs=1e-5
        )
        assert discount[start] == pytest.approx(0 if TERMINATED[span[-1]] else GAMMA ** len(span))
        assert last[start] == len(span) - 1


def test_the_clipped_objective_is_the_papers():
    ratio, advantage = np.meshgrid(np.linspace(0.1, 2, 40), [-2.0, 0.0, 3.0])
    expected = np.minimum(ratio * advantage, ratio.clip(0.8, 1.2) * advantage)
    np.testing.assert_allclose(clipped_objective(ratio, advantage, 0.2), expected, atol=1e-6)


def test_epsilon_falls_in_a_line_and_then_stays():
    settings = DQNSettings(exploration_final_eps=0.1, exploration_fraction=0.5)
    got = formulas.epsilon(settings, np.array([0, 0.25, 0.5, 1]))
    np.testing.assert_allclose(got, [1, 0.55, 0.1, 0.1])


def test_the_gradient_is_clipped_before_adam_sees_it():
    trainee, norm = Trainee.of(np.zeros(2, np.float32)).descend([jnp.float32([3, -4])], 0.1, 0.5)
    assert norm == 5
    np.testing.assert_allclose(trainee.adam.mu, [0.03, -0.04], rtol=1e-5)
    np.testing.assert_allclose(trainee.params, [-0.1, 0.1], rtol=1e-3)


@pytest.mark.parametrize("width", [3, 400])
def test_a_first_step_of_adam_moves_each_weight_against_its_gradient(width):
    rng = np.random.default_rng(0)
    gradient = [rng.choice([-2, 1], shape).astype(np.float32) for shape in ((width, width), 7)]
    flat = np.concatenate([part.ravel() for part in gradient])
    moved, norm = Trainee.of(np.zeros_like(flat)).descend(gradient, 0.1, None)
    np.testing.assert_allclose(moved.params, -0.1 * np.sign(flat), 1e-4)
    assert norm == pytest.approx(np.linalg.norm(flat), 1e-4)
