import signal
import sys

import pytest

import seedrace
from seedrace import InputError, RunContext, SeedraceError
from seedrace.policies.actions import evaluate, export
from seedrace.policies.choice import Choice
from seedrace.storage.store import Store
from seedrace.trainers.registry import find_trainer
from tests.support.sessions import InProcess


@pytest.fixture
def said():
    return []


@pytest.fixture
def build(tmp_path, said):
    def build(function, iterations=3):
        run = RunContext(seed=7, iterations=iterations, folder=tmp_path, listener=said.append)
        return find_trainer(function)({"x": 10}, run)

    return build


def reporting(params, run):
    metrics = {}
    try:
        for index in range(run.iterations):
            metrics["score"] = params["x"] + run.seed + index
            run.report(metrics)
        (run.folder / "model").touch()
    finally:
        (run.folder / "closed").touch()


def yielding(params, run):
    try:
        for index in range(run.iterations):
            yield {"score": params["x"] + run.seed + index}
        (run.folder / "model").touch()
    finally:
        (run.folder / "closed").touch()


@pytest.mark.parametrize("function", [reporting, yielding])
def test_each_report_is_a_step_and_the_last_runs_the_function_to_its_end(build, function, tmp_path, said):
    trainer = build(function)
    assert [trainer.step() for _ in range(3)] == [{"score": 17}, {"score": 18}, {"score": 19}]
    assert (tmp_path / "model").exists()
    assert not said
    assert not hasattr(trainer, "save")
    trainer.close()


@pytest.mark.parametrize("function", [reporting, yielding])
def test_a_cut_unwinds_the_function_where_it_stands(build, function, tmp_path):
    trainer = build(function)
    trainer.step()
    assert list(tmp_path.iterdir()) == []
    trainer.close()
    assert [file.name for file in tmp_path.iterdir()] == ["closed"]


def test_a_function_that_goes_on_reporting_is_ended_with_a_warning(build, said):
    def endless(params, run):
        for index in range(10**9):
            yield {"score": index}

    trainer = build(endless, iterations=2)
    assert [trainer.step(), trainer.step()] == [{"score": 0}, {"score": 1}]
    assert "reports more than 2 times" in said[0].text


def test_a_function_that_reports_a_little_more_gets_to_save(build, said, tmp_path):
    def train(params, run):
        for index in range(run.iterations + 1):
            yield {"score": index}
        (run.folder / "model").touch()

    trainer = build(train, iterations=2)
    assert [trainer.step(), trainer.step()] == [{"score": 0}, {"score": 1}]
    assert (tmp_path / "model").exists() and "the rest are not scored" in said[0].text


@pytest.mark.parametrize(
    ("reported", "state"),
    [
        (range(1, 13), "failed"),
        (range(1, 17), "failed"),
        (range(1, 20), "finished"),
        ((1, 6, 11, 16), "finished"),
    ],
)
@pytest.mark.parametrize("otherwise", [{}, {"score": None}])
def test_a_metric_that_stops_part_way_gives_no_score(tmp_path, reported, state, otherwise):
    def train(params, run):
        for iteration in range(1, 21):
            yield {"score": 1} if iteration in reported else otherwise

    session = InProcess(tmp_path, trainer=train, iterations=20, seeds=1, metric="score", mode="max")
    (run,) = session.run().configs[0].runs
    assert run.state == state
    if state == "failed":
        assert f"score had no value after iteration {reported[-1]} of 20" in run.failure


def test_a_function_that_returns_early_is_told_its_length(build):
    trainer = build(lambda params, run: run.report({"score": 1}))
    trainer.step()
    with pytest.raises(SeedraceError, match=r"after 1 of 3 iterations.*'iterations: 1'"):
        trainer.step()
    with pytest.raises(SeedraceError, match="without a report"):
        build(lambda params, run: None).step()


def test_returned_metrics_are_the_one_iteration(build):
    assert build(lambda params, run: {"score": 2}, iterations=1).step() == {"score": 2}


def test_errors_and_exits_come_out_of_step(build):
    with pytest.raises(ZeroDivisionError):
        build(lambda params, run: 1 / 0).step()
    with pytest.raises(SystemExit):
        build(lambda params, run: sys.exit(3)).step()


def test_a_function_may_set_a_signal_handler_as_simulators_do(build):
    def train(params, run):
        signal.signal(signal.SIGUSR2, signal.getsignal(signal.SIGUSR2))
        run.report({"score": 1})

    assert build(train).step() == {"score": 1}


def saving(params, run):
    total = int((run.checkpoint / "total").read_text()) if run.checkpoint else 0
    for index in range(run.start, run.iterations):
        total += params["x"] * index
        TRAINED.append((params["x"], index))
        run.report({"score": total}, save=lambda folder, now=total: (folder / "total").write_text(str(now)))


TRAINED = []
SAVING = {"trainer": saving, "metric": "score", "mode": "max", "seeds": 1, "tracking": False}


def stop_at(session, iteration):
    def after_step():
        session.controller.stopping = session.recorder.state.run(0, 0).iteration >= iteration

    return session.run(after_step=after_step)


def test_a_function_goes_on_from_what_it_saved_and_can_be_lengthened(tmp_path, local):
    TRAINED.clear()
    keys = SAVING | {"params": {"x": 1}, "iterations": 10}
    stop_at(InProcess(tmp_path / "out", **keys), 4)
    assert 4 <= len(TRAINED) < 10
    InProcess(tmp_path / "out", **keys).run()
    longer = keys | {"iterations": 15}
    result = seedrace.run(longer, tmp_path / "longer", reuse=tmp_path / "out", progress=False)
    assert [index for _, index in TRAINED] == list(range(15))
    assert result.configs[0].runs[0].score == pytest.approx((55 + 66 + 78 + 91 + 105) / 5)
    choice = Choice(Store(tmp_path / "longer"), None)
    with pytest.raises(InputError, match="Only your function knows how to load"):
        evaluate(choice, 1, "cpu")
    export(choice, tmp_path / "policy")
    assert [file.read_text() for file in (tmp_path / "policy/checkpoint").iterdir()] == ["105"]


@pytest.mark.parametrize("pause", [True, None])
def test_a_function_waits_at_a_rung_only_with_pause(tmp_path, pause):
    session = InProcess(tmp_path, **SAVING, search={"x": {"grid": list(range(8))}}, pause=pause)
    stretch = session.stretch(session.suggest())
    while not stretch.paused:
        stretch.step()
    stretch.close()
    assert stretch.iteration == (session.sweep.rules.rungs[0] if pause else 10)


def forgetful(params, run):
    for index in range(run.iterations):
        run.report({"score": index}, save=lambda folder: (folder / "state").touch())


def test_a_function_that_ignores_its_checkpoint_is_not_scored(tmp_path):
    stop_at(InProcess(tmp_path, **SAVING | {"trainer": forgetful}), 4)
    session = InProcess(tmp_path, **SAVING | {"trainer": forgetful})
    assert session.run().state == "failed"
    assert "without reading run.checkpoint" in str(session.controller.error)
