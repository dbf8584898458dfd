"""Seeds that repeat one another, sit at a bound, or never learn."""

import random

import numpy as np
import pytest

import seedrace
from tests.support.raced import race

GRID = {"x": {"grid": [1, 2]}}


def said(result, words):
    return any(words in line for line in result.explanation)


@pytest.mark.parametrize("keys", [{}, {"tolerance": 0.01}])
@pytest.mark.parametrize("curve", [lambda x, share: 50 + x / 10, lambda x, share: x * share])
def test_one_run_repeated_is_no_winner(curve, keys):
    result, _ = race(lambda params, seed, share: curve(params["x"], share), search=GRID, **keys)
    assert (result.leader, result.verdict) == ("c01", "undecided") and said(result, "count as one run")
    assert not result.effects[0].matters and len(result.configs[0].runs) <= 5


@pytest.mark.parametrize(("mode", "best"), [("max", 1), ("min", 0), ("max", 500)])
def test_seeds_at_a_bound_each_count(mode, best):
    def curve(params, seed, share):
        return best if params["x"] == 2 else 0.5 + seed / 100

    result, _ = race(curve, search=GRID, mode=mode)
    assert (result.leader, result.verdict) == ("c01", "winner") and said(result, "at a bound")


def test_a_settled_verdict_says_how_rare_a_failure_it_could_have_missed():
    result, _ = race(lambda params, seed, _: params["x"] + seed / 100, search=GRID, tolerance=0.1)
    assert result.evidence.missable_failure == pytest.approx(0.1810, abs=1e-4)  # 0.8190 ** 15 is 5%.
    assert said(result, "fewer than 18% of seeds")


def test_a_failure_that_one_finalist_has_shown_may_strike_the_others():
    returns = np.ones((3, 12, 2)) + np.random.default_rng(0).normal(0, 0.01, (3, 12, 1))
    assert seedrace.replay(returns, tolerance=0.1).verdict == "good enough"
    returns[2, 0] = 0  # One of the seeds that chose it, and no fresh one.
    assert seedrace.replay(returns, tolerance=0.1).verdict == "undecided"


def test_seeds_that_failed_to_learn_are_counted():
    def curve(params, seed, share):
        learns = params["x"] == 1 or seed not in (1, 3)
        return random.Random(f"{params}{seed}").gauss(0, 1) + 100 * params["x"] * share * learns

    result, _ = race(curve, search=GRID)
    assert [result.config(name).unlearnt_seeds for name in ("c00", "c01")] == [0, 2]
    assert said(result, "2 of c01's 5 seeds failed to learn")


@pytest.mark.parametrize("keys", [{}, {"tolerance": 0.1}, {"baseline": {}}])
@pytest.mark.parametrize("level", [0, -200])
def test_when_nothing_learns_the_verdict_says_so_and_blames_no_trainer(level, keys):
    result, _ = race(lambda *_: level, search=GRID, metric="success", **keys)
    assert result.verdict == "undecided" and not (result.effects or result.warnings or result.notes)
    assert result.explanation[0] == f"No run has learnt anything: every one ended with success at {level}."


def test_a_task_on_which_the_first_seeds_tie_still_counts():
    def curve(params, seed, share):
        if params["env"] == "easy":
            return float(params["x"] == 1 or seed < 2)
        return 100 + params["x"] + seed / 100

    result, _ = race(curve, search=GRID, across={"env": ["hard", "easy"]})
    assert result.verdict == "undecided"
    assert result.config("c01").seed_scores == pytest.approx([1, 1, 0.5, 0.5, 0.5], abs=0.02)
