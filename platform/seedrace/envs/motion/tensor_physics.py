"""What the simulators that can run on a GPU share."""

from abc import ABC, abstractmethod
from collections.abc import Sequence

import mujoco
import torch
from torch import Tensor

from seedrace.envs.motion.physics import BLOWN_UP


class TensorPhysics(ABC):
    """A `Physics` whose state is torch tensors on `device`. A step never waits for that device."""

    def __init__(self, models: Sequence[mujoco.MjModel], device: str) -> None:
        # In float64, because a trainer's TF32 would round the float32 products of the kinematics to 1e-3.
        self.qpos = torch.zeros(len(models), models[0].nq, dtype=torch.float64, device=device)
        self.qvel = torch.zeros(len(models), models[0].nv, dtype=torch.float64, device=device)

    @abstractmethod
    def _advance(self, qpos: Tensor, qvel: Tensor, control: Tensor) -> tuple[Tensor, Tensor, Tensor]:
        """`qpos`, `qvel` and the sensors after one control step, in float32 and MuJoCo's conventions."""

    def step(self, control: Tensor) -> tuple[Tensor, Tensor]:
        qpos, qvel, sensors = self._advance(self.qpos.float(), self.qvel.float(), control.float())
        stable = (torch.cat([qpos, qvel], dim=1).abs() < BLOWN_UP).all(dim=1, keepdim=True)
        self.qpos.copy_(torch.where(stable, qpos, self.qpos))
        self.qvel.copy_(torch.where(stable, qvel, 0))
        return torch.where(stable, sensors, 0), ~stable[:, 0]
