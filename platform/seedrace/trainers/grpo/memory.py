"""What a run keeps in memory: its environments and, with cameras, its frames and networks."""

import math
from collections.abc import Sequence

import psutil
import torch
from torch import Tensor

from seedrace.envs.batch import Batch
from seedrace.trainers.grpo import samples
from seedrace.trainers.grpo.cloning import keeps_its_encoder
from seedrace.trainers.grpo.learner import rows_at_once
from seedrace.trainers.grpo.params import GrpoParams
from seedrace.trainers.grpo.policy import Policy
from seedrace.trainers.grpo.seeding import evaluation_seeds

COPIES_OF_A_WEIGHT = 5
"""Itself, its gradient, Adam's two moments, and the reference."""
MEASURABLE_BYTES = 4 * 2**20
"""A process grows by less than this for reasons of its own."""


def of_environments(batch: Batch, configs: Sequence[GrpoParams]) -> dict[str, int]:
    """From what a second environment adds to this process. The first one also paid for its imports."""
    process = psutil.Process()
    before = process.memory_info().rss
    batch.reset(evaluation_seeds(0, 2))
    batch.observe(batch.running(), list(batch.shapes))
    each = process.memory_info().rss - before
    side_by_side = max(
        min(params.num_envs, max(params.starts * params.group_size, params.eval.episodes))
        for params in configs
    )
    return {"environments_bytes": each * side_by_side} if each >= MEASURABLE_BYTES else {}


def estimate(
    policy: Policy, configs: Sequence[GrpoParams], max_steps: int, demonstrated: int
) -> dict[str, int]:
    """The most for any config, in bytes. Weights and the minibatch are on the run's device."""
    seen = samples.upload_parts(policy.inputs.blank(2), policy.device)
    with torch.no_grad():
        kept = policy.encode(seen) if policy.encoder_is_frozen else seen
    raw, stored = (sum(part[0].nbytes for part in parts.values()) for parts in (seen, kept))
    first = {name: part[:1].clone() for name, part in kept.items()}
    activations = _saved_for_backward(policy, kept) - _saved_for_backward(policy, first)
    rows = max(rows_at_once(policy, params) or 0 for params in configs)
    episodes = max(params.starts * params.group_size for params in configs)
    decisions = episodes * math.ceil(max_steps / policy.execute)
    sizes = {
        "stored_frames_bytes": decisions * stored,
        "minibatch_bytes": min(rows, decisions) * activations,
        "weights_bytes": sum(
            weight.nbytes * (COPIES_OF_A_WEIGHT if weight.requires_grad else 1)
            for weight in policy.parameters()
        ),
    }
    if demonstrated:
        sizes["demonstrations_bytes"] = demonstrated * (
            raw + (stored if keeps_its_encoder(policy, configs[0]) else 0)
        )
    return sizes


def _saved_for_backward(policy: Policy, observations: dict[str, Tensor]) -> int:
    storages = {}

    def note(tensor: Tensor) -> Tensor:
        storage = tensor.untyped_storage()
        storages[storage.data_ptr()] = storage
        return tensor.detach()

    with torch.autograd.graph.saved_tensors_hooks(note, lambda tensor: tensor):
        policy.mean(observations)
    return sum(storage.nbytes() for storage in storages.values())
