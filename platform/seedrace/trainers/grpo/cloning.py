"""Behaviour cloning, done once for all the runs on a machine that would get the same result."""

import contextlib
import hashlib
import inspect
from collections.abc import Sequence
from pathlib import Path

import numpy as np
import torch
from filelock import FileLock

from seedrace.errors import InputError
from seedrace.trainers.grpo import saving
from seedrace.trainers.grpo.demonstrations import Demonstration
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
    cloning, network = params.cloning, policy.network
    seen = np.concatenate([demonstration.observations for demonstration in demonstrations])
    observations, actions, masks = (
        torch.from_numpy(column).to(policy.device)
        for column in (seen, *chunks_of(demonstrations, params.chunk))
    )
    observations, actions = policy.normalise(observations), policy.scale(actions)

    def absolute_error(observations: torch.Tensor, actions: torch.Tensor, mask: torch.Tensor) -> torch.Tensor:
        return (network(observations) - actions).abs()[mask].mean()

    loss = getattr(network, "cloning_loss", absolute_error)
    optimiser = torch.optim.Adam(network.parameters(), cloning.learning_rate, fused=True)
    schedule = torch.optim.lr_scheduler.CosineAnnealingLR(optimiser, cloning.updates)
    network.train()
    with seeded(seed, policy.device):
        for _ in range(cloning.updates):
            rows = torch.randint(len(observations), (cloning.batch_size,))
            optimiser.zero_grad()
            loss(observations[rows], actions[rows], masks[rows]).backward()
            optimiser.step()
            schedule.step()
    network.eval()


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
            saving.save_policy(policy, path)


def _fingerprint(
    policy: Policy, demonstrations: Sequence[Demonstration], params: GrpoParams, seed: int
) -> str:
    """Of the data, the first weights, the settings and the code: names alone would go stale after an edit."""
    settings = params.model_dump(include={"policy", "policy_kwargs", "network", "chunk"})
    recipe = params.cloning.model_dump(exclude={"demonstrations", "episodes"})
    machine = (torch.__version__, policy.device.type, torch.get_num_threads())
    digest = hashlib.sha256(repr((settings, recipe, seed, machine)).encode())
    for tensor in policy.state_dict().values():
        digest.update(tensor.cpu().numpy().tobytes())
    for observations, actions in demonstrations:
        digest.update(observations.tobytes() + actions.tobytes())
    for source in sorted({__file__, *(inspect.getfile(type(module)) for module in policy.modules())}):
        digest.update(Path(source).read_bytes())
    return digest.hexdigest()[:32]
