import math
import random

import numpy as np
import pytest
from rich.console import Console

import seedrace
from seedrace.race.gain import measure
from seedrace.report.html import render_html
from seedrace.report.terminal import ranking_table
from seedrace.sweeps.extension import extension
from tests.support.raced import drive, race

GRID = {"x": {"grid": [1, 2, 3, 4, 5, 6]}}


def noisy(params, seed, share):
    return 10 * params.get("x", 0) + random.Random(f"{params}{seed}").gauss(0, 1)


def test_the_interval_by_hand():
    # The larger deviation is 2, the error 2 * sqrt(2 / 3), and t(0.975, 4) = 2.776.
    scores = [[10, 12, 14], [1, 2, 3]]
    gain = measure(scores, scores)
    assert (gain.gain, gain.verdict) == (10, "better")
    assert gain.interval == pytest.approx((10 - 4.534, 10 + 4.534), abs=1e-3)
    assert measure(scores[::-1], scores[::-1]).verdict == "worse"
    assert measure([[10, 12], [1, 2]], [[10, 12], [1, 2]]).verdict == "not shown"


@pytest.mark.parametrize(
    "keys", [{}, {"tolerance": 3}, {"budget": 40}, {"sampler": "tpe"}, {"can_pause": False}]
)
def test_it_is_tried_first_never_dropped_and_gets_the_leaders_seeds(keys):
    result, state = race(noisy, search=GRID, baseline={"x": 0}, **keys)
    baseline, leader = result.config("c00"), result.config(result.leader)
    assert (state.starting_order[0].id, baseline.params, baseline.state) == ("c00", {"x": 0}, "finished")
    assert (baseline.seeds, len(baseline.runs)) == (leader.seeds, len(leader.runs))
    held_out = [[run.score for run in config.runs if run.held_out] for config in (leader, baseline)]
    assert list(map(len, held_out)) == [5, 5] and not set(held_out[0]) & set(leader.seed_scores)
    assert result.baseline.gain == pytest.approx(np.mean(held_out[0]) - np.mean(held_out[1]))
    assert result.explanation[0].startswith("c06 is better than your baseline by ")
    assert result.compute.iterations <= 10 * keys.get("budget", math.inf)


def test_the_luck_that_chose_the_leader_is_no_gain():
    returns = np.zeros((3, 10, 10)) + 0.01 * np.arange(10)[:, None]
    returns[1, :5] += 1
    result = seedrace.replay(returns, baseline=0)
    assert (result.leader, result.baseline.gain, result.baseline.verdict) == (1, 0, "not shown")


def test_a_leader_that_is_not_shown_to_be_better_is_not_recommended():
    def lucky(params, seed, share):
        return seed / 100 + (params["x"] == 1 and seed < 5)

    result, state = race(lucky, search={"x": {"grid": [1]}}, baseline={"x": 0})
    assert result.explanation[0].startswith("Keep your baseline: c01 is not shown to be better")
    assert result.explanation[1].startswith("On the earlier seeds c01 (x=1) won")
    page, console = render_html(result, state), Console(width=120)
    assert "<dt>x</dt><dd>0</dd>" in page
    with console.capture() as table:
        console.print(ranking_table(result, result.configs))
    assert result.evidence.rivals[0].beaten, "on the earlier seeds"
    assert "beaten" not in table.get() and ">beaten" not in page


def test_a_baseline_in_the_grid_is_that_config_and_may_lead():
    result, _ = race(noisy, search=GRID, baseline={"x": 6})
    assert (len(result.configs), result.leader, result.baseline.verdict) == (6, "c00", "leads")
    assert result.explanation[0].startswith("Keep your baseline")


def test_a_baseline_that_diverges_leaves_no_gain():
    result, _ = race(
        lambda params, *given: noisy(params, *given) if params else math.nan, search=GRID, baseline={}
    )
    assert (result.leader, result.baseline.gain, result.baseline.verdict) == ("c06", None, "not shown")


def test_after_extend_the_gain_comes_from_seeds_that_are_still_unused():
    _, state = race(noisy, search={"x": {"grid": [1, 1.001]}}, baseline={"x": 0})
    result = drive(state, noisy, opening=extension(state, 7))
    for config in (result.config(result.leader), result.config("c00")):
        assert [run.seed for run in config.runs if run.held_out] == list(range(7, 14))


@pytest.mark.parametrize("runs", [2, 3, 5, 8, 12, 16, 25])
def test_any_budget_holds_with_a_baseline(runs):
    result, _ = race(noisy, search={"x": {"uniform": [1, 9]}}, baseline={"x": 0}, budget=runs)
    assert result.compute.iterations <= 10 * runs and result.config(result.baseline.id).state == "finished"
    assert runs < 5 or result.baseline.gain > 0


def test_a_budget_leans_toward_the_baseline():
    def mean_tried(baseline):
        search = {name: {"uniform": [0, 1]} for name in "xyz"}
        _, state = race(
            lambda *_: 0.5, search=search, baseline=dict.fromkeys("xyz", baseline), budget=12, workers=1
        )
        return np.mean([list(config.params.values()) for config in state.starting_order[4:]])

    assert mean_tried(0.1) + 0.03 < mean_tried(0.9)


@pytest.mark.parametrize("seeds", [5, 6, 10, 20])
@pytest.mark.parametrize("keys", [{}, {"budget": 30}])
def test_replay_fits_the_seeds_that_were_recorded(seeds, keys):
    returns = np.arange(4)[:, None, None] * 10 + np.random.default_rng(0).normal(size=(4, seeds, 10))
    gain = seedrace.replay(returns, baseline=1, **keys).baseline
    assert (gain.id, gain.verdict) == (1, "better") and gain.interval[0] < 20 < gain.interval[1]


@pytest.mark.parametrize("baseline", [{}, {"x": 0}, {"x": "auto"}, {"x": -1, "other": 2}])
def test_the_report_marks_a_baseline_wherever_it_lies(baseline):
    def curve(params, seed, share):
        return noisy(params if isinstance(params.get("x"), float) else {}, seed, share)

    result, state = race(curve, search={"x": {"loguniform": [1, 9]}}, baseline=baseline)
    page = render_html(result, state)
    assert "<small>baseline</small>" in page and "It beats your baseline by" in page
    assert [effect.param for effect in result.effects] == ["x"]


@pytest.mark.parametrize(
    ("baseline", "words"),
    [
        (True, "settings that you use today"),
        ({"quality": {"grid": [1]}}, "one config"),
        ({"qualty": 1}, "baseline.qualty"),
    ],
)
def test_a_mistake_in_the_baseline_is_named(baseline, words):
    with pytest.raises(seedrace.InputError, match=words):
        seedrace.check({"trainer": "toys:Toy", "iterations": 2, "baseline": baseline})
