"""The rules of StackTwoBlocks, for a whole batch of episodes and a whole chunk of actions at once."""

from collections.abc import Iterator, Sequence
from typing import get_args

import numpy as np

from seedrace.envs.batch import End, Outcome, Parts, Shape, digest_of, replay
from seedrace.envs.batched_mujoco import BatchedMujoco, Trajectories
from seedrace.envs.rendering import render_poses
from seedrace.envs.stacking import arm, scene
from seedrace.envs.stacking.cameras import HandCameras
from seedrace.envs.stacking.observation import ARMS, BLOCKS, LAYOUT, PROPRIOCEPTION, observe, split
from seedrace.envs.stacking.reward import behaviour_score, episode_reward

NAME = "StackTwoBlocks"
MAX_STEPS = 60
PERIOD = scene.TIMESTEP * scene.SUBSTEPS
"""Seconds in a control step."""

_ENDS: tuple[End, ...] = get_args(End)
_RUNNING = -1
_HINGES = ARMS.start + np.array([side * arm.JOINTS + joint for side in range(2) for joint in range(5)])
_LIFTED = scene.BLOCK / 2 + 0.005
_AT_REST = 0.02
"""m/s."""


class StackTwoBlocks:
    """A `Batch`. An action moves each arm's command (see `arm`) by up to `arm.SPEED`.

    With `cameras`, a size in pixels, the hand cameras take the place of all that is known about the blocks.
    """

    action_low, action_high = -np.ones(10, np.float32), np.ones(10, np.float32)
    fps = 1 / PERIOD
    control_rate: float | None = fps
    reports_success = True

    def __init__(self, max_steps: int | None = None, threads: int = 1, cameras: int | None = None) -> None:
        self.max_steps, self.threads = max_steps or MAX_STEPS, threads
        self.action_layout = {"action": len(self.action_low)}
        self.shapes: dict[str, Shape] = {
            name: (LAYOUT[name],) for name in (PROPRIOCEPTION if cameras else LAYOUT)
        }
        if cameras:
            self.shapes |= dict.fromkeys(scene.HAND_CAMERAS, (cameras, cameras, 3))
        self._cameras: HandCameras | None = None
        self.model = scene.build_model()
        self._physics = BatchedMujoco(self.model, threads)
        # All that an episode is, as float64, so that a row is its own snapshot.
        self._row = np.dtype(
            [
                ("physics", float, self._physics.state_size),
                ("sensors", float, self.model.nsensordata),
                ("command", float, (2, 5)),
                ("recent_joints", float, (3, len(_HINGES))),
                ("reached", float, 3),  # the left block was lifted, the right one was, they were stacked
                ("totals", float, 3),  # collisions, jerk, path
                ("steps", float),
                ("end", float),
            ]
        )
        self._rows = np.zeros(0, self._row)

    def reset(self, seeds: Sequence[int]) -> None:
        distinct, copies = np.unique(seeds, return_inverse=True)  # A group shares its seed.
        rows = np.zeros(len(distinct), self._row)
        home = arm.joint_targets(arm.HOME)
        rows["physics"][:, ARMS] = home
        rows["physics"][:, BLOCKS] = [_block_poses(seed) for seed in distinct]
        # One physics step fills the sensors.
        first = self._physics.run(rows["physics"], np.tile(home, (len(rows), 1, 1, 1)))
        rows["physics"], rows["sensors"] = first.states[:, 0], first.sensors[:, 0]
        rows["recent_joints"] = first.states[..., _HINGES]
        rows["command"], rows["end"] = arm.HOME, _RUNNING
        self._rows = rows[copies]

    def running(self) -> np.ndarray:
        return np.flatnonzero(self._rows["end"] == _RUNNING)

    def observe(self, rows: np.ndarray, names: Sequence[str]) -> Parts:
        parts = split(self.state(rows))
        if wanted := [name for name in names if name in scene.HAND_CAMERAS]:
            self._cameras = self._cameras or HandCameras(self.shapes[wanted[0]][0])
            parts |= self._cameras.draw(self.poses()[rows], wanted)
        return {name: parts[name] for name in names}

    def state(self, rows: np.ndarray) -> np.ndarray:
        """All of `LAYOUT`, which the expert sees with cameras too."""
        now = self._rows[rows]
        return observe(now["physics"], now["sensors"], now["command"])

    def poses(self) -> np.ndarray:
        """qpos [row, nq]."""
        return self._rows["physics"][:, ARMS.start : BLOCKS.stop].copy()

    def step(self, rows: np.ndarray, actions: np.ndarray) -> np.ndarray:
        now = self._rows[rows]
        unusable = ~np.isfinite(actions).all(axis=-1)
        commands = arm.follow(now["command"], np.where(unusable[..., None], 0, actions))
        run = self._physics.run(now["physics"], arm.ramp(_after(now["command"], commands), scene.SUBSTEPS))

        # Every quantity is worked out for all steps [n, step], then read at each episode's last one.
        stages, built, fallen = _judge(run, self.model.nq)
        reached = np.maximum.accumulate(_after(now["reached"], stages), axis=1)[:, 1:]
        joints = np.concatenate([now["recent_joints"], run.states[..., _HINGES]], axis=1)
        totals = np.cumsum(_after(now["totals"], _costs(joints, _after(now["sensors"], run.sensors))), axis=1)
        steps = now["steps"][:, None] + np.arange(1, actions.shape[1] + 1)
        ends = np.select(
            [run.diverged | unusable, built, fallen, steps >= self.max_steps],
            [_ENDS.index(end) for end in ("unhealthy", "success", "fail", "budget")],
            _RUNNING,
        )
        over = ends != _RUNNING
        last = np.where(over.any(axis=1), over.argmax(axis=1), actions.shape[1] - 1)
        each = np.arange(len(rows))
        for name, values in {
            "physics": run.states,
            "sensors": run.sensors,
            "command": commands,
            "reached": reached,
            "totals": totals[:, 1:],
            "steps": steps,
            "end": ends,
        }.items():
            now[name] = values[each, last]
        now["recent_joints"] = joints[each[:, None], last[:, None] + np.arange(1, 4)]
        self._rows[rows] = now
        return last + 1

    def progress(self, row: int) -> float:
        """A third for each of: the left block lifted, the right block lifted, one resting on the other."""
        return float(self._rows["reached"][row].sum()) / 3

    def outcome(self, row: int) -> Outcome | None:
        episode = self._rows[row]
        if episode["end"] == _RUNNING:
            return None
        end, steps, progress = _ENDS[int(episode["end"])], int(episode["steps"]), self.progress(row)
        collisions, jerk, path = episode["totals"].tolist()
        behaviour = 0.0 if end == "unhealthy" else behaviour_score(collisions, jerk / steps, path)
        reward = episode_reward(end, progress, behaviour, steps / self.max_steps)
        fault = "MuJoCo became unstable, or an action was not finite" if end == "unhealthy" else ""
        return Outcome(end, steps, reward, progress, digest_of(episode["physics"]), fault)

    def snapshot(self, rows: np.ndarray) -> list[np.ndarray]:
        return list(self._rows[rows].view(np.float64).reshape(len(rows), -1))

    def restore(self, row: int, snapshot: np.ndarray) -> None:
        self._rows[row] = snapshot.view(self._row)[0]

    def film(self, seed: int, actions: np.ndarray) -> Iterator[np.ndarray]:
        self.reset([seed])
        poses = [self.poses()[0]]
        for action in actions:
            replay(self, 0, action[None])
            poses.append(self.poses()[0])
        return render_poses(self.model, np.array(poses), camera=scene.CAMERA)

    def close(self) -> None:
        self._physics.close()
        if self._cameras:
            self._cameras.close()


def _block_poses(seed: int) -> np.ndarray:
    """Each block lies where only the arm on its side can reach it."""
    rng = np.random.default_rng(seed)
    x, y, yaw = rng.uniform([0.19, -0.12, -np.pi], [0.27, 0.12, np.pi], (2, 3)).T
    zero = np.zeros(2)
    pose = [-arm.FACING * x, y, zero + scene.BLOCK / 2, np.cos(yaw / 2), zero, zero, np.sin(yaw / 2)]
    return np.stack(pose, axis=1).ravel().astype(np.float32)  # Rounded for the reason given in `arm`.


def _after(first: np.ndarray, rest: np.ndarray) -> np.ndarray:
    return np.concatenate([first[:, None], rest], axis=1)


def _judge(run: Trajectories, nq: int) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """At each step: the three stages [n, step, 3], whether the task is done, and whether it is lost."""
    shape = run.diverged.shape
    positions = run.states[..., BLOCKS].reshape(*shape, 2, 7)[..., :3]
    velocities = run.states[..., 1 + nq + 2 * arm.JOINTS :].reshape(*shape, 2, 6)[..., :3]
    held = run.sensors[..., scene.TOUCH].reshape(*shape, 2, 2).any(axis=-2)
    on_table = run.sensors[..., scene.ON_TABLE] > 0
    lifted = held & ~on_table & (positions[..., 2] > _LIFTED)
    dx, dy, dz = np.moveaxis(positions[..., 0, :] - positions[..., 1, :], -1, 0)
    squarely = (dx * dx + dy * dy < (scene.BLOCK / 2) ** 2) & (np.abs(dz) > 0.9 * scene.BLOCK)
    stacked = squarely & (run.sensors[..., scene.BLOCKS_TOUCH] > 0) & (on_table.sum(axis=-1) == 1)
    built = stacked & ~held.any(axis=-1) & (np.abs(velocities) < _AT_REST).all(axis=(-1, -2))
    stages = np.concatenate([lifted, stacked[..., None]], axis=-1) & ~run.diverged[..., None]
    return stages, built, (positions[..., 2] < -scene.BLOCK).any(axis=-1)


def _costs(joints: np.ndarray, sensors: np.ndarray) -> np.ndarray:
    """New collisions, jerk and hand travel [n, step, 3]. The inputs begin with the steps before the chunk."""
    colliding = sensors[..., scene.COLLISIONS] > 0
    collisions = (colliding[:, 1:] & ~colliding[:, :-1]).sum(axis=-1)
    jerk = _total(np.abs(np.diff(joints, n=3, axis=1))) / (len(_HINGES) * PERIOD**3)
    moves = np.diff(sensors[..., scene.HANDS], axis=1).reshape(*jerk.shape, 2, 3)
    return np.stack([collisions, jerk, _total(np.sqrt(_total(moves * moves)))], axis=-1)


def _total(values: np.ndarray) -> np.ndarray:
    """A sum over the last axis, in a fixed order. That of `sum` depends on the array's shape."""
    return np.cumsum(values, axis=-1)[..., -1]
