"""What a run with cameras keeps in memory, estimated from its policy."""

import math
from collections.abc import Sequence

import torch
from torch import Tensor

from seedrace.trainers.grpo import samples
from seedrace.trainers.grpo.cloning import keeps_its_encoder
from seedrace.trainers.grpo.learner import rows_at_once
from seedrace.trainers.grpo.params import GrpoParams
from seedrace.trainers.grpo.policy import Policy

COPIES_OF_A_WEIGHT = 5
"""Itself, its gradient, Adam's two moments, and the reference."""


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
