"""A trained policy for use elsewhere: ONNX, and weights to train on from."""

import copy
import math
from pathlib import Path
from typing import Any

import numpy as np

from seedrace.envs.batch import Batch
from seedrace.trainers.grpo import samples, saving
from seedrace.trainers.grpo.policy import Policy
from seedrace.trainers.grpo.seeding import evaluation_seeds
from seedrace.trainers.onnx_export import export_onnx, spans


def export(policy: Policy, batch: Batch, folder: Path) -> dict[str, Any]:
    """policy.onnx goes from raw observations to actions in the environment's units."""
    saving.save_policy(policy, folder)
    policy, inputs = copy.deepcopy(policy).cpu(), policy.inputs
    starts = []
    for seed in evaluation_seeds(0, 4):  # One after another, since an environment may be large.
        batch.reset([seed])
        starts.append(inputs.observe(batch, np.arange(1)))
    joined = {name: np.concatenate([start[name] for start in starts]) for name in inputs.shapes}
    examples = samples.upload_parts(joined, policy.device)
    vectors = [
        span | {"input": name}
        for name in inputs.vectors
        for span in spans((part, math.prod(batch.shapes[part])) for part in inputs.sources[name])
    ]
    images = [
        {"name": inputs.sources[name][0], "input": name, "shape": list(inputs.shapes[name]), "dtype": "uint8"}
        for name in inputs.images
    ]
    return export_onnx(policy, examples, "actions", folder / "policy.onnx") | {
        "observation_layout": vectors,
        "images": images,
        "action_layout": spans(batch.action_layout.items()),
        "execute": policy.execute,
    }
