import pytest

from seedrace.envs.planar_arm import PlanarArm
from seedrace.trainers.fb_cpr import evaluation


@pytest.fixture
def brief_evaluations(monkeypatch):
    """At their real length, evaluations take most of a tiny run."""
    monkeypatch.setattr("seedrace.envs.planar_arm.CLIP_FRAMES", 32)
    monkeypatch.setattr(PlanarArm, "example_frames", 32)
    monkeypatch.setattr(PlanarArm, "task_steps", 4)
    monkeypatch.setattr(evaluation, "EPISODES_PER_TASK", 1)
