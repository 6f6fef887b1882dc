import numpy as np
import pytest
from scipy import stats

from trimtab.runs.manifest import Evaluation, Interval


@pytest.mark.parametrize("n", [2, 3, 10, 50, 100_000])
def test_an_interval_is_students(n):
    values = np.random.default_rng(n).normal(size=n)
    found = Interval.of(values)
    margin = stats.t.ppf(0.975, n - 1) * stats.sem(values)
    assert [found.mean - found.low, found.high - found.mean] == pytest.approx([margin] * 2, 1e-7)


def test_entries_of_info_are_averaged_over_the_many_episodes_that_have_them():
    infos = [{"cost": 1.0, "arrival": 4.0}, {"cost": 2.0}] * 100_000
    assert Evaluation.of([0.0], [1], infos).info == {"cost": 1.5, "arrival": 4.0}
