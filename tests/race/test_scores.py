import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from seedrace.config.rules import Asha, Rules, Seeds
from seedrace.race.runs import Curve
from seedrace.race.scores import cutoff
from seedrace.race.trend import trend


@pytest.mark.parametrize(
    ("values", "score"), [([], None), ([4], 4), ([1, 2, 3], 3), ([1, 2, 3, 5], 4), (list(range(1, 11)), 9)]
)
def test_a_score_is_the_mean_of_the_last_three_tenths(values, score):
    assert curve(enumerate(values, 1)).score() == pytest.approx(score)


def test_a_metric_that_thins_out_is_not_scored_on_its_early_values():
    points = [*((iteration, 100) for iteration in range(1, 20)), (50, 10)]
    assert (curve(points).score(), curve(points).score(until=25)) == (10, 100)
    assert curve(points, by_count=True).score() == pytest.approx((5 * 100 + 10) / 6)


def curve(points, **how):
    made = Curve(**how)
    for point in points:
        made.add(*point)
    return made


def test_nothing_is_cut_until_enough_are_recorded():
    assert cutoff([1, 2, 3], out=5, reduction_factor=4, protect=4) is None


def test_the_bar_is_the_lower_of_the_quantile_and_the_protected_place():
    assert cutoff([1, 2, 3, 4, 5], 0, 4, protect=4) == 2
    assert cutoff(list(range(1, 22)), 0, 4, protect=4) == 16


def test_configs_that_are_out_lower_the_quantile():
    assert cutoff([10, 20, 30], out=0, reduction_factor=2, protect=1) == 20
    assert cutoff([10, 20, 30], out=1, reduction_factor=2, protect=1) == 15


@given(st.lists(st.integers(-50, 50), min_size=1), st.integers(0, 20), st.floats(1.1, 10))
def test_the_quantile_is_numpys(scores, out, factor):
    expected = np.quantile(scores + [min(scores)] * out, 1 - 1 / factor)
    assert cutoff(sorted(scores), out, factor, protect=1) == pytest.approx(expected, abs=1e-9)


def test_rounds_rungs_and_further_seeds():
    assert Rules.of(64, 10, Seeds(start=1), None).rounds == [(8, 2), (4, 3), (2, 5)]
    assert Rules.of(8, 10, Seeds(), None).rounds == [(3, 3), (2, 5)]
    assert Rules.of(1, 10, Seeds(), Asha()).start_seeds == 5
    assert Rules.of(8, 100, Seeds(), Asha(rungs=[0.07, 0.505, 0.999])).rungs == (7, 51)
    listed = Rules.of(8, 10, [4, 9, 7], None)
    assert (listed.rounds, [listed.seed(index) for index in range(5)]) == ([], [4, 9, 7, 10, 11])


@pytest.mark.parametrize("seeds", [1, 2, 5])
@pytest.mark.parametrize(("slope", "expected"), [(0.2, "improving"), (0, "flat"), (-0.2, "worsening")])
def test_the_trend_allows_for_noise(seeds, slope, expected):
    curves = np.random.default_rng(0).normal(size=(seeds, 40)) + slope * np.arange(40)
    assert trend(curves.tolist()) == expected
