import json

import numpy as np
import onnxruntime
import pytest
import torch
from numpy.testing import assert_allclose
from scipy.spatial.transform import Rotation

from seedrace.envs.planar_arm import PlanarArm
from seedrace.errors import InputError
from seedrace.trainers.fb_cpr.metrics import tracking_metrics
from seedrace.trainers.fb_cpr.prompting import PromptableModel
from tests.support.fb_cpr import TINY_G1, changed, trainer_for


@pytest.fixture(scope="module")
def trainer(tmp_path_factory):
    params = changed(TINY_G1, {"agent.model.inference_batch_size": 7, "prioritization": False})
    trainer = trainer_for(params, tmp_path_factory.mktemp("run"))
    trainer.step()
    return trainer


@pytest.fixture(scope="module")
def model(trainer, tmp_path_factory):
    trainer.save(folder := tmp_path_factory.mktemp("checkpoint"))
    for shard in folder.glob("training-*"):
        shard.unlink()
    return PromptableModel.load(folder)


def embedded(model, groups):
    """B of normalised states, by hand."""
    x = np.hstack([groups["state"], groups["privileged_state"]])
    mean, variance = (
        buffer[:527].numpy() for buffer in (model.policy.normaliser.mean, model.policy.normaliser.variance)
    )
    return model.policy.b(torch.from_numpy((x - mean) / np.sqrt(variance + 1e-5))).detach().numpy()


def projected(z):
    return np.sqrt(8) * z / np.linalg.norm(z, axis=-1, keepdims=True)


def test_a_goal_is_a_pose_at_rest(model):
    pose = model.sample["qpos"][3].astype(float)
    expected = embedded(model, model.robot.observe(pose[None], np.zeros((1, 35))))[0]
    assert_allclose(model.goal(pose), expected, atol=1e-5)


@pytest.mark.parametrize("window", [1, 4, 100])
def test_a_motion_prompt_looks_ahead_of_each_step(model, window, tmp_path):
    (walk,) = model.robot.example_motions(1, np.random.default_rng(0))
    np.savetxt(tmp_path / "walk.csv", walk.qpos[:, [0, 1, 2, 4, 5, 6, 3, *range(7, 36)]], delimiter=",")
    motion = model.read_motion(tmp_path / "walk.csv", fps=50)
    assert_allclose(motion.qpos[:, 7:], walk.qpos[:-1, 7:], atol=1e-9)
    b = embedded(model, motion.observation)
    expected = [projected(b[t + 1 : t + 1 + window].mean(axis=0)) for t in range(len(motion) - 1)]
    assert_allclose(model.motion(motion, window), expected, atol=1e-5)


@pytest.mark.parametrize("weighted", [True, False])
@pytest.mark.parametrize("size", [1, 1e-20])
def test_a_reward_prompt_sums_over_the_checkpoints_sample(model, weighted, size):
    reward = size * model.sample["qpos"][:, 2].astype(float)
    weights = np.exp(10 * reward) if weighted else 1
    expected = projected((weights * reward) @ embedded(model, model.sample))
    assert_allclose(
        model.reward(lambda states: size * states["qpos"][:, 2], weighted=weighted), expected, atol=1e-4
    )


def test_the_sample_pairs_each_observation_with_its_own_state(model):
    recomputed = model.robot.observe(model.sample["qpos"], model.sample["qvel"])
    assert_allclose(model.sample["privileged_state"], recomputed["privileged_state"], atol=1e-3)


@pytest.mark.parametrize(
    ("prompt", "message"),
    [
        (lambda model: model.reward("wlak"), "Did you mean 'walk'"),
        (lambda model: model.reward(lambda states: states["qpos"]), "48 finite numbers"),
        (lambda model: model.goal(np.zeros(29)), "36 values"),
        (lambda model: model.act(model.sample, np.zeros(8)), "group 'last_action'"),
    ],
)
def test_a_wrong_prompt_is_explained(model, prompt, message):
    with pytest.raises(InputError, match=message):
        prompt(model)


@pytest.mark.slow
def test_the_onnx_files_take_raw_observations_in_the_described_layout(trainer, tmp_path):
    described = json.loads(json.dumps(trainer.export(tmp_path)))
    model = PromptableModel.load(tmp_path)
    z = np.float32(json.loads((tmp_path / "prompts.json").read_text())["walk"])
    assert_allclose(z, model.reward("walk"))
    *_, frame = model.rollout(np.tile(z, (5, 1)), model.sample["qpos"][:1], model.sample["qvel"][:1])

    def run(name, **inputs):
        observation = np.hstack([frame[part["group"]] for part in described[name]["observation"]])
        session = onnxruntime.InferenceSession(tmp_path / described[name]["file"])
        return session.run(None, {"observation": observation, **inputs})[0]

    assert_allclose(run("actor", z=z[None]), model.act(frame, z), atol=1e-4)
    assert_allclose(run("backward"), embedded(model, frame), atol=1e-4)


def test_tracking_metrics_by_hand():
    wanted = np.array([[0.0, 0], [3, 0], [6, 0]])
    actual = np.array([[0.0, 0], [6, 4], [3, 0]])  # errors (0, 0), (3, 4) and (-3, 0)
    state = np.zeros((3, 30))
    state[:, 22:] = 3
    assert tracking_metrics(actual, wanted, state, 0 * state) == pytest.approx(
        {
            "emd": 4 / 3,
            "distance": 8 / 3,
            "proximity": (1 + 0 + 0.5) / 3,
            "mpjpe_l": 8000 / 3,
            "vel_dist": 1000 * (5 + np.hypot(6, 4)) / 2,
            "accel_dist": 100 * np.hypot(9, 8),
            "obs_state_emd": 3,
            "obs_state_distance": 3,
            "obs_state_proximity": 0.5,
        }
    )


def test_the_arm_observes_its_tip_and_its_clips_as_the_simulator_does():
    arm, rng = PlanarArm(), np.random.default_rng(0)
    (motion,) = arm.example_motions(1, rng)
    observed = arm.simulator(len(motion), rng).reset(motion.qpos, motion.qvel)
    assert all(np.array_equal(observed[name], motion.observation[name]) for name in arm.groups)
    tip = arm.observe(np.array([[np.pi / 2, -np.pi / 2]]), np.zeros((1, 2)))["privileged_state"]
    assert_allclose(tip, [[0.5, 0.5]], atol=1e-7)


def test_the_actors_465_inputs_can_be_built_from_the_exports_description_alone(tmp_path, monkeypatch):
    monkeypatch.setattr("seedrace.trainers.fb_cpr.export.export_onnx", lambda *arguments: {})
    calm = {"env.disable_obs_noise": True, "env.disable_domain_randomization": True}
    trainer = trainer_for(changed(TINY_G1, calm), tmp_path)
    described = json.loads(json.dumps(trainer.export(tmp_path)))
    robot, past = described["robot"], []

    def sensed(qpos, qvel):
        """What a robot's encoders and IMU give."""
        pelvis = Rotation.from_quat(qpos[3:7], scalar_first=True)
        down = pelvis.apply([0, 0, -1], inverse=True)
        return {
            "joint_position": qpos[7:],
            "joint_velocity": qvel[6:],
            "gravity_direction": down,
            "angular_velocity": qvel[3:6],
        }

    def built():
        values = np.full(465, np.nan)
        for field in (field for group in described["actor"]["observation"] for field in group["fields"]):
            assert field["quantity"] in robot["quantities"]
            value = 0
            if field["steps_ago"] < len(past):
                quantity = past[-1 - field["steps_ago"]][field["quantity"]]
                value = field["scale"] * (quantity - robot.get(field["subtract"], 0))
            values[field["start"] : field["start"] + field["size"]] = value
        return values

    model, rng = trainer.model, np.random.default_rng(0)
    simulator = model.robot.simulator(1, rng)
    observation = simulator.reset(model.robot.task_starts(1, rng), rng.normal(size=(1, 35)))
    for _ in range(8):
        past.append(sensed(simulator.qpos[0].copy(), simulator.qvel[0].copy()))
        seen = model.policy.actor.select(model.policy.spaces.pack(observation))
        assert_allclose(built(), seen[0], atol=1e-5)
        past[-1]["action"] = rng.uniform(-0.3, 0.3, 29)
        observation = simulator.step(past[-1]["action"][None]).observation
