"""Many simulations of one MuJoCo model on mujoco-warp."""

import copy
from collections.abc import Sequence

import mujoco
import numpy as np
import torch
import warp
from torch import Tensor

from seedrace.envs.motion.tensor_physics import TensorPhysics

warp.config.enable_backward = False  # No gradient kernels. It must be set before mujoco_warp is imported.

import mujoco_warp  # noqa: E402

PER_WORLD = (
    *("body_mass", "body_inertia", "body_ipos", "geom_friction", "pair_friction"),
    *("body_subtreemass", "body_invweight0", "dof_invweight0"),
)
"""The fields in which the models may differ, then those that MuJoCo derives from them."""
CONTACTS, CONSTRAINTS = 48, 256
"""Room for each world. A G1 that lies on the floor has about 12 and 77."""
ITERATIONS, LINE_SEARCH_ITERATIONS = 100, 50
"""MuJoCo's defaults. With the 5 and 8 of MJX models, mujoco-warp drifts from MuJoCo by 0.1 rad in a fall."""


class WarpPhysics(TensorPhysics):
    def __init__(self, models: Sequence[mujoco.MjModel], substeps: int, device: str) -> None:
        super().__init__(models, device)
        model = copy.copy(models[0])
        model.opt.iterations, model.opt.ls_iterations = ITERATIONS, LINE_SEARCH_ITERATIONS
        self._device = warp.get_device(str(self.qpos.device))
        with warp.ScopedDevice(self._device):
            # The graph holds only the addresses of these two.
            self._model = mujoco_warp.put_model(model, batch_sizes=dict.fromkeys(PER_WORLD, len(models)))
            self._data = mujoco_warp.make_data(model, len(models), nconmax=CONTACTS, njmax=CONSTRAINTS)
            for name in PER_WORLD:
                if (field := getattr(self._model, name)).size:
                    field.assign(np.array([getattr(one, name) for one in models], dtype=np.float32))
            mujoco_warp.step(self._model, self._data)  # Kernels are loaded before a capture.
            with warp.ScopedCapture() as capture:
                for _ in range(substeps):
                    mujoco_warp.step(self._model, self._data)
        self._graph = capture.graph
        names = ("qpos", "qvel", "ctrl", "qacc_warmstart", "sensordata")
        self._views = {name: warp.to_torch(getattr(self._data, name)) for name in names}

    def _advance(self, qpos: Tensor, qvel: Tensor, control: Tensor) -> tuple[Tensor, Tensor, Tensor]:
        views = self._views
        torch._foreach_copy_([views["qpos"], views["qvel"], views["ctrl"]], [qpos, qvel, control])
        views["qacc_warmstart"].zero_()  # It would be state that no checkpoint holds, and would keep a NaN.
        # Warp's own stream is ordered with torch's default one.
        with warp.ScopedDevice(self._device):
            warp.capture_launch(self._graph)
        return views["qpos"], views["qvel"], views["sensordata"]

    def close(self) -> None:
        self._graph = self._model = self._data = None
        self._views = {}
