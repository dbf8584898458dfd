"""The metrics that see the whole body, and which of them ranks."""

import numpy as np
import pytest
from scipy.spatial.transform import Rotation

from seedrace.envs.g1.joints import DEFAULT_POSE, joints_named
from seedrace.envs.g1.options import G1Options
from seedrace.envs.g1.robot import G1
from seedrace.envs.planar_arm import PlanarArm
from seedrace.trainers.fb_cpr.metrics import emd, whole_body_metrics
from tests.support.fb_cpr import TINY_ARM, TINY_G1, plan_for, trainer_for

ROBOT = G1(G1Options())


def standing(frames):
    return np.repeat(ROBOT.task_starts(1, np.random.default_rng(0)), frames, axis=0)


def test_a_g1_that_makes_the_moves_on_the_floor_ranks_below_one_that_stands_still():
    clip = standing(300)
    swing = (1 - np.cos(np.arange(300) / 20))[:, None] / 2
    clip[:, 7:][:, joints_named("shoulder_roll")] += (0.3 + 1.2 * swing) * [1, -1]
    clip[:, 7:][:, joints_named("elbow", "wrist_roll")] += 1.4 * swing
    simulator = ROBOT.simulator(1, np.random.default_rng(0))
    simulator.reset(clip[:1], np.zeros((1, ROBOT.velocity_size)))
    poses = [clip[0]]
    for frame in clip[1:]:
        simulator.step((frame[None, 7:] - DEFAULT_POSE) / ROBOT.radians_per_action)
        poses.append(simulator.qpos[0].copy())
    fallen, still = np.array(poses), clip[[0] * len(clip)]

    assert emd(fallen[:, 7:], clip[:, 7:]) < emd(still[:, 7:], clip[:, 7:])
    down, up = (whole_body_metrics(ROBOT, each, clip) for each in (fallen, still))
    assert (down["fallen"] > 0.7, up["fallen"]) == (True, 0)
    assert down["body_error"] > 3 * up["body_error"]
    plan = plan_for(TINY_G1)
    assert (plan.metric, plan.mode, plan_for(TINY_ARM).metric) == ("eval/body_error", "min", None)


def test_height_counts_but_place_and_heading_do_not_nor_lying_where_the_clip_lies():
    clip = standing(4)
    clip[3, 2] = 0.1
    moved = clip.copy()
    moved[:, :2] += [3, -2]
    moved[:, 3:7] = Rotation.from_euler("z", 2.0).as_quat(scalar_first=True)
    assert whole_body_metrics(ROBOT, moved, clip) == pytest.approx({"body_error": 0, "fallen": 0}, abs=1e-9)
    moved[0, 2] -= 0.6
    assert whole_body_metrics(ROBOT, moved, clip) == pytest.approx({"body_error": 0.6 / 4, "fallen": 1 / 4})


def test_an_arms_error_is_that_of_its_links_ends():
    bent = np.array([[0, np.pi / 2]])  # The elbow stays, and the tip goes from (1, 0) to (0.5, 0.5).
    assert whole_body_metrics(PlanarArm(), bent, 0 * bent) == pytest.approx({"body_error": 0.5**0.5 / 2})


def test_an_evaluation_reports_them_beside_the_mean_pose(tmp_path):
    trainer = trainer_for(TINY_G1, tmp_path)
    metrics = trainer.evaluate()
    assert (metrics["eval/body_error"] > 0, 0 <= metrics["eval/fallen"] <= 1) == (True, True)
    clips = [motion.qpos[:, 7:] for motion in trainer.environment.evaluation_motions(0)]
    mean_pose = np.concatenate(clips).mean(axis=0)
    held = [emd(np.broadcast_to(mean_pose, clip.shape), clip) for clip in clips]
    assert metrics["eval/emd_mean_pose"] == pytest.approx(np.mean(held))
