import pytest

from seedrace.race.events import Released, Started
from seedrace.race.race import Race
from seedrace.results.summary import summarise
from seedrace.storage.store import Store
from tests.support.raced import EPOCH, race

SEARCH = {"lr": {"grid": [10.0**-exponent for exponent in range(10)]}}
RUNGS = {"rungs": [0.3, 0.6], "protect": 2}


@pytest.mark.parametrize("workers", [1, 2, 3])
def test_a_config_is_judged_by_its_scores_at_the_rung_however_far_its_runs_are(workers):
    paused, paused_record = race(search=SEARCH, asha=RUNGS, workers=workers)
    result, record = race(search=SEARCH, asha=RUNGS, workers=workers, can_pause=False)
    assert [c.judged for c in record.configs] == [c.judged for c in paused_record.configs]
    assert [(c.id, c.score) for c in result.configs] == [(c.id, c.score) for c in paused.configs]
    assert all(len(log.spans) <= 1 for log in record.started_runs)


def test_the_last_run_to_arrive_is_ended_at_the_rung():
    result, _ = race(search=SEARCH, workers=1, can_pause=False)
    cut = [[(run.state, run.iterations) for run in c.runs] for c in result.configs if c.state == "cut"]
    assert cut and all(runs == [("finished", 10), ("cut", 5)] for runs in cut)


def test_a_run_that_started_again_is_named():
    result, record = race(search=SEARCH, workers=1, can_pause=False, until=7, state="running")
    (run,) = record.held
    key = run.key
    record.apply(Released(key, "pending", EPOCH))
    assert Race(record).is_ready(run) and not result.notes
    record.apply(Started(key, 0, EPOCH, "cpu"))
    assert f"{run.id} started again" in summarise(record, Store("/sweeps/demo")).notes[0]
