"""The driver's side of a race, with the test playing the workers, so that it decides the order of events."""

from types import SimpleNamespace

import pytest

from seedrace.execution import controller
from seedrace.execution.messages import SAVING
from seedrace.race.events import Failure, Noted, Released, Reported, Saved, Started
from tests.support.sessions import InProcess

MEMORY_KILL = "OutOfMemoryError: 2 worker(s) were killed due to the node running low on memory."


class Stage(InProcess):
    def start(self, trial=None, gpus=()):
        trial = trial or self.suggest()
        task = self.controller.task(trial)
        iteration = task.checkpoints[-1].iteration if task.checkpoints else 0
        self.controller.receive(trial, Started(task.run, iteration, 0, "GPU-box", "GPU-box", gpus))
        return trial

    def play(self, trial, score=None, warm_up=0, mark=None, gpus=()):
        """Up to the trial's next rung or its end. Returns whether it goes on in place."""
        task, receive = self.controller.task(self.start(trial, gpus)), self.controller.receive
        for iteration in range(self.controller.attempts[trial].run.iteration + 1, task.until + 1):
            if iteration == mark:
                receive(trial, Noted(task.run, iteration, "mark", "the curriculum moved", ("sco*",)))
            value = score(iteration) if score else task.params.get("quality", 1) + task.seed / 100
            receive(
                trial, Reported(task.run, iteration, 0, {"score": value}, ("score",) * (iteration <= warm_up))
            )
        receive(trial, Saved(task.run, task.until, "nowhere", 0))
        receive(trial, Released(task.run, "finished" if task.until == 10 else "pending", 0))
        if not (goes_on := self.controller.goes_on(trial)):
            self.controller.end(trial)
        return goes_on

    def fail(self, trial):
        failure = Failure("exception", "no", "")
        self.controller.receive(trial, Released(self.controller.task(trial).run, "failed", 0, failure))
        self.controller.end(trial, "it raised")

    def finish(self, **how):
        while trial := self.suggest():
            while self.play(trial, **how):
                pass
        return self.result()

    def failures(self):
        return {run.id: run.failure for config in self.result().configs for run in config.runs if run.failure}


def grid(count):
    return {"quality": {"grid": list(range(count))}}


def test_the_last_seed_to_reach_a_rung_goes_on_in_place_and_the_other_returns_as_a_new_trial(tmp_path):
    stage = Stage(tmp_path, search=grid(3))
    first, last = stage.suggest(), stage.suggest()
    waiting = stage.controller.task(first).run
    assert (stage.play(first), stage.play(last)) == (False, True)
    returned = stage.controller.task(stage.suggest())
    assert (returned.run, returned.checkpoints[-1].iteration, returned.until) == (waiting, 5, 10)
    assert stage.controller.task(last).until == 10


@pytest.mark.parametrize("started_again", [False, True])
def test_a_run_that_passed_a_rung_shares_a_gpu_only_once_it_has_started_again(tmp_path, started_again):
    """Ray Train frees a run's GPUs at each rung, and another run may get them."""
    stage, card = Stage(tmp_path, search=grid(3), seeds=1), ("0",)
    trial = stage.suggest()
    assert stage.play(trial, gpus=card)
    if started_again:
        stage.start(trial, card)
    stage.start(gpus=card)
    shared = [run.id for config in stage.result().configs for run in config.runs if run.shared_gpu]
    assert len(shared) == (2 if started_again else 0)


def test_runs_on_the_cpu_share_no_gpu_whatever_their_host_is_called(tmp_path):
    stage = Stage(tmp_path, seeds=2)
    stage.start(), stage.start()
    assert not any("GPU" in note for note in stage.result().notes)


def test_a_lone_worker_finishes_a_started_config_before_it_takes_a_new_one(tmp_path):
    stage, tasks, trial = Stage(tmp_path, search=grid(3)), [], None
    for _ in range(5):
        trial = trial or stage.suggest()
        tasks.append(stage.controller.task(trial))
        trial = trial if stage.play(trial) else None
    assert [(task.seed, task.until) for task in tasks] == [(0, 5), (1, 5), (1, 10), (0, 10), (0, 5)]
    assert len({task.run[0] for task in tasks[:4]}) == 1


def test_a_speculative_run_gives_way_to_one_that_the_race_needs(tmp_path):
    stage = Stage(tmp_path, search=grid(2), seeds={"start": 1, "max": 3, "ahead": True}, asha=False)
    first, second = stage.suggest(), stage.start()
    config = stage.controller.task(first).run[0]
    stage.play(first)
    speculative = stage.start()
    assert stage.controller.task(speculative).run == (config, 1)
    stage.controller.end(second, "its node died")
    assert list(stage.controller.signals(has_room=True)) == []
    assert list(stage.controller.signals(has_room=False)) == [(speculative, "checkpoint")]


def test_quick_failures_of_later_configs_do_not_stop_a_sweep_whose_first_run_is_well(tmp_path):
    stage = Stage(tmp_path, search=grid(8), seeds=1)
    first, *others = (stage.start() for _ in range(8))
    for trial in (*others, first):
        assert stage.controller.error is None
        stage.fail(trial)
    assert "all failed the same way" in str(stage.controller.error)


def test_a_memory_kill_is_blamed_only_on_a_run_that_is_killed_again_alone(tmp_path):
    stage = Stage(tmp_path, search=grid(2), seeds=1, asha=False, retries=0)
    for trial in [stage.start(), stage.start()]:
        stage.controller.end(trial, MEMORY_KILL)
    guilty = stage.start()
    run_id = stage.controller.task(guilty).run_id
    assert stage.suggest() is None
    stage.controller.end(guilty, MEMORY_KILL)
    stage.play(stage.suggest())
    assert {run: failure.split(":")[0] for run, failure in stage.failures().items()} == {
        run_id: "out of memory"
    }


def test_runs_that_fit_only_one_at_a_time_all_finish(tmp_path):
    stage = Stage(tmp_path, search=grid(4), seeds=1, asha=False)
    while len(trials := [stage.start(trial) for trial in iter(stage.suggest, None)]) > 1:
        for trial in trials:
            stage.controller.end(trial, MEMORY_KILL)
    stage.play(*trials)
    result = stage.finish()
    assert {config.state for config in result.configs} == {"finished"} and "fewer at once" in result.warnings[
        0
    ]


def test_a_dead_workers_failure_keeps_rays_reason(tmp_path):
    stage = Stage(tmp_path, seeds=1, retries=1)
    for _ in range(2):
        stage.controller.end(stage.start(), "Traceback\nncclSystemError: /dev/shm is too small")
    assert (
        "2 times in a row" in (failure := stage.failures()["c00-s0"]) and "/dev/shm is too small" in failure
    )


def test_workers_that_die_before_any_run_starts_blame_no_config(tmp_path):
    stage = Stage(tmp_path, search=grid(2), retries=0)
    while trial := stage.suggest():
        stage.controller.end(trial, "ImportError: libcuda.so.1")
    assert "die as they start: ImportError: libcuda.so.1" in str(stage.controller.error)
    assert stage.failures() == {}


@pytest.fixture
def clock(monkeypatch):
    now = SimpleNamespace(seconds=1000.0)
    monkeypatch.setattr(controller, "time", SimpleNamespace(monotonic=lambda: now.seconds, time=lambda: 0))
    return now


def test_the_driver_ends_a_run_whose_worker_outlives_the_timeout(tmp_path, clock):
    stage = Stage(tmp_path, seeds=1, timeout="60s")
    trial = stage.start()
    clock.seconds += 70
    assert stage.controller.overdue() == []
    clock.seconds += 10
    assert stage.controller.overdue() == [trial]
    stage.controller.end(trial, "killed")
    assert stage.failures()["c00-s0"].startswith("timeout")


def test_a_stop_waits_for_a_slow_save_and_says_what_a_forced_one_lost(tmp_path, clock):
    stage = Stage(tmp_path, seeds=2)
    saving, stuck = stage.start(), stage.start()
    stage.controller.receive(stuck, Saved((0, 1), 2, "nowhere", 0))
    stage.controller.receive(stuck, Reported((0, 1), 7, 0, {"score": 1}))
    stage.controller.stopping = True
    assert [signal for _, signal in stage.controller.signals(has_room=True)] == ["checkpoint"] * 2
    stage.controller.receive(saving, Noted((0, 0), 1, "status", SAVING))
    clock.seconds += 600
    assert stage.controller.overdue() == [stuck]
    stage.controller.end(stuck, "killed")
    assert "c00-s1 was stopped before it could save, so iterations 3 to 7" in stage.result().warnings[0]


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
        killed.play(killed.suggest())
    killed.start()
    killed.recorder.flush()
    resumed, whole = Stage(tmp_path / "killed", **keys).finish(), Stage(tmp_path / "whole", **keys).finish()
    assert [config.params for config in resumed.configs] == [config.params for config in whole.configs]
    assert any(config.params not in killed.recorder.state.header.configs for config in whole.configs)


def test_provisional_values_count_in_no_score_and_no_trend(tmp_path):
    curve = [0, 0, 0, -9, -8, -7, -6, -5, -4, -3]
    result = Stage(tmp_path, seeds=3).finish(score=lambda iteration: curve[iteration - 1], warm_up=3)
    assert (result.configs[0].score, result.configs[0].trend) == (pytest.approx(-4), "improving")
    assert not any("warming up" in warning for warning in result.warnings)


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
    killed = Stage(tmp_path, search=grid(2), seeds=2)
    first, second = killed.suggest(), killed.suggest()
    killed.fail(first)
    killed.start(second)
    killed.recorder.flush()
    assert Stage(tmp_path, search=grid(2), seeds=2).finish().state == "finished"


def test_a_resume_on_a_broken_machine_stops_and_its_victims_are_remembered(tmp_path):
    first = Stage(tmp_path, search=grid(30), seeds=1, asha=False)
    first.play(first.suggest())
    first.recorder.flush()
    broken = Stage(tmp_path, search=grid(30), seeds=1, asha=False)
    while trial := broken.suggest():
        broken.fail(trial)
    assert broken.controller.error and len(broken.recorder.state.out_since_a_finish) == 5


@pytest.mark.parametrize(
    ("configs", "seeds", "finished", "blamed"),
    [(3, 1, 1, True), (1, 2, 1, True), (3, 1, 2, False)],
    ids=["two configs fail", "the only config fails", "one bad config was left till last"],
)
def test_a_small_sweep_resumed_on_a_broken_machine_stays_open(tmp_path, configs, seeds, finished, blamed):
    keys = {"search": grid(configs), "seeds": seeds, "asha": False}
    first = Stage(tmp_path, **keys)
    for _ in range(finished):
        first.play(first.suggest())
    first.recorder.flush()
    broken = Stage(tmp_path, **keys)
    while trial := broken.suggest():
        broken.fail(trial)
    assert broken.controller.race.is_over
    assert ("trained before" in str(broken.controller.error)) == blamed
