import pytest

from whyrl.stats.estimates import auc, mean_interval


def test_the_interval_uses_students_t():
    estimate = mean_interval([1, 2, 3])
    assert (estimate.low, estimate.high) == pytest.approx((2 - 2.484, 2 + 2.484), abs=1e-3)


def test_auc_counts_ties_as_half():
    assert auc([3, 1], [1, 0]) == 3.5 / 4
