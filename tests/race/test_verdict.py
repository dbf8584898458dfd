import pytest
from hypothesis import assume, given
from hypothesis import strategies as st
from scipy import stats

from seedrace.race.verdict import compare, detectable_gap, interval, judge

scores = st.lists(st.integers(-100, 100), min_size=2, max_size=8)


def test_welch_by_hand():
    # Variances 1 and 1, so t = 4 / sqrt(2/3) = 4.899 with 4 degrees of freedom, and t(0.975, 4) = 2.776.
    result = compare([5, 6, 7], [1, 2, 3])
    assert (result.gap, result.beaten) == (pytest.approx(4), True)
    assert result.p == pytest.approx(0.00805, abs=1e-5)
    assert result.behind == pytest.approx(-4 + 2.776 * 0.8165, abs=1e-3)
    assert interval([5, 6, 7]) == pytest.approx((6 - 4.303 / 3**0.5, 6 + 4.303 / 3**0.5), abs=1e-3)


@given(scores, scores)
def test_welch_is_scipys(leader, rival):
    assume(len(set(leader)) > 1 and len(set(rival)) > 1)
    expected = stats.ttest_ind(rival, leader, equal_var=False)
    assert compare(leader, rival).p == pytest.approx(expected.pvalue)
    assert compare(leader, rival).behind == pytest.approx(expected.confidence_interval().high, abs=1e-9)


def test_a_winner_needs_three_seeds_a_rival_and_every_rival_beaten():
    assert not judge([100, 100.1], {1: [0, 0.1]}).winner
    assert not judge([5, 6, 7], {}).winner
    assert judge([5, 6, 7], {1: [1, 2, 3], 2: [4, 5, 6]}).unbeaten == [2]
    assert judge([5, 6, 7], {1: [1, 2, 3]}).winner


def test_seeds_that_agree_exactly():
    assert judge([1, 1, 1], {1: [0, 0, 0]}).winner
    assert not judge([0.1] * 5, {1: [0.1] * 3}).winner


def test_the_detectable_gap():
    # (t(0.99, 8) + t(0.8, 8)) x 0.22 x sqrt(2/5) = (2.896 + 0.889) x 0.139
    assert detectable_gap(0.22, 5) == pytest.approx(0.5267, abs=1e-3)
