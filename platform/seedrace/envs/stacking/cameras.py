"""The hand cameras, drawn in this process and as cheaply as a software renderer can."""

import mujoco
import numpy as np

from seedrace.envs.rendering import choose_back_end
from seedrace.envs.stacking import scene

MAX_SIZE = 1024
_HIDDEN = 3
"""MuJoCo draws the groups 0 to 2."""


class HandCameras:
    """One renderer serves every episode, from its qpos."""

    def __init__(self, size: int) -> None:
        choose_back_end()
        self._model = model = scene.build_model()
        model.vis.global_.offheight = model.vis.global_.offwidth = size
        model.vis.map.znear = 0.003
        # Shadows, multisampling, the sky and the arms' round links would take 99% of a frame's time.
        model.vis.quality.shadowsize = model.vis.quality.offsamples = 0
        model.vis.quality.numquads = 1
        model.geom_group[model.geom_type != int(mujoco.mjtGeom.mjGEOM_BOX)] = _HIDDEN
        self._data, self._size = mujoco.MjData(model), size
        self._renderer = mujoco.Renderer(model, size, size)
        for effect in ("SHADOW", "REFLECTION", "SKYBOX", "HAZE"):
            self._renderer.scene.flags[getattr(mujoco.mjtRndFlag, f"mjRND_{effect}")] = False

    def draw(self, poses: np.ndarray, names: list[str]) -> dict[str, np.ndarray]:
        """For each camera uint8 [n, size, size, 3], from qpos [n, nq]."""
        frames = {name: np.empty((len(poses), self._size, self._size, 3), np.uint8) for name in names}
        for row, pose in enumerate(poses):
            self._data.qpos[:] = pose
            mujoco.mj_kinematics(self._model, self._data)
            mujoco.mj_camlight(self._model, self._data)
            for name in names:
                self._renderer.update_scene(self._data, name)
                self._renderer.render(out=frames[name][row])
        return frames

    def close(self) -> None:
        self._renderer.close()
