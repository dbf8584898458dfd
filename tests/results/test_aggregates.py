"""The aggregates against values worked out by hand. benchmarks/aggregates.py sets them against rliable's."""

import numpy as np
import pytest

from seedrace.results.aggregates import aggregates, improvement, profile

SCORES = [[0.0, 0.2, 0.4, 1.0], [0.1, 0.5, 0.9, 2.5], [0.3, 0.3, 0.6, 0.8]]
"""The tasks' means are 0.4, 1 and 0.5."""


def test_each_aggregate_has_its_published_definition():
    found = aggregates(SCORES, "max")
    assert found.iqm.value == pytest.approx((0.3 + 0.3 + 0.4 + 0.5 + 0.6 + 0.8) / 6)
    assert found.median.value == pytest.approx(0.5)
    assert found.mean.value == pytest.approx(1.9 / 3)
    assert found.optimality_gap.value == pytest.approx(1 - (1.6 + 2.5 + 2.0) / 12)


def test_the_gap_is_from_zero_if_lower_is_better():
    assert aggregates([[-1.0, 0.5], [0.1, 0.2]], "min").optimality_gap.value == pytest.approx(0.2)


def test_runs_are_resampled_within_their_tasks():
    assert aggregates([[0.0, 0.0], [1.0, 1.0]], "max").mean.interval == (0.5, 0.5)
    # The first task's mean is 0, 0.5 or 1, and each end has a chance of a quarter.
    assert aggregates([[0.0, 1.0], [1.0, 1.0]], "max").mean.interval == (0.5, 1.0)


def test_the_interval_of_the_mean_is_as_wide_as_theory_says():
    scores = np.random.default_rng(1).normal(size=(4, 100))
    low, high = aggregates(scores, "max").mean.interval
    assert high - low == pytest.approx(2 * 1.96 * np.sqrt(scores.var(axis=1).sum() / 100) / 4, rel=0.06)


def test_the_order_of_the_runs_changes_nothing():
    assert aggregates([task[::-1] for task in SCORES], "max") == aggregates(SCORES, "max")


def test_one_run_on_a_task_gives_no_interval_and_as_much_weight():
    found = aggregates([[1.0], [0.0, 0.2, 0.4]], "max").mean
    assert (found.value, found.interval) == (pytest.approx(0.6), None)


def test_the_profile_counts_runs_strictly_beyond_a_threshold():
    thresholds = np.array([-1, 0.3, 1.0])
    assert profile(SCORES, thresholds, "max").value == pytest.approx([1, 7 / 12, 1 / 12])
    assert profile(SCORES, thresholds, "min").value == pytest.approx([0, 3 / 12, 10 / 12])


def test_improvement_is_the_share_of_pairs_won_with_ties_halved():
    first, second = [[1, 3], [5, 5]], [[1, 2, 4], [0, 1]]
    assert improvement(first, second, "max").value == pytest.approx((2.5 / 6 + 1) / 2)
    assert improvement(first, second, "min").value == pytest.approx((3.5 / 6 + 0) / 2)
