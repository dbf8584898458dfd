import json
import shutil

import numpy as np
import onnxruntime
import pyarrow.compute as pc
import pyarrow.parquet as pq
import pytest
import safetensors.torch
import torch

from seedrace.errors import ParamError
from seedrace.trainers.grpo import demonstrations, samples, saving
from seedrace.trainers.grpo.lerobot.folder import ActFolder
from tests.support.grpo import make_trainer, plan, repeatable
from tests.support.grpo_worlds import Seeing, record, walk
from tests.support.lerobot import NAMES, actions_of, frame_of, write_act, write_dataset
from tests.support.pretend_cuda import pretend_cuda

pytestmark = [pytest.mark.slow, pytest.mark.xdist_group("lerobot")]
SEEN = Seeing().reset(seed=11)[0]
TINY = walk("Seeing") | {"max_steps": 3, "groups": 1, "group_size": 2, "eval": {"episodes": 1}}
PARAMS = TINY | {"checkpoint": "act", "observations": {"observation.images.head": "rgb_head"}}


@pytest.fixture(scope="module")
def written(tmp_path_factory):
    """A folder with what LeRobot wrote, and the statistics."""
    folder = tmp_path_factory.mktemp("lerobot")
    write_dataset(folder / "video", "video")
    write_act(folder / "act", statistics := write_dataset(folder / "image", "image"))
    return folder, statistics


@pytest.fixture
def here(written, tmp_path):
    """A copy to spoil. The weights are linked."""
    shutil.copytree(written[0], tmp_path, dirs_exist_ok=True, ignore=shutil.ignore_patterns("model.*"))
    (tmp_path / "act/model.safetensors").symlink_to(written[0] / "act/model.safetensors")
    return tmp_path


def started(folder, params):
    trainer = make_trainer(folder, params)
    saving.start_from(trainer.policy, folder / params["checkpoint"])
    return trainer.policy


def inputs_of(policy):
    return policy.inputs.assemble({name: part[None] for name, part in SEEN.items()})


def chunk_of(policy):
    return policy(*samples.upload_parts(inputs_of(policy), policy.device).values())[0].detach().numpy()


def test_an_act_goes_from_a_dataset_through_cloning_and_grpo_and_back_to_lerobot(here):
    before = actions_of(here / "act", frame_of(SEEN))
    assert chunk_of(started(here, PARAMS)) == pytest.approx(before, abs=1e-5)

    params = PARAMS | {"cloning": {"demonstrations": "video", "updates": 5, "batch_size": 4}}
    trainer = make_trainer(here, params, notices=(notices := []))
    report = trainer.step()
    assert (report["train/kl"] > 0, "bc/return" in report) == (True, True)
    assert [notice for notice in notices if notice.kind == "warning"] == []
    (here / "export").mkdir()
    assert trainer.export(here / "export")["execute"] == 2
    after = actions_of(here / "export/pretrained_model", frame_of(SEEN))
    assert np.abs(after - before).max() > 1e-2
    assert chunk_of(trainer.policy) == pytest.approx(after, abs=1e-5)
    session = onnxruntime.InferenceSession(here / "export/policy.onnx")
    assert session.run(None, inputs_of(trainer.policy))[0][0] == pytest.approx(after, abs=1e-5)

    (here / "saved").mkdir()
    trainer.save(here / "saved")
    size = sum(file.stat().st_size for file in (here / "saved").rglob("*"))
    assert size < 1.02 * (here / "act/model.safetensors").stat().st_size  # The backbone is there once.
    shutil.rmtree(here / "act")
    (resumed := make_trainer(here, params | {"execute": 2})).load(here / "saved")
    assert repeatable(resumed.step()) == repeatable(trainer.step())
    assert plan(PARAMS | {"checkpoint": "export"}, base=here, starting=True).warnings == []


@pytest.mark.parametrize(
    "changes",
    [
        {"pre_norm": True, "feedforward_activation": "gelu", "n_decoder_layers": 2, "use_vae": False},
        {"modes": {"STATE": "MIN_MAX", "ACTION": "QUANTILES"}},
        {"modes": {"STATE": "QUANTILE10", "ACTION": "IDENTITY"}},
    ],
)
def test_other_kinds_of_act_agree_too(written, tmp_path, changes):
    names = dict.fromkeys(("observation.state", "observation.environment_state"), "proprioception")
    write_act(tmp_path / "act", written[1], dict.fromkeys(names, (2,)), **changes)
    expected = actions_of(tmp_path / "act", dict.fromkeys(names, SEEN["proprioception"]))
    policy = started(tmp_path, TINY | {"checkpoint": "act", "observations": names})
    assert chunk_of(policy) == pytest.approx(expected, abs=1e-5)


def test_the_cloning_loss_is_lerobots(written, tmp_path):
    names = dict.fromkeys(("observation.state", "observation.environment_state"), "proprioception")
    real = write_act(tmp_path / "act", written[1], dict.fromkeys(names, (2,)), dropout=0.0).train()
    ours = started(tmp_path, TINY | {"checkpoint": "act", "observations": names}).network.train()
    seen, actions = {name: torch.randn(3, 2) for name in names}, torch.randn(3, 4, 2)
    mask = torch.arange(4) < torch.tensor([[4], [1], [3]])
    torch.manual_seed(1)
    expected = real(seen | {"action": actions, "action_is_pad": ~mask})[0].item()
    torch.manual_seed(1)
    assert ours.cloning_loss(seen, actions, mask).item() == pytest.approx(expected, rel=1e-5)


@pytest.mark.parametrize(("kind", "loss"), [("image", 0), ("video", 4)])
def test_a_dataset_gives_what_was_recorded(here, kind, loss):
    trainer = make_trainer(here, TINY | {"observations": NAMES})
    recording = demonstrations.from_file(here / kind, trainer.batch, trainer.policy.inputs, None)
    assert recording.lengths == [4, 4, 4]
    recorded = list(record(Seeing()))
    for index, (observations, actions) in enumerate(recording.episodes):
        assert np.array_equal(actions, recorded[index][1])
        for name, part in NAMES.items():
            every = np.array([step[part] for seen, _ in recorded for step in seen], float)
            for step, read in enumerate(observations[name], 4 * index):
                errors = np.abs(every - read).reshape(12, -1).mean(axis=1)
                assert (errors.argmin(), errors.min() <= loss) == (step, True)


def test_episodes_are_found_whichever_file_the_index_names(here):
    (first,) = here.glob("image/data/*/*")
    frames = pq.read_table(first)
    pq.write_table(frames.filter(pc.field("episode_index") == 0), first)
    pq.write_table(frames.filter(pc.field("episode_index") > 0), first.with_name("file-001.parquet"))
    trainer = make_trainer(here, TINY | {"observations": NAMES})
    recording = demonstrations.from_file(here / "image", trainer.batch, trainer.policy.inputs, None)
    read = [actions for _, actions in recording.episodes]
    assert np.array_equal(read, [actions for _, actions in record(Seeing())])


def test_a_dataset_at_another_control_rate_is_refused(here, monkeypatch):
    def params(**cloning):
        fixed = TINY | {"noise": 0.2, "learning_rate": 1e-5}  # Unset, each would get a note of its own.
        return fixed | {"observations": NAMES, "cloning": {"demonstrations": "image"} | cloning}

    assert "states no rate" in plan(params(), base=here).notes[0]
    monkeypatch.setattr(Seeing, "metadata", {"render_fps": 50})
    with pytest.raises(ParamError, match="recorded at 30 steps a second and the environment runs at 50"):
        plan(params(), base=here)
    with pytest.raises(ParamError, match="runs at 50"):
        make_trainer(here, params()).step()
    assert plan(params(control_rate=29.97), base=here).notes == []
    monkeypatch.setattr(Seeing, "control_frequency", 30, raising=False)
    assert plan(params(), base=here).notes == []


def statistics_renamed(old, new):
    def rename(here):
        (file,) = here.glob("act/policy_pre*.safetensors")
        statistics = safetensors.torch.load(file.read_bytes())
        safetensors.torch.save_file({key.replace(old, new): each for key, each in statistics.items()}, file)

    return rename


def test_statistics_under_the_migrations_dotted_names_are_applied_and_corrected(written, tmp_path):
    names = dict.fromkeys(("observation.state", "observation.environment_state"), "proprioception")
    statistics = written[1] | {"observation.environment_state": written[1]["observation.state"]}
    write_act(tmp_path / "act", statistics, dict.fromkeys(names, (2,)), modes={"ENV": "MEAN_STD"})
    frame = dict.fromkeys(names, SEEN["proprioception"])
    expected = actions_of(tmp_path / "act", frame)
    statistics_renamed("_", ".")(tmp_path)
    assert actions_of(tmp_path / "act", frame) != pytest.approx(expected, abs=1e-5)

    policy = started(tmp_path, TINY | {"checkpoint": "act", "observations": names})
    assert chunk_of(policy) == pytest.approx(expected, abs=1e-5)
    saving.save_policy(policy, tmp_path)
    assert actions_of(tmp_path / "pretrained_model", frame) == pytest.approx(expected, abs=1e-5)

    # As an earlier release's run stored it, after training on raw values.
    (tmp_path / saving.TRAINING_FILE).touch()
    assert ActFolder(tmp_path / "act").scales.keys() == {"observation.state", "action"}


def test_it_trains_under_cudas_rules(here):
    params = PARAMS | {"cloning": {"demonstrations": "image", "updates": 1, "batch_size": 2, "episodes": 1}}
    with pretend_cuda():
        trainer = make_trainer(here, params, device="cuda:0")
        expected = trainer.step()["eval/return"]
        trainer.save(here)
    (on_cpu := make_trainer(here, params)).load(here)
    assert on_cpu.evaluate()["eval/return"] == pytest.approx(expected, abs=1e-5)


def edited(file, **changes):
    return lambda here: (here / file).write_text(json.dumps(json.loads((here / file).read_text()) | changes))


def removed(pattern):
    return lambda here: next(here.glob(pattern)).unlink()


def cut_short(pattern):
    return lambda here: (file := next(here.glob(pattern))).write_bytes(file.read_bytes()[:300])


@pytest.mark.parametrize(
    ("spoil", "change", "words"),
    [
        (edited("act/config.json", type="diffusion"), {}, "checkpoint: .*type 'diffusion'"),
        (edited("act/config.json", vision_backbone="vit_b_16"), {}, "backbone 'vit_b_16'"),
        (edited("act/config.json", dim_model="wide"), {}, "dim_model: Input should be"),
        (edited("act/config.json", dim_model=32), {}, "config.json does not describe its weights"),
        (edited("act/policy_preprocessor.json", steps=[{"registry_name": "crop"}]), {}, "the step 'crop'"),
        (removed("act/policy_preprocessor.json"), {}, "migrate_policy_normalization"),
        (removed("act/policy_post*.safetensors"), {}, "statistics are damaged"),
        (statistics_renamed("head", "other"), {}, "observation.images.head by MEAN_STD, and holds no stat"),
        (removed("video/data/*/*"), {}, "no file in data/ holds episode 0"),
        (edited("video/meta/info.json", codebase_version="v2.1"), {}, "demonstrations: .*version v2.1"),
        (removed("video/meta/info.json"), {}, "no meta/info.json"),
        (removed("video/videos/*/*/*.mp4"), {}, r"incomplete.*file-000\.mp4"),
        (cut_short("video/videos/*/*/*.mp4"), {}, "damaged"),
        (cut_short("video/data/*/*"), {}, "damaged"),
        (None, {"observations": {}}, "Nothing is named for observation.images.head.*rgb_head"),
        (None, {"observations": {"observation.images.head": "wrist"}}, r"would be \[32, 32, 3\]"),
        (None, {"chunk": 9}, "chunk: The LeRobot ACT"),
        (None, {"execute": 5}, "more than the chunk of 4"),
        (None, {"env": "tests.support.grpo:Point"}, "no part 'rgb_head'"),
        (None, {"env": "tests.support.grpo:Point", "observations": {}}, "gives 2 actions"),
        (None, {"checkpoint": None, "observations": {}}, "no feature observation.images.rgb_head"),
    ],
)
def test_what_cannot_be_used_is_refused_by_name(here, spoil, change, words):
    if spoil:
        spoil(here)
    with pytest.raises(ParamError, match=words):
        plan(PARAMS | {"cloning": {"demonstrations": "video"}} | change, base=here)
