"""The actor and the backward map as ONNX, each with its normaliser inside."""

import copy
import json
from dataclasses import asdict
from pathlib import Path
from typing import Any

import torch
from torch import Tensor, nn

from seedrace.envs.motion.interface import Robot
from seedrace.trainers.fb_cpr.networks import Select
from seedrace.trainers.fb_cpr.policy import Policy
from seedrace.trainers.fb_cpr.prompting import PromptableModel
from seedrace.trainers.onnx_export import export_onnx


class _Normalised(nn.Module):
    """A network that takes only its own groups, raw and side by side."""

    mean: Tensor
    deviation: Tensor

    def __init__(self, network: Any, policy: Policy) -> None:
        super().__init__()
        select: Select = network.select
        self.register_buffer("mean", select(policy.normaliser.mean).cpu())
        self.register_buffer("deviation", select(policy.normaliser.deviation).cpu())
        self.network = copy.deepcopy(network).cpu()
        self.network.select = nn.Identity()

    def forward(self, observation: Tensor, z: Tensor | None = None) -> Tensor:
        normalised = (observation - self.mean) / self.deviation
        return self.network(normalised) if z is None else self.network(normalised, z)


def _layout(robot: Robot, groups: list[str]) -> list[dict[str, Any]]:
    """Each group's fields, with their `start` in the whole input."""
    listed, start = [], 0
    for group in groups:
        fields = []
        for field in robot.layout()[group]:
            fields.append({"start": start, **asdict(field)})
            start += field.size
        listed.append({"group": group, "size": robot.groups[group], "fields": fields})
    return listed


def export(model: PromptableModel, folder: Path) -> dict[str, Any]:
    policy, generator = model.policy, torch.Generator().manual_seed(0)
    files = {}
    for name, network, output in (("actor", policy.actor, "action"), ("backward", policy.b, "embedding")):
        module = _Normalised(network, policy)
        typical = module.mean + module.deviation * torch.randn(8, len(module.mean), generator=generator)
        inputs = {"observation": typical}
        if name == "actor":
            inputs["z"] = policy.random_z(len(typical), generator).cpu()
        files[name] = export_onnx(module, inputs, output, folder / f"{name}.onnx")
        files[name]["observation"] = _layout(model.robot, network.select.groups)
    prompts = {task: model.reward(task).tolist() for task in model.robot.tasks} if model.sample else {}
    (folder / "prompts.json").write_text(json.dumps(prompts), encoding="utf-8")
    scaled = ", rescaled to length sqrt(z_dim)" if policy.settings.archi.norm_z else ""
    return {
        **files,
        "fields": (
            "observation[start : start + size] = scale * (quantity - robot[subtract]), with the quantity as "
            "it was steps_ago control steps ago. A field from before the first step is all 0."
        ),
        "z": f"the embedding of a goal, or the mean embedding of a motion's next frames{scaled}",
        "prompts": {"file": "prompts.json", "tasks": list(prompts)},
        "robot": model.robot.describe(),
    }
