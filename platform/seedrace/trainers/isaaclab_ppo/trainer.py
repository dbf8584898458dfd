"""The `isaaclab_ppo` trainer."""

import io
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, redirect_stdout
from pathlib import Path
from typing import Any

import numpy as np
import torch

from seedrace.trainers.interface import Plan, RunContext, SweepInfo
from seedrace.trainers.isaaclab_ppo import checkpoint, curriculum
from seedrace.trainers.isaaclab_ppo.assets import Assets
from seedrace.trainers.isaaclab_ppo.evaluation import first_episodes
from seedrace.trainers.isaaclab_ppo.imports import import_isaac_lab
from seedrace.trainers.isaaclab_ppo.params import IsaacLabPpoParams
from seedrace.trainers.isaaclab_ppo.plan import REWARD, make_plan
from seedrace.trainers.isaaclab_ppo.simulation import Simulation
from seedrace.trainers.isaaclab_ppo.task import Task

_HELD_OUT = 2**30
"""Training seeds the simulator below this, and evaluation from here up."""


class IsaacLabPpoTrainer:
    Params = IsaacLabPpoParams
    metric = REWARD
    mode = "max"
    uses_gpu = True

    @classmethod
    def plan(cls, sweep: SweepInfo) -> Plan:
        return make_plan(sweep)

    def __init__(self, params: IsaacLabPpoParams, run: RunContext) -> None:
        self._params, self._run = params, run
        run.status("starting Isaac Lab")
        with self._prints_to_log(), ExitStack() as on_failure:
            assets = Assets.named(params.assets, run.locate)
            import_isaac_lab(assets)
            from isaaclab.utils import to_dict

            from seedrace.trainers.isaaclab_ppo.learner import Learner

            self._task = Task.load(params, run.base)
            assets.require_files(self._task.id, self._task.env)
            if run.device != "cpu":  # As in Isaac Lab's own training script.
                torch.backends.cuda.matmul.allow_tf32 = torch.backends.cudnn.allow_tf32 = True
            self._simulation = Simulation(self._task, run)
            on_failure.callback(self._simulation.close)
            self._build_for_training()
            self._learner = Learner(self._simulation.env, to_dict(self._task.agent), run)
            on_failure.pop_all()
        self.reusable = params.reuse_worker and self._simulation.rebuildable
        self._reward_watch = curriculum.RewardWatch(run, curriculum.reward_weights(self._simulation.core))
        # After `load` or `evaluate`: where the next step takes the curriculum up again.
        self._resume_at: curriculum.Progress | None = None

    def step(self) -> dict[str, float]:
        if self._resume_at is not None:
            self._resume(self._resume_at)
        metrics = self._learner.iterate()
        self._reward_watch.update(curriculum.reward_weights(self._simulation.core))
        return metrics

    def save(self, folder: Path) -> None:
        checkpoint.write(folder, self._learner.alg, self._learner.iterations_done, self._progress())

    def load(self, folder: Path) -> None:
        self._learner.iterations_done, self._resume_at = checkpoint.read(folder, self._learner.alg)

    def evaluate(self, seed: int = 0) -> dict[str, float]:
        """A process holds one environment, so training goes on afterwards as it does from a checkpoint."""
        self._resume_at = progress = self._progress()
        self._built_for_training = False
        with self._prints_to_log():
            self._simulation.build(_HELD_OUT + seed % _HELD_OUT, self._params.eval_episodes)
        # Without the levels that this policy has earned, every policy meets the same episodes.
        curriculum.resume(self._simulation, {**progress, "earned": {}})
        return first_episodes(self._simulation, self._learner.alg.get_policy())

    def export(self, folder: Path) -> dict[str, Any]:
        from seedrace.trainers.isaaclab_ppo.export import export_policy

        return {"task": self._task.id} | export_policy(
            self._learner.alg.get_policy(), self._simulation, folder
        )

    def close(self) -> None:
        with self._prints_to_log():
            self._simulation.close()

    def _progress(self) -> curriculum.Progress:
        return self._resume_at or curriculum.capture(self._simulation.core)

    def _build_for_training(self) -> None:
        self._simulation.build(self._seed(iteration=0), self._task.env.scene.num_envs)
        self._built_for_training = True

    def _resume(self, progress: curriculum.Progress) -> None:
        if not self._built_for_training:
            with self._prints_to_log():
                self._build_for_training()
        self._simulation.core.seed(self._seed(self._learner.iterations_done))
        curriculum.resume(self._simulation, progress)
        self._learner.attach(self._simulation.env)
        self._reward_watch = curriculum.RewardWatch(self._run, progress["reward_weights"])
        self._resume_at = None

    def _seed(self, iteration: int) -> int:
        """Rank 0 starts as Isaac Lab does. Its `seed + rank` would share data between a config's runs."""
        seed, rank = self._run.seed, self._run.rank
        if rank == iteration == 0 and seed < _HELD_OUT:
            return seed
        return int(np.random.default_rng([seed, rank, iteration]).integers(_HELD_OUT))

    @contextmanager
    def _prints_to_log(self) -> Iterator[None]:
        """Isaac Lab prints pages of tables for each environment that it builds."""
        printed = io.StringIO()
        try:
            with redirect_stdout(printed):
                yield
        finally:
            if printed.tell():
                self._run.folder.mkdir(parents=True, exist_ok=True)
                with (self._run.folder / "isaaclab.log").open("a", encoding="utf-8") as log:
                    log.write(printed.getvalue())
