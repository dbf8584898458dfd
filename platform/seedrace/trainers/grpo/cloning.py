"""Behaviour cloning, done once for all the runs on a machine that would get the same result."""

import contextlib
import hashlib
import inspect
from collections.abc import Sequence
from itertools import chain
from pathlib import Path
from typing import Any

import numpy as np
import torch
from filelock import FileLock

from seedrace.envs.batch import Parts
from seedrace.errors import InputError
from seedrace.trainers.grpo import samples, saving
from seedrace.trainers.grpo.demonstrations import Demonstration
from seedrace.trainers.grpo.learner import rows_at_once
from seedrace.trainers.grpo.losses import absolute_error
from seedrace.trainers.grpo.params import GrpoParams
from seedrace.trainers.grpo.policy import Policy, seeded


def chunks_of(demonstrations: Sequence[Demonstration], chunk: int) -> tuple[np.ndarray, np.ndarray]:
    """For every step, the next `chunk` actions [steps, chunk, action], and which are within the episode."""
    actions, masks = [], []
    for demonstration in demonstrations:
        length = len(demonstration.actions)
        steps = np.arange(length)[:, None] + np.arange(chunk)
        actions.append(demonstration.actions[np.minimum(steps, length - 1)])
        masks.append(steps < length)
    return np.concatenate(actions), np.concatenate(masks)


def clone(policy: Policy, demonstrations: Sequence[Demonstration], params: GrpoParams, seed: int) -> None:
    """Minimises the network's own `cloning_loss` if it has one, else the mean absolute error."""
    cloning, network, device = params.cloning, policy.network, policy.device
    seen = samples.join([demonstration.observations for demonstration in demonstrations])
    actions, masks = chunks_of(demonstrations, policy.chunk)
    if keeps_its_encoder(policy, params):
        seen, thawed = (
            _encoded(policy, seen, len(actions), rows_at_once(policy, params)),
            policy.cloning_only(),
        )
    else:
        thawed = policy.frozen_modules()
    for module in thawed:
        module.requires_grad_(True)

    def plain_loss(observations: Any, actions: torch.Tensor, mask: torch.Tensor) -> torch.Tensor:
        return absolute_error(network(observations), actions, mask)

    loss = getattr(network, "cloning_loss", plain_loss)
    optimiser = torch.optim.Adam(policy.parameters(), cloning.learning_rate, fused=True)
    schedule = torch.optim.lr_scheduler.CosineAnnealingLR(optimiser, cloning.updates)
    policy.train()
    with seeded(seed, device):
        for _ in range(cloning.updates):
            rows = torch.randint(len(actions), (cloning.batch_size,)).numpy()
            observations = policy.prepare(
                policy.encode(samples.upload_parts(samples.take(seen, rows), device))
            )
            targets = policy.scale(samples.upload(actions[rows], device))
            loss(observations, targets, samples.upload(masks[rows], device)).backward()
            optimiser.step()
            optimiser.zero_grad()
            schedule.step()
    policy.eval().freeze(policy.encoder_is_frozen)


def keeps_its_encoder(policy: Policy, params: GrpoParams) -> bool:
    """A built-in encoder that is new learns while cloning, even if it is frozen afterwards."""
    return policy.encoder_is_frozen and bool(params.checkpoint or not policy.encoders())


@torch.no_grad()
def _encoded(policy: Policy, seen: Parts, count: int, rows_at_once: int | None) -> Parts:
    pieces = []
    for rows in samples.slices(count, rows_at_once):
        features = policy.encode(samples.upload_parts(samples.take(seen, rows), policy.device))
        pieces.append(
            samples.by_reference(dict(zip(features, samples.download([*features.values()]), strict=True)))
        )
    return samples.join(pieces)


def clone_once(
    policy: Policy, demonstrations: Sequence[Demonstration], params: GrpoParams, seed: int, cache: Path
) -> None:
    """`clone`, through the cache. A run that needs what another is cloning waits for it."""
    path = cache / "grpo-clones" / f"{_fingerprint(policy, demonstrations, params, seed)}.safetensors"
    with contextlib.ExitStack() as held:
        # The cache only saves time: one that is read-only, full or damaged stops nothing.
        with contextlib.suppress(OSError, InputError):
            path.parent.mkdir(parents=True, exist_ok=True)
            held.enter_context(FileLock(path.with_suffix(".lock")))
            saving.load_policy(policy, path)
            return
        clone(policy, demonstrations, params, seed)
        with contextlib.suppress(OSError):
            saving.write_weights(policy, path)


def _fingerprint(
    policy: Policy, demonstrations: Sequence[Demonstration], params: GrpoParams, seed: int
) -> str:
    """Of the data, the first weights, the settings and the code: names alone would go stale after an edit."""
    settings = params.model_dump(include={"policy", "policy_kwargs", "network", "chunk"})
    settings |= {"frozen": keeps_its_encoder(policy, params), "config": getattr(policy, "config", None)}
    recipe = params.cloning.model_dump(exclude={"demonstrations", "episodes", "control_rate"})
    machine = (torch.__version__, policy.device.type, torch.get_num_threads())
    digest = hashlib.sha256(repr((settings, recipe, seed, machine)).encode())
    for tensor in policy.state_dict().values():
        digest.update(tensor.cpu().numpy().tobytes())
    for observations, actions in demonstrations:
        for row in chain(*observations.values(), actions):
            digest.update(row.tobytes())
    for source in sorted(
        {
            __file__,
            inspect.getfile(absolute_error),
            *(inspect.getfile(type(module)) for module in policy.modules()),
        }
    ):
        digest.update(Path(source).read_bytes())
    return digest.hexdigest()[:32]
