"""`assets: menagerie`. This process has the stand-ins' root, so the real Panda is given by its path."""

import sys
import tomllib
from pathlib import Path

import mujoco
import pytest
import torch

from seedrace.errors import ParamError
from seedrace.trainers.interface import default_cache
from seedrace.trainers.isaaclab_ppo import menagerie
from seedrace.trainers.isaaclab_ppo.asset_root import CARTPOLE, H1, PANDA
from seedrace.trainers.isaaclab_ppo.assets import Assets
from tests.support.isaac import HERE, NEEDS_ISAAC, tiny_trainer

pytestmark = NEEDS_ISAAC
REACH = {"task": "Isaac-Reach-Franka", "num_envs": 1}
HAND_DOWN = {"panda_joint2": 0.3, "panda_joint4": -2.3, "panda_joint6": 2.6}
"""The fingers point down, 8 cm above the table."""


@pytest.fixture(scope="module")
def real_panda():
    return REACH | {"env.scene.robot.spawn.usd_path": str(menagerie.write(default_cache()) / PANDA)}


@torch.inference_mode()
def drive(trainer, start, targets, seconds):
    """Put the joints at `start`, and hold their drives at `targets`. Gives the robot."""
    core = trainer._simulation.core
    robot = core.scene["robot"]

    def positions(named):
        defaults = robot.data.default_joint_pos.torch[0].tolist()
        return torch.tensor([[named.get(*joint) for joint in zip(robot.joint_names, defaults, strict=True)]])

    robot.write_joint_position_to_sim_index(position=positions(start))
    robot.set_joint_position_target_index(target=positions(start | targets))
    for _ in range(round(seconds / core.physics_dt)):
        core.scene.write_data_to_sim()
        core.sim.step(render=False)
        core.scene.update(core.physics_dt)
    return robot


def place_of(robot, body):
    return robot.data.body_pos_w.torch[0, robot.body_names.index(body)]


def test_the_panda_has_menageries_masses_and_kinematics(tmp_path, real_panda):
    model = menagerie._load(PANDA, "franka_emika_panda/panda.xml").compile()
    data = mujoco.MjData(model)
    with tiny_trainer(tmp_path, real_panda) as trainer:
        robot = drive(trainer, HAND_DOWN | {"panda_joint1": 0.4, "panda_joint5": -0.5}, {}, seconds=0.05)
        data.qpos = robot.data.joint_pos.torch[0]
        mujoco.mj_kinematics(model, data)
        assert robot.data.body_mass.torch[0].numpy() == pytest.approx(model.body_mass[1:])
        assert robot.data.body_pos_w.torch[0].numpy() == pytest.approx(data.xpos[1:], abs=1e-3)


def test_the_undriven_finger_follows_the_driven_one(tmp_path, real_panda):
    def fingers(settings):
        with tiny_trainer(tmp_path, settings) as trainer:
            robot = drive(trainer, HAND_DOWN, {"panda_finger_joint1": 0.01}, seconds=0.5)
            return robot.data.joint_pos.torch[0, -2:].tolist()

    assert fingers(real_panda) == pytest.approx([0.01, 0.01], abs=5e-4)
    assert fingers(REACH)[1] > 0.03, "the stand-in's fingers are not coupled"


def test_the_table_stops_the_fingers(tmp_path, real_panda):
    def height(settings):
        """Of the finger's base. Its tip is 54 mm further down."""
        with tiny_trainer(tmp_path, settings) as trainer:
            robot = drive(trainer, HAND_DOWN, {"panda_joint2": 0.6}, seconds=0.5)
            return place_of(robot, "panda_leftfinger")[2].item()

    assert height(real_panda) == pytest.approx(0.054, abs=0.01)
    assert height(REACH) < 0, "the stand-in has no colliders"


def test_the_fingers_close_on_a_plate(tmp_path, real_panda):
    """With the arm in the x-z plane, the fingers slide along y. The table becomes a plate 3 cm thick."""
    plate = {
        "env.scene.table.spawn.size": [0.3, 0.03, 0.1],
        "env.scene.table.init_state.pos": [0.52, 0, 0.05],
    }
    with tiny_trainer(tmp_path, real_panda | plate) as trainer:
        robot = drive(trainer, HAND_DOWN, {"panda_finger_joint1": 0}, seconds=0.5)
        assert robot.data.joint_pos.torch[0, -2:].tolist() == pytest.approx([0.015, 0.015], abs=1.5e-3)


def test_a_shelf_stops_the_elbow_unless_only_the_gripper_collides(tmp_path, real_panda):
    shelf = {"env.scene.table.spawn.size": [0.3, 1, 0.1], "env.scene.table.init_state.pos": [0.3, 0, 0.4]}
    upright = {"panda_joint2": 0.0, "panda_joint4": -0.1}

    def lean(settings):
        with tiny_trainer(tmp_path, real_panda | shelf | settings) as trainer:
            return drive(trainer, upright, {"panda_joint2": 1.2}, seconds=0.8).data.joint_pos.torch[0, 1]

    assert lean({}) < 0.8
    assert lean({"presets": "minimal"}) == pytest.approx(1.2, abs=0.1)


def require(file):
    assets = Assets.named("menagerie", Path)
    assets.require_files("Task", {"robot": {"usd_path": f"{assets.root}/{file}"}})


def test_a_robot_that_menagerie_lacks_is_refused_and_gets_no_stand_in():
    require(PANDA)
    require(H1)
    with pytest.raises(ParamError, match=r"cartpole.usd, which `assets: menagerie` does not have"):
        require(CARTPOLE)


@pytest.mark.parametrize("robot", [PANDA, H1])
def test_without_a_wheel_the_error_gives_the_version_that_the_extra_pins(tmp_path, monkeypatch, robot):
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path))
    for package in menagerie.PACKAGES.values():
        monkeypatch.setitem(sys.modules, package, None)
    with pytest.raises(ParamError, match="not installed") as refusal:
        require(robot)
    project = tomllib.loads((HERE.parents[2] / "pyproject.toml").read_text())["project"]
    advised = [pin for pin in project["optional-dependencies"]["isaac"] if pin in str(refusal.value)]
    assert [pin.partition("==")[0].replace("-", "_") for pin in advised] == [menagerie.PACKAGES[robot]]
