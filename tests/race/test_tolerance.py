import math
import random

import numpy as np
import pytest
from scipy import stats

import seedrace
from seedrace.race.looks import looks, risks
from seedrace.race.verdict import compare
from seedrace.sweeps.extension import extension
from tests.support.raced import drive, race

GRID = {"x": {"grid": [0, 1, 2, 3, 4]}}


def noisy(step):
    """Flat curves, `step` apart, with a deviation of 1 between seeds."""
    return lambda params, seed, _: step * params["x"] + random.Random(f"{params}{seed}").gauss(0, 1)


def test_the_looks_share_five_percent():
    assert (looks(18), looks(13), looks(3)) == ([10, 13, 18], [10, 13], [3])
    assert (looks(18, finalists=2), looks(30, finalists=2)) == ([15, 18], [15, 20, 30])
    assert (risks(18).significance, risks(18).bound) == pytest.approx((0.005, 0.0125))


def test_the_bound_is_welchs():
    leader, rival = [5.0, 7.0, 6.5, 8.0], [4.0, 7.5, 5.0]
    expected = stats.ttest_ind(rival, leader, equal_var=False, alternative="less").confidence_interval(0.9875)
    assert compare(leader, rival, risks(18)).behind == pytest.approx(expected.high)


def test_equal_configs_are_good_enough_and_the_figure_is_from_fresh_seeds():
    result, _ = race(noisy(0), search=GRID, tolerance=2)
    leader = result.config(result.leader)
    fresh = [run.score for run in leader.runs if run.fresh]
    assert result.verdict == "good enough" and result.evidence.most_behind <= 2
    assert result.explanation[0].endswith("no finalist is better by more than 2.")
    assert len(fresh) == leader.seeds == len(leader.runs) - 2 and leader.score == pytest.approx(
        np.mean(fresh)
    )


def test_a_clear_winner_takes_one_look():
    result, _ = race(noisy(100), search=GRID, tolerance=1)
    assert result.verdict == "winner" and [len(config.runs) for config in result.configs] == [
        12,
        12,
        12,
        2,
        2,
    ]


def test_the_luck_that_chose_a_finalist_does_not_count():
    returns = np.zeros((3, 20, 10)) + 0.01 * np.arange(20)[:, None]
    returns[0, :2], returns[1] = 1.5, returns[1] + 1
    result = seedrace.replay(returns, tolerance=0.1)
    assert (result.leader, result.verdict, result.finalists) == (1, "winner", [1, 0, 2])


def test_a_rival_that_is_ruled_out_gets_no_more_seeds_and_the_rest_go_on_while_there_is_hope():
    returns = np.tile([0.0, 1.0], (3, 15))[:, :, None] + np.array([0, 0, -50])[:, None, None]
    # A deviation of 0.52 gives bounds of 0.58, 0.49 and 0.40 at 10, 13 and 18 fresh seeds.
    result = seedrace.replay(returns, tolerance=0.45)
    assert (result.verdict, result.seeds) == ("good enough", [20, 20, 12])
    hopeless = seedrace.replay(returns, tolerance=0.01)
    assert (hopeless.verdict, hopeless.seeds) == ("undecided", [12, 12, 12])
    assert seedrace.replay(returns, seeds={"max": 9}, tolerance=0.01).seeds == [9, 9, 9]
    assert seedrace.replay(returns[:, :10], tolerance=0.01).seeds == [10, 10, 10]


def test_a_percentage_is_of_the_span_from_the_tenth_percentile_to_the_best():
    result, _ = race(
        lambda params, seed, _: 10 * params["x"] + seed, search=GRID, tolerance="50%", asha=False
    )
    assert result.evidence.tolerance == pytest.approx((40 - 4) / 2)


def test_a_finalist_that_goes_out_is_replaced():
    def curve(params, seed, share):
        return math.nan if (params["x"], seed) == (4, 3) else noisy(100)(params, seed, share)

    result, _ = race(curve, search=GRID, tolerance=1)
    assert [config.params["x"] for config in result.configs if config.finalist] == [3, 2, 1]
    assert result.verdict == "winner" and "c04 (x=4) was ahead of the leader" in result.explanation[-1]


def test_the_suggested_tolerance_settles_an_undecided_sweep():
    undecided, record = race(noisy(0), search=GRID)
    suggested = undecided.evidence.suggested_tolerance
    assert undecided.verdict == "undecided" and "about 30 more runs" in undecided.explanation[-1]
    result = drive(record, noisy(0), opening=extension(record, None, suggested))
    assert (result.verdict, result.evidence.tolerance) == ("good enough", suggested)


def test_a_wider_tolerance_needs_no_more_training():
    undecided, record = race(noisy(0), search=GRID, tolerance=0.001, seeds={"max": 7})
    assert (undecided.verdict, undecided.evidence.suggested_runs) == ("undecided", 0)
    result = drive(record, opening=extension(record, None, undecided.evidence.suggested_tolerance))
    assert result.verdict == "good enough" and result.compute == undecided.compute


@pytest.mark.parametrize(("runs", "finalists"), [(8, 2), (17, 2), (30, 3)])
def test_any_budget_that_is_accepted_pays_for_a_look(runs, finalists):
    result, _ = race(noisy(100), search={"x": {"uniform": [0, 9]}}, samples=7, budget=runs, tolerance=50)
    assert result.verdict != "undecided" and result.evidence.tolerance == 50
    assert len(result.evidence.rivals) + 1 >= finalists and result.compute.iterations <= 10 * runs


def test_extend_goes_beyond_a_budget_and_goes_on_after_a_stop():
    first, record = race(noisy(0), search=GRID, budget=8)
    drive(record, noisy(0), opening=extension(record, None, "1.5"), until=7, state="stopped")
    assert extension(record, None, "1.5") == []
    result = drive(record, noisy(0))
    assert first.compute.iterations <= 80 < result.compute.iterations and result.verdict != "undecided"


@pytest.mark.parametrize(
    ("seeds", "tolerance", "words"),
    [(None, None, "Say how far"), (None, "a bit", "not a tolerance"), (6, 1, "Give --seeds 8 or more")],
)
def test_an_extension_that_cannot_work_is_refused(seeds, tolerance, words):
    _, record = race(noisy(0), search=GRID)
    with pytest.raises(seedrace.InputError, match=words):
        extension(record, seeds, tolerance)
