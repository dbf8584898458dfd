"""The contract that every trainer keeps, as tests to inherit.

class TestMyTrainer(TrainerContract):
    trainer = MyTrainer
    params = {"learning_rate": 1e-3}
"""

import math
import re
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import Any, ClassVar

import pytest

from seedrace.errors import Diverged
from seedrace.trainers.interface import RunContext
from seedrace.trainers.registry import find_trainer
from seedrace.trainers.run import TrainerRun


class TrainerContract:
    """Only one trainer is alive at a time, as in a worker."""

    trainer: ClassVar[Any]
    """The class, or its name as in a sweep file."""
    params: ClassVar[Mapping[str, Any]] = {}
    """Nested, and small enough that an iteration is quick."""
    iterations: ClassVar[int] = 2
    """A full run, within which the trainer's own metric must appear. At least 2."""
    exact_resume: ClassVar[bool] = True
    """False where a checkpoint leaves out state, such as a simulator's."""
    timing: ClassVar[str] = r"(?i)perf/|time|second|per_s|fps"
    """Matches the metrics that measure the machine, and so differ between equal runs."""

    @property
    def trainer_class(self) -> Any:
        return find_trainer(self.trainer)

    @contextmanager
    def build(self, folder: Path, seed: int = 0) -> Iterator[Any]:
        folder.mkdir(exist_ok=True)
        run = RunContext(seed=seed, iterations=self.iterations, folder=folder)
        with TrainerRun(self.trainer_class, self.params, run) as built:
            yield built.trainer

    def poison(self, trainer: Any) -> None:
        """Override this to put a NaN into the trainer's weights."""
        pytest.skip("the contract has no poison()")

    def train(self, trainer: Any, iterations: int) -> list[dict[str, float]]:
        return [self._repeatable(trainer.step()) for _ in range(iterations)]

    def _repeatable(self, metrics: Mapping[str, float]) -> dict[str, float]:
        return {name: float(value) for name, value in metrics.items() if not re.search(self.timing, name)}

    def test_a_run_reports_finite_numbers_and_its_own_metric(self, tmp_path: Path) -> None:
        with self.build(tmp_path) as trainer:
            reports = [dict(trainer.step()) for _ in range(self.iterations)]
        assert any(reports), "step() returned no metrics"
        for report in reports:
            assert all(isinstance(name, str) for name in report)
            assert [name for name, value in report.items() if not math.isfinite(value)] == []
        if metric := getattr(self.trainer_class, "metric", None):
            assert any(metric in report for report in reports), f"{metric} was never reported"
            assert self.trainer_class.mode in ("max", "min")

    def test_the_seed_decides_the_run(self, tmp_path: Path) -> None:
        runs = []
        for name, seed in (("first", 1), ("again", 1), ("other", 2)):
            with self.build(tmp_path / name, seed) as trainer:
                runs.append(self.train(trainer, self.iterations))
        assert runs[0] == runs[1], "the same seed gave two different runs"
        assert runs[0] != runs[2], "run.seed has no effect"

    def test_a_checkpoint_continues_the_run(self, tmp_path: Path) -> None:
        if not hasattr(self.trainer_class, "save"):
            pytest.skip("the trainer has no save()")
        written, moved = tmp_path / "written", tmp_path / "moved"
        written.mkdir()
        with self.build(tmp_path / "before") as trainer:
            self.train(trainer, self.iterations - 1)
            trainer.save(written)
            evaluation = self._evaluation(trainer)
            expected = self.train(trainer, 1)
        assert any(written.iterdir()), "save() wrote nothing"
        written.rename(moved)
        with self.build(tmp_path / "after") as trainer:
            trainer.load(moved)
            assert self._evaluation(trainer) == evaluation, "the loaded policy evaluates differently"
            continued = self.train(trainer, 1)
        if self.exact_resume:
            assert continued == expected, "the run went another way after save() and load()"

    def _evaluation(self, trainer: Any) -> dict[str, float] | None:
        return self._repeatable(trainer.evaluate()) if hasattr(trainer, "evaluate") else None

    def test_weights_that_are_not_finite_raise_diverged(self, tmp_path: Path) -> None:
        with self.build(tmp_path) as trainer:
            self.train(trainer, self.iterations - 1)
            self.poison(trainer)
            with pytest.raises(Diverged):
                trainer.step()

    def test_export_writes_a_policy(self, tmp_path: Path) -> None:
        if not hasattr(self.trainer_class, "export"):
            pytest.skip("the trainer has no export()")
        folder = tmp_path / "exported"
        folder.mkdir()
        with self.build(tmp_path / "run") as trainer:
            trainer.step()
            trainer.export(folder)
        assert any(file.stat().st_size for file in folder.rglob("*") if file.is_file())
