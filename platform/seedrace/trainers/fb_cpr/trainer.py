"""The `fb_cpr` trainer: the schedule of training and evaluation, checkpoints, export and video."""

import json
import math
import time
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np
import torch

from seedrace.config.document import Document
from seedrace.trainers import checkpoint
from seedrace.trainers.fb_cpr.checks import check
from seedrace.trainers.fb_cpr.config import as_published, resolve
from seedrace.trainers.fb_cpr.environment import Environment, Environments
from seedrace.trainers.fb_cpr.evaluation import Tracker, task_rewards
from seedrace.trainers.fb_cpr.experts import priorities
from seedrace.trainers.fb_cpr.export import export
from seedrace.trainers.fb_cpr.layers import initialise
from seedrace.trainers.fb_cpr.params import EnvParams, Params
from seedrace.trainers.fb_cpr.plan import plan
from seedrace.trainers.fb_cpr.policy import Policy
from seedrace.trainers.fb_cpr.prompting import MANIFEST, PromptableModel, load_policy, manifest_in
from seedrace.trainers.fb_cpr.published import Published, read_published
from seedrace.trainers.fb_cpr.schedule import Schedule
from seedrace.trainers.fb_cpr.seeding import Stream, numpy_rng, torch_rng
from seedrace.trainers.fb_cpr.training import Training
from seedrace.trainers.fb_cpr.video import side_by_side
from seedrace.trainers.interface import Clip, Plan, RunContext, SweepInfo

Config = Params  # the class attribute hides this name within the trainer
PerClip = dict[str, np.ndarray]
HEADLINES = ("emd", "body_error", "fallen")
"""The first evaluation reports these directly under eval/ too."""


class FbCprTrainer:
    """Everything is built on first use. So `load_policy` followed by `evaluate`, `play` or `export` needs
    only the policy's memory, and not that of the critics, the optimisers or replay.
    """

    Params = Params
    metric = "eval/emd"
    mode = "min"
    uses_gpu = True
    fixed_length = True
    """Iterations are slices of `num_env_steps`, so more of them do not make a run longer."""

    @classmethod
    def plan(cls, sweep: SweepInfo) -> Plan:
        return plan(sweep)

    def __init__(self, params: Config, run: RunContext) -> None:
        self._params, self._run = params, run
        self._environments = Environments(run.locate, run.cache)
        self._iteration = self._last_evaluation = 0
        self._training: Training | None = None
        self._saved_sample: dict[str, np.ndarray] = {}
        self._precision = torch.get_float32_matmul_precision()
        if run.device.startswith("cuda"):
            torch.set_float32_matmul_precision("high")  # TF32, as published

    @cached_property
    def config(self) -> Config:
        """The params over their `train_config`."""
        path = self._params.train_config
        return resolve(self._params, read_published(self._run.locate(path)) if path else None)

    @cached_property
    def environment(self) -> Environment:
        check(self.config, self._environment_of, self._run.iterations)
        return self._environment_of(self.config.env)

    def _environment_of(self, env: EnvParams) -> Environment:
        return self._environments.of(env, self.config.agent.model.seq_length + 1)

    @cached_property
    def _evaluated(self) -> list[Environment]:
        return [
            self._environment_of(one.env) if one.env else self.environment for one in self.config.evaluations
        ]

    @cached_property
    def policy(self) -> Policy:
        policy = Policy(self.config.agent.model, self.environment.spaces).to(self._run.device)
        initialise(policy, torch_rng(numpy_rng(self._run.seed, Stream.POLICY), self._run.device))
        return policy

    @property
    def training(self) -> Training:
        return self._training or self._start_training(saved=None)

    def _start_training(self, saved: dict[str, Any] | None) -> Training:
        self._run.status("loading motions and building the networks")
        self._training = Training(self.config, self.environment, self.policy, self._run, saved)
        return self._training

    @property
    def model(self) -> PromptableModel:
        """The policy as it is now, ready to be prompted."""
        training = self._training
        sample = training.reward_sample() if training and len(training.replay) else self._saved_sample
        return PromptableModel(self.policy, self.environment.robot, sample)

    def step(self) -> dict[str, float]:
        training, schedule = self.training, Schedule(self.config, self._run.iterations)
        metrics: dict[str, float] = {}
        if training.steps == 0:
            metrics["eval/emd_untrained"] = self._evaluate_in_training(controls=False)[self.metric]
        self._iteration += 1
        start, seconds = training.steps, 0.0
        # A clone may have been given a shorter schedule than its checkpoint had.
        end = max(schedule.steps_after(self._iteration), start + self.config.online_parallel_envs)
        while training.steps < end:
            due = self._last_evaluation + self.config.eval_every_steps
            # One that falls due with a single step to go waits for the end.
            due = due if due < schedule.last else max(schedule.last + 1, end)
            began = time.perf_counter()
            training.advance(min(due, end))
            seconds += time.perf_counter() - began
            if training.steps >= due:
                metrics |= self._evaluate_in_training(controls=True)
        metrics |= training.take_metrics()
        metrics["perf/env_steps_per_s"] = (end - start) * self._run.world_size / seconds
        training.require_finite(metrics)
        return metrics

    def _evaluate_in_training(self, *, controls: bool) -> dict[str, float]:
        """Also writes the results of each clip, and renews the priorities."""
        config, training = self.config, self.training
        training.require_finite({})
        self._run.status("evaluating")
        self._last_evaluation = training.steps
        metrics, per_clip = self._evaluate(seed=0, controls=controls)
        if self._run.rank == 0:
            path = self._run.folder / "evaluations" / f"step-{training.steps:012}.json"
            path.parent.mkdir(parents=True, exist_ok=True)
            listed = {name: {k: v.tolist() for k, v in clips.items()} for name, clips in per_clip.items()}
            path.write_text(json.dumps({"format": 1, "evaluations": listed}), encoding="utf-8")
        if config.prioritization:
            self._renew_priorities(per_clip[config.evaluations[0].name_in_logs]["emd"])
        return metrics

    def _renew_priorities(self, emd: np.ndarray) -> None:
        """`emd` is the first evaluation's. With `max_clips`, only a fresh sample of that many is renewed."""
        config, experts, motions = self.config, self.training.experts, self.environment.training_motions
        rng = numpy_rng(self._run.seed, Stream.PRIORITIES, self.training.steps)
        chosen = np.sort(rng.permutation(len(motions))[: config.evaluations[0].max_clips])
        other_clips = self._evaluated[0] is not self.environment or self.environment.held_out_count
        if other_clips or len(chosen) < len(motions):
            emd = self._tracker(0, self.environment).per_clip([motions[i] for i in chosen], seed=0)["emd"]
        renewed = priorities(
            emd,
            config.prioritization_mode,
            low=config.prioritization_min_val,
            high=config.prioritization_max_val,
            scale=config.prioritization_scale,
        )
        if self.training.steps == 0:
            experts.priorities[:] = renewed.mean()
        experts.priorities[chosen] = renewed

    def _tracker(self, index: int, environment: Environment) -> Tracker:
        settings = self.config.evaluations[index]
        envs = settings.num_envs if settings.env else self.config.online_parallel_envs
        return Tracker(PromptableModel(self.policy, environment.robot, {}), settings, envs, self._run.cpus)

    def evaluate(self, seed: int = 0) -> dict[str, float]:
        return self._evaluate(seed, controls=True)[0]

    def _evaluate(self, seed: int, *, controls: bool) -> tuple[dict[str, float], dict[str, PerClip]]:
        if not all(value.isfinite().all() for value in self.policy.state_dict().values()):
            return {"eval/emd": math.nan, "eval/body_error": math.nan}, {}
        metrics: dict[str, float] = {}
        per_clip = {}
        for index, environment in enumerate(self._evaluated):
            tracker = self._tracker(index, environment)
            motions = environment.evaluation_motions(seed, tracker.settings.max_clips)
            clips, label = tracker.per_clip(motions, seed), tracker.settings.name_in_logs
            if index == 0:
                metrics |= {name: float(clips[name].mean()) for name in HEADLINES if name in clips}
                metrics |= tracker.controls(motions, seed) if controls else {}
            for name, values in clips.items():
                metrics |= {
                    f"{label}/{name}": float(values.mean()),
                    f"{label}/{name}_std": float(values.std()),
                }
            per_clip[label] = {"clip": np.array([motion.name for motion in motions]), **clips}
        if controls and self.environment.robot.tasks and (model := self.model).sample:
            metrics |= task_rewards(model, seed, self._run.cpus)
        return {f"eval/{name}": value for name, value in metrics.items()}, per_clip

    def _model_parts(self, model: PromptableModel) -> dict[str, Any]:
        config = as_published(self.config)
        config["env"]["mjcf"] = self.environment.mjcf and str(self.environment.mjcf)
        return {"config": config, "policy": self.policy.state_dict(), "sample": model.sample}

    def save(self, folder: Path) -> None:
        progress = {"iteration": self._iteration, "last_evaluation": self._last_evaluation}
        parts = {"progress": progress, "training": self.training.state_dict()}
        checkpoint.write_parts(folder / MANIFEST, self._model_parts(self.model) | parts)

    def load_policy(self, folder: Path) -> None:
        """Enough of a checkpoint or an export for `evaluate`, `play` and `export`."""
        config, weights, sample = checkpoint.read_parts(manifest_in(folder), "config", "policy", "sample")
        path = self._params.train_config
        if path and not self._run.locate(path).is_file():
            self.config = resolve(self._params, Published(config, Document(config, str(folder / MANIFEST))))
        self._stop_training()
        self.policy = load_policy(self.config, self.environment, weights, self._run.device)
        self._saved_sample = {name: values.numpy() for name, values in sample.items()}

    def load(self, folder: Path) -> None:
        self.load_policy(folder)
        progress, training = checkpoint.read_parts(
            folder / MANIFEST, "progress", "training", mapped=["training"]
        )
        self._iteration, self._last_evaluation = progress["iteration"], progress["last_evaluation"]
        self._start_training(training)

    def reseed(self, seed: int) -> None:
        self.training.reseed(seed)

    def export(self, folder: Path) -> dict[str, Any]:
        model = self.model
        checkpoint.write_parts(folder / MANIFEST, self._model_parts(model))
        return export(model, folder)

    def play(self, seed: int = 0) -> Clip:
        """The policy tracking an evaluation clip on the left, and the clip itself on the right."""
        environment = self._evaluated[0]
        motions = environment.evaluation_motions(seed)
        motion = motions[seed % len(motions)]
        self._run.status(f"tracking {motion.name}")
        ((qpos, _),) = self._tracker(0, environment).follow(
            [motion], [motion], numpy_rng(seed, Stream.TRACKING)
        )
        return side_by_side(environment.robot, qpos, motion)

    def _stop_training(self) -> None:
        if self._training is not None:
            self._training.close()
        self._training = None

    def close(self) -> None:
        self._stop_training()
        torch.set_float32_matmul_precision(self._precision)
