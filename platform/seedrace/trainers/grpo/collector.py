"""Playing episodes: one policy call and one simulator call for each chunk of the whole batch."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np
import torch

from seedrace.envs.batch import Batch, Outcome, Parts, replay
from seedrace.trainers.grpo import samples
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
    """Calls of the policy, each followed by up to `execute` steps. A prefix has none."""

    observations: Parts
    """Each input [decision, ...], with a frozen encoder's features in place of an image."""
    means: np.ndarray
    """[decision, execute, action], scaled."""
    sampled: np.ndarray
    """The means plus noise, not yet clipped to the action range."""
    mask: np.ndarray
    """[decision, execute]: false for the steps that the episode's end cut off."""

    @classmethod
    def join(cls, parts: Sequence["Decisions"]) -> "Decisions":
        observations, *columns = zip(*parts, strict=True)
        return cls(samples.join(observations), *map(np.concatenate, columns))

    def take(self, rows: np.ndarray) -> "Decisions":
        return Decisions(samples.take(self.observations, rows), *(column[rows] for column in self[1:]))


@dataclass(frozen=True, eq=False)
class Episode:
    start: Start
    outcome: Outcome
    actions: np.ndarray
    """[steps, action]: all that the environment executed, the prefix included."""
    decisions: Decisions
    snapshots: Sequence[np.ndarray] = ()
    """The state at each decision, if wanted and if the environment gives it."""


def outcomes_of(episodes: Sequence[Episode]) -> list[Outcome]:
    return [episode.outcome for episode in episodes]


@dataclass(frozen=True)
class Collector:
    batch: Batch
    policy: Policy
    num_envs: int
    rows_at_once: int | None = None
    """The most rows in one pass through the policy."""

    def play(
        self,
        starts: Sequence[Start],
        noise: float | np.ndarray = 0.0,
        rng: np.random.Generator | None = None,
        snapshots: bool = False,
    ) -> list[Episode]:
        """One episode from each start. Without `rng` there is no noise, and no observation is kept."""
        waves = (starts[wave] for wave in samples.slices(len(starts), self.num_envs))
        deviation, threads = np.asarray(noise, np.float32), torch.get_num_threads()
        # Torch's idle threads spin after each policy call, on the very cores that the simulator needs next.
        # Only a policy that sees images has enough work to make up for that.
        torch.set_num_threads(1 if self.batch.threads > 1 and not self.policy.inputs.images else threads)
        try:
            return [episode for wave in waves for episode in self._play_wave(wave, deviation, rng, snapshots)]
        finally:
            torch.set_num_threads(threads)

    def _begin(self, starts: Sequence[Start]) -> None:
        self.batch.reset([start.seed for start in starts])
        groups: dict[Start, list[int]] = {}
        for row, start in enumerate(starts):
            if start.snapshot is None:
                groups.setdefault(start, []).append(row)
            else:
                self.batch.restore(row, start.snapshot)
        for start, rows in groups.items():
            replay(self.batch, rows, start.prefix)
        if len(self.batch.running()) < len(starts):
            raise RuntimeError(
                "An episode ended inside a prefix that it once survived, so the environment is not "
                "deterministic. Make reset(seed=...) decide all of its randomness, or set bank.share to 0."
            )

    @torch.no_grad()
    def _decide(self, rows: np.ndarray, keep: bool) -> tuple[np.ndarray, Parts]:
        """The means, and the observations for the learner. It waits for the GPU once."""
        policy = self.policy
        seen = policy.inputs.observe(self.batch, rows)
        encoded = policy.inputs.images if keep and policy.encoder_is_frozen else []
        results = []
        for piece in samples.slices(len(rows), self.rows_at_once):
            features = policy.encode(samples.upload_parts(samples.take(seen, piece), policy.device))
            results.append(
                [policy.mean(features)[:, : policy.execute], *(features[name] for name in encoded)]
            )
        means, *maps = samples.download([torch.cat(pieces) for pieces in zip(*results, strict=True)])
        return means, samples.by_reference(seen | dict(zip(encoded, maps, strict=True))) if keep else {}

    def _play_wave(
        self, starts: Sequence[Start], noise: np.ndarray, rng: np.random.Generator | None, snapshots: bool
    ) -> list[Episode]:
        batch, policy = self.batch, self.policy
        scaling = [policy.action_centre, policy.action_radius, policy.action_low, policy.action_high]
        centre, radius, low, high = samples.download(scaling)
        self._begin(starts)
        log = []
        states: list[np.ndarray] = []
        while len(rows := batch.running()):
            means, observations = self._decide(rows, keep=rng is not None)
            if snapshots:
                states += batch.snapshot(rows) or []
            sampled = means if rng is None else means + noise * rng.standard_normal(means.shape, "f")
            actions = (centre + radius * sampled).clip(low, high)
            mask = np.arange(policy.execute) < batch.step(rows, actions)[:, None]
            log.append((rows, actions, Decisions(observations, means, sampled, mask)))

        every_rows, every_actions, every_decisions = zip(*log, strict=True)
        owners, actions, made = (
            np.concatenate(every_rows),
            np.concatenate(every_actions),
            Decisions.join(every_decisions),
        )
        by_row = np.split(np.argsort(owners, kind="stable"), np.cumsum(np.bincount(owners))[:-1])
        episodes = []
        for row, (start, own) in enumerate(zip(starts, by_row, strict=True)):
            decisions, outcome = made.take(own), batch.outcome(row)
            assert outcome is not None
            executed = np.concatenate(
                [start.prefix.reshape(-1, actions.shape[-1]), actions[own][decisions.mask]]
            )
            episodes.append(Episode(start, outcome, executed, decisions, states and [states[i] for i in own]))
        return episodes
