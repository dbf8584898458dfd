import itertools
import json
import math
import shutil

import numpy as np
import pytest
import torch
from torch.testing import assert_close
from torch.utils._pytree import tree_map

from seedrace.errors import Diverged, InputError
from seedrace.testing import TrainerContract
from seedrace.trainers import checkpoint
from tests.support.fb_cpr import TINY_ARM, TINY_G1, changed, plan_for, repeatable, trainer_for
from tests.support.ranks import on_two_ranks

pytestmark = [pytest.mark.slow, pytest.mark.usefixtures("brief_evaluations")]


class TestG1(TrainerContract):
    trainer = "fb_cpr"
    params = TINY_G1

    def poison(self, trainer):
        poison(trainer, "critic")


def poison(trainer, network):
    with torch.no_grad():
        trainer.training.learner.networks[network].parameters[0].view(-1)[0] = math.nan


def test_iterations_are_equal_slices_and_evaluations_come_when_due(tmp_path):
    params = changed(TINY_ARM, {"eval_every_steps": 48, "num_agent_updates": 2})
    trainer = trainer_for(params, tmp_path, iterations=4)
    reports = [trainer.step() for _ in range(4)]
    assert [report["progress/env_steps"] for report in reports] == [24, 48, 72, 100]
    assert ["eval/emd" in report for report in reports] == [False, True, False, True]
    assert (
        reports[-1]["progress/updates"] == plan_for(params).estimate["updates"] == 20
    )  # at t = 20, 28, ... 92
    files = sorted((tmp_path / "evaluations").iterdir())
    assert [int(file.stem.removeprefix("step-")) for file in files] == [0, 48, 100]
    clips = json.loads(files[-1].read_text())["evaluations"]["tracking"]
    assert (clips["clip"], np.mean(clips["emd"])) == (["ellipse_0", "ellipse_1"], reports[-1]["eval/emd"])


@pytest.mark.parametrize(
    "overrides", [{"agent.model.amp": True}, {"use_trajectory_buffer": False, "agent.aux_rewards": []}]
)
def test_a_run_continues_exactly_and_evaluating_or_saving_does_not_disturb_it(
    tmp_path, overrides, monkeypatch
):
    monkeypatch.setattr(checkpoint, "SHARD_BYTES", 20_000)
    params = changed(TINY_ARM, overrides)
    straight, first, second = (trainer_for(params, tmp_path) for _ in range(3))
    expected = [straight.step(), straight.step()][1]
    first.step()
    assert first.evaluate(seed=1) != first.evaluate(seed=2)
    (folder := tmp_path / "checkpoint").mkdir()
    first.save(folder)
    second.load(folder)
    shutil.rmtree(folder)
    assert repeatable(first.step()) == repeatable(second.step()) == repeatable(expected)
    assert ("aux_critic/loss" in expected) == ("agent.aux_rewards" not in overrides)


def test_without_replay_in_the_checkpoint_updates_wait_until_it_has_refilled(tmp_path):
    params = changed(TINY_ARM, {"checkpoint_buffer": False})
    first, second = trainer_for(params, tmp_path), trainer_for(params, tmp_path)
    assert first.step()["progress/updates"] == 4
    first.save(tmp_path)
    second.load(tmp_path)
    assert len(second.training.replay) == 0
    assert second.evaluate() == first.evaluate()
    assert second.step()["progress/updates"] == 4 + 4  # at t = 68, 76, 84 and 92


def test_a_run_whose_losses_overflow_has_diverged(tmp_path):
    trainer = trainer_for(changed(TINY_ARM, {"agent.train.lr_f": 1e30}), tmp_path)
    with pytest.raises(Diverged, match="not finite after 4 updates"):
        trainer.step()


@pytest.mark.parametrize("network", ["actor", "discriminator"])
def test_a_nan_weight_is_seen_in_an_iteration_with_no_update_and_no_evaluation(tmp_path, network):
    trainer = trainer_for(TINY_ARM, tmp_path, iterations=12)
    trainer.step()
    poison(trainer, network)
    with pytest.raises(Diverged, match="A weight is not finite after 0 updates"):
        trainer.step()


def clone_of(folder, params, seed):
    clone = trainer_for(params, folder, seed=seed)
    clone.load(folder)
    clone.reseed(seed)
    return clone


def test_a_clone_follows_its_own_learning_rate_and_random_numbers(tmp_path):
    parent = trainer_for(TINY_G1, tmp_path)
    parent.step()
    parent.save(tmp_path)
    frozen = clone_of(tmp_path, changed(TINY_G1, {"agent.train.lr_actor": 0}), seed=0)
    assert frozen.step()["lr/actor"] == 0
    assert_close(frozen.policy.actor.state_dict(), parent.policy.actor.state_dict(), rtol=0, atol=0)
    assert not torch.equal(*(next(one.policy.b.parameters()) for one in (frozen, parent)))

    def noise(trainer):
        """Only the sensor noise tells a reset's `state` from the state that it was given."""
        simulator = trainer.training._simulator
        return simulator.reset(simulator.qpos, simulator.qvel)["state"].tolist()

    first, again, other = (noise(clone_of(tmp_path, TINY_G1, seed)) for seed in (1, 1, 2))
    assert first == again != other
    assert noise(parent) not in (first, other)


@pytest.mark.parametrize(
    ("mutation", "keeps_replay"),
    [
        ({"buffer_size": 80}, False),
        ({"online_parallel_envs": 2}, False),
        ({"use_trajectory_buffer": False}, False),
        ({"agent.train.z_buffer_size": 20, "agent.train.rollout_expert_trajectories_length": 30}, True),
    ],
)
def test_a_clone_goes_on_with_params_that_resize_what_its_checkpoint_holds(tmp_path, mutation, keeps_replay):
    parent = trainer_for(TINY_ARM, tmp_path)
    updates = parent.step()["progress/updates"]
    parent.save(tmp_path)
    clone = clone_of(tmp_path, changed(TINY_ARM, mutation), seed=1)
    assert bool(len(clone.training.replay)) == keeps_replay
    assert clone.step()["progress/updates"] > updates


def test_a_checkpoint_evaluates_where_its_config_is_missing_and_builds_no_critic(tmp_path, monkeypatch):
    (tmp_path / "config.json").write_text(json.dumps(TINY_ARM))
    first, second = (trainer_for({"train_config": "config.json"}, tmp_path, base=tmp_path) for _ in range(2))
    first.step()
    first.save(tmp_path)
    (tmp_path / "config.json").unlink()
    monkeypatch.delattr("seedrace.trainers.fb_cpr.trainer.Training")
    second.load_policy(tmp_path)
    assert second.evaluate(seed=3) == first.evaluate(seed=3)


def test_a_damaged_newer_or_foreign_checkpoint_is_refused_on_loading(tmp_path):
    trainer = trainer_for(TINY_ARM, tmp_path)
    with pytest.raises(InputError, match="not an FB-CPR checkpoint"):
        trainer.load(tmp_path)
    trainer.save(tmp_path)
    for key in ("z_dim", "critic.hidden_dim"):
        with pytest.raises(InputError, match="networks differ"):
            trainer_for(changed(TINY_ARM, {f"agent.model.archi.{key}": 6}), tmp_path).load(tmp_path)
    shard, manifest = tmp_path / "training-000.safetensors", tmp_path / "fb_cpr.json"
    shard.write_bytes(shard.read_bytes()[:-1])
    with pytest.raises(InputError, match="is damaged"):
        trainer.load(tmp_path)
    manifest.write_text(manifest.read_text().replace('"format": 1', '"format": 2'))
    with pytest.raises(InputError, match=r"format 2.*Upgrade"):
        trainer.load(tmp_path)


def test_a_second_evaluation_has_its_own_environments_and_name(tmp_path):
    calm = {"disable_obs_noise": True, "disable_domain_randomization": True}
    evaluations = [
        {"name_in_logs": "all"},
        {"name_in_logs": "repeats", "include_results_from_all_envs": True},
        {"name_in_logs": "calm", "env": calm},
        {"name_in_logs": "calm twice", "env": calm, "num_envs": 1, "n_episodes_per_motion": 2},
    ]
    metrics = trainer_for(changed(TINY_G1, {"evaluations": evaluations}), tmp_path).evaluate()
    assert metrics["eval/emd"] == metrics["eval/all/emd"] != metrics["eval/repeats/emd"]
    assert metrics["eval/calm twice/emd"] == pytest.approx(metrics["eval/calm/emd"], rel=1e-3)
    assert metrics["eval/calm/emd"] != metrics["eval/emd"]


def test_play_shows_the_policy_beside_its_clip_with_labels(tmp_path):
    clip = trainer_for(TINY_ARM, tmp_path).play(seed=1)
    first, second = (np.hsplit(frame, 2) for frame in itertools.islice(clip.frames, 2))
    assert (clip.fps, first[0].shape) == (20, (400, 400, 3))
    labels, scene = slice(30), slice(30, -30)
    assert np.array_equal(*(half[scene] for half in first))
    assert not np.array_equal(*(half[labels] for half in first))
    assert not np.array_equal(*(half[scene] for half in second))


def train_then_resume_from_rank_0(rank, folder):
    def snapshot(trainer):
        shared = {"policy": trainer.policy.state_dict(), "learner": trainer.training.learner.state_dict()}
        own = torch.tensor(trainer.model.sample["qpos"])
        return tree_map(torch.clone, shared), own

    first, second = (trainer_for(TINY_ARM, folder, rank=rank, world_size=2) for _ in range(2))
    first.step()
    if rank == 0:
        first.save(folder)
    torch.distributed.barrier()
    second.load(folder)
    second.step()
    snapshots = snapshot(first), snapshot(second)
    idle = trainer_for(TINY_ARM, folder, iterations=12, rank=rank, world_size=2)
    idle.step()
    if rank == 1:
        poison(idle, "critic")
    with pytest.raises(Diverged):
        idle.step()
    return snapshots


def test_two_ranks_see_different_data_keep_identical_weights_and_diverge_together(tmp_path):
    for (shared, own), (other_shared, other) in zip(
        *on_two_ranks(train_then_resume_from_rank_0, tmp_path), strict=True
    ):
        assert shared["learner"]["actor"]["steps"] > 0
        assert_close(shared, other_shared, rtol=0, atol=0)
        assert not set(own.flatten().tolist()) & set(other.flatten().tolist())
    alone = trainer_for(TINY_ARM, tmp_path)
    alone.load(tmp_path)
    assert math.isfinite(alone.step()["eval/emd"])
