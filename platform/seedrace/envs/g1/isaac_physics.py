"""The G1 in Isaac Lab, on its Newton back end. The robot is converted from our MuJoCo model."""

import copy
from collections.abc import Sequence
from contextlib import ExitStack
from pathlib import Path
from typing import Any, ClassVar

import mujoco
import numpy as np
import torch
import warp
from torch import Tensor

from seedrace.envs import usd
from seedrace.envs.g1.joints import DRIVES, FRICTION_LOSS, SUBSTEPS
from seedrace.envs.g1.kinematics import matrix_of, rotation_of
from seedrace.envs.g1.model import TOUCH_SENSORS, floor_of
from seedrace.envs.motion.arrays import like
from seedrace.envs.motion.tensor_physics import TensorPhysics
from seedrace.scratch import scratch_folder

warp.config.enable_backward = False  # No gradient kernels. It must be set before Isaac Lab is imported.


class IsaacPhysics(TensorPhysics):
    """A process can hold one Isaac Lab scene, and training and evaluation each have a simulator.

    `qpos` and `qvel` are the whole state, so the one that steps takes the scene over and builds it anew.
    """

    _holder: ClassVar["IsaacPhysics | None"] = None

    def __init__(self, models: Sequence[mujoco.MjModel], device: str) -> None:
        super().__init__(models, device)
        self._models = models
        self._stack = ExitStack()
        self._scene: Any = None

    def _build(self) -> None:
        from isaaclab.app import launch_simulation
        from isaaclab.scene import InteractiveScene
        from isaaclab.sim import SimulationContext, use_stage

        if IsaacPhysics._holder is not None:
            IsaacPhysics._holder.close()
        IsaacPhysics._holder = self
        model, device = self._models[0], str(self.qpos.device)
        settings = _simulation_config(model, device)
        folder = self._stack.enter_context(scratch_folder())
        self._stack.enter_context(launch_simulation(settings, {"device": device}))
        simulation = SimulationContext(settings)
        self._stack.callback(simulation.clear_instance)
        self._stack.callback(simulation.stop)
        with use_stage(simulation.stage):
            scene = InteractiveScene(_scene_config(model, len(self._models), folder))
            simulation.register_interactive_scene(scene)
            simulation.reset()

        # Isaac Lab may order joints and bodies otherwise than MuJoCo.
        joints = [model.joint(index).name for index in range(1, model.njnt)]
        touched = [model.body(model.jnt_bodyid[link]).name for link in TOUCH_SENSORS]
        self._joints = like([scene["robot"].joint_names.index(name) for name in joints], self.qpos)
        self._touched = like([scene["contacts"].sensor_names.index(name) for name in touched], self.qpos)
        self._randomise(scene["robot"], simulation.physics_manager)
        self._scene = scene

    def _randomise(self, robot: Any, manager: Any) -> None:
        """Give each robot its model's masses, centres of mass and friction."""
        from newton import ModelFlags

        ids = [self._models[0].body(name).id for name in robot.body_names]
        axes = rotation_of(self._models[0].body_iquat[ids]).as_matrix()

        def each(field: str) -> np.ndarray:
            return np.array([getattr(model, field)[ids] for model in self._models])

        def tensor(values: np.ndarray) -> Tensor:
            return like(values.astype(np.float32, order="C"), self.qpos)

        inertias = (axes * each("body_inertia")[:, :, None]) @ axes.mT
        robot.set_masses_index(masses=tensor(each("body_mass")))
        robot.set_inertias_index(inertias=tensor(inertias).flatten(2))
        robot.set_coms_index(coms=tensor(each("body_ipos")))
        friction = np.array([model.geom_friction[floor_of(model), :1] for model in self._models])
        shapes = robot.root_view.get_attribute("shape_material_mu", manager.get_model())
        warp.to_torch(shapes[:, 0])[:] = tensor(friction)
        manager.add_model_change(ModelFlags.SHAPE_PROPERTIES)

    def _advance(self, qpos: Tensor, qvel: Tensor, control: Tensor) -> tuple[Tensor, Tensor, Tensor]:
        if self._scene is None:
            self._build()
        scene, robot, joints = self._scene, self._scene["robot"], self._joints
        # Isaac Lab has quaternions as x y z w, and the root's spin in the world frame.
        spin = (matrix_of(qpos[:, 3:7]) * qvel[:, None, 3:6]).sum(dim=2)
        robot.write_root_link_pose_to_sim_index(
            root_pose=torch.hstack([qpos[:, :3], qpos[:, 3:7].roll(-1, 1)])
        )
        robot.write_root_link_velocity_to_sim_index(root_velocity=torch.hstack([qvel[:, :3], spin]))
        robot.write_joint_state_to_sim_index(
            position=qpos[:, 7:].contiguous(), velocity=qvel[:, 6:].contiguous(), joint_ids=joints
        )
        robot.actuators.target_command.set_position_index(value=control.contiguous(), joint_ids=joints)
        for _ in range(SUBSTEPS):
            scene.write_data_to_sim()
            scene.sim.step(render=False)
            scene.update(scene.sim.get_physics_dt())

        pose, velocity = robot.data.root_link_pose_w.torch, robot.data.root_link_vel_w.torch
        qpos = torch.hstack([pose[:, :3], pose[:, 3:].roll(1, 1), robot.data.joint_pos.torch[:, joints]])
        spin = (matrix_of(qpos[:, 3:7]) * velocity[:, 3:, None]).sum(dim=1)
        qvel = torch.hstack([velocity[:, :3], spin, robot.data.joint_vel.torch[:, joints]])
        forces = scene["contacts"].data.net_forces_w.torch[:, self._touched]
        return qpos, qvel, torch.hstack([robot.actuators.applied_effort.torch[:, joints], forces.flatten(1)])

    def close(self) -> None:
        self._scene = None
        self._stack.close()
        if IsaacPhysics._holder is self:
            IsaacPhysics._holder = None


def _simulation_config(model: mujoco.MjModel, device: str) -> Any:
    from isaaclab.sim import SimulationCfg
    from isaaclab_newton.physics import MJWarpSolverCfg, NewtonCfg, NewtonShapeCfg

    solver = MJWarpSolverCfg(njmax=256, nconmax=48, integrator="implicitfast", use_mujoco_contacts=False)
    # The contact stiffness and the two substeps are those of Isaac Lab's locomotion tasks. A contact takes
    # the larger friction of its two shapes: the ground has next to none, and `_randomise` sets the robots'.
    shapes = NewtonShapeCfg(ke=160_000.0, kd=1100.0, mu=0.01)
    physics = NewtonCfg(solver_cfg=solver, num_substeps=2, default_shape_cfg=shapes)
    return SimulationCfg(dt=model.opt.timestep, device=device, physics=physics)


def _scene_config(model: mujoco.MjModel, count: int, folder: Path) -> Any:
    from isaaclab.actuators import ImplicitActuatorCfg
    from isaaclab.assets import ArticulationCfg, AssetBaseCfg
    from isaaclab.scene import InteractiveSceneCfg
    from isaaclab.sensors import ContactSensorCfg
    from isaaclab.sim import UsdFileCfg
    from isaaclab_newton.sim.schemas import NewtonArticulationCfg

    (folder / "g1.usda").write_text(usd.robot_layer(_with_colliders(model), "G1"), encoding="utf-8")
    (folder / "ground.usda").write_text(usd.ground_layer(), encoding="utf-8")

    def by_joint(field: str) -> dict[str, float]:
        return {f"{name}_joint": float(getattr(drive, field)) for name, drive in DRIVES.items()}

    drives = ImplicitActuatorCfg(
        joint_names_expr=[".*"],
        stiffness=by_joint("stiffness"),
        damping=by_joint("damping"),
        armature=by_joint("armature"),
        joint_effort_limit=by_joint("max_torque"),
        friction=FRICTION_LOSS,
    )
    # Newton gives each robot a world of its own, so they can all stand at the origin.
    scene = InteractiveSceneCfg(num_envs=count, env_spacing=0.0)
    scene.ground = AssetBaseCfg(
        prim_path="/World/ground", spawn=UsdFileCfg(usd_path=str(folder / "ground.usda"))
    )
    scene.robot = ArticulationCfg(
        prim_path="{ENV_REGEX_NS}/Robot",
        spawn=UsdFileCfg(
            usd_path=str(folder / "g1.usda"),
            activate_contact_sensors=True,
            articulation_props=[NewtonArticulationCfg(self_collision_enabled=False)],
        ),
        actuators={"drives": drives},
    )
    scene.contacts = ContactSensorCfg(prim_path="{ENV_REGEX_NS}/Robot/.*")
    return scene


def _with_colliders(model: mujoco.MjModel) -> mujoco.MjModel:
    """USD has no list of contact pairs, so each geom that is paired with the floor becomes a collider."""
    model = copy.copy(model)
    pairs = np.stack([model.pair_geom1, model.pair_geom2], axis=1)
    model.geom_contype[pairs[(pairs == floor_of(model)).any(axis=1)]] = 1
    return model
