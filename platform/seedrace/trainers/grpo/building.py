"""From the params, and the stored policy that they start from if any, to a policy for an environment."""

from pathlib import Path
from typing import Any

import torch
from torch import nn

from seedrace.envs.batch import Batch
from seedrace.errors import InputError, ParamError, suggest
from seedrace.trainers.grpo import samples, saving
from seedrace.trainers.grpo.inputs import FLAT, Inputs, channels_first_shape
from seedrace.trainers.grpo.lerobot.folder import ActFolder
from seedrace.trainers.grpo.networks import BUILT_IN, Keypoints
from seedrace.trainers.grpo.params import GrpoParams
from seedrace.trainers.grpo.policy import Policy, VectorPolicy, seeded
from seedrace.trainers.registry import import_object


def build_policy(params: GrpoParams, batch: Batch, seed: int, base: Path, stored: Path | None) -> Policy:
    """On the CPU and in evaluation mode, which only cloning leaves.

    `stored`, from `saving.find_policy`, decides the kind of policy. Its weights are not loaded here.
    """
    named = Inputs.named(batch.shapes, params.observations) if params.observations else None
    with seeded(seed, torch.device("cpu")):
        if stored and stored.is_dir():
            policy: Policy = _lerobot(params, batch, named, stored)
        elif params.policy in BUILT_IN:
            policy = _built_in(params, batch, named, stored)
        else:
            policy = _own(params, batch, named, base)
    # A checkpoint that is not here may be LeRobot's, which brings its own chunk.
    if policy.execute > policy.chunk and (stored or not params.checkpoint):
        raise ParamError("execute", f"{params.execute} is more than the chunk of {policy.chunk}.")
    policy.freeze(params.fine_tunes if params.freeze_encoder is None else params.freeze_encoder)
    return policy.eval()


def _acting(params: GrpoParams, batch: Batch) -> tuple[Any, ...]:
    return batch.action_low, batch.action_high, params.chunk, params.executed


def _built_in(params: GrpoParams, batch: Batch, named: Inputs | None, stored: Path | None) -> Policy:
    inputs = named or Inputs.usual(batch.shapes)
    if inputs.images and not named and stored and not saving.has_cameras(stored):
        inputs = Inputs.flat(batch.shapes)  # Format 1 began with policies that saw pixels as numbers.
    cameras = [Keypoints(channels_first_shape(inputs.shapes[name]), params.network) for name in inputs.images]
    size = sum(inputs.shapes[name][0] for name in inputs.vectors) + sum(each.size for each in cameras)
    network = BUILT_IN[params.policy](size, len(batch.action_low), params.chunk, params.network)
    return VectorPolicy(network, inputs, *_acting(params, batch), cameras=cameras)


def _lerobot(params: GrpoParams, batch: Batch, named: Inputs | None, stored: Path) -> Policy:
    try:
        folder = ActFolder(stored)
    except InputError as error:
        raise ParamError("checkpoint", str(error)) from error
    given = params.model_fields_set
    for key, conflict in {
        "policy": params.policy not in BUILT_IN,
        "network": "network" in given,
        "chunk": "chunk" in given and params.chunk != folder.config.chunk_size,
    }.items():
        if conflict:
            raise ParamError(key, f"The LeRobot ACT in `checkpoint` brings its own. Remove `{key}`.")
    return folder.policy_for(batch, named, params.execute)


def _own(params: GrpoParams, batch: Batch, named: Inputs | None, base: Path) -> Policy:
    if ":" not in params.policy:
        advice = f"{suggest(params.policy, BUILT_IN)} Your own is written my_module:MyPolicy."
        raise ParamError("policy", f"Unknown policy '{params.policy}'. {advice}")
    try:
        factory = import_object(params.policy, base)
    except InputError as error:
        raise ParamError("policy", str(error)) from error
    inputs, wanted = named or Inputs.flat(batch.shapes), [2, params.chunk, len(batch.action_low)]
    first: Any = dict(inputs.shapes) if named else inputs.shapes[FLAT][0]
    takes = f"a dict of batches of {first}" if named else f"[batch, {first}]"
    contract = (
        f"'{params.policy}' must be a torch module, built as ({'shapes' if named else 'observation_size'}, "
        f"action_size, chunk, **policy_kwargs), that maps {takes} to [batch, {wanted[1]}, {wanted[2]}]."
    )
    try:
        network: nn.Module = factory(first, len(batch.action_low), params.chunk, **params.policy_kwargs)
        policy = (Policy if named else VectorPolicy)(network.eval(), inputs, *_acting(params, batch))
        shape = list(policy.mean(samples.upload_parts(inputs.blank(2), policy.device)).shape)
    except Exception as error:
        raise ParamError("policy", f"{contract} It raised {type(error).__name__}: {error}") from error
    if shape != wanted:
        raise ParamError("policy", f"{contract} For a batch of 2 it returned {shape}.")
    if not any(parameter.requires_grad for parameter in network.parameters()):
        raise ParamError("policy", f"'{params.policy}' has no trainable parameters.")
    return policy
