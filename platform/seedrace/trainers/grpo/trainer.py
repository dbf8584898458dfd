"""The `grpo` trainer. An iteration plays groups of episodes and updates the policy on them."""

import math
import time
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import Any

import numpy as np
import torch

from seedrace.envs.batch import Parts
from seedrace.errors import Diverged
from seedrace.trainers import checkpoint, parallel
from seedrace.trainers.grpo import demonstrations, evaluation, fine_tuning, plan, samples, saving, warnings
from seedrace.trainers.grpo.bank import BranchBank
from seedrace.trainers.grpo.building import build_policy
from seedrace.trainers.grpo.cloning import clone_once
from seedrace.trainers.grpo.collector import Collector, Episode, Start, outcomes_of
from seedrace.trainers.grpo.export import export
from seedrace.trainers.grpo.groups import advantages, rewards_of, select
from seedrace.trainers.grpo.learner import Learner, rows_at_once
from seedrace.trainers.grpo.params import GrpoParams
from seedrace.trainers.grpo.rollouts import RolloutStore
from seedrace.trainers.grpo.seeding import evaluation_seeds, training_seeds
from seedrace.trainers.interface import Clip, Mode, Plan, RunContext, SweepInfo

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
        plan.check_noise(params, self.batch)
        # A run that is about to be loaded does not need the checkpoint that it once started from.
        start = run.locate(params.checkpoint) if params.checkpoint and run.purpose == "train" else None
        self._build(saving.find_policy(start) if start and start.exists() else None)
        self.bank = BranchBank(params.bank)
        self.store = RolloutStore(
            run.folder / "rollouts", params.rollouts, self.task, run.rank, run.world_size
        )
        self.iteration = self.updates = self.env_steps = 0
        self.noise = np.full(len(self.batch.action_low), params.fixed_noise or np.nan, np.float32)
        """[action]. Where the params fix none, it is measured before the first iteration."""
        self.rate = params.fixed_rate or fine_tuning.LOWEST_RATE
        """Before the schedule lowers it."""

    def _build(self, stored: Path | None) -> None:
        """The policy, of the same kind as the `stored` one, and all that holds it."""
        params, run = self.params, self.run
        self.policy = build_policy(params, self.batch, run.seed, run.base, stored).to(run.device)
        self.collector = Collector(
            self.batch, self.policy, params.num_envs, rows_at_once(self.policy, params)
        )
        self.learner = Learner(self.policy, params)

    def step(self) -> dict[str, float]:
        params = self.params
        metrics = {} if self.iteration else self._prepare()
        self._require_finite()
        if np.isnan(self.noise).any():
            self._measure_noise()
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
        finite = all(np.isfinite(episode.decisions.means).all() for group in groups for episode in group)
        self._require_finite(finite and math.isfinite(metrics.get("train/policy_loss", 0)))
        if not self.updates and self.iteration == min(warnings.PATIENCE, self.run.iterations):
            self.run.warn(warnings.never_updated(params, self.batch, self.iteration))

        if self.iteration % params.eval.every == 0 or self.iteration >= self.run.iterations:
            metrics |= self.evaluate()
        return metrics

    def _prepare(self) -> dict[str, float]:
        """Make the starting policy, which is also the KL's reference, and measure it."""
        params, run, policy = self.params, self.run, self.policy
        self._warn(warnings.of_setup(params, self.batch, policy))
        if params.checkpoint:
            saving.start_from(policy, saving.find_policy(run.locate(params.checkpoint)))
        shown = self._demonstrations()
        if not params.checkpoint:
            policy.fit_normaliser(samples.join([one.observations for one in shown] or self._explore()))
            if params.action_scale == "spread":
                policy.fit_actions(np.concatenate([one.actions for one in shown]))
        if shown:
            run.status(f"cloning {len(shown)} demonstrations")
            clone_once(policy, shown, params, run.seed, run.cache)
        parallel.broadcast(policy)
        self.learner.set_reference({})
        return self._evaluate("bc" if shown else "start", 0)

    def _measure_noise(self) -> None:
        self.run.status("measuring how much noise the policy bears")
        episodes = self.params.groups * self.params.group_size
        self.noise = fine_tuning.find_noise(self.collector, episodes, self.run.seed)

    def _demonstrations(self) -> list[demonstrations.Demonstration]:
        source, episodes = self.params.cloning.demonstrations, self.params.cloning.episodes
        if not source:
            return []
        if source == demonstrations.EXPERT:
            return demonstrations.from_expert(self.batch, self.policy.inputs, episodes, self.run.seed)
        self.run.status("reading the demonstrations")
        path = self.run.locate(source)
        recording = demonstrations.from_file(path, self.batch, self.policy.inputs, episodes)
        demonstrations.check_rate(recording, self.batch, self.params.cloning)
        return list(recording.episodes)

    def _explore(self) -> list[Parts]:
        """What the untrained policy sees."""
        rng = np.random.default_rng(self.run.seed)
        seeds = training_seeds(rng, self.params.groups * self.params.group_size)
        episodes = self.collector.play(list(map(Start, seeds)), self.noise, rng)
        return [episode.decisions.observations for episode in episodes]

    def _collect(self, rng: np.random.Generator) -> Groups:
        params, size = self.params, self.params.group_size
        starts = self.bank.draw(params.starts, rng)
        starts += map(Start, training_seeds(rng, params.starts - len(starts)))
        # Shuffled, since dynamic sampling keeps the first that qualify.
        members = [starts[index] for index in rng.permutation(len(starts)) for _ in range(size)]
        episodes = self.collector.play(members, self.noise, rng, snapshots=params.bank.share > 0)
        self._warn(warnings.of_episodes(params, episodes))
        if self.iteration == 1:
            self._warn(warnings.of_replays(params, self.batch, episodes[size - 1 :: size]))
        return [episodes[rows] for rows in samples.slices(len(episodes), size)]

    def _warn(self, texts: Iterable[str]) -> None:
        for text in texts:
            self.run.warn(text)

    def _choose(self, groups: Groups) -> Groups:
        mixed_only = self.params.dynamic_sampling and self.batch.reports_success
        if self.params.dynamic_sampling and not mixed_only:
            self.run.warn(f"{self.params.env} reports no `is_success`, so dynamic_sampling goes by reward.")
        return [
            groups[index] for index in select(list(map(outcomes_of, groups)), self.params.groups, mixed_only)
        ]

    def _learn(self, groups: Groups, rng: np.random.Generator) -> dict[str, float]:
        params = self.params
        rewards = np.array([rewards_of(outcomes_of(group)) for group in groups])
        weights = advantages(rewards, params.advantage).ravel() if groups else rewards
        left = max(1 - (self.iteration - 1) / self.run.iterations, 0) if params.lowers_rate else 1
        decisions = [episode.decisions for group in groups for episode in group]
        rate = self.rate * left
        statistics = self.learner.update(decisions, weights, self.noise, rate, rng)
        self.updates += bool(statistics)
        if statistics and params.fixed_rate is None and left:
            wanted = fine_tuning.wanted_kl(params) * left**2
            self.rate = fine_tuning.next_rate(self.rate, statistics["train/moved_kl"], wanted)
        return statistics | {"train/learning_rate": rate, "train/noise": float(self.noise.mean())}

    def _describe(self, groups: Groups, live: int, seconds: float) -> dict[str, float]:
        shared = evaluation.describe(groups, live, len(self.bank.starts), self.policy.device)
        steps = round(shared["env_steps"] * self.run.world_size)
        self.env_steps += steps
        shared["env_steps"] = self.env_steps
        return self._named("train", shared) | {"perf/steps_per_second": steps / seconds}

    def _named(self, prefix: str, values: dict[str, float]) -> dict[str, float]:
        """Without the metrics that mean nothing for this run."""
        idle = [] if self.batch.reports_success else ["success", "mixed_groups"]
        idle += [] if self.batch.reports_success or self.params.reward == "progress" else ["progress"]
        idle += [] if self.params.bank.share else ["branch_groups", "bank_size"]
        return {f"{prefix}/{name}": value for name, value in values.items() if name not in idle}

    def _require_finite(self, rest_is_finite: bool = True) -> None:
        """Raises on every rank if the numbers of any are not finite."""
        finite = torch.stack([weight.isfinite().all() for weight in self.learner.weights]).all()
        faults = (~finite).float() + (not rest_is_finite)
        parallel.average([faults])
        if faults.item():
            raise Diverged("The policy's weights, actions or loss are no longer finite.")

    def evaluate(self, seed: int = 0) -> dict[str, float]:
        return self._evaluate("eval", seed)

    def _evaluate(self, prefix: str, seed: int) -> dict[str, float]:
        return self._named(prefix, evaluation.evaluate(self.collector, seed, self.params.eval.episodes))

    def play(self, seed: int = 0) -> Clip:
        """The first episode of evaluation set `seed`."""
        (episode,) = self.collector.play([Start(evaluation_seeds(seed, 1)[0])])
        return Clip(self.batch.film(episode.start.seed, episode.actions), self.batch.fps)

    def export(self, folder: Path) -> dict[str, Any]:
        return export(self.policy, self.batch, folder) | {"env": self.params.env}

    def save(self, folder: Path) -> None:
        saving.save_policy(self.policy, folder)
        counts = [self.iteration, self.updates, self.env_steps, self.batch.reports_success]
        state = {
            "progress": {"counts": torch.tensor(counts)},
            "reference": self.learner.reference_state(),
            "optimiser": saving.optimiser_tensors(self.learner.optimiser),
            "bank": self.bank.state_dict(),
            "pace": {"noise": self.noise, "rate": np.array(self.rate)},
        }
        checkpoint.write_file(folder / saving.TRAINING_FILE, state, "grpo")

    def load(self, folder: Path) -> None:
        stored = checkpoint.read_file(folder / saving.TRAINING_FILE, "grpo")
        policy = saving.stored_in(folder)
        if policy.is_dir() or self.policy.inputs.images:
            self._build(policy)
        saving.load_policy(self.policy, policy)
        self.iteration, self.updates, self.env_steps, reports_success = stored["progress"]["counts"].tolist()
        self.batch.reports_success = bool(reports_success)
        self.learner.set_reference(stored["reference"])
        saving.load_optimiser(self.learner.optimiser, stored.get("optimiser", {}))
        bank = {name: tensor.numpy() for name, tensor in stored["bank"].items()}
        self.bank.load_state_dict(bank, self.batch.max_steps)
        # Params win over the checkpoint. Earlier releases stored neither value.
        if "pace" in stored and self.params.fixed_noise is None:
            self.noise = stored["pace"]["noise"].numpy()
        if "pace" in stored and self.params.fixed_rate is None:
            self.rate = stored["pace"]["rate"].item()

    def close(self) -> None:
        self.batch.close()
