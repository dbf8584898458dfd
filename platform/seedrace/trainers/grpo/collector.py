"""Playing episodes: one policy call and one simulator call for each chunk of the whole batch."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np
import torch

from seedrace.envs.batch import Batch, Outcome, replay
from seedrace.trainers.grpo.policy import Policy


@dataclass(frozen=True, eq=False)
class Start:
    """Where an episode begins: at a reset, or, as a branch, after `prefix` actions from it."""

    seed: int
    prefix: np.ndarray = field(default_factory=lambda: np.zeros((0, 0), np.float32))
    """[steps, action]."""
    snapshot: np.ndarray | None = None
    """The state after `prefix`, which saves replaying it."""
    bank_index: int | None = None

    @property
    def key(self) -> int | str:
        return self.seed if self.bank_index is None else f"b{self.bank_index}"


class Decisions(NamedTuple):
    """Looks of the policy, each followed by up to `execute` steps. A prefix has none."""

    observations: np.ndarray
    """[decision, observation]."""
    means: np.ndarray
    """[decision, execute, action], scaled."""
    sampled: np.ndarray
    """The means plus noise, not yet clipped to the action range."""
    mask: np.ndarray
    """[decision, execute]: false for the steps that the episode's end cut off."""

    @classmethod
    def join(cls, parts: Sequence["Decisions"]) -> "Decisions":
        return cls(*map(np.concatenate, zip(*parts, strict=True)))


@dataclass(frozen=True, eq=False)
class Episode:
    start: Start
    outcome: Outcome
    actions: np.ndarray
    """[steps, action]: all that the environment executed, the prefix included."""
    decisions: Decisions
    snapshots: Sequence[np.ndarray] = ()
    """The state at each decision, if wanted and if the environment gives it."""


@dataclass(frozen=True)
class Collector:
    batch: Batch
    policy: Policy
    execute: int
    num_envs: int

    def play(
        self,
        starts: Sequence[Start],
        noise: float = 0.0,
        rng: np.random.Generator | None = None,
        snapshots: bool = False,
    ) -> list[Episode]:
        """One episode from each start. Without `rng` there is no noise."""
        waves = (starts[first : first + self.num_envs] for first in range(0, len(starts), self.num_envs))
        threads = torch.get_num_threads()
        # Torch's idle threads spin after each policy call, on the very cores that the simulator needs next.
        torch.set_num_threads(1 if self.batch.threads > 1 else threads)
        try:
            return [episode for wave in waves for episode in self._play_wave(wave, noise, rng, snapshots)]
        finally:
            torch.set_num_threads(threads)

    def _begin(self, starts: Sequence[Start]) -> None:
        self.batch.reset([start.seed for start in starts])
        for row, start in enumerate(starts):
            if start.snapshot is None:
                replay(self.batch, row, start.prefix)
            else:
                self.batch.restore(row, start.snapshot)

    @torch.no_grad()
    def _play_wave(
        self, starts: Sequence[Start], noise: float, rng: np.random.Generator | None, snapshots: bool
    ) -> list[Episode]:
        batch, policy = self.batch, self.policy
        self._begin(starts)
        if len(batch.running()) < len(starts):
            raise RuntimeError(
                "An episode ended inside a prefix that it once survived, so the environment is not "
                "deterministic. Make reset(seed=...) decide all of its randomness, or set bank.share to 0."
            )
        log = []
        states: list[np.ndarray] = []
        while len(rows := batch.running()):
            observations = batch.observe(rows)
            if snapshots:
                states += batch.snapshot(rows) or []
            sampled = means = policy.mean(torch.from_numpy(observations).to(policy.device))[:, : self.execute]
            if rng is not None:
                sampled = means + noise * torch.from_numpy(rng.standard_normal(means.shape, "f")).to(means)
            mean, sample, actions = torch.stack([means, sampled, policy.unscale(sampled)]).cpu().numpy()
            mask = np.arange(self.execute) < batch.step(rows, actions)[:, None]
            log.append((rows, actions, observations, mean, sample, mask))

        owners, actions, *columns = map(np.concatenate, zip(*log, strict=True))
        by_row = np.split(np.argsort(owners, kind="stable"), np.cumsum(np.bincount(owners))[:-1])
        episodes = []
        for row, (start, own) in enumerate(zip(starts, by_row, strict=True)):
            decisions, outcome = Decisions(*(column[own] for column in columns)), batch.outcome(row)
            assert outcome is not None
            executed = np.concatenate(
                [start.prefix.reshape(-1, actions.shape[-1]), actions[own][decisions.mask]]
            )
            episodes.append(Episode(start, outcome, executed, decisions, states and [states[i] for i in own]))
        return episodes
