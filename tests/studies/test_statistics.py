import numpy as np
import pytest

from trimtab.studies import statistics

SHAPES = {
    "normal": lambda rng, n: rng.normal(size=n),
    "skewed": lambda rng, n: -rng.exponential(size=n),
    "solved or not": lambda rng, n: 2.0 * rng.integers(2, size=n),
}


def share_called_different(draw, n, shift, trials=200):
    rng = np.random.default_rng(0)
    found = (statistics.differences([draw(rng, n) + shift, draw(rng, n)])[0] for _ in range(trials))
    return np.mean([each.is_clear and (not shift or each.better == 0) for each in found])


@pytest.mark.parametrize("n", [5, 10])
@pytest.mark.parametrize("shape", SHAPES)
def test_identical_variants_are_rarely_called_different(shape, n):
    assert share_called_different(SHAPES[shape], n, shift=0) <= 0.07


@pytest.mark.parametrize("shape", SHAPES)
def test_two_deviations_are_found_with_ten_seeds(shape):
    assert share_called_different(SHAPES[shape], 10, shift=2) >= 0.9


def test_many_variants_do_not_multiply_false_alarms():
    rng = np.random.default_rng(0)
    alarms = [
        any(d.is_clear for d in statistics.differences(rng.normal(size=(5, 5)))) for _ in range(100)
    ]
    assert np.mean(alarms) <= 0.07


def test_constant_scores_and_few_seeds():
    def first(*samples):
        return statistics.differences(samples)[0]

    assert first([9.0] * 3, [500.0] * 3)[:3] == (1, 0, 1.0)
    assert first([9.0] * 3, [500.0] * 3).is_clear
    assert first([500.0] * 5, [500.0] * 5)[2:] == (0.5, 1.0)
    assert not first([1.0, 1.1], [500.0, 500.1]).is_clear


def test_the_interquartile_mean_ignores_the_extremes():
    assert statistics.iqm([-1000, 1, 2, 3, 4, 5, 6, 1000]) == 3.5


@pytest.mark.parametrize("n", [2, 3, 6])
def test_the_interval_covers_the_truth_about_as_often_as_it_says(n):
    rng = np.random.default_rng(0)
    intervals = [statistics.interval(rng.normal(size=n).tolist()) for _ in range(200)]
    assert 0.9 <= np.mean([low <= 0 <= high for low, high in intervals]) <= 0.99
