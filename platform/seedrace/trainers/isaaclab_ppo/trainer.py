"""The `isaaclab_ppo` trainer."""

import io
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, redirect_stdout
from pathlib import Path
from typing import TYPE_CHECKING, Any

import torch

from seedrace.errors import InputError, ParamError
from seedrace.trainers.interface import Clip, Plan, RunContext, SweepInfo
from seedrace.trainers.isaaclab_ppo import checkpoint, curriculum, joint_order, networks, overrides
from seedrace.trainers.isaaclab_ppo.assets import Assets
from seedrace.trainers.isaaclab_ppo.evaluation import first_episodes
from seedrace.trainers.isaaclab_ppo.imports import import_isaac_lab
from seedrace.trainers.isaaclab_ppo.params import IsaacLabPpoParams
from seedrace.trainers.isaaclab_ppo.plan import REWARD, make_plan
from seedrace.trainers.isaaclab_ppo.seeding import evaluation_seed, training_seed
from seedrace.trainers.isaaclab_ppo.simulation import Simulation
from seedrace.trainers.isaaclab_ppo.task import Task

if TYPE_CHECKING:
    from seedrace.trainers.isaaclab_ppo.learner import Learner

FEW_ENVS = 4
"""Enough to size the networks, and to give an export observations to check it on."""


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
            self._build_for_purpose()
            self._learner = Learner(self._simulation.env, to_dict(self._task.agent), run)
            on_failure.pop_all()
        self.reusable = params.reuse_worker and self._simulation.rebuildable
        self._configured = curriculum.capture(self._simulation.core)
        self._reward_watch = curriculum.RewardWatch(run, self._configured["reward_weights"])
        # After `load`, `evaluate` or `play`: where the next step takes the curriculum up again.
        self._resume_at: curriculum.Progress | None = None
        self._start_from = params.checkpoint

    def step(self) -> dict[str, float]:
        learner = self._started_learner()
        if self._resume_at is not None:
            self._resume(self._resume_at)
        metrics = learner.iterate()
        self._reward_watch.update(curriculum.reward_weights(self._simulation.core))
        return metrics

    def save(self, folder: Path) -> None:
        learner = self._started_learner()
        changes = curriculum.changes(self._progress(), self._configured)
        checkpoint.write(folder, learner, changes, joint_order.names_in_scene(self._simulation.core))

    def load(self, folder: Path) -> None:
        changes, names = checkpoint.read(folder, self._learner)
        self._adopt_order(names)
        # A run trains on with the physics that it began with, but `--set` can change it for `play`.
        if self._run.purpose != "train":
            for key in self._robots_in_doubt(names):
                self._run.warn(f"{joint_order.question(key)} Until then, this physics' own order is used.")
        self._resume_at = curriculum.with_changes(self._configured, changes)
        self._start_from = None

    def evaluate(self, seed: int = 0) -> dict[str, float]:
        """A process holds one environment, so training goes on afterwards as it does from a checkpoint."""
        policy = self._started_learner().alg.get_policy()
        self._build_held_out(seed, self._params.eval_episodes)
        return first_episodes(self._simulation, policy)

    def play(self, seed: int = 0) -> Clip:
        from seedrace.trainers.isaaclab_ppo.video import film_episode

        if not self._simulation.rebuildable:
            raise InputError(
                "Only Newton's physics can be filmed here. Add --set params.physics=newton_mjwarp, "
                "or run `seedrace export` and give its model.pt to `isaaclab play --video`."
            )
        policy = self._started_learner().alg.get_policy()
        self._build_held_out(seed, num_envs=1, visuals=True)
        return film_episode(self._simulation, policy)

    def export(self, folder: Path) -> dict[str, Any]:
        from seedrace.trainers.isaaclab_ppo.export import export_policy

        layout = export_policy(self._started_learner().alg.get_policy(), self._simulation, folder)
        self.save(folder)
        return {"task": self._task.id, "checkpoint": checkpoint.FILE} | layout

    def close(self) -> None:
        with self._prints_to_log():
            self._simulation.close()

    def _started_learner(self) -> "Learner":
        """`params.checkpoint` is read at the first use, so a run with a checkpoint of its own needs none."""
        if self._start_from is not None:
            stored = networks.read_policy(networks.find_checkpoint(self._run.locate(self._start_from)))
            for role, weights in networks.assign_weights(stored.weights, self._task.agent).items():
                networks.load_weights(self._learner.networks[role], role, weights)
            if doubtful := self._robots_in_doubt(stored.names):
                raise ParamError("checkpoint", joint_order.question(doubtful[0]))
            self._adopt_order(stored.names)
            self._start_from = None
        return self._learner

    def _robots_in_doubt(self, names: joint_order.Names) -> list[str]:
        with self._prints_to_log():
            return joint_order.in_doubt(self._simulation.core, self._task.env, names, self._params)

    def _adopt_order(self, names: joint_order.Names) -> None:
        """Build the environment again if its joints or bodies are in another order than a checkpoint's."""
        needed = joint_order.needed_settings(self._simulation.core, self._task.env, names)
        if not needed:
            return
        if not self._simulation.rebuildable:
            listed = " and ".join(f"`{key}: [{', '.join(order)}]`" for key, order in needed.items())
            raise InputError(f"The policy was trained with its joints in another order. Set {listed}.")
        for key, order in needed.items():
            overrides.apply(self._task.env, key, order)
        with self._prints_to_log():
            self._build_for_purpose()
        self._learner.attach(self._simulation.env)

    def _progress(self) -> curriculum.Progress:
        return self._resume_at or curriculum.capture(self._simulation.core)

    def _build_for_purpose(self) -> None:
        num_envs = FEW_ENVS
        if self._run.purpose == "train":
            num_envs = self._task.env.scene.num_envs
        elif self._run.purpose == "evaluate" and not self._simulation.rebuildable:
            num_envs = self._params.eval_episodes
        self._simulation.build(training_seed(self._run.seed, self._run.rank, iteration=0), num_envs)
        self._held_out = False

    def _build_held_out(self, seed: int, num_envs: int, *, visuals: bool = False) -> None:
        self._resume_at = progress = self._progress()
        self._held_out = True
        with self._prints_to_log():
            self._simulation.build(evaluation_seed(seed), num_envs, visuals=visuals)
        # Without the levels that this policy has earned, every policy meets the same episodes.
        curriculum.resume(self._simulation, {**progress, "earned": {}})

    def _resume(self, progress: curriculum.Progress) -> None:
        if self._held_out:
            with self._prints_to_log():
                self._build_for_purpose()
        run, learner = self._run, self._learner
        self._simulation.core.seed(training_seed(run.seed, run.rank, learner.iterations_done))
        curriculum.resume(self._simulation, progress)
        learner.attach(self._simulation.env)
        self._reward_watch = curriculum.RewardWatch(run, progress["reward_weights"])
        self._resume_at = None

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
