"""What real trainers do wrong, and what the record must then say."""

import contextlib
import errno
import math
import os
import signal
import subprocess
import sys
import warnings
from pathlib import Path

import numpy as np
import psutil
import pytest
import torch

import seedrace
from seedrace.race.events import Reopened
from seedrace.trainers.interface import Interrupted
from tests.support.sessions import InProcess
from toys import Toy

TWO = {"search": {"quality": {"grid": [1, 2]}}, "seeds": 1, "asha": False}


def runs_of(result):
    return {run.id: run for config in result.configs for run in config.runs}


def reporting(values):
    class Reporting(Toy):
        def step(self):
            super().step()
            return {"score": values[self.iteration - 1]}

    return {"trainer": Reporting, "iterations": len(values), "seeds": 1}


def test_nan_before_the_first_finite_value_is_no_value_yet(tmp_path):
    run = runs_of(InProcess(tmp_path, **reporting([math.nan, math.nan, 3, 4])).run())["c00-s0"]
    assert (run.state, run.score) == ("finished", 4)


@pytest.mark.parametrize(
    ("values", "words"),
    [
        ([math.nan, 1, math.nan, 1], "score was nan at iteration 3"),
        ([math.inf, 1], "score was inf at iteration 1"),
        ([math.nan, math.nan], "nan whenever it was reported"),
    ],
)
def test_any_other_value_that_is_not_finite_is_divergence(tmp_path, values, words):
    run = runs_of(InProcess(tmp_path, **reporting(values)).run())["c00-s0"]
    assert run.state == "diverged" and words in run.failure


def test_nan_is_still_divergence_right_after_a_rung(tmp_path):
    keys = reporting([1, 1, math.nan, math.nan]) | {"search": TWO["search"], "seeds": 2}
    failures = {run.failure for run in runs_of(InProcess(tmp_path, **keys).run()).values()}
    assert failures == {None, "diverged: score was nan at iteration 3"}


def test_a_trainer_that_raises_diverged_is_out_whatever_it_scored(tmp_path):
    class BlowsUp(Toy):
        def step(self):
            if self.params.quality == 2 and self.iteration == 9:
                raise seedrace.Diverged("the weights are NaN")
            return super().step()

    result = InProcess(tmp_path, trainer=BlowsUp, **TWO).run()
    assert (result.leader, runs_of(result)["c01-s0"].state) == ("c00", "diverged")
    assert "the weights are NaN" in runs_of(result)["c01-s0"].failure


def process_state():
    with warnings.catch_warnings(record=True), contextlib.suppress(UserWarning):
        warnings.warn("a probe", stacklevel=1)
        numerics = np.geterr(), torch.get_default_dtype(), torch.is_grad_enabled()
        return Path.cwd(), os.environ.get("LEFT"), sys.argv[:], signal.getsignal(signal.SIGUSR1), numerics


def test_a_run_leaves_nothing_in_its_process_for_the_next(tmp_path):
    seen = []

    class Untidy(Toy):
        def __init__(self, params, run):
            super().__init__(params, run)
            seen.append(process_state())
            os.chdir(run.folder)
            os.environ["LEFT"] = "behind"
            sys.argv.append("--headless")
            signal.signal(signal.SIGUSR1, print)
            np.seterr(all="raise")
            torch.set_default_dtype(torch.float64)
            torch.set_grad_enabled(False)
            warnings.simplefilter("error", UserWarning)

    before = process_state()
    InProcess(tmp_path, trainer=Untidy, **TWO).run()
    assert seen == [before, before] and process_state() == before is not None


def test_a_runs_processes_end_with_it_and_its_worker_is_retired(tmp_path):
    class Spawns(Toy):
        def step(self):
            shell = subprocess.Popen("sleep 600 & echo $!; wait", shell=True, stdout=subprocess.PIPE)
            started.extend(map(psutil.Process, (shell.pid, int(shell.stdout.readline()))))
            return super().step()

    started, session = [], InProcess(tmp_path, trainer=Spawns, iterations=1, seeds=1)
    assert not session.train(session.suggest()).reusable
    for process in started:
        with contextlib.suppress(psutil.NoSuchProcess):
            assert process.status() == psutil.STATUS_ZOMBIE


@pytest.mark.parametrize(
    ("error", "words"),
    [
        (OSError(errno.ENOSPC, "No space left on device", "/dev/shm/batch"), "/dev/shm/batch"),
        (ValueError("bad clip " + os.fsdecode(b"caf\xe9.npz")), "ValueError: bad clip caf\\udce9.npz"),
        (SystemExit(3), "SystemExit: 3"),
        (KeyboardInterrupt(), "KeyboardInterrupt"),
    ],
    ids=["another disk is full", "a name that is not UTF-8", "exit", "interrupt"],
)
@pytest.mark.parametrize("method", ["step", "save"])
def test_an_exception_fails_its_own_run_once_and_is_logged(tmp_path, capfd, method, error, words):
    def raises(self, *arguments):
        if self.params.quality == 2:
            raise error
        return getattr(Toy, method)(self, *arguments)

    session = InProcess(tmp_path, trainer=type("Raises", (Toy,), {method: raises}), **TWO)
    with capfd.disabled():
        runs = runs_of(session.run())
    assert runs["c00-s0"].state == "finished" and not session.controller.error
    assert runs["c01-s0"].failure.startswith("exception") and words in runs["c01-s0"].failure
    assert (tmp_path / "runs/c01-s0/output.log").read_text().count("Traceback") == 1


def test_names_that_are_not_utf_8_are_recorded(tmp_path):
    name = os.fsdecode(b"caf\xe9")

    class Names(Toy):
        def step(self):
            self.run.warn(name)
            return super().step() | {name: 1}

    result = InProcess(tmp_path, trainer=Names, seeds=1).run()
    assert result.warnings == ["caf\\udce9"] and runs_of(result)["c00-s0"].last["caf\\udce9"] == 1


def stopped_early(folder, **keys):
    session = InProcess(folder, **keys)
    session.train(session.suggest(), after_step=lambda: setattr(session.controller, "stopping", True))
    return session.result()


@pytest.mark.parametrize("method", ["__init__", "load"])
def test_a_run_that_cannot_be_restored_stops_the_sweep_and_stays_in_the_race(tmp_path, method):
    broken = []

    def fragile(self, *arguments):
        if broken:
            raise KeyError("a field was renamed")
        getattr(Toy, method)(self, *arguments)

    keys = TWO | {"trainer": type("Fragile", (Toy,), {method: fragile})}
    stopped_early(tmp_path, **keys)
    broken.append(True)
    session = InProcess(tmp_path, **keys)
    assert "out" not in {config.state for config in session.run().configs}
    assert "cannot go on from its checkpoint" in str(session.controller.error)
    assert "a field was renamed" in str(session.controller.error)
    broken.clear()
    result = InProcess(tmp_path, **keys).run()
    assert (result.leader, result.compute.iterations) == ("c01", 20)


def test_a_config_that_went_out_wins_when_it_is_tried_again(tmp_path):
    class Flaky(Toy):
        def step(self):
            if self.params.quality == 2 and self.iteration == 7 and not mended:
                raise ConnectionError("the licence server is down")
            return super().step()

    mended, keys = False, TWO | {"trainer": Flaky, "seeds": 3, "asha": True}
    assert InProcess(tmp_path, **keys).run().leader == "c00"
    mended = True
    result = InProcess(tmp_path, opening=[Reopened(1)], same_code=True, **keys).run()
    assert (result.leader, result.verdict) == ("c01", "winner")


class Counts:
    metric, mode = "own_step", "max"

    def __init__(self, params, run):
        self.count, self.run = 0, run

    def step(self):
        if self.run.ending.is_set():
            raise Interrupted
        self.count += 1
        return {"own_step": self.count}


class SavesNothing(Counts):
    def save(self, folder):
        pass

    load = save


@pytest.mark.parametrize("trainer", [Counts, SavesNothing])
def test_a_run_with_no_checkpoint_is_never_paused_at_a_rung(tmp_path, trainer):
    result = InProcess(tmp_path, trainer=trainer, search={"unused": {"grid": [1, 2, 3, 4, 5]}}).run()
    runs = runs_of(result).values()
    assert {(run.score, run.last["own_step"], run.checkpoint) for run in runs} == {(9, 10, None)}
    assert any("wrote no file" in warning for warning in result.warnings) == (trainer is SavesNothing)


def test_a_run_with_no_checkpoint_starts_again_after_a_stop_and_the_result_says_so(tmp_path):
    stopped_early(tmp_path, trainer=Counts, seeds=1)
    result = InProcess(tmp_path, trainer=Counts, seeds=1).run()
    assert runs_of(result)["c00-s0"].last == {"own_step": 10}
    assert any("again" in remark for remark in result.notes + result.warnings)
