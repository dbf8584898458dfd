import numpy as np
import pytest

from seedrace.envs.planar_arm import RedundantArm, tip


def test_the_redundant_arms_clips_curl_evenly():
    for clip in RedundantArm().example_motions(3, np.random.default_rng(0)):
        outer = clip.qpos[:, 1:]
        assert outer.std(axis=1).max() < 0.05 < np.ptp(outer.mean(axis=1)) / 2


def test_its_tasks_reward_the_tips_place_whatever_the_style():
    styled = np.array([[1.0, 0.35, 0.35, 0.35, 0.35, 0.35]])
    # The same six links end to end in the opposite order.
    mirrored = np.diff(np.cumsum(styled)[::-1], prepend=0)[None]
    assert tip(mirrored) == pytest.approx(tip(styled))
    assert tip(np.zeros((1, 6))).tolist() == [[1, 0]]
    rewards = RedundantArm().tasks["reach_a"]({"qpos": np.vstack([styled, mirrored, -styled])})
    assert rewards == pytest.approx([1, 1, 0], abs=1e-3)
