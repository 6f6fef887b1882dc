import numpy as np
import pytest
from scipy import stats

from trimtab.runs.manifest import Interval


@pytest.mark.parametrize("n", [2, 3, 10, 50, 100_000])
def test_an_interval_is_students(n):
    values = np.random.default_rng(n).normal(size=n)
    found = Interval.of(values)
    margin = stats.t.ppf(0.975, n - 1) * stats.sem(values)
    assert [found.mean - found.low, found.high - found.mean] == pytest.approx([margin] * 2, 1e-7)
