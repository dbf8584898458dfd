"""A trainer as a class that Tune can train, pause, clone and reuse."""

from collections.abc import Mapping
from contextlib import ExitStack
from pathlib import Path
from typing import Any, ClassVar

from ray import tune

from seedrace.cluster.connection import held_gpu_ids
from seedrace.cluster.gpu import open_device
from seedrace.execution import process_state, process_tree
from seedrace.trainers.run import TrainerRun
from seedrace.tune import recipe
from seedrace.tune.recipe import Recipe


def trainable(
    trainer: Any, *, iterations: int, params: Mapping[str, Any] | None = None
) -> type[tune.Trainable]:
    """A Trainable for `trainer`: a built-in name, an import path, a class or a function.

    A trial's config holds params, nested or dotted, which override `params`, and `seed`. A result is one
    iteration's metrics, and the last of `iterations` is `done`.
    """
    name = getattr(trainer, "__name__", str(trainer).rpartition(":")[2])
    return type(name, (RunTrainable,), {"recipe": Recipe.of(trainer, iterations, params)})


def result_of(metrics: Mapping[str, float], iteration: int, *, done: bool) -> dict[str, Any]:
    return {**metrics, "training_iteration": iteration, "done": done}


class RunTrainable(tune.Trainable):
    """A trial is one run. Its trainer is built at first use, when it is known whether it is a clone."""

    recipe: ClassVar[Recipe]

    def setup(self, config: dict[str, Any]) -> None:
        self._run: TrainerRun | None = None
        self._closing = ExitStack()
        self.reusable = True
        if self.is_actor():
            process_tree.start_reaper()

    def step(self) -> dict[str, Any]:
        run = self._run or self._build()
        metrics = run.step()
        return result_of(metrics.values, run.iteration, done=run.iteration >= self.recipe.iterations)

    def save_checkpoint(self, checkpoint_dir: str) -> None:
        recipe.save(self._run or self._build(), self.trial_id, Path(checkpoint_dir))

    def load_checkpoint(self, checkpoint: Any) -> None:
        self.close_run()
        self._build(Path(checkpoint))

    def reset_config(self, new_config: dict[str, Any]) -> bool:
        self.close_run()
        return self.reusable

    def cleanup(self) -> None:
        self.close_run()

    def close_run(self) -> None:
        self._run = None
        self._closing.close()

    def _build(self, checkpoint: Path | None = None) -> TrainerRun:
        gpus, resources = held_gpu_ids(), self.trial_resources
        cpus = max(1, int(getattr(resources, "head_cpus", 1)))
        device = open_device(gpus[0])[0] if gpus else "cpu"
        self._closing.enter_context(process_state.restored(directory=False))
        run = self.recipe.build(
            self.config, self.trial_id, checkpoint, folder=Path(self.logdir), device=device, cpus=cpus
        )
        process_state.limit_threads(cpus)
        self._run, self.reusable = self._closing.enter_context(run), run.reusable
        return run
