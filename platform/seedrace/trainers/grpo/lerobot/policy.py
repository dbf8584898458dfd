"""A LeRobot ACT as a policy, scaled by the statistics that it was trained with."""

from collections.abc import Mapping

import numpy as np
import torch
from torch import Tensor, nn

from seedrace.trainers.grpo.inputs import Inputs
from seedrace.trainers.grpo.lerobot.act import ActConfig, LeRobotAct
from seedrace.trainers.grpo.policy import Observations, Policy, pixels

Scales = Mapping[str, tuple[Tensor, Tensor]]
"""For a feature, the centre and the radius that normalise it. One that is absent is left as it is."""


class LeRobotPolicy(Policy):
    network: LeRobotAct

    def __init__(
        self,
        config: ActConfig,
        scales: Scales,
        inputs: Inputs,
        bounds: tuple[np.ndarray, np.ndarray],
        execute: int,
        files: Mapping[str, bytes],
    ) -> None:
        super().__init__(LeRobotAct(config), inputs, *bounds, config.chunk_size, execute)
        self.config = config
        self.files = files
        """The folder's small files, which are written back beside the weights."""
        unchanged = (torch.zeros(()), torch.ones(()))
        centre, radius = scales.get("action", unchanged)
        self.action_centre.copy_(centre)
        self.action_radius.copy_(radius)
        for index, name in enumerate(inputs.shapes):
            self.register_buffer(f"scale{index}", torch.stack(scales.get(name, unchanged)))

    def encoders(self) -> list[nn.Module]:
        return [self.network.backbone] if self.inputs.images else []

    def cloning_only(self) -> list[nn.Module]:
        return [module for name, module in self.network.named_children() if name.startswith("vae_")]

    def encode_image(self, name: str, images: Tensor) -> Tensor:
        return self.network.backbone(self._normalise(name, pixels(images)))

    def prepare(self, encoded: Observations) -> Observations:
        return encoded | {name: self._normalise(name, encoded[name]) for name in self.inputs.vectors}

    def _normalise(self, name: str, values: Tensor) -> Tensor:
        scale = getattr(self, f"scale{list(self.inputs.shapes).index(name)}")
        return (values - scale[0]) / scale[1]
