"""The driver's side of a race, with the test playing the workers, so that it decides the order of events."""

import pytest

from seedrace.api.folders import open_record
from seedrace.api.planning import plan_sweep
from seedrace.record.events import Failure, Noted, Released, Reported, Saved, Session, Started
from seedrace.record.recorder import Recorder
from seedrace.record.store import Store
from seedrace.results.summary import summarise
from seedrace.runtime.dispatcher import Dispatcher
from seedrace.runtime.messages import Idle, Lost
from seedrace.spec.loading import load_sweep


class Stage:
    def __init__(self, folder, workers="a", **keys):
        planned = plan_sweep(load_sweep({"trainer": "toys:Toy", "iterations": 10} | keys), starting=True)
        self.store = Store(folder)
        self.recorder = Recorder(self.store, open_record(self.store, planned))
        self.recorder.add(Session("running", 0))
        self.dispatcher = Dispatcher(planned.sweep, self.recorder)
        for worker in workers:
            self.dispatcher.hear(worker, Idle())

    def instruct(self):
        return dict(self.dispatcher.instruct())

    def start(self, worker, order):
        iteration = order.checkpoints[-1].iteration if order.checkpoints else 0
        self.dispatcher.hear(worker, Started(order.run, iteration, 0, "CPU"))
        return iteration

    def train(self, worker, order, score=None, warm_up=0, mark=None):
        hear = self.dispatcher.hear
        for iteration in range(self.start(worker, order) + 1, order.until + 1):
            if iteration == mark:
                hear(worker, Noted(order.run, iteration, "mark", "the curriculum moved", ("sco*",)))
            value = score(iteration) if score else order.params.get("quality", 1) + order.seed / 100
            hear(
                worker,
                Reported(order.run, iteration, 0, {"score": value}, ("score",) * (iteration <= warm_up)),
            )
        hear(worker, Saved(order.run, order.until, "nowhere", 0))
        hear(worker, Released(order.run, "finished" if order.until == 10 else "pending", 0))
        hear(worker, Idle(warm=order.run if order.until < 10 else None, rebuild_seconds=30))

    def finish(self, **how):
        while not self.dispatcher.is_over:
            for worker, order in self.instruct().items():
                self.train(worker, order, **how)
        self.recorder.add(Session("finished", 0))
        return summarise(self.recorder.record, self.store)


def grid(count):
    return {"quality": {"grid": list(range(count))}}


def test_a_worker_waits_at_a_rung_for_a_sibling_that_is_close_and_keeps_its_run(tmp_path):
    stage = Stage(tmp_path, "ab", search=grid(3))
    first = stage.instruct()
    stage.start("b", first["b"])
    stage.train("a", first["a"])
    assert stage.instruct() == {}
    stage.train("b", first["b"])
    assert {worker: (order.run, order.until) for worker, order in stage.instruct().items()} == {
        worker: (order.run, 10) for worker, order in first.items()
    }


def test_a_lone_worker_finishes_a_started_config_before_it_takes_a_new_one(tmp_path):
    stage, orders = Stage(tmp_path, search=grid(3)), []
    for _ in range(5):
        orders.append(stage.instruct()["a"])
        stage.train("a", orders[-1])
    assert [(order.seed, order.until) for order in orders] == [(0, 5), (1, 5), (1, 10), (0, 10), (0, 5)]
    assert len({order.run[0] for order in orders[:4]}) == 1


def test_a_spare_run_gives_way_to_one_that_the_race_needs(tmp_path):
    stage = Stage(tmp_path, "ab", search=grid(2), seeds={"start": 1, "max": 3, "ahead": True}, asha=False)
    first = stage.instruct()
    stage.start("b", first["b"])
    stage.train("a", first["a"])
    spare = stage.instruct()["a"]
    assert spare.run == (first["a"].run[0], 1)
    stage.start("a", spare)
    stage.dispatcher.hear("b", Lost("its node died"))
    del stage.dispatcher.workers["b"]
    assert stage.instruct() == {"a": "checkpoint"}


def test_quick_failures_of_later_configs_do_not_stop_a_sweep_whose_first_run_is_well(tmp_path):
    stage = Stage(tmp_path, "abcdefgh", search=grid(8), seeds=1)
    orders = stage.instruct()
    for worker, order in orders.items():
        stage.start(worker, order)
    for worker in "bcdefgha":
        assert stage.dispatcher.error is None
        stage.dispatcher.hear(
            worker, Released(orders[worker].run, "failed", 0, Failure("exception", "no", ""))
        )
    assert "all failed the same way" in str(stage.dispatcher.error)


def test_tpe_goes_on_after_a_kill_as_it_would_have(tmp_path):
    keys = {
        "search": {"quality": {"uniform": [0, 1]}},
        "sampler": "tpe",
        "samples": 12,
        "seeds": 1,
        "asha": False,
    }
    killed = Stage(tmp_path / "killed", **keys)
    for _ in range(10):
        killed.train("a", killed.instruct()["a"])
    killed.start("a", killed.instruct()["a"])
    killed.recorder.flush()
    resumed, whole = Stage(tmp_path / "killed", **keys).finish(), Stage(tmp_path / "whole", **keys).finish()
    assert [config.params for config in resumed.configs] == [config.params for config in whole.configs]
    assert any(config.params not in killed.recorder.record.header.configs for config in whole.configs)


def test_provisional_values_count_in_no_score_and_no_trend(tmp_path):
    curve = [0, 0, 0, -9, -8, -7, -6, -5, -4, -3]
    result = Stage(tmp_path, seeds=3).finish(score=lambda iteration: curve[iteration - 1], warm_up=3)
    assert (result.configs[0].score, result.configs[0].trend) == (pytest.approx(-4), "improving")
    assert result.warnings == []


def test_a_run_that_never_warmed_up_is_scored_with_a_warning(tmp_path):
    result = Stage(tmp_path, seeds=1).finish(score=float, warm_up=10)
    assert result.configs[0].score == pytest.approx(9) and "warming up" in result.warnings[0]


@pytest.mark.parametrize(
    ("mark", "words"), [(2, None), (5, "window that ends at iteration 5"), (7, "after the rung at 5")]
)
def test_a_change_of_scale_that_the_race_straddles_is_warned_of(tmp_path, mark, words):
    warnings = Stage(tmp_path, search=grid(2), seeds=1).finish(mark=mark).warnings
    assert [words in warning for warning in warnings] == ([True] if words else [])


def test_a_run_that_starts_after_its_config_went_out_does_not_hang_a_resume(tmp_path):
    killed = Stage(tmp_path, "ab", search=grid(2), seeds=2)
    orders = killed.instruct()
    killed.dispatcher.hear("a", Released(orders["a"].run, "failed", 0, Failure("exception", "no", "")))
    killed.start("b", orders["b"])
    killed.recorder.flush()
    resumed = Stage(tmp_path, search=grid(2), seeds=2)
    while orders := resumed.instruct():
        resumed.train("a", orders["a"])
    assert resumed.dispatcher.is_over


def test_a_resume_on_a_broken_machine_stops_and_its_victims_are_remembered(tmp_path):
    first = Stage(tmp_path, search=grid(30), seeds=1, asha=False)
    first.train("a", first.instruct()["a"])
    first.recorder.flush()
    broken = Stage(tmp_path, search=grid(30), seeds=1, asha=False)
    while orders := broken.instruct():
        broken.dispatcher.hear("a", Released(orders["a"].run, "failed", 0, Failure("exception", "no", "")))
        broken.dispatcher.hear("a", Idle())
    assert broken.dispatcher.error and len(broken.recorder.record.out_since_a_finish) == 5


@pytest.mark.parametrize(
    ("configs", "seeds", "finished", "blamed"),
    [(3, 1, 1, True), (1, 2, 1, True), (3, 1, 2, False)],
    ids=["two configs fail", "the only config fails", "one bad config was left till last"],
)
def test_a_small_sweep_resumed_on_a_broken_machine_stays_open(tmp_path, configs, seeds, finished, blamed):
    keys = {"search": grid(configs), "seeds": seeds, "asha": False}
    first = Stage(tmp_path, **keys)
    for _ in range(finished):
        first.train("a", first.instruct()["a"])
    first.recorder.flush()
    broken = Stage(tmp_path, **keys)
    while orders := broken.instruct():
        broken.dispatcher.hear("a", Released(orders["a"].run, "failed", 0, Failure("exception", "no", "")))
        broken.dispatcher.hear("a", Idle())
    assert broken.dispatcher.is_over
    assert ("trained before" in str(broken.dispatcher.error)) == blamed
