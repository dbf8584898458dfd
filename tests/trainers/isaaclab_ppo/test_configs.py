"""Params against the real task configs."""

import os
import socket
import subprocess
import sys

import pytest

from seedrace.errors import InputError, ParamError, SeedraceError
from seedrace.trainers.interface import SweepInfo
from seedrace.trainers.isaaclab_ppo.assets import Assets
from seedrace.trainers.isaaclab_ppo.imports import import_isaac_lab
from seedrace.trainers.isaaclab_ppo.inspection import Request, inspect_configs
from seedrace.trainers.isaaclab_ppo.success import Success, measure_of_success
from seedrace.trainers.isaaclab_ppo.task import Task
from seedrace.trainers.isaaclab_ppo.trainer import IsaacLabPpoTrainer
from tests.support.isaac import HERE, NEEDS_ISAAC, OWN_TASK, REACH_FACTS, params_of, tiny_trainer

pytestmark = NEEDS_ISAAC
STORED = HERE.parents[1] / "compatibility/format-1/isaaclab_ppo"
REACH = {"task": "Isaac-Reach-Franka"}


def facts_of(*configs, assets="offline"):
    configs = [params_of(config) for config in configs]
    return inspect_configs(
        Request(configs=configs, assets=Assets.named(assets, HERE.joinpath), base=HERE, may_fetch=False)
    )


@pytest.fixture
def closed_port():
    with socket.socket() as reserved:
        reserved.bind(("127.0.0.1", 0))
        yield reserved.getsockname()[1]


def test_the_facts_of_reach_are_read_for_each_config():
    stock, changed = facts_of(
        REACH | {"agent.num_steps_per_env": 24, "env.curriculum.joint_vel.params.num_steps": 4500},
        REACH | {"agent.num_steps_per_env": 48, "env.curriculum.joint_vel.params.num_steps": 100},
    )
    assert stock == REACH_FACTS
    assert (changed.iteration_steps, changed.weight_changes[1]) == (48, ("joint_vel", 100))


@pytest.mark.parametrize(
    ("config", "metric"),
    [
        *(
            ({"task": f"Isaac-{robot}{form}"}, Success("Metrics/success_rate", is_survival=True))
            for robot in ("Cartpole", "Ant", "Humanoid")
            for form in ("", "-Direct")
        ),
        ({"task": "Isaac-Velocity-Flat-H1"}, Success("Metrics/success_rate")),
        (OWN_TASK, None),
        (
            REACH
            | {f"env.commands.ee_pose.{of}_success_threshold": None for of in ("position", "orientation")},
            Success("Episode_Termination/success"),
        ),
    ],
)
def test_the_measure_of_success_is_found_without_running_the_task(config, metric):
    import_isaac_lab(Assets.named("offline", HERE.joinpath))
    assert measure_of_success(Task.load(params_of(config), HERE)) == metric


def test_overrides_arrive_in_the_types_of_the_config():
    import_isaac_lab(Assets.named("offline", HERE.joinpath))
    settings = {
        "presets": "minimal",
        "env.actions.arm_action": "diffik",
        "agent.num_steps_per_env": 1e2,
        "agent.actor.hidden_dims": [1e2, 32],
        "agent.algorithm.rnd_cfg.weight": 0.5,
        "env.episode_length_s": 2.5,
        "env.commands.ee_pose.ranges.pos_x": [0, 1],
        "env.curriculum.joint_vel": None,
        "env.scene.robot.init_state.joint_pos.panda_finger_joint.*": 0.01,
        "env.scene.robot.actuators.panda_arm.stiffness.panda_joint.*": 80,
    }
    task = Task.load(params_of(REACH | settings), HERE)
    robot = task.env.scene.robot
    assert repr((task.agent.num_steps_per_env, task.agent.actor.hidden_dims)) == "(100, [100, 32])"
    assert repr(task.env.commands.ee_pose.ranges.pos_x) == "(0.0, 1.0)"
    assert (task.env.episode_length_s, task.env.curriculum.joint_vel) == (2.5, None)
    assert task.agent.algorithm.rnd_cfg.weight == 0.5
    assert robot.init_state.joint_pos["panda_finger_joint.*"] == 0.01
    assert robot.actuators["panda_arm"].stiffness == {"panda_joint.*": 80}
    assert robot.spawn.variants["Colliders"] == "gripper_only"
    assert task.env.actions.arm_action.controller.ik_method == "dls"


@pytest.mark.parametrize(
    ("key", "value", "advice"),
    [
        ("task", "Isaac-Reach-Frank", "Did you mean 'Isaac-Reach-Franka'"),
        ("task", "CartPole-v1", "There is no task"),
        ("imports", "own_isaac_task", "Did you mean 'own_isaac_tasks'"),
        ("physics", "newton_mjwrap", "Did you mean 'newton_mjwarp'"),
        ("presets", "newton_kamin", "Did you mean 'newton_kamino'"),
        ("agent_config", "rsl_rl_cfg", "Did you mean 'rsl_rl_cfg_entry_point'"),
        ("agent_config", "rsl_rl_distillation_cfg_entry_point", "needs a teacher"),
        ("checkpoint", str(HERE), "holds no model.pt"),
        ("checkpoint", __file__, "is not a checkpoint of rsl_rl"),
        ("checkpoint", str(STORED), "seedrace export"),
        (
            "checkpoint",
            str(next(STORED.rglob("model.pt"))),
            "Set `agent.actor.hidden_dims: [4]`, `agent.critic",
        ),
        ("env.sim.physics", "ovphysics", "Did you mean 'ovphysx'"),
        ("agent.algorithm.entropy_coeff", 0.1, "Did you mean 'entropy_coef'"),
        ("env.reward.alive.weight", 1, "Did you mean 'rewards'"),
        ("env.rewards.pole_pos.params.goal", 1, "has no 'goal'"),
        ("env.scene.robot.actuators.cart_actuater.damping", 1, "Did you mean 'cart_actuator'"),
        ("agent.algorithm.schedule", "adaptve", "Did you mean 'adaptive'"),
        ("agent.algorithm.optimizer", "adamm", "is not one of adam, adamw"),
        ("agent.algorithm.gamma", "high", "Expected a number"),
        ("agent.algorithm.gamma", None, "Expected a number"),
        ("agent.num_steps_per_env", 2.5, "Expected a whole number"),
        ("agent.num_steps_per_env", 0, "at least 1"),
        ("agent.actor.hidden_dims", 64, "Expected a list"),
        ("agent.actor.obs_normalization", "yes", "Expected true or false"),
        ("env.rewards.alive", 2.0, "Expected settings under this key"),
        ("env.decimation.x", 2, "is the single value 2"),
        ("env.rewards.alive.func", "lambda env: 1", "holds no code"),
        ("agent.seed", 1, "`seeds`"),
        ("agent.max_iterations", 10, "`iterations`"),
        ("agent.policy.actor_hidden_dims", [8], "agent.actor.hidden_dims"),
    ],
)
def test_a_wrong_param_is_named_with_its_fix(key, value, advice):
    with pytest.raises(ParamError) as refusal:
        facts_of({key: value})
    assert refusal.value.key == key
    assert advice in refusal.value.problem


def test_a_shorthand_and_its_long_form_cannot_both_be_set():
    with pytest.raises(ParamError, match="same setting as `learning_rate`"):
        facts_of({"learning_rate": 1e-3, "agent.algorithm.learning_rate": 1e-4})


def test_isaac_sim_needs_a_fresh_process():
    newton, kit = facts_of({"physics": "newton_mjwarp"}, {"physics": "isaacsim_physx"})
    assert (newton.needs_fresh_process, kit.needs_fresh_process) == (False, True)


def test_offline_refuses_what_it_has_no_stand_in_for(closed_port):
    with pytest.raises(ParamError, match=r"Isaac-Ant needs Isaac/.*, which has no stand-in"):
        facts_of({"task": "Isaac-Ant"})
    with pytest.raises(ParamError, match="downloads nothing"):
        facts_of({"env.scene.robot.spawn.usd_path": f"http://127.0.0.1:{closed_port}/robot.usd"})


def test_check_only_notes_a_missing_folder_and_leaves_a_url_alone(closed_port):
    ((key, problem),) = facts_of({}, assets="no-such-folder")[0].lacking
    assert (key, "no-such-folder is not a folder" in problem) == ("assets", True)
    assert facts_of({}, assets=f"http://127.0.0.1:{closed_port}")[0].lacking == ()


def test_a_distillation_is_checked_for_each_student_and_for_an_update_that_never_comes():
    distil = {
        "agent_config": "rsl_rl_distillation_cfg_entry_point",
        "checkpoint": str(next(STORED.rglob("model.pt"))),
        "agent.teacher.hidden_dims": [4],
        "agent.obs_groups.student": ["policy"],
    }
    students = facts_of(*(distil | {"agent.student.hidden_dims": dims} for dims in ([4], [32, 32])))
    assert [(facts.adaptive, facts.lacking) for facts in students] == [(False, ())] * 2
    with pytest.raises(ParamError, match="only 32 steps"):
        facts_of(distil | {"agent.algorithm.gradient_length": 33})


def test_check_only_notes_a_missing_checkpoint():
    ((key, problem),) = facts_of({"checkpoint": "/no/model_9.pt"})[0].lacking
    assert (key, "There is no /no/model_9.pt" in problem) == ("checkpoint", True)


def test_an_unreachable_root_fails_at_once_and_names_offline(tmp_path, closed_port):
    for root in (str(tmp_path / "missing"), f"http://me:hunter2@127.0.0.1:{closed_port}/Assets"):
        with pytest.raises(ParamError, match="assets: offline") as refusal:
            tiny_trainer(tmp_path, {"assets": root})
        assert "hunter2" not in str(refusal.value)
        with pytest.raises(ParamError, match="assets: offline"):
            IsaacLabPpoTrainer.plan(
                SweepInfo(configs=[params_of({"assets": root})], iterations=9, starting=True)
            )


def test_a_process_never_passes_off_stand_ins_as_other_assets(tmp_path):
    import_isaac_lab(Assets.named("offline", HERE.joinpath))
    for other in (Assets(None), Assets(str(tmp_path))):
        with pytest.raises(SeedraceError, match="another asset root"):
            import_isaac_lab(other)
    assert "stand-ins" not in os.environ.get("ISAACSIM_ASSET_ROOT", "")


def test_without_isaac_lab_the_error_says_how_to_get_it(monkeypatch):
    monkeypatch.setitem(sys.modules, "isaaclab", None)
    with pytest.raises(InputError, match=r'pip install "\.\[isaac\]"'):
        IsaacLabPpoTrainer.plan(SweepInfo(configs=[params_of({})], iterations=9))


def test_planning_prints_nothing_and_leaves_the_driver_as_it_was():
    script = """
import os, sys
from seedrace.trainers.interface import SweepInfo
from seedrace.trainers.isaaclab_ppo.trainer import IsaacLabPpoTrainer as Trainer
params = Trainer.Params(task="Isaac-Reach-Franka-v0", assets="offline")
before = dict(os.environ)
plan = Trainer.plan(SweepInfo(configs=[params], iterations=300))
assert dict(os.environ) == before and not {"isaaclab", "rsl_rl", "warp"} & set(sys.modules)
print(plan.metric, plan.warnings[0], file=sys.stderr)
"""
    driver = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True)
    assert (driver.returncode, driver.stdout) == (0, ""), driver.stderr
    assert "Metrics/success_rate Isaac-Reach-Franka-v0 is an id of Isaac Lab 2.x" in driver.stderr
