"""Neither the number of workers nor their pace decides anything."""

import math
import random

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import seedrace
from tests.race.test_replay import ladder
from tests.support.raced import race

KEYS = [
    {},
    {"asha": {"rungs": [0.3, 0.6], "protect": 2}},
    {"seeds": {"start": 1, "ahead": True}},
    {"tolerance": 2.0},
    {"baseline": 1},
]


@settings(max_examples=40)
@given(st.integers(0, 10**6), st.integers(5, 16), st.sampled_from([1, 2]), st.sampled_from(KEYS))
def test_the_same_curves_give_the_same_decisions(seed, configs, tasks, keys):
    generator, luck = np.random.default_rng(seed), random.Random(seed)
    returns = generator.normal(size=(configs, tasks, 1, 1)) + generator.normal(size=(configs, tasks, 12, 10))
    returns[generator.random(returns.shape) < 0.01] = np.nan

    def decisions(workers, pace):
        result = seedrace.replay(returns, workers, pace=pace, **keys)
        return result.leader, result.verdict, result.finalists, result.cut, result.seeds, result.baseline

    alone = decisions(1, None)
    assert decisions(4, lambda: luck.random() < 0.5) == alone == decisions(32, lambda: luck.random() < 0.3)


@pytest.mark.parametrize("seed", range(6))
def test_so_do_runs_that_cannot_pause_and_break_beyond_the_rung(seed):
    def curve(params, run_seed, share):
        luck = random.Random(f"{seed}{params}{run_seed}{share}")
        return math.nan if luck.random() < 0.03 else params["x"] + luck.gauss(0, 3)

    def decisions(workers):
        result, _ = race(curve, search={"x": {"grid": list(range(12))}}, workers=workers, can_pause=False)
        return result.leader, {config.id: (config.state, config.score) for config in result.configs}

    assert decisions(1) == decisions(3) == decisions(32)


def test_a_config_is_not_dropped_for_configs_that_went_out_later():
    returns, order = ladder([5, 6, 7, 8, 2, 1])
    returns[list(order[:4]), 0, 8] = np.nan
    result = seedrace.replay(returns)
    assert (result.leader, result.cut) == (order[4], [])


def test_a_config_that_is_sure_to_go_on_does_not_wait_for_a_slow_one():
    from seedrace.execution.simulation import Simulation

    _, state = race(search={"x": {"grid": list(range(8))}}, seeds=1, until=0, state="running")
    first, *others = state.header.order
    quality = {index: place for place, index in enumerate(others)} | {first: 0}

    class Stalled(Simulation):
        def open_stretch(self, task, send):
            stretch = super().open_stretch(task, send)
            if task.run[0] == first:
                stretch.step = lambda: None
            return stretch

    Stalled(state, lambda run, iteration: quality[run.config], workers=8, most_rounds=20).run()
    assert [state.configs[index].runs[0].state for index in others] == ["finished"] * 7


@pytest.mark.parametrize("slow", [lambda t: 200 * t**4, lambda t: 300 * t**6, lambda t: 100 * t**2])
def test_a_slow_starter_goes_on_and_wins(slow):
    shares = np.linspace(0.1, 1, 10)
    returns, order = ladder([10, 20, 30, 40, 50, 60, 70, 0])
    returns[order[-1]] += slow(shares)
    result = seedrace.replay(returns)
    assert (result.leader, result.verdict) == (order[-1], "winner")


def test_the_verdict_names_a_config_that_was_dropped_while_it_climbed():
    def curve(params, seed, share):
        return params["x"] * 100 + seed + (share if params["x"] == 1 else 0)

    result, _ = race(curve, search={"x": {"grid": [0, 1, 2, 3, 4, 5]}}, budget=8)
    assert result.config("c01").state == result.config("c00").state == "cut"
    assert any(line.startswith("The verdict does not cover c01, which") for line in result.explanation)
