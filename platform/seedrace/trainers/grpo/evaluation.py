"""Episodes as metrics."""

import math
from collections.abc import Sequence
from typing import Any

import numpy as np
import torch

from seedrace.envs.batch import Outcome
from seedrace.trainers import parallel
from seedrace.trainers.grpo.collector import Collector, Episode, Start, outcomes_of
from seedrace.trainers.grpo.groups import is_mixed, rewards_of
from seedrace.trainers.grpo.seeding import evaluation_seeds


def measure(outcomes: Sequence[Outcome]) -> dict[str, float]:
    columns: dict[str, Any] = {
        "return": rewards_of(outcomes),
        "success": [outcome.success for outcome in outcomes],
        "progress": [outcome.progress for outcome in outcomes],
        "episode_steps": [outcome.steps for outcome in outcomes],
        "unhealthy": [outcome.end == "unhealthy" for outcome in outcomes],
    }
    return {name: float(np.mean(values)) for name, values in columns.items()}


def evaluate(collector: Collector, which: int, episodes: int) -> dict[str, float]:
    """Without noise, on held-out set number `which`."""
    measured = measure(outcomes_of(collector.play(list(map(Start, evaluation_seeds(which, episodes))))))
    if measured["unhealthy"] == 1:
        measured |= dict.fromkeys(("return", "success", "progress"), math.nan)
    return measured


def describe(
    groups: Sequence[Sequence[Episode]], live: int, bank_size: int, device: torch.device
) -> dict[str, float]:
    """An iteration's training episodes, as means over the ranks."""
    episodes = [episode for group in groups for episode in group]
    local = measure(outcomes_of(episodes)) | {
        "live_groups": live / len(groups),
        "mixed_groups": sum(is_mixed(outcomes_of(group)) for group in groups) / len(groups),
        "branch_groups": sum(group[0].start.bank_index is not None for group in groups) / len(groups),
        "bank_size": bank_size,
        "env_steps": sum(int(episode.decisions.mask.sum()) for episode in episodes),
    }
    means = torch.tensor(list(local.values()), dtype=torch.float64, device=device)
    parallel.average([means])
    return dict(zip(local, means.tolist(), strict=True))
