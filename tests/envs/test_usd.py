import mujoco
import numpy as np
import pytest

from seedrace.envs.usd import robot_layer

LEG = """
<mujoco>
  <worldbody>
    <body name="hip" pos="0 0 1">
      <freejoint/>
      <geom type="box" size="0.1 0.2 0.3" mass="6"/>
      <body name="shin" pos="0.1 0 -0.3" euler="10 20 30">
        <joint name="knee" pos="0 0.05 0" axis="0 -3 4" range="-30 90" armature="0.25"/>
        <geom type="capsule" size="0.04 0.2" pos="0 0 -0.2" mass="2"/>
        <geom size="0.5" contype="0" conaffinity="0" mass="0"/>
        <body name="foot" pos="0 0 -0.4">
          <joint name="ankle" type="slide" axis="-1 0 0"/>
          <geom size="0.05" mass="1"/>
        </body>
      </body>
    </body>
  </worldbody>
</mujoco>
"""


@pytest.mark.slow
@pytest.mark.xdist_group("isaac")
def test_newton_reads_the_robot_that_mujoco_did(tmp_path):
    newton = pytest.importorskip("newton")
    model = mujoco.MjModel.from_xml_string(LEG)
    (file := tmp_path / "leg.usda").write_text(robot_layer(model, "leg"))
    builder = newton.ModelBuilder()
    builder.add_usd(str(file), load_visual_shapes=False)
    read = builder.finalize("cpu")

    assert read.body_label == ["/leg/hip", "/leg/shin", "/leg/foot"]
    assert read.body_mass.numpy().tolist() == [6, 2, 1]
    assert np.diag(read.body_inertia.numpy()[0]) == pytest.approx([0.26, 0.2, 0.1])
    assert sorted(read.shape_scale.numpy()[:, 0]) == pytest.approx([0.04, 0.05, 0.1])
    knee = [
        array.numpy()[6] for array in (read.joint_limit_lower, read.joint_limit_upper, read.joint_armature)
    ]
    assert knee == pytest.approx([-np.pi / 6, np.pi / 2, 0.25])

    data, state = mujoco.MjData(model), read.state()
    data.qpos[:] = [0, 0, 0, 1, 0, 0, 0, 0.7, 0.2]
    mujoco.mj_kinematics(model, data)
    read.joint_q.assign(np.array([0, 0, 0, 0, 0, 0, 1, 0.7, 0.2], np.float32))
    newton.eval_fk(read, read.joint_q, read.joint_qd, state)
    assert state.body_q.numpy()[:, :3] == pytest.approx(data.xpos[1:], abs=1e-6)
