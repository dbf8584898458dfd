import numpy as np
import onnxruntime
import pytest
import torch

from seedrace.envs.stacking.env import StackTwoBlocksEnv
from seedrace.errors import ParamError
from seedrace.trainers import checkpoint
from seedrace.trainers.grpo import demonstrations, saving
from seedrace.trainers.grpo.collector import Start
from seedrace.trainers.grpo.networks import Keypoints
from seedrace.trainers.grpo.params import Network
from tests.support.grpo import STACKING, make_trainer, plan, repeatable
from tests.support.grpo_worlds import Seeing, record, walk

SEEING = walk("Seeing") | {"noise": [0.2, 0.2], "network": {"width": 16, "channels": 4}}
HEAD = "observation.images.rgb_head"


class Pretrained(torch.nn.Module):
    def __init__(self, shapes, action_size, chunk):
        super().__init__()
        self.shapes, self.layer = shapes, torch.nn.Linear(1, action_size)

    def forward(self, observations):
        self.saw = observations
        return self.layer(observations["image"].flatten(1)[:, :1].float() / 255)[:, None]


class WithBackbone(Pretrained):
    encoded = 0

    def encode_image(self, name, images):
        WithBackbone.encoded += len(images)
        return images.float().mean(dim=(1, 2))


def test_a_keypoint_lies_where_its_channel_peaks():
    encoder = Keypoints((3, 8, 8), Network(channels=1))
    encoder.layers = torch.nn.Identity()
    pixels = torch.zeros(1, 1, 3, 5)
    pixels[0, 0, 2, 1] = 50
    assert encoder(pixels).tolist() == [pytest.approx([1, -0.5])]


@pytest.mark.slow
def test_the_hand_cameras_show_the_blocks_and_the_state_does_not():
    with StackTwoBlocksEnv(cameras=24) as env:
        first, other, again = (env.reset(seed=seed)[0] for seed in (0, 1, 0))
    assert env.observation_space.contains(first)
    for name in first:
        assert np.array_equal(first[name], again[name])
        assert np.allclose(first[name], other[name]) == (not name.endswith("_hand"))
    red, _, blue = np.moveaxis(first["right_hand"].astype(int), -1, 0)
    assert (blue > red + 80).any()


@pytest.mark.slow
def test_stacking_draws_once_a_decision_and_never_to_verify(tmp_path, monkeypatch):
    trainer = make_trainer(tmp_path, STACKING | {"env_kwargs": {"cameras": 16}, "policy": "act"})
    trainer.evaluate()
    drawn, draw = [], trainer.batch._cameras.draw
    monkeypatch.setattr(trainer.batch._cameras, "draw", lambda *all_: drawn.append(1) or draw(*all_))
    trainer.collector.play([Start(1)])
    trainer.close()
    assert len(drawn) == 14 / 2


def test_an_own_policy_gets_each_named_image_as_it_is(tmp_path):
    params = walk("Picture") | {"policy": f"{__name__}:Pretrained", "observations": {"image": "observation"}}
    (trainer := make_trainer(tmp_path, params)).step()
    image = trainer.policy.network.saw["image"]
    assert trainer.policy.network.shapes == {"image": (4, 4, 3)}
    assert (image.shape[1:], image.dtype, image.unique().tolist()) == ((4, 4, 3), torch.uint8, [200])
    assert plan(params).warnings == []


def test_an_own_policy_of_vectors_still_gets_one_with_a_warning(tmp_path):
    params = walk("Picture") | {"policy": "tests.support.grpo:Linear"}
    assert make_trainer(tmp_path, params).policy.network.layer.in_features == 48
    assert "Name the parts under `observations`" in plan(params).warnings[0]


def test_a_frozen_backbone_sees_each_image_once(tmp_path):
    params = walk("Picture") | {
        "policy": f"{__name__}:WithBackbone",
        "observations": {"image": "observation"},
    }
    (trainer := make_trainer(tmp_path, params | {"eval": {"episodes": 1, "every": 9}})).step()
    WithBackbone.encoded = 0
    assert trainer.step()["train/env_steps"] == 2 * WithBackbone.encoded == 120
    assert trainer.updates == 2


@pytest.mark.parametrize(
    ("observations", "words"),
    [
        (
            {"observation": {"images": {"head": "rgb_haed"}}},
            "observations.observation.images.head: .*'rgb_head'",
        ),
        ({"all": ["proprioception", "wrist"]}, "Name it alone"),
    ],
)
def test_mistakes_in_the_names(observations, words):
    with pytest.raises(ParamError, match=words):
        plan(SEEING | {"observations": observations})


@pytest.fixture
def shown(tmp_path):
    """The same demonstrations with an array for each part, and flattened."""
    seen, actions = zip(*record(Seeing()), strict=True)
    parts = {name: np.array([[step[name] for step in episode] for episode in seen]) for name in seen[0][0]}
    np.savez(tmp_path / "parts.npz", actions=actions, **parts)
    flat = np.hstack([part.reshape(12, -1) for part in parts.values()])
    np.savez(tmp_path / "flat.npz", observations=flat, actions=np.vstack(actions), offsets=[0, 4, 8, 12])
    return parts


@pytest.mark.parametrize("file", ["parts.npz", "flat.npz"])
def test_demonstrated_images_keep_their_shape_and_type(tmp_path, shown, file):
    trainer = make_trainer(tmp_path, SEEING)
    *_, last = demonstrations.from_file(tmp_path / file, trainer.batch, trainer.policy.inputs, None).episodes
    assert last.observations[HEAD][1].dtype == np.uint8
    assert np.array_equal(last.observations[HEAD][1], shown["rgb_head"][2, 1])


@pytest.mark.parametrize("frozen", [None, False])
def test_an_encoder_learns_while_cloning_and_then_only_if_asked(tmp_path, shown, frozen):
    params = SEEING | {"cloning": {"demonstrations": "parts.npz", "updates": 2, "batch_size": 4}}
    trainer = make_trainer(tmp_path, params | {"freeze_encoder": frozen})
    weights = [trainer.policy.cameras[0].layers[0].weight.clone()]
    for _ in range(2):
        trainer.step()
        weights.append(trainer.policy.cameras[0].layers[0].weight.clone())
    assert [weights[0].equal(weights[1]), weights[1].equal(weights[2])] == [False, frozen is None]

    trainer.save(tmp_path)
    stored = checkpoint.read_file(tmp_path / saving.TRAINING_FILE, "grpo")["reference"]
    assert any(name.startswith("cameras") for name in stored) == (frozen is False)
    expected = repeatable(trainer.step())
    for change in (frozen, frozen is False):  # A clone may change it.
        (resumed := make_trainer(tmp_path, params | {"freeze_encoder": change})).load(tmp_path)
        assert (repeatable(resumed.step()) == expected) == (change is frozen)


def test_no_pass_is_larger_than_a_minibatch(tmp_path):
    trainer, sizes = make_trainer(tmp_path, SEEING | {"minibatch_size": 7}), []
    for policy in (trainer.policy, trainer.learner.reference):
        policy.cameras[0].register_forward_hook(lambda module, images, features: sizes.append(len(features)))
    trainer.step()
    assert max(sizes) == 7
    assert next(iter(trainer.learner.optimiser.state.values()))["step"] == 2 * 9  # 60 decisions, twice


def test_a_minibatch_in_pieces_makes_the_same_update(tmp_path, monkeypatch):
    whole = repeatable(make_trainer(tmp_path, SEEING).step())
    monkeypatch.setattr("seedrace.trainers.grpo.learner.IMAGE_ROWS", 4)
    assert repeatable(make_trainer(tmp_path, SEEING).step()) == pytest.approx(whole, rel=1e-3, abs=1e-5)


def test_check_estimates_the_stored_frames(tmp_path, shown):
    frame = 3 * 40 * 64 + 3 * 32 * 32 + 2 * 4
    assert plan(SEEING).estimate["stored_frames_bytes"] == 60 * frame
    cloned = plan(SEEING | {"cloning": {"demonstrations": "parts.npz"}}, base=tmp_path).estimate
    assert (cloned["stored_frames_bytes"], cloned["demonstrations_bytes"]) == (60 * 18 * 4, 12 * frame)
    small, large = (plan(SEEING | {"minibatch_size": size}).estimate["minibatch_bytes"] for size in (1, 10))
    assert large == 10 * small > 10 * 4 * frame


@pytest.mark.slow
def test_the_export_takes_images_as_the_environment_gives_them(tmp_path):
    (trainer := make_trainer(tmp_path, SEEING)).step()
    description = trainer.export(tmp_path)
    assert description["images"][0] == {
        "name": "rgb_head",
        "input": HEAD,
        "shape": [3, 40, 64],
        "dtype": "uint8",
    }
    seen = Seeing().reset(seed=5)[0]
    parts = description["images"] + description["observation_layout"]
    session = onnxruntime.InferenceSession(tmp_path / "policy.onnx")
    (chunk,) = session.run(None, {part["input"]: seen[part["name"]][None] for part in parts})
    assert chunk[0, 0] == pytest.approx(trainer.collector.play([Start(5)])[0].actions[0], abs=1e-5)
    assert b"seedrace/trainers" not in (tmp_path / "policy.onnx").read_bytes()
