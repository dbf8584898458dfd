"""Earlier scores steer which configs a budget tries, and a source that misleads is found out."""

import math

import numpy as np
import pytest

import seedrace
from seedrace.config.learning import Prior
from seedrace.race.samplers.priors import Earlier, prior_from
from seedrace.race.samplers.sources import Sources

POINTS = np.random.default_rng(0).random((64, 2))
PARAMS = [{"lr": 10 ** (-6 + 4 * x), "idle": idle} for x, idle in POINTS.tolist()]
QUALITY = -abs(POINTS[:, 0] - 0.7)
NOISE = np.random.default_rng(1).normal(0, 0.02, (64, 5, 4))
RETURNS = QUALITY[:, None, None] + NOISE


def replay(returns=RETURNS, budget=5, **keys):
    return seedrace.replay(returns, 4, params=PARAMS, budget=budget, **keys)


def tried(result):
    return np.flatnonzero(result.seeds)


@pytest.fixture(scope="module")
def good():
    return replay(1000 * RETURNS[:, ::-1] + 7, budget=20)


@pytest.fixture(scope="module")
def bad():
    return replay(-RETURNS, budget=20)


def test_a_source_on_another_scale_steers_a_small_budget(good):
    result = replay(learn_from=[good])
    assert np.median(QUALITY[tried(result)]) > -0.08 > np.median(QUALITY[tried(replay())])
    (source,) = result.learnt_from
    assert (source.matched, source.unmatched) == (["lr", "idle"], {})
    assert source.configs == len(tried(good))


def test_a_misleading_source_falls_to_nothing_and_the_best_is_still_found(good, bad):
    misled = replay(budget=15, learn_from=[bad])
    assert misled.learnt_from[0].belief < 0.01
    assert QUALITY[misled.leader] > -0.08
    beliefs = [source.belief for source in replay(budget=15, learn_from=[bad, good]).learnt_from]
    assert beliefs[0] < 0.01 and beliefs[1] > 0.9


@pytest.mark.parametrize(("budget", "tests"), [(5, 0), (9, 1), (15, 2)])
def test_a_budget_tests_its_sources_as_often_as_it_can_afford(good, budget, tests):
    last_choices = np.argsort(prior_from(good.tried, PARAMS).guess)[:2]
    assert np.isin(last_choices, tried(replay(budget=budget, learn_from=good))).sum() == tests


def test_a_source_is_no_evidence(good):
    """Every config is the same here, whatever the source found."""
    assert replay(NOISE, budget=15, learn_from=[good] * 10).verdict == "undecided"


def test_a_source_whose_scores_tie_changes_nothing():
    result = replay(budget=8, learn_from=[replay(np.zeros_like(RETURNS))])
    assert result.seeds == replay(budget=8).seeds
    assert result.learnt_from[0].belief == 0


def test_the_baseline_is_still_tried(good):
    middling = int(np.argsort(QUALITY)[20])
    assert middling in tried(replay(budget=12, learn_from=good, baseline=middling))


def test_belief_by_hand():
    sources = Sources([Prior(source="", configs=2, matched=[], unmatched={}, guess=[-3, 3])], 2)
    # Guesses and ranks both standardise to (-1, 1), so the errors are 0.5, 1 and 1.5 at each config.
    agreeing = np.array([0.5 * math.exp(-0.25), 0.4 * math.exp(-1), 0.1 * math.exp(-2.25)])
    assert sources.chances({0: 1, 1: 9})[:, 0] == pytest.approx(agreeing / agreeing.sum())
    tied = np.array([0.5 * math.exp(-0.25), 0.4, 0.1 * math.exp(-0.25)])
    assert sources.chances({0: 4, 1: 4})[:, 0] == pytest.approx(tied / tied.sum())
    assert sources.chances({})[0] == 0.5


def test_params_match_by_value_and_not_by_their_place_in_a_range():
    """The best rate is at the low end of the source's range, and in the middle of the candidates'."""
    scored = [({"learning_rate": 10**power}, -abs(power + 3.5)) for power in np.linspace(-4, 0, 30)]
    candidates = [{"learning-rate": 10**power} for power in np.linspace(-6, -1, 51)]
    prior = prior_from(Earlier("", scored), candidates)
    assert -4.2 < math.log10(candidates[np.argmax(prior.guess)]["learning-rate"]) < -3


def test_it_says_what_did_not_match_and_failures_count_as_the_worst():
    scored = [
        (
            {"lr": x or None, "clip": 5 + x % 3, "net": "ab"[x % 2], "gamma": 1, "extra": x % 4},
            -math.inf if x > 10 else 0,
        )
        for x in range(20)
    ]
    candidates = [{"lr": x, "clip": x / 20, "net": "cd"[x % 2], "gamma": x, "new": x} for x in range(20)]
    prior = prior_from(Earlier("", scored), candidates)
    assert prior.matched == ["lr"]
    assert prior.unmatched == {
        "clip": "another range",
        "net": "other options",
        "gamma": "not varied there",
        "new": "not varied there",
    }
    assert max(prior.guess[12:]) < min(prior.guess[:9])


@pytest.mark.parametrize(
    ("keys", "message"),
    [
        ({"budget": None, "learn_from": ["a"]}, "both params and budget"),
        ({"learn_from": [3]}, "Item 0 is int"),
    ],
)
def test_bad_sources_are_refused(keys, message):
    with pytest.raises(seedrace.InputError, match=message):
        replay(**keys)
