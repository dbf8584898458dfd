from pathlib import Path
from types import SimpleNamespace

import pytest

from seedrace import RunContext, SeedraceError
from seedrace.cluster.gpu import GIB
from seedrace.config.secrets import Secrets
from seedrace.doctor import trial
from seedrace.doctor.checks import describe
from seedrace.trainers.registry import find_trainer


@pytest.fixture
def clock(monkeypatch):
    clock = SimpleNamespace(now=0.0, calls=[])
    monkeypatch.setattr(trial, "time", SimpleNamespace(monotonic=lambda: clock.now))
    return clock


class Timed:
    """It takes 10 s to build, 7 s for its first step and 2 s for the others."""

    def __init__(self, params, run):
        self.clock, self.steps = params["clock"], 0
        self.spend("build", 10)

    def spend(self, call, seconds):
        self.clock.calls.append(call)
        self.clock.now += seconds

    def step(self):
        self.spend("step", 2 if self.steps else 7)
        self.steps += 1
        return {"reward": 1}

    def save(self, folder):
        self.spend("save", 1)
        (folder / "state").write_bytes(bytes(1234))

    def load(self, folder):
        self.spend("load", 1)

    def close(self):
        self.spend("close", 0)


def measured(trainer, clock, iterations=100, metric="reward", card=None):
    context = RunContext(seed=0, iterations=iterations, folder=Path())
    return trial.measure(find_trainer(trainer), {"clock": clock}, context, metric, card)


def test_a_trainer_is_stepped_saved_rebuilt_and_timed(clock):
    card = SimpleNamespace(metrics=lambda: {"gpu/memory_gib": 5.0})
    found = measured(Timed, clock, card=card)
    assert clock.calls == ["build", *["step"] * 4, "save", "close", "build", "load", "step", "close"]
    assert (found.start_seconds, found.iteration_seconds, found.checkpoint_bytes) == (15, 2, 1234)
    assert (found.peak_gpu_bytes, found.gpu_memory) == (4.5 * GIB, "6GiB")
    assert found.peak_memory_bytes > 10 << 20


def test_a_run_never_goes_past_its_length(clock):
    measured(Timed, clock, iterations=2)
    assert clock.calls.count("step") == 2


def test_a_trainer_that_needs_a_fresh_process_is_built_once(clock):
    measured(type("Once", (Timed,), {"reusable": False}), clock)
    assert clock.calls.count("build") == 1 and clock.calls[-3:] == ["load", "step", "close"]


def test_a_function_has_no_checkpoint(clock):
    found = measured(lambda params, run: ({"reward": 1} for _ in range(3)), clock, iterations=3)
    assert (found.iterations, found.checkpoint_bytes, found.gpu_memory) == (3, None, None)


def test_an_empty_checkpoint_and_a_missing_metric_fail(clock):
    with pytest.raises(SeedraceError, match="wrote no file"):
        measured(type("Empty", (Timed,), {"save": lambda self, folder: None}), clock)
    with pytest.raises(SeedraceError, match="Did you mean 'reward'"):
        measured(Timed, clock, iterations=3, metric="rewards")


def test_a_trainers_error_is_described_with_its_place():
    with pytest.raises(ValueError) as raised:
        raise ValueError("the robot fell over")
    assert "the robot fell over (test_trial.py:" in describe(raised.value)


def test_a_long_error_is_not_cut_within_a_secret():
    with pytest.raises(ValueError, match="login") as raised:
        raise ValueError("x" * 1995 + " mAdEuP-login")
    assert "x {env (" in describe(raised.value, Secrets({"{env:TOKEN}": "mAdEuP-login"}).conceal)
