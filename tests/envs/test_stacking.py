import gymnasium as gym
import mujoco
import numpy as np
import pytest
from gymnasium.utils.env_checker import check_env

from seedrace.envs.batch import replay
from seedrace.envs.batched_mujoco import BatchedMujoco
from seedrace.envs.stacking import arm, scene
from seedrace.envs.stacking.expert import expert_actions
from seedrace.envs.stacking.observation import split
from seedrace.envs.stacking.reward import EXPERT_JERK, EXPERT_PATH, behaviour_score, episode_reward
from seedrace.envs.stacking.task import StackTwoBlocks

FIRST = np.array([0])


def act_out(task, seeds, change=lambda observations, actions: actions):
    """The expert's actions [step, action] in row 0."""
    task.reset(seeds)
    taken = []
    while len(rows := task.running()):
        observations = task.state(rows)
        actions = change(observations, expert_actions(observations))
        task.step(rows, actions[:, None])
        taken += [actions[0]] * int(rows[0] == 0)
    return np.array(taken)


@pytest.fixture(scope="module")
def solved():
    task = StackTwoBlocks()
    actions = act_out(task, [5])
    assert task.outcome(0).success
    return actions, task.outcome(0), task.snapshot(FIRST)[0]


@pytest.mark.slow
def test_the_expert_succeeds_and_earns_nearly_the_full_reward():
    task = StackTwoBlocks()
    act_out(task, range(100))
    outcomes = [task.outcome(row) for row in range(100)]
    assert sum(outcome.success for outcome in outcomes) >= 95
    assert np.median([outcome.reward for outcome in outcomes]) > 1.48


def test_inverse_kinematics_agrees_with_mujoco():
    model = scene.build_model()
    data = mujoco.MjData(model)
    for command in [arm.LOW, arm.HIGH, *np.random.default_rng(0).uniform(arm.LOW, arm.HIGH, (20, 2, 5))]:
        data.qpos[:14] = arm.joint_targets(command)
        mujoco.mj_kinematics(model, data)
        for side, facing, (*position, yaw, _) in zip(arm.SIDES, arm.FACING, command, strict=True):
            site = data.site(f"{side}_grasp")
            assert site.xpos == pytest.approx(position, abs=1e-6)
            assert site.xmat[[0, 3, 8]] == pytest.approx(
                [facing * np.cos(yaw), facing * np.sin(yaw), 1], abs=1e-6
            )


def test_neither_hand_can_reach_the_other_block():
    task = StackTwoBlocks()
    task.reset(range(200))
    x = split(task.state(task.running()))["block_position"][:, ::3]
    furthest_touch = arm.HIGH[0, 0] + np.hypot(arm.OPEN + 0.012, 0.018) + scene.BLOCK / np.sqrt(2)
    assert (x * [-1, 1]).min() > furthest_touch


@pytest.mark.parametrize(
    ("idle", "progress"), [(slice(0, 5), 1 / 3), (slice(5, 10), 1 / 3), (slice(0, 10), 0)]
)
def test_progress_with_an_arm_idle(idle, progress):
    def one_armed(observations, actions):
        actions[:, idle] = 0
        return actions

    act_out(task := StackTwoBlocks(), [5], one_armed)
    assert (task.outcome(0).end, task.outcome(0).steps, task.outcome(0).progress) == ("budget", 60, progress)


def test_a_stack_that_is_never_released_is_full_progress_but_no_success(solved):
    pressing = np.float32([[0] * 7 + [-0.02, 0, -1]] * 60)
    (task := StackTwoBlocks()).reset([5])
    replay(task, 0, np.vstack([solved[0][: np.flatnonzero(solved[0][:, 9] < 0)[-1] + 1], pressing]))
    assert (task.outcome(0).end, task.outcome(0).progress) == ("budget", 1.0)


def test_blocks_are_held_by_friction_alone(solved):
    task = StackTwoBlocks()
    assert task.model.neq == 0
    task.model.pair_friction[:, :2] = 0.01
    task.reset([5])
    replay(task, 0, solved[0])
    assert task.progress(0) == 0


def test_a_block_dropped_off_the_table_fails(solved):
    (task := StackTwoBlocks()).reset([5])
    replay(task, 0, solved[0][:12])
    for hand_y, grip, steps in ((1, -1, 12), (-1, -1, 6), (1, -1, 5), (1, 1, 20)):
        if task.outcome(0) is None:
            replay(task, 0, np.float32([[0, hand_y, 0, 0, grip] + [0] * 5] * steps))
    assert task.outcome(0).end == "fail"


def test_a_long_push_on_the_table_is_one_collision():
    def collisions(push):
        (task := StackTwoBlocks()).reset([5])
        replay(task, 0, np.float32([[0, 1, -push, 0, 0] + [0] * 5] * 60))
        return task._rows["totals"][0, 0]

    assert (collisions(0), collisions(0.2)) == (0, 1)


@pytest.mark.parametrize(("chunk", "threads"), [(3, 1), (8, 2), (80, 1)])
def test_chunks_threads_and_neighbours_change_no_bit(solved, chunk, threads):
    actions, outcome, snapshot = solved
    plans = np.random.default_rng(0).uniform(-1, 1, (3, 160, 10)).astype("f")
    plans[1, : len(actions)] = actions
    (task := StackTwoBlocks(threads=threads)).reset([1, 5, 2])
    taken = 0
    while task.outcome(1) is None:
        taken += task.step(np.arange(3), plans[:, taken : taken + chunk])[1]
    assert (task.outcome(1), taken) == (outcome, len(actions))
    assert np.array_equal(task.snapshot(np.array([1]))[0], snapshot)


def test_a_snapshot_taken_mid_grasp_continues_exactly(solved):
    actions, outcome, _ = solved
    (task := StackTwoBlocks()).reset([5])
    replay(task, 0, actions[:15])
    (other := StackTwoBlocks()).reset([9, 5])
    other.restore(1, task.snapshot(FIRST)[0])
    replay(other, 1, actions[15:])
    assert other.outcome(1) == outcome


def test_divergence_ends_only_its_own_episode(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)  # MuJoCo logs its warning here.
    (task := StackTwoBlocks()).reset([1, 2, 3])
    state = task.snapshot(FIRST)[0]
    state[1 + task.model.nq] = 1e12
    task.restore(0, state)
    actions = np.zeros((3, 4, 10), "f")
    actions[2, 1, 0] = np.nan
    assert task.step(np.arange(3), actions).tolist() == [1, 4, 2]
    assert [task.outcome(row) and task.outcome(row).end for row in range(3)] == [
        "unhealthy",
        None,
        "unhealthy",
    ]
    assert task.outcome(0).reward == -0.25


def test_batched_physics_equals_mj_step():
    model = scene.build_model()
    physics, data = BatchedMujoco(model), mujoco.MjData(model)
    data.qpos[:14] = home = arm.joint_targets(arm.HOME)
    controls = home + np.random.default_rng(0).normal(0, 0.01, (1, 3, 2, 14))
    run = physics.run(np.hstack([0, data.qpos, data.qvel])[None], controls)
    for control in controls.reshape(-1, 14):
        data.ctrl = control
        mujoco.mj_step(model, data)
    assert np.array_equal(run.states[0, -1], np.hstack([data.time, data.qpos, data.qvel]))


def test_rewards():
    assert behaviour_score(0, EXPERT_JERK / 2, EXPERT_PATH) == 1
    assert behaviour_score(3, 2.1 * EXPERT_JERK, 4.3 * EXPERT_PATH) == pytest.approx(
        (1 / 4 + 1 / 2 + 1 / 4) / 3
    )
    assert episode_reward("success", 1, 1, 0.75) == pytest.approx(1.5)
    assert episode_reward("success", 1, 0.5, 0.875) == pytest.approx(0.7 + 0.5 - 0.1)
    assert episode_reward("budget", 1 / 3, 0.5, 1) == pytest.approx(0.07 - 0.2)
    assert episode_reward("budget", 0, 1, 1) == -0.2


@pytest.mark.filterwarnings("ignore:.*infinity")
def test_it_is_a_gymnasium_environment(solved):
    actions, outcome, _ = solved
    env = gym.make("seedrace.envs.stacking.env:StackTwoBlocks-v0")
    check_env(env.unwrapped, skip_render_check=True)
    env.reset(seed=5)
    *before, (_, reward, terminated, truncated, info) = map(env.step, actions)
    assert (reward, terminated, truncated, info["end"]) == (outcome.reward, True, False, "success")
    assert [step[4]["progress"] for step in before] == sorted(step[4]["progress"] for step in before)
    assert not any(step[1] or step[2] or step[3] for step in before)
