import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import seedrace
from seedrace.config.rules import Rules, Seeds


def ladder(qualities, seeds=5, reports=10):
    """Flat curves, for configs that start in the order of `qualities`. Also returns that order."""
    order = Rules.of(len(qualities), reports, Seeds(), None).order
    returns = np.zeros((len(qualities), seeds, reports))
    returns[list(order)] = np.reshape(qualities, (-1, 1, 1)) + 0.01 * np.arange(seeds)[:, None]
    return returns, order


def noise(seed, configs):
    generator = np.random.default_rng(seed)
    return generator.normal(size=(configs, 1, 1)) + generator.normal(size=(configs, 5, 10))


def test_a_race_by_hand():
    returns, order = ladder([5, 6, 7, 8, 1, 9])
    result = seedrace.replay(returns, workers=1)
    assert (result.leader, result.verdict, result.cut) == (order[5], "winner", [order[4]])
    assert [result.seeds[config] for config in order] == [2, 2, 3, 5, 2, 5]
    assert result.reports == (2 + 2 + 3 + 5 + 5) * 10 + 2 * 5


def test_a_config_is_judged_on_the_mean_of_its_seeds():
    returns, order = ladder([5, 6, 7, 8, 0, 0])
    returns[order[4], 0] = 9.8  # The best single run, in a config whose mean of 4.9 is below the bar of 5.
    returns[order[5], 0] = 10.2
    assert seedrace.replay(returns, workers=1).cut == [order[4]]


def test_a_tie_at_the_bar_goes_on():
    assert seedrace.replay(np.ones((12, 5, 10))).cut == []


def test_a_tie_at_the_end_goes_to_the_faster_learner():
    returns = np.ones((3, 5, 10))
    returns[[0, 2], :, :3] = 0
    result = seedrace.replay(returns)
    assert (result.leader, result.verdict) == (1, "undecided")


def test_a_finalist_that_diverges_gives_its_place_to_the_next():
    returns, order = ladder([5, 6, 7, 8, 9])
    returns[order[4], 4, 6] = np.nan
    result = seedrace.replay(returns, workers=1)
    assert result.leader == order[3]
    assert [result.seeds[config] for config in order] == [2, 3, 5, 5, 5]


def test_the_other_runs_of_a_config_that_is_out_go_on_only_without_asha():
    returns, order = ladder([1, 2], seeds=3)
    returns[order[0], 0, 0] = np.nan
    assert seedrace.replay(returns, workers=1, seeds=3).reports == 1 + 30
    assert seedrace.replay(returns, workers=1, seeds=3, asha=False).reports == 21 + 30


def test_if_all_are_out_the_fewest_failures_lead():
    returns = np.ones((2, 3, 4))
    returns[0, :2], returns[1, 0] = np.nan, np.nan
    assert seedrace.replay(returns, seeds=3, asha=False).leader == 1
    assert seedrace.replay(np.full((2, 5, 4), np.nan)).leader is None


@given(st.integers(0, 10**6), st.integers(1, 30), st.integers(1, 40), st.sampled_from([1, 2, 3]))
def test_every_race_ends_with_a_sound_leader(seed, configs, workers, start):
    returns = noise(seed, configs)
    broken = np.random.default_rng(seed).random(configs) < 0.2
    returns[broken, 0, 2] = np.nan
    result = seedrace.replay(returns, workers, {"start": start}, {"rungs": [0.3, 0.6], "protect": 2})
    assert result.reports <= min(returns.size, result.duration * workers)
    if not broken.all():
        assert not broken[result.leader] and result.leader not in result.cut
        assert result.seeds[result.leader] == 5


@given(st.integers(0, 10**6), st.integers(2, 30), st.integers(1, 40))
def test_workers_and_running_ahead_change_the_time_and_not_the_decisions(seed, configs, workers):
    returns = noise(seed, configs)
    alone, many = seedrace.replay(returns, 1), seedrace.replay(returns, workers)
    ahead = seedrace.replay(returns, workers, {"ahead": True})
    assert (alone.leader, alone.cut, alone.seeds, alone.reports) == (
        many.leader,
        many.cut,
        many.seeds,
        many.reports,
    )
    assert (ahead.leader, ahead.cut, ahead.seeds, ahead.verdict) == (
        many.leader,
        many.cut,
        many.seeds,
        many.verdict,
    )
    assert ahead.duration <= many.duration


@pytest.mark.parametrize(
    ("arguments", "words"),
    [
        ({"returns": np.ones((3, 3))}, "shape"),
        ({"returns": np.ones((3, 3, 3))}, "has 3 seeds"),
        ({"returns": np.ones((3, 5, 3)), "asha": {"rungs": [2]}}, "fractions"),
    ],
)
def test_bad_arguments(arguments, words):
    with pytest.raises(seedrace.InputError, match=words):
        seedrace.replay(**arguments)
