"""A robot for FB-CPR from an MJCF file."""

import copy
import inspect
import math
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import replace
from pathlib import Path
from typing import Any, ClassVar

import mujoco
import numpy as np
from scipy.spatial.transform import Rotation

from seedrace.envs.motion.bodies import body_error
from seedrace.envs.motion.drawing import simplify_drawing
from seedrace.envs.motion.interface import Field, Motion, Observation, RewardFunction
from seedrace.envs.motion.mjcf_model import joint_targets, load_model
from seedrace.envs.motion.recording import FileLayout, Recording, short_names
from seedrace.envs.motion.resampling import Resampler, repeat_last
from seedrace.envs.motion.simulator import PlainSimulator
from seedrace.errors import InputError

EXAMPLE_SECONDS = 5
EXAMPLE_WAVES = 4
EXAMPLE_HERTZ = (0.05, 0.8)
EXAMPLE_SPREAD = 0.1
"""The deviation of a generated clip's angle, as a share of its joint's range."""
DOWN = 0.45
"""A free base is on the floor below this share of its height in the model's first pose."""
QUANTITIES = {
    "joint_position": "rad or m, in the order of `joints`",
    "joint_velocity": "rad/s or m/s, in the order of `joints`",
    "gravity_direction": "the unit vector that points down, in the base's frame",
    "angular_velocity": "rad/s, of the base in its own frame",
    "linear_velocity": "m/s, of the base in its own frame",
    "base_height": "m above the floor",
}


class MjcfRobot:
    """Derive your robot from this class, set `mjcf`, and name it as `env.name: module:Robot`.

    An action from -1 to 1 spans each actuator's `ctrlrange`.
    """

    mjcf: ClassVar[str | Path]
    """The model's file. A relative path starts beside your class's module. `env.mjcf` replaces it."""
    control_rate: int = 30
    """In Hz. Each control step is simulated in equal substeps, none longer than the model's timestep."""
    recorded_as: ClassVar[FileLayout | None] = None
    """For motion files that hold more joints than this robot has, such as a whole body's."""
    tasks: Mapping[str, RewardFunction] = {}
    """Rewards by name, for `eval/reward`. Training never sees them."""

    def model_file(self) -> Path:
        """Override it in place of `mjcf` if the file must be looked for."""
        if not hasattr(self, "mjcf"):
            raise InputError(f"{type(self).__name__} has no `mjcf`. Set it to the path of the robot's file.")
        return Path(inspect.getfile(type(self))).parent / Path(self.mjcf).expanduser()

    def edit(self, spec: mujoco.MjSpec) -> None:
        """Override it to change the model before it is compiled, such as its joints or its gains."""

    def __init__(self, episode_seconds: float | None = None, mjcf: Path | None = None) -> None:
        self.model = model = load_model(mjcf or self.model_file(), self.edit, self.control_rate)
        self.free_base = bool(model.jnt_type[0] == mujoco.mjtJoint.mjJNT_FREE.value)
        self.joints = tuple(model.joint(index).name for index in range(self.free_base, model.njnt))
        self.action_size, self.position_size, self.velocity_size = model.nu, model.nq, model.nv
        self.joint_angles = slice(model.nq - len(self.joints), None)
        self.episode_steps = self.task_steps = max(1, round((episode_seconds or 5) * self.control_rate))
        self.example_frames = EXAMPLE_SECONDS * self.control_rate
        self.groups = {name: sum(one.size for one in fields) for name, fields in self.layout().items()}
        self.penalty_scales = {"penalty_action": -0.1}
        self.reach = joint_targets(model)
        self.file_layout = self.recorded_as or FileLayout(type(self).__name__, self.joints, self.free_base)
        self._columns = self._columns_in(self.file_layout)
        self._rest = model.key_qpos[0] if model.nkey else model.qpos0

    def _columns_in(self, layout: FileLayout) -> list[int]:
        """Where each value of `qpos` is in a recorded frame."""
        recorded, own = short_names(layout.joints), short_names(self.joints)
        lacking = [name for name in own if name not in recorded]
        if lacking or self.free_base > layout.free_base:
            raise InputError(f"`recorded_as` lacks {', '.join(lacking) or 'the free base'}. Add it there.")
        angles = [layout.root_columns + recorded.index(name) for name in own]
        return [*range(self.joint_angles.start), *angles]

    def simulator(
        self, count: int, rng: np.random.Generator, threads: int = 1, device: str = "cpu"
    ) -> PlainSimulator:
        return PlainSimulator(self.model, self.control_rate, self.observe, count, threads)

    def layout(self) -> dict[str, list[Field]]:
        """`state` is what the robot's own sensors give. `privileged_state` has no joint velocities."""
        angles, rates = Field("joint_position", len(self.joints)), Field("joint_velocity", len(self.joints))
        if not self.free_base:
            return {"state": [angles, rates], "privileged_state": [angles]}
        sensed = [Field("gravity_direction", 3), Field("angular_velocity", 3)]
        unsensed = [Field("linear_velocity", 3), Field("base_height", 1)]
        return {"state": [angles, rates, *sensed], "privileged_state": [angles, *sensed, *unsensed]}

    def observe(self, qpos: np.ndarray, qvel: np.ndarray) -> Observation:
        values = {
            "joint_position": qpos[:, self.joint_angles],
            "joint_velocity": qvel[:, -len(self.joints) :],
        }
        if self.free_base:
            to_base = Rotation.from_quat(qpos[:, 3:7], scalar_first=True).inv()
            values["gravity_direction"] = to_base.apply([0, 0, -1])
            values["angular_velocity"] = qvel[:, 3:6]  # MuJoCo has it in the base's frame.
            values["linear_velocity"] = to_base.apply(qvel[:, :3])
            values["base_height"] = qpos[:, 2:3]
        return {
            group: np.hstack([values[field.quantity] for field in fields], dtype=np.float32)
            for group, fields in self.layout().items()
        }

    def body_error(self, qpos: np.ndarray, wanted: np.ndarray) -> np.ndarray:
        return body_error(self._bodies(qpos), self._bodies(wanted), free_base=self.free_base)

    def _bodies(self, qpos: np.ndarray) -> np.ndarray:
        """[n, bodies, 3]: the centres of mass of the bodies that can move."""
        moving = self.model.body_weldid != 0
        return np.array([data.xipos[moving] for data in self._posed(qpos)])

    def lowest(self, qpos: np.ndarray) -> np.ndarray:
        moving = self.model.body_weldid[self.model.geom_bodyid] != 0
        centres, half_sizes = np.hsplit(self.model.geom_aabb[moving], 2)  # Boxes in the geoms' own frames.
        heights = []
        for data in self._posed(qpos):
            up = data.geom_xmat[moving, 6:]
            below = (np.abs(up) * half_sizes - up * centres).sum(axis=1)
            heights.append((data.geom_xpos[moving, 2] - below).min())
        return np.array(heights)

    def _posed(self, qpos: np.ndarray) -> Iterator[mujoco.MjData]:
        data = mujoco.MjData(self.model)
        for pose in qpos:
            data.qpos[:] = pose
            mujoco.mj_kinematics(self.model, data)
            yield data

    def is_down(self, qpos: np.ndarray) -> np.ndarray:
        return qpos[:, 2] < DOWN * self._rest[2] if self.free_base else np.zeros(len(qpos), bool)

    def own_part(self, recording: Recording) -> Recording:
        return replace(recording, qpos=recording.qpos[:, self._columns])

    def motions(self, recordings: Iterable[Recording]) -> list[Motion]:
        return [self._motion(recording) for recording in recordings]

    def _motion(self, recording: Recording) -> Motion:
        recorded, resampler = np.ascontiguousarray(recording.qpos), Resampler(recording, self.control_rate)
        rates = np.empty((len(recorded) - 1, self.velocity_size))
        for rate, before, after in zip(rates, recorded, recorded[1:], strict=False):
            mujoco.mj_differentiatePos(self.model, rate, 1 / recording.fps, before, after)
        qpos, qvel = resampler.linear(recorded), resampler.linear(repeat_last(rates))
        if self.free_base:
            turns = resampler.spherical(Rotation.from_quat(recorded[:, 3:7], scalar_first=True))
            qpos[:, 3:7] = turns.as_quat(scalar_first=True)
        return Motion(recording.name, qpos, qvel, self.observe(qpos, qvel))

    def why_no_examples(self) -> str | None:
        """None if clips can be generated for this robot."""
        if not self.free_base and self.model.jnt_limited.all():
            return None
        has = "a free base" if self.free_base else "a joint without a range"
        return f"{type(self).__name__} has {has}, so no clips can be generated for it."

    def example_motions(self, count: int, rng: np.random.Generator) -> list[Motion]:
        """Each joint wanders about the middle of its range, on waves of its own."""
        if reason := self.why_no_examples():
            raise InputError(f"{reason} Set env.lafan_tail_path to its motion files.")
        low, high = self.model.jnt_range.T
        seconds = np.arange(self.example_frames + 1)[:, None, None] / self.control_rate
        amplitude = EXAMPLE_SPREAD * (high - low) * math.sqrt(2 / EXAMPLE_WAVES)
        recordings = []
        for index in range(count):
            shape = (EXAMPLE_WAVES, len(self.joints))
            turns = rng.uniform(*EXAMPLE_HERTZ, shape) * seconds + rng.random(shape)
            angles = (low + high) / 2 + amplitude * np.sin(2 * np.pi * turns).sum(axis=1)
            recordings.append(Recording(f"waves_{index}", angles, self.control_rate))
        return self.motions(recordings)

    def training_starts(
        self, qpos: np.ndarray, qvel: np.ndarray, rng: np.random.Generator
    ) -> tuple[np.ndarray, np.ndarray]:
        return qpos, qvel

    def task_starts(self, count: int, rng: np.random.Generator) -> np.ndarray:
        return np.tile(self._rest, (count, 1))

    def scene(self) -> mujoco.MjModel:
        scene = copy.copy(self.model)
        simplify_drawing(scene)
        if not scene.nlight:  # MuJoCo's headlight alone leaves a robot nearly black.
            scene.vis.headlight.ambient[:], scene.vis.headlight.diffuse[:] = 0.4, 0.7
        return scene

    def describe(self) -> dict[str, Any]:
        low, high = self.model.actuator_ctrlrange.T
        return {
            "name": type(self).__name__,
            "control_rate": self.control_rate,
            "joints": list(self.joints),
            "actuators": [self.model.actuator(index).name for index in range(self.action_size)],
            "control": "control_middle + control_per_action * action, in the order of `actuators`",
            "control_middle": ((low + high) / 2).tolist(),
            "control_per_action": ((high - low) / 2).tolist(),
            "quantities": QUANTITIES,
        }
