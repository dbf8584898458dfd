"""One episode as a video. Newton's shapes are copied into a MuJoCo model, which needs no display to draw."""

import math
from typing import Any

import mujoco
import numpy as np
import torch

from seedrace.envs.rendering import render_poses
from seedrace.trainers.interface import Clip
from seedrace.trainers.isaaclab_ppo.simulation import Simulation

MAX_FPS = 30
TERRAIN_MARGIN = 5.0
"""In m."""
_W_FIRST = [0, 1, 2, 6, 3, 4, 5]
"""From a pose of Newton or Isaac Lab, whose quaternion is x y z w, to one of MuJoCo."""
_SURROUNDINGS = """
<mujoco>
  <compiler inertiafromgeom="false" boundmass="1" boundinertia="1"/>
  <statistic extent="4"/>
  <visual><headlight ambient="0.45 0.45 0.45"/><quality offsamples="0"/></visual>
  <default><geom contype="0" conaffinity="0"/></default>
  <asset>
    <texture type="skybox" builtin="gradient" rgb1="0.6 0.75 0.9" rgb2="1 1 1" width="32" height="192"/>
    <texture name="floor" type="2d" builtin="checker" rgb1="0.5 0.55 0.6" rgb2="0.6 0.65 0.7"
             width="128" height="128"/>
    <material name="floor" texture="floor" texuniform="true"/>
  </asset>
  <worldbody><light directional="true" dir="-1 -0.5 -2" diffuse="0.4 0.4 0.4" castshadow="false"/></worldbody>
</mujoco>
"""


@torch.inference_mode()
def film_episode(simulation: Simulation, policy: Any) -> Clip:
    """The simulation has one environment, which has just been reset. Goal poses are drawn as green balls."""
    from isaaclab_newton.physics import NewtonManager

    env, core = simulation.env, simulation.core
    stride = math.ceil(round(1 / core.step_dt) / MAX_FPS)
    core.episode_length_buf.zero_()
    policy.eval().reset()
    observations, poses = env.get_observations(), []
    for step in range(env.max_episode_length):
        if step % stride == 0:
            core.sim.forward()
            poses.append(np.concatenate([NewtonManager.get_state_0().body_q.numpy(), *_goals(core)]))
        observations, _, dones, _ = env.step(policy(observations))
        if dones.any():
            break
    # A goal has no place in the world until the first step.
    qpos = np.stack(poses[1:] or poses)[..., _W_FIRST]
    model = _model(NewtonManager.get_model(), qpos[..., :3])
    frames = render_poses(model, qpos.reshape(len(qpos), -1), camera=_camera(core, model, qpos))
    return Clip(frames, fps=1 / (stride * core.step_dt))


def _goals(core: Any) -> list[np.ndarray]:
    manager = getattr(core, "command_manager", None)
    terms = [manager.get_term(name) for name in manager.active_terms] if manager else []
    places = [term.pose_command_w[0, :3].tolist() for term in terms if hasattr(term, "pose_command_w")]
    return [np.array([[*place, 0, 0, 0, 1]]) for place in places]


def _model(source: Any, places: np.ndarray) -> mujoco.MjModel:
    """A free body for each column of `places` [frames, bodies, 3]: Newton's bodies, and then the goals."""
    from newton import ShapeFlags

    spec = mujoco.MjSpec.from_string(_SURROUNDINGS)
    bodies = [spec.worldbody.add_body() for _ in range(places.shape[1])]
    for body in bodies:
        body.add_freejoint()
    for goal in bodies[source.body_count :]:
        goal.add_geom(size=(0.04, 0, 0), rgba=(0.1, 0.8, 0.2, 0.8))
    owners, flags = source.shape_body.numpy(), source.shape_flags.numpy()
    is_shape = (flags & ShapeFlags.SITE) == 0
    is_visual = is_shape & ((flags & ShapeFlags.COLLIDE_SHAPES) == 0)
    # The world, and a body with nothing else to show, are drawn by their colliders.
    drawn = is_visual | (is_shape & ((owners < 0) | ~np.isin(owners, owners[is_visual])))
    for shape in np.flatnonzero(drawn).tolist():
        pose = source.shape_transform.numpy()[shape][_W_FIRST]
        if geom := _geom(spec, source, shape, places - pose[:3]):
            body = spec.worldbody if owners[shape] < 0 else bodies[owners[shape]]
            body.add_geom(pos=pose[:3], quat=pose[3:], **geom)
    return spec.compile()


def _geom(spec: mujoco.MjSpec, source: Any, shape: int, places: np.ndarray) -> dict[str, Any] | None:
    from newton import GeoType

    kind, size = GeoType(source.shape_type.numpy()[shape]).name, source.shape_scale.numpy()[shape]
    data = source.shape_source[shape]
    colour = {"rgba": (*source.shape_color.numpy()[shape], 1)}
    if kind == "PLANE":
        return {"type": mujoco.mjtGeom.mjGEOM_PLANE, "size": (0, 0, 1), "material": "floor"}
    if kind in ("SPHERE", "CAPSULE", "ELLIPSOID", "CYLINDER", "BOX"):
        return {"type": getattr(mujoco.mjtGeom, f"mjGEOM_{kind}"), "size": size, **colour}
    if kind == "HFIELD":
        vertices, faces = _terrain_near(data, places)
    elif kind in ("MESH", "CONVEX_MESH") and len(data.vertices) > 3:
        vertices, faces = data.vertices * size, data.indices
    else:
        return None
    mesh = spec.add_mesh(name=f"shape_{shape}", inertia=mujoco.mjtMeshInertia.mjMESH_INERTIA_SHELL)
    mesh.uservert, mesh.userface = vertices.ravel(), faces.ravel()
    return {"type": mujoco.mjtGeom.mjGEOM_MESH, "meshname": mesh.name, **colour}


def _terrain_near(field: Any, places: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The vertices and faces of a height field, which has millions, within TERRAIN_MARGIN of the robot."""
    low, high = places.min(axis=(0, 1)) - TERRAIN_MARGIN, places.max(axis=(0, 1)) + TERRAIN_MARGIN
    x, y = np.linspace(-field.hx, field.hx, field.ncol), np.linspace(-field.hy, field.hy, field.nrow)
    columns, rows = (low[0] < x) & (x < high[0]), (low[1] < y) & (y < high[1])
    heights = field.min_z + field.data[rows][:, columns] * (field.max_z - field.min_z)
    index = np.arange(heights.size).reshape(heights.shape)
    a, b, c, d = index[:-1, :-1], index[:-1, 1:], index[1:, 1:], index[1:, :-1]
    return np.stack([*np.meshgrid(x[columns], y[rows]), heights], axis=-1), np.stack(
        [a, b, c, a, c, d], axis=-1
    )


def _camera(core: Any, model: mujoco.MjModel, qpos: np.ndarray) -> mujoco.MjvCamera:
    """It looks from the task's own side, and follows a robot that has no fixed base."""
    camera, places = mujoco.MjvCamera(), qpos[..., :3]
    if not all(robot.is_fixed_base for robot in core.scene.articulations.values()):
        camera.type, camera.trackbodyid = mujoco.mjtCamera.mjCAMERA_TRACKING, 1
        places = places[:1]
    low, high = places.min(axis=(0, 1)), places.max(axis=(0, 1))
    # A body's origin may be at one end of it, as a pole's is.
    reach = np.linalg.norm(model.geom_pos, axis=1)[model.geom_bodyid > 0].max(initial=0)
    camera.lookat, camera.distance = (low + high) / 2, 1.4 * np.linalg.norm(high - low) + 6 * reach + 0.3
    x, y, _ = getattr(core.cfg.sim.default_visualizer_cfg, "eye", (1, 1, 1))
    camera.azimuth, camera.elevation = math.degrees(math.atan2(-y, -x)), -15
    return camera
