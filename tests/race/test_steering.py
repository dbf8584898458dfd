"""What a person's drop, added config and raised budget mean to the race."""

import math

import pytest

from seedrace.race.events import Added, Dropped, Raised
from tests.race.test_reopening import GRID, sound
from tests.support.raced import Journalled, drive, race

WIDE = {"x": {"grid": list(range(24))}}
RUN = 10
"""Iterations."""


def stopped_at(tick, **keys):
    return race(sound, until=tick, state="finished" if tick == math.inf else "stopped", **keys)


@pytest.mark.parametrize("tick", [3, 30, 43, math.inf])
def test_raising_a_budget_from_10_to_14_spends_4_more_runs_whenever_it_is_raised(tick):
    _, record = stopped_at(tick, search=WIDE, budget=10)
    assert tick != math.inf or record.usage.iterations == 10 * RUN
    result = drive(record, sound, opening=[Raised(14)])
    assert record.usage.iterations == 14 * RUN
    best = max(result.configs, key=lambda config: config.params["x"])
    assert (result.leader, best.seeds > 1, result.budget) == (best.id, True, 14)
    assert result.evidence.looks == (2 if tick == math.inf else 1)
    assert "A person raised the budget from 10 to 14." in result.notes


@pytest.mark.parametrize("keys", [{"can_pause": False}, {"tolerance": 0.01}, {"asha": False}])
def test_a_raised_budget_is_never_overspent(keys):
    _, record = race(sound, search=WIDE, budget=10, **keys)
    drive(record, sound, opening=[Raised(14)], can_pause=keys.get("can_pause", True))
    assert 12 * RUN < record.usage.iterations <= 14 * RUN


def test_a_raise_gives_its_new_places_to_configs_that_were_cut_for_want_of_one():
    first, record = race(sound, search=GRID, budget=6)
    cut = [config for config in first.configs if config.state == "cut"]
    result = drive(record, sound, opening=[Raised(14)])
    assert result.config(cut[0].id).state == "finished" and result.config(cut[-1].id).state == "cut"


def test_a_raise_goes_on_with_a_wall_time_that_had_run_out():
    first, record = race(sound, search=WIDE, budget="4s")
    assert {config.cut_at for config in first.configs} == {3, 4}
    result = drive(record, sound, opening=[Raised("1m")])
    assert len(result.configs) > len(first.configs) and 45 < record.usage.seconds <= 60
    assert all(run.iterations >= 5 for config in result.configs for run in config.runs)


@pytest.mark.parametrize("keys", [{}, {"tolerance": 1}, {"budget": 8}, {"budget": 12, "tolerance": 1}])
@pytest.mark.parametrize("tick", [8, 25, 38])
def test_an_added_config_is_judged_on_as_many_seeds_as_its_rivals_whatever_is_left_of_a_budget(keys, tick):
    _, record = stopped_at(tick, search=GRID, **keys)
    result = drive(record, sound, opening=[Added({"x": 9})])
    leader, runner_up = result.configs[:2]
    assert (leader.id, leader.added, leader.finalist) == ("c08", True, True)
    assert leader.seeds >= runner_up.seeds
    assert record.paid_iterations <= keys.get("budget", math.inf) * RUN


def test_a_poor_added_config_is_cut_at_the_rung_like_any_other():
    first, record = race(sound, search=GRID)
    result = drive(record, sound, opening=[Added({"x": -1})])
    assert (result.config("c08").cut_at, result.leader) == (5, first.leader)


@pytest.mark.parametrize("keys", [{}, {"tolerance": 1}, {"budget": 12}, {"can_pause": False}])
@pytest.mark.parametrize("tick", [0, 22, 42, 62])
def test_the_race_goes_on_without_a_dropped_favourite(keys, tick):
    _, record = stopped_at(tick, search=GRID, **keys)
    trained = [run.iteration for run in record.configs[7].all_runs]
    result = drive(record, sound, opening=[Dropped(7)], can_pause=keys.get("can_pause", True))
    assert (result.leader, result.config("c07").state, result.config("c07").dropped) == ("c06", "cut", True)
    assert [run.iteration for run in record.configs[7].all_runs] == trained
    assert any(note.startswith("A person dropped c07 (x=7)") for note in result.notes)


def test_a_config_dropped_at_its_rung_gets_no_second_chance_when_those_ahead_of_it_go_out():
    def curve(params, seed, share):
        return math.nan if params["x"] > 3 and share > 0.7 else sound(params, seed, share)

    _, record = race(curve, search=GRID)
    second_chance = next(config for config in record.configs if config.late)
    cut = next(at for at, event in enumerate(record.events) if is_judgement_of(second_chance, event))
    again = Journalled(record.header)
    for event in record.events[:cut]:
        again.apply(event)
    result = drive(again, curve, opening=[Dropped(second_chance.index)])
    assert (result.config(second_chance.id).state, result.config(second_chance.id).cut_at) == ("cut", 5)


def is_judgement_of(config, event):
    return event.kind == "judged" and event.config == config.index
