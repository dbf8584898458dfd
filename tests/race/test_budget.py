import math
import random

import numpy as np
import pytest
from hypothesis import Phase, given, settings
from hypothesis import strategies as st

import seedrace
from seedrace.config.rules import Budget, Rules, Seeds, parse_asha
from seedrace.execution.failures import of_no_result
from seedrace.race import budget
from seedrace.race.events import REUSED, Reopened, Reported, Started
from seedrace.race.race import Race
from seedrace.storage.journal import CODEC
from tests.support.raced import EPOCH, Journalled, drive, learning, race

SEARCH = {"lr": {"loguniform": [1e-6, 1]}, "idle": {"uniform": [0, 1]}}


def rules(configs, runs):
    return Rules.of(configs, 10, Seeds(start=1), parse_asha(True), budget=Budget(runs=runs))


def test_how_forty_runs_are_divided():
    stages = budget.plan(rules(256, 40), 400)
    assert stages == budget.Plan(tried=53, places=11, seeds=8, fresh=0)  # 26.5 + 5.5 + 8 runs.
    assert budget.schedule(rules(256, 40), 8, 11) == [(4, 2), (2, 4)]


def test_a_few_candidates_leave_the_rest_to_the_later_stages():
    assert budget.plan(rules(10, 40), 400) == budget.Plan(tried=10, places=5, seeds=32, fresh=0)
    assert budget.schedule(rules(10, 40), 32, 5) == [(5, 2), (5, 3), (2, 5)]


def test_the_true_best_at_the_rung_go_on_whatever_order_they_came_in():
    quality = np.random.default_rng(0).permutation(16)
    result = seedrace.replay(np.broadcast_to(quality[:, None, None], (16, 5, 10)), workers=4, budget=12)
    went_on = [config for config in range(16) if result.seeds[config] and config not in result.cut]
    assert sorted(quality[went_on]) == [13, 14, 15] and quality[result.leader] == 15


def test_the_model_finds_a_number_an_option_and_a_key_that_only_the_option_has():
    draws = random.Random(0)
    params = [
        {"lr": 10 ** draws.uniform(-6, 0), "net": draws.choice(["a", "b", [64, 64]])} for _ in range(200)
    ]
    params = [each | ({"depth": draws.random()} if each["net"] == "b" else {}) for each in params]
    quality = np.array([-abs(math.log10(p["lr"]) + 2) + 2 * p.get("depth", -1) for p in params])
    returns = np.broadcast_to(quality[:, None, None], (200, 5, 10)).copy()
    returns[[p["lr"] > 0.1 for p in params]] = np.nan
    result = seedrace.replay(returns, workers=4, params=params, budget=20)
    blind = seedrace.replay(returns, workers=4, budget=20)
    assert result.leader in np.argsort(-returns[:, 0, 0])[:5]
    assert quality[np.flatnonzero(result.seeds)].mean() > quality[np.flatnonzero(blind.seeds)].mean() + 1


@settings(max_examples=60, deadline=None, derandomize=True, phases=[Phase.generate])
@given(
    runs=st.integers(4, 90).map(lambda count: count / 2),
    samples=st.sampled_from([1, 2, 5, 40]),
    workers=st.sampled_from([1, 3, 32]),
    can_pause=st.booleans(),
    keys=st.sampled_from(
        [
            {},
            {"asha": False},
            {"seeds": 2},
            {"iterations": 1},
            {"iterations": 7},
            {"across": {"env": ["a", "b"]}},
            {"tolerance": 0.1},
        ]
    ),
    fragile=st.booleans(),
)
def test_a_budget_is_never_exceeded_and_there_is_a_leader(runs, samples, workers, can_pause, keys, fragile):
    def curve(params, seed, share):
        breaks = fragile and random.Random(f"{params}{seed}{share}").random() < 0.02
        return math.nan if breaks else learning(params, seed, share)

    result, _ = race(
        curve, search=SEARCH, samples=samples, budget=runs, workers=workers, can_pause=can_pause, **keys
    )
    assert result.compute.iterations <= runs * result.iterations
    assert not any(config.state in ("pending", "running") for config in result.configs)
    if not fragile:
        assert result.config(result.leader).state == "finished"


def test_a_run_that_cannot_pause_is_judged_as_it_reaches_the_rung():
    result, _ = race(search=SEARCH, samples=40, budget=12, workers=1, can_pause=False)
    dropped = [config.runs[0].iterations for config in result.configs if config.state == "cut"]
    assert len(dropped) > sum(config.state == "finished" for config in result.configs)
    assert set(dropped) == {5} and result.config(result.leader).seeds > 1


def test_workers_are_kept_busy():
    result = seedrace.replay(np.random.default_rng(0).normal(size=(256, 5, 10)), workers=4, budget=40)
    assert result.reports == 400 and result.reports >= 0.9 * 4 * result.duration


def test_a_candidate_counts_from_when_it_is_claimed():
    _, record = race(search=SEARCH, budget=3, until=0, state="running")
    the_race = Race(record)
    for _ in range(5):
        (chosen,) = the_race.new_config()
        record.apply(chosen)
    assert the_race.new_config() == [] and len(list(the_race.ready_runs())) == 5


def test_a_budget_too_short_for_any_score_says_so():
    _, record = race(search=SEARCH, budget="3s", warm_up=10)
    assert "ran out before any run reported return" in str(of_no_result(record))


@pytest.mark.parametrize("sampler", ["random", "sobol", "tpe"])
def test_a_budget_works_with_every_sampler(sampler):
    result, record = race(search=SEARCH, budget=20, sampler=sampler, workers=1)
    errors = [
        abs(math.log10(record.configs[e.config].params["lr"]) + 3)
        for e in record.events
        if e.kind == "chosen"
    ]
    assert result.compute.iterations <= 200 and result.config(result.leader).score > 90
    assert np.mean(errors[-10:]) < 0.9  # Draws that ignore the scores are off by 1.5 decades.


def test_a_waiting_config_stands_in_when_the_best_go_out():
    def late_failure(params, seed, share):
        return (
            math.nan
            if share > 0.5 and abs(math.log10(params["lr"]) + 3) < 0.1
            else learning(params, 0, share)
        )

    result, _ = race(late_failure, search={"lr": {"grid": [1e-3, 1e-2, 1]}}, budget=2.5, seeds=1)
    assert [(c.params["lr"], c.state) for c in result.configs] == [
        (1e-2, "finished"),
        (1, "cut"),
        (1e-3, "out"),
    ]


@pytest.mark.parametrize("can_pause", [True, False])
def test_a_sweep_that_is_killed_at_any_time_ends_as_if_it_had_not_been(can_pause):
    keys = {
        "search": SEARCH,
        "samples": 30,
        "budget": 20,
        "tolerance": 1,
        "workers": 1,
        "can_pause": can_pause,
    }
    whole, record = race(**keys)
    cuts = [place for place, event in enumerate(record.events) if not isinstance(event, Reported)]
    for cut in cuts[1::9]:
        resumed = Journalled(record.header)
        for event in record.events[:cut]:
            resumed.apply(CODEC.validate_json(CODEC.dump_json(event)))
        result = drive(resumed, workers=1, can_pause=can_pause)
        assert [(c.id, c.score) for c in result.configs] == [(c.id, c.score) for c in whole.configs]


@pytest.mark.parametrize(("workers", "can_pause"), [(1, True), (4, True), (4, False), (8, True)])
def test_wall_time_is_mostly_used_and_ends_with_seeds_for_the_best(workers, can_pause):
    result, record = race(search=SEARCH, samples=400, budget="2m", workers=workers, can_pause=can_pause)
    assert 80 <= record.events[-1].time - EPOCH <= 120 and not record.expired
    assert result.config(result.leader).seeds >= 2


def test_wall_time_counts_every_driver_and_not_the_time_between():
    _, record = race(search=SEARCH, budget="100s", until=30, state="stopped")
    record.events[-1] = Started((0, 0), 0, EPOCH + 5000, "the next driver begins here")
    drive(record, until=20, state="stopped")
    assert record.usage.seconds == 50


def test_wall_time_too_short_for_a_run_ends_on_time_with_a_leader():
    result, record = race(search=SEARCH, budget="3s", workers=4)
    assert record.events[-1].time - EPOCH == 3 and of_no_result(record) is None
    assert result.leader and "ran out before any config finished" in result.warnings[0]


def test_reused_iterations_are_free():
    _, record = race(search=SEARCH, budget=3, until=0, state="running")
    record.apply(Started((0, 0), 0, EPOCH, REUSED))
    record.apply(Reported((0, 0), 5, EPOCH, {"return": 1.0}))
    assert Race(record).allowance.room() == 5


def test_candidates_that_failed_for_free_do_not_all_come_back():
    _, record = race(lambda *_: math.nan, search=SEARCH, budget=5, state="failed")
    out = [Reopened(config.index) for config in record.configs if config.out]
    for config in record.entered:  # As if they had failed before their first report.
        record.apply(Started((config.index, 0), 0, EPOCH, "cpu"))
    result = drive(record, opening=out)
    assert len(out) > 30 and result.compute.iterations <= 50 and result.leader


@pytest.mark.parametrize(
    ("keys", "words"),
    [
        ({"budget": 0.9}, "too few to finish one config. Give at least 1"),
        ({"budget": "8h"}, "number of full runs"),
        ({"budget": 7, "tolerance": 1}, "at least 8"),
        ({"budget": 9, "asha": {"rungs": [0.3, 0.6]}}, "one rung"),
        ({"budget": 9, "params": [{}]}, "each of 3 configs"),
        ({"tolerance": -1}, "not a tolerance"),
        ({"tolerance": 1, "seeds": {"start": 3, "max": 5}}, "Allow at least 6"),
    ],
)
def test_replay_refuses_what_cannot_work(keys, words):
    with pytest.raises(seedrace.InputError, match=words):
        seedrace.replay(np.ones((3, 5, 10)), **keys)
