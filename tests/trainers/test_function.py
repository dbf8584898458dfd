import signal
import sys

import pytest

from seedrace import RunContext, SeedraceError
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
