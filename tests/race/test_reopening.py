import math
import random

import pytest

from seedrace.race.events import Added, Reopened
from tests.support.raced import drive, race

GRID = {"x": {"grid": list(range(8))}}


def sound(params, seed, share):
    return (10 * params["x"] + random.Random(f"{params}{seed}").random()) * share


def breaking(x):
    return lambda params, seed, share: (
        math.nan if params["x"] == x and share > 0.3 else sound(params, seed, share)
    )


@pytest.mark.parametrize(
    "keys", [{}, {"asha": False}, {"tolerance": 1}, {"budget": 12}, {"can_pause": False}]
)
def test_the_best_config_went_out_and_wins_on_its_second_try(keys):
    first, record = race(breaking(7), search=GRID, **keys)
    assert first.leader == "c06" and "c07 (x=7) was ahead of the leader" in first.explanation[-1]
    result = drive(record, sound, opening=[Reopened(7)], can_pause=keys.get("can_pause", True))
    assert (result.leader, result.verdict, result.evidence.looks) == ("c07", "winner", 2)
    assert not result.warnings


@pytest.mark.parametrize("keys", [{}, {"tolerance": 1}, {"budget": 12}, {"sampler": "tpe"}])
def test_a_config_joins_a_finished_sweep_and_wins_it(keys):
    _, record = race(sound, search=GRID, **keys)
    result = drive(record, sound, opening=[Added({"x": 9})])
    assert (result.leader, result.verdict, result.evidence.looks) == ("c08", "winner", 2)


def test_the_hundred_and_first_config_renames_no_other():
    first, record = race(sound, search={"x": {"grid": list(range(100))}}, iterations=2, seeds=1)
    result = drive(record, sound, opening=[Added({"x": -1})])
    assert [config.id for config in result.configs] == [*(config.id for config in first.configs), "c100"]


def test_a_poor_config_is_dropped_on_its_second_try_and_nothing_else_trains():
    first, record = race(breaking(0), search=GRID)
    assert not any("went out" in line for line in first.explanation)
    result = drive(record, sound, opening=[Reopened(0)])
    assert result.config("c00").state == "cut" and result.configs[:3] == first.configs[:3]
