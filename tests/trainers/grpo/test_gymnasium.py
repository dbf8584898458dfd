from functools import partial

import gymnasium as gym
import numpy as np
import pytest

from seedrace.envs.batch import replay
from seedrace.envs.gym_batch import DEFAULT_MAX_STEPS, GymBatch
from seedrace.envs.stacking.env import StackTwoBlocksEnv
from seedrace.envs.stacking.task import StackTwoBlocks
from seedrace.trainers.grpo.tasks import Task
from tests.support.grpo import Point, RestorablePoint

FIRST = np.array([0])


def flat(batch, row=0):
    return np.hstack(list(batch.observe(np.array([row]), list(batch.shapes)).values()))[0]


def test_a_batch_gives_what_the_environment_gives():
    actions = np.random.default_rng(0).uniform(-1, 1, (60, 2)).astype("f")
    env = gym.make("Reacher-v5")
    env.reset(seed=3)
    steps = [env.step(action) for action in actions[:50]]
    (batch := Task("Reacher-v5").build()).reset([3])
    assert batch.step(FIRST, actions[None]).tolist() == [50]
    assert (batch.outcome(0).end, batch.outcome(0).reward) == ("budget", sum(step[1] for step in steps))
    assert np.array_equal(flat(batch), steps[-1][0].astype("f"))


def test_end_reasons_and_dict_observations():
    (batch := GymBatch(partial(Point, explode_at=1.0), max_steps=5)).reset([0] * 5)
    goal, position = flat(batch)
    assert (batch.shapes, position, batch.reports_success) == ({"goal": (1,), "position": (1,)}, 0, False)
    speeds = np.float32([2 * goal, 0, -2, 3, np.nan])
    assert batch.step(np.arange(5), np.tile(speeds[:, None, None], (1, 9, 1))).tolist() == [5, 5, 3, 4, 1]
    assert [batch.outcome(row).end for row in range(5)] == [
        "success",
        "budget",
        "fail",
        "unhealthy",
        "unhealthy",
    ]
    assert batch.reports_success
    assert np.isfinite(batch.outcome(3).reward)


def test_a_mujoco_environment_that_silently_resets_is_unhealthy(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)  # MuJoCo logs its warning here.
    env = gym.make("Reacher-v5")
    (batch := GymBatch(lambda: env)).reset([0])
    env.unwrapped.data.qvel[0] = 1e12
    replay(batch, 0, np.zeros((50, 2), "f"))
    assert (batch.outcome(0).end, batch.outcome(0).steps) == ("unhealthy", 1)
    batch.reset([0])
    replay(batch, 0, np.zeros((50, 2), "f"))
    assert batch.outcome(0).end == "budget"


def test_step_budgets():
    assert GymBatch(Point).max_steps == DEFAULT_MAX_STEPS
    assert GymBatch(lambda: gym.wrappers.TimeLimit(Point(), 7), max_steps=20).max_steps == 7
    assert [Task("Reacher-v5", max_steps=steps).build().max_steps for steps in (None, 9, 70)] == [50, 9, 70]


@pytest.mark.parametrize(
    ("make", "restorable"),
    [
        (Point, False),
        (RestorablePoint, True),
        (lambda: gym.wrappers.TimeLimit(RestorablePoint(), 9), True),
        (lambda: gym.wrappers.FrameStackObservation(RestorablePoint(), 2), False),
    ],
)
def test_snapshots_are_used_only_where_they_hold_all_the_state(make, restorable):
    (batch := GymBatch(make)).reset([0])
    assert (batch.snapshot(FIRST) is not None) == restorable


def test_stacking_through_gymnasium_and_a_snapshot_equals_the_batched_task():
    actions = np.random.default_rng(0).uniform(-1, 1, (12, 10)).astype("f")
    (direct := StackTwoBlocks(max_steps=12)).reset([4])
    replay(direct, 0, actions)
    (batch := GymBatch(partial(StackTwoBlocksEnv, 12))).reset([4, 4])
    replay(batch, 0, actions[:5])
    batch.restore(1, batch.snapshot(FIRST)[0])
    replay(batch, 1, actions[5:])
    assert batch.outcome(1) == direct.outcome(0)
    assert np.array_equal(flat(batch, 1), flat(direct))
