"""The `grpo` trainer. An iteration plays groups of episodes and updates the policy on them."""

import copy
import math
import time
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np
import torch

from seedrace.envs.batch import Outcome
from seedrace.errors import Diverged
from seedrace.trainers import checkpoint, parallel
from seedrace.trainers.grpo import demonstrations, plan, saving
from seedrace.trainers.grpo.bank import BranchBank
from seedrace.trainers.grpo.cloning import clone_once
from seedrace.trainers.grpo.collector import Collector, Episode, Start
from seedrace.trainers.grpo.groups import advantages, is_mixed, rewards_of, select
from seedrace.trainers.grpo.learner import Learner
from seedrace.trainers.grpo.params import GrpoParams
from seedrace.trainers.grpo.policy import build_policy
from seedrace.trainers.grpo.rollouts import RolloutStore
from seedrace.trainers.grpo.seeding import evaluation_seeds, training_seeds
from seedrace.trainers.interface import Clip, Mode, Plan, RunContext, SweepInfo
from seedrace.trainers.onnx_export import export_onnx

Groups = Sequence[Sequence[Episode]]


class GrpoTrainer:
    Params = GrpoParams
    metric = "eval/return"
    mode: Mode = "max"
    uses_gpu = False
    """The simulators run on CPUs, so taking a GPU unasked would only make small runs wait for each other."""

    @classmethod
    def plan(cls, sweep: SweepInfo) -> Plan:
        return plan.plan(sweep)

    def __init__(self, params: GrpoParams, run: RunContext) -> None:
        plan.check(params)
        self.params, self.run, self.task = params, run, plan.task_of(params)
        self.batch = self.task.build(run.base, threads=max(1, run.cpus))
        self.policy = build_policy(params, self.batch, run.seed, run.base).to(run.device)
        self.collector = Collector(self.batch, self.policy, params.executed, params.num_envs)
        self.learner = Learner(self.policy, params)
        self.bank = BranchBank(params.bank)
        self.store = RolloutStore(
            run.folder / "rollouts", params.rollouts, self.task, run.rank, run.world_size
        )
        self.iteration = self.updates = self.env_steps = 0

    def step(self) -> dict[str, float]:
        params = self.params
        metrics = {} if self.iteration else self._prepare()
        self._require_finite()
        self.iteration += 1
        # Made afresh each iteration, so that a checkpoint needs no generator state.
        rng = np.random.default_rng([self.run.seed, self.run.rank, self.iteration])

        began = time.perf_counter()
        groups = self._collect(rng)
        collected = time.perf_counter()
        if not self.store.write(self.iteration, self.updates, groups):
            self.run.warn("One iteration's rollouts are larger than rollouts.max_size, so were not stored.")
        if params.bank.share:
            self.bank.refresh(groups, self.batch.reports_success, rng)
        chosen = self._choose(groups)
        metrics |= self._describe(groups, len(chosen), collected - began) | self._learn(chosen, rng)
        metrics["perf/update_seconds"] = time.perf_counter() - collected
        self._require_finite(metrics.get("train/policy_loss", 0))

        if self.iteration % params.eval.every == 0 or self.iteration >= self.run.iterations:
            metrics |= self.evaluate()
        return metrics

    def _prepare(self) -> dict[str, float]:
        """Make the starting policy, which is also the KL's reference, and measure it."""
        params, run, policy = self.params, self.run, self.policy
        shown = self._demonstrations()
        if params.checkpoint:
            saving.start_from(policy, run.locate(params.checkpoint))
        else:
            policy.fit_normaliser(np.concatenate([one.observations for one in shown] or self._explore()))
        if shown:
            run.status(f"cloning {len(shown)} demonstrations")
            clone_once(policy, shown, params, run.seed, run.cache)
        parallel.broadcast(policy)
        self.learner.reference.load_state_dict(policy.state_dict())
        return self._evaluate("bc" if shown else "start", 0)

    def _demonstrations(self) -> list[demonstrations.Demonstration]:
        source, episodes = self.params.cloning.demonstrations, self.params.cloning.episodes
        if source == demonstrations.EXPERT:
            return demonstrations.from_expert(self.batch, episodes, self.run.seed)
        return demonstrations.from_file(self.run.locate(source), self.batch, episodes) if source else []

    def _explore(self) -> list[np.ndarray]:
        """What the untrained policy sees."""
        rng = np.random.default_rng(self.run.seed)
        seeds = training_seeds(rng, self.params.groups * self.params.group_size)
        episodes = self.collector.play(list(map(Start, seeds)), self.params.noise, rng)
        return [episode.decisions.observations for episode in episodes]

    def _collect(self, rng: np.random.Generator) -> Groups:
        params, size = self.params, self.params.group_size
        starts = self.bank.draw(params.starts, rng)
        starts += map(Start, training_seeds(rng, params.starts - len(starts)))
        # Shuffled, since dynamic sampling keeps the first that qualify.
        members = [starts[index] for index in rng.permutation(len(starts)) for _ in range(size)]
        episodes = self.collector.play(members, params.noise, rng, snapshots=params.bank.share > 0)
        groups = [episodes[first : first + size] for first in range(0, len(episodes), size)]
        if any(episode.outcome.end == "unhealthy" for episode in episodes):
            self.run.warn(
                "The simulation diverged in some episodes. They count as the worst of their groups."
            )
        if any(_begin_apart(group) for group in groups):
            self.run.warn(
                f"In {params.env}, the same reset seed and actions gave different observations. "
                "GRPO compares episodes that start alike: let reset(seed=...) decide all randomness."
            )
        return groups

    def _choose(self, groups: Groups) -> Groups:
        mixed_only = self.params.dynamic_sampling and self.batch.reports_success
        if self.params.dynamic_sampling and not mixed_only:
            self.run.warn(f"{self.params.env} reports no `is_success`, so dynamic_sampling goes by reward.")
        return [
            groups[index] for index in select(list(map(_outcomes, groups)), self.params.groups, mixed_only)
        ]

    def _learn(self, groups: Groups, rng: np.random.Generator) -> dict[str, float]:
        params = self.params
        rewards = np.array([rewards_of(_outcomes(group)) for group in groups])
        weights = advantages(rewards, params.advantage).ravel() if groups else rewards
        left = max(1 - (self.iteration - 1) / self.run.iterations, 0) if params.schedule == "linear" else 1
        episodes = [episode for group in groups for episode in group]
        rate = params.learning_rate * left
        statistics = self.learner.update(episodes, weights, rate, rng)
        self.updates += bool(statistics)
        return statistics | {"train/learning_rate": rate}

    def _describe(self, groups: Groups, live: int, seconds: float) -> dict[str, float]:
        """An iteration's episodes, as means over the ranks."""
        episodes = [episode for group in groups for episode in group]
        local = _measure([episode.outcome for episode in episodes]) | {
            "live_groups": live / len(groups),
            "mixed_groups": sum(is_mixed(_outcomes(group)) for group in groups) / len(groups),
            "branch_groups": sum(group[0].start.bank_index is not None for group in groups) / len(groups),
            "bank_size": len(self.bank.starts),
            "env_steps": sum(int(episode.decisions.mask.sum()) for episode in episodes),
        }
        means = torch.tensor(list(local.values()), dtype=torch.float64, device=self.policy.device)
        parallel.average([means])
        shared = dict(zip(local, means.tolist(), strict=True))
        steps = round(shared["env_steps"] * self.run.world_size)
        self.env_steps += steps
        shared["env_steps"] = self.env_steps
        return self._named("train", shared) | {"perf/steps_per_second": steps / seconds}

    def _named(self, prefix: str, values: dict[str, float]) -> dict[str, float]:
        """Without the metrics that mean nothing for this run."""
        idle = [] if self.batch.reports_success else ["success", "progress", "mixed_groups"]
        idle += [] if self.params.bank.share else ["branch_groups", "bank_size"]
        return {f"{prefix}/{name}": value for name, value in values.items() if name not in idle}

    def _require_finite(self, loss: float = 0) -> None:
        """Raises on every rank if the numbers of any are not finite."""
        finite = torch.stack([weight.isfinite().all() for weight in self.policy.parameters()]).all()
        faults = (~finite).float() + (not math.isfinite(loss))
        parallel.average([faults])
        if faults.item():
            raise Diverged("The policy's weights or loss are no longer finite.")

    def evaluate(self, seed: int = 0) -> dict[str, float]:
        return self._evaluate("eval", seed)

    def _evaluate(self, prefix: str, seed: int) -> dict[str, float]:
        starts = list(map(Start, evaluation_seeds(seed, self.params.eval.episodes)))
        measured = _measure(_outcomes(self.collector.play(starts)))
        if measured["unhealthy"] == 1:
            measured |= dict.fromkeys(("return", "success", "progress"), math.nan)
        return self._named(prefix, measured)

    def play(self, seed: int = 0) -> Clip:
        """The first episode of evaluation set `seed`."""
        (episode,) = self.collector.play([Start(evaluation_seeds(seed, 1)[0])])
        return Clip(self.batch.film(episode.start.seed, episode.actions), self.batch.fps)

    def export(self, folder: Path) -> dict[str, Any]:
        """policy.onnx, from raw observations to actions in the env's units, and weights to train on from."""
        saving.save_policy(self.policy, folder / saving.POLICY_FILE)
        self.batch.reset(evaluation_seeds(0, 4))
        examples = {"observation": torch.from_numpy(self.batch.observe(np.arange(4)))}
        model = export_onnx(copy.deepcopy(self.policy).cpu(), examples, "actions", folder / "policy.onnx")
        ends = np.cumsum(list(self.batch.layout.values())).tolist()
        layout = [
            {"name": name, "start": end - size, "size": size}
            for (name, size), end in zip(self.batch.layout.items(), ends, strict=True)
        ]
        return model | {"env": self.params.env, "observation_layout": layout, "execute": self.params.executed}

    def save(self, folder: Path) -> None:
        saving.save_policy(self.policy, folder / saving.POLICY_FILE)
        counts = [self.iteration, self.updates, self.env_steps, self.batch.reports_success]
        state = {
            "progress": {"counts": torch.tensor(counts)},
            "reference": self.learner.reference.state_dict(),
            "optimiser": saving.optimiser_tensors(self.learner.optimiser),
            "bank": self.bank.state_dict(),
        }
        checkpoint.write_file(folder / saving.TRAINING_FILE, state, "grpo")

    def load(self, folder: Path) -> None:
        stored = checkpoint.read_file(folder / saving.TRAINING_FILE, "grpo")
        saving.load_policy(self.policy, folder / saving.POLICY_FILE)
        self.iteration, self.updates, self.env_steps, reports_success = stored["progress"]["counts"].tolist()
        self.batch.reports_success = bool(reports_success)
        self.learner.reference.load_state_dict(stored["reference"])
        saving.load_optimiser(self.learner.optimiser, stored.get("optimiser", {}))
        bank = {name: tensor.numpy() for name, tensor in stored["bank"].items()}
        self.bank.load_state_dict(bank, self.batch.max_steps)

    def close(self) -> None:
        self.batch.close()


def _outcomes(episodes: Sequence[Episode]) -> list[Outcome]:
    return [episode.outcome for episode in episodes]


def _begin_apart(group: Sequence[Episode]) -> bool:
    first = np.array([episode.decisions.observations[0] for episode in group])
    return bool(np.ptp(first, axis=0).any())


def _measure(outcomes: Sequence[Outcome]) -> dict[str, float]:
    columns: dict[str, Any] = {
        "return": rewards_of(outcomes),
        "success": [outcome.success for outcome in outcomes],
        "progress": [outcome.progress for outcome in outcomes],
        "episode_steps": [outcome.steps for outcome in outcomes],
        "unhealthy": [outcome.end == "unhealthy" for outcome in outcomes],
    }
    return {name: float(np.mean(values)) for name, values in columns.items()}
