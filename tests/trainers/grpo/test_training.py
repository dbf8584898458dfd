import math

import numpy as np
import onnxruntime
import pytest
import torch

from seedrace.errors import Diverged, InputError
from seedrace.trainers import checkpoint
from seedrace.trainers.grpo import cloning, saving
from seedrace.trainers.grpo.collector import Start
from tests.support.grpo import POINT, STACKING, Point, make_trainer, poison, repeatable
from tests.support.ranks import on_two_ranks

BANK = {"bank": {"share": 0.5, "size": 5}}


def write_demonstrations(path, gain=3.0):
    observations = np.random.default_rng(0).uniform(0, 0.7, (40, 8, 2))
    np.savez(path, observations=observations, actions=gain * (observations[..., :1] - observations[..., 1:]))


@pytest.mark.slow
def test_it_learns_to_balance_with_default_settings(tmp_path):
    params = {"env": "InvertedPendulum-v5", "max_steps": 100, "eval": {"episodes": 8}}
    trainer = make_trainer(tmp_path, params, iterations=12)
    reports = [trainer.step() for _ in range(12)]
    assert reports[0]["start/return"] < 40
    assert reports[-1]["eval/return"] > 80


@pytest.mark.slow
def test_cloning_the_expert_stacks_blocks(tmp_path):
    params = STACKING | {"max_steps": None, "network": {"width": 128}, "eval": {"episodes": 24, "every": 9}}
    cloned = {"cloning": {"demonstrations": "expert", "learning_rate": 3e-3}}
    assert make_trainer(tmp_path, params | cloned).step()["bc/success"] > 0.85


@pytest.mark.slow
def test_evaluation_follows_its_period_and_does_not_disturb_training(tmp_path):
    often, seldom = (make_trainer(tmp_path, POINT | {"eval": {"every": n}}, iterations=3) for n in (1, 2))
    reports = [(often.step(), seldom.step()) for _ in range(3)]
    assert ["eval/return" in report for _, report in reports] == [False, True, True]
    assert repeatable(reports[-1][0]) == repeatable(reports[-1][1])
    assert often.evaluate(1) != often.evaluate(0)


def test_episodes_beyond_num_envs_run_in_waves(tmp_path):
    few, many = (make_trainer(tmp_path, POINT | {"num_envs": count}) for count in (3, 100))
    assert few.evaluate() == pytest.approx(many.evaluate())
    assert few.step()["train/env_steps"] == 4 * 4 * 8
    assert len(few.batch._envs) == 3


def test_a_branch_is_the_same_by_snapshot_and_by_replay_and_its_prefix_does_not_train(tmp_path):
    replaying, restoring = (
        make_trainer(tmp_path, POINT | BANK | {"env": f"tests.support.grpo:{name}"})
        for name in ("Point", "RestorablePoint")
    )
    for _ in range(4):
        report = replaying.step()
        assert repeatable(report) == repeatable(restoring.step())
    assert report["train/branch_groups"] == 0.5
    calls = [sum(env.calls for env in trainer.batch._envs) for trainer in (replaying, restoring)]
    assert calls[1] < calls[0]

    start = next(iter(restoring.bank.starts.values()))
    (episode,) = restoring.collector.play([start])
    assert 1 <= len(start.prefix) <= 4
    assert episode.decisions.mask.sum() == 8 - len(start.prefix)
    assert np.array_equal(episode.actions[: len(start.prefix)], start.prefix)


def test_the_bank_takes_failures_and_drops_old_and_settled_starts(tmp_path):
    trainer = make_trainer(tmp_path, POINT | {"bank": {"share": 0.5, "size": 2}})
    rng = np.random.default_rng(0)
    played = trainer.collector.play([Start(seed) for seed in range(30)])
    won, lost = ([episode for episode in played if episode.outcome.success == side] for side in (True, False))
    trainer.bank.refresh([won[:2], *([won[0], episode] for episode in lost[:3])], True, rng)
    held = {index: start.seed for index, start in trainer.bank.starts.items()}
    assert held == {1: lost[1].start.seed, 2: lost[2].start.seed}

    settled, doubtful = trainer.collector.play(list(trainer.bank.starts.values()))
    trainer.bank.refresh([[settled, settled], [doubtful, won[0]]], True, rng)
    assert list(trainer.bank.starts) == [2]


def test_dynamic_sampling_draws_more_groups_and_skips_an_update_with_none_mixed(tmp_path):
    trainer = make_trainer(tmp_path, POINT | {"dynamic_sampling": True, "max_steps": 1})
    report = trainer.step()
    assert (report["train/env_steps"], report["train/live_groups"], trainer.updates) == (6 * 4, 0, 0)
    assert report["eval/return"] == report["start/return"]


@pytest.mark.parametrize(
    ("change", "words"),
    [
        ({"env_kwargs": {"explode_at": 0.45}}, "diverged"),
        ({"env_kwargs": {"seeded": False}}, "gave different observations"),
        ({"env_kwargs": {"reports_success": False}, "dynamic_sampling": True}, "goes by reward"),
    ],
)
def test_warnings(tmp_path, change, words):
    for params, expected in ((POINT, 0), (POINT | change, 1)):
        report = make_trainer(tmp_path, params, notices=(notices := [])).step()
        assert sum(words in notice.text for notice in notices) == expected
        assert math.isfinite(report["train/policy_loss"])


@pytest.mark.parametrize("params", [POINT, STACKING])
def test_weights_that_are_not_finite_raise_diverged_with_no_other_warning(tmp_path, params):
    trainer = make_trainer(tmp_path, params | {"eval": {"episodes": 2, "every": 99}}, notices=(notices := []))
    trainer.step()
    notices.clear()
    poison(trainer)
    with pytest.raises(Diverged):
        trainer.step()
    assert notices == []


def test_an_update_that_overflows_raises_diverged_in_its_own_iteration(tmp_path):
    with pytest.raises(Diverged):
        make_trainer(tmp_path, POINT | {"learning_rate": 1e30}).step()


def test_a_clone_follows_its_own_params_and_seed(tmp_path):
    (parent := make_trainer(tmp_path, POINT | BANK)).step()
    parent.save(tmp_path)

    def clone(seed=0, **change):
        trainer = make_trainer(tmp_path, POINT | BANK | change, seed=seed)
        trainer.load(tmp_path)
        return trainer.step(), trainer.policy.network.layers[0].weight

    before = parent.policy.network.layers[0].weight
    (same, moved), (slow, unmoved) = clone(), clone(learning_rate=1e-9)
    assert (same["train/learning_rate"], slow["train/learning_rate"]) == (1e-3, 1e-9)
    assert (unmoved - before).abs().max() < 1e-7 < 1e-4 < (moved - before).abs().max()
    assert clone(seed=1)[0]["train/return"] != same["train/return"] == slow["train/return"]
    assert clone(max_steps=1)[0]["train/branch_groups"] == 0


@pytest.mark.slow
def test_cloning_is_done_once_for_what_shares_it(tmp_path, monkeypatch):
    write_demonstrations(tmp_path / "shown.npz")
    calls, clone = [], cloning.clone
    monkeypatch.setattr(cloning, "clone", lambda *arguments: calls.append(clone(*arguments)))

    def step(seed=0, updates=60, **change):
        recipe = {"demonstrations": "shown.npz", "updates": updates, "learning_rate": 0.01}
        return repeatable(make_trainer(tmp_path, POINT | {"cloning": recipe} | change, seed=seed).step())

    first = step()
    assert first["bc/success"] == 1
    assert (step(), step(learning_rate=0.1)["bc/return"], len(calls)) == (first, first["bc/return"], 1)
    (cached,) = tmp_path.rglob("*.safetensors")
    cached.write_bytes(cached.read_bytes()[:100])
    assert (step(), len(calls)) == (first, 2)
    step(seed=1)
    step(updates=2)
    write_demonstrations(tmp_path / "shown.npz", gain=-1)
    assert (step()["bc/success"], len(calls)) == (0, 5)


@pytest.mark.slow
def test_cloning_goes_on_without_a_usable_cache(tmp_path):
    write_demonstrations(tmp_path / "shown.npz")
    (tmp_path / "cache").touch()
    recipe = {"demonstrations": "shown.npz", "updates": 60, "learning_rate": 0.01}
    assert make_trainer(tmp_path, POINT | {"cloning": recipe}).step()["bc/success"] == 1


@pytest.mark.slow
def test_a_new_run_starts_from_a_checkpoint(tmp_path):
    trainer = make_trainer(tmp_path, POINT)
    last = [trainer.step() for _ in range(3)][-1]
    (tmp_path / "saved").mkdir()
    trainer.save(tmp_path / "saved")
    report = make_trainer(tmp_path, POINT | {"checkpoint": "saved", "learning_rate": 1e-9}, seed=7).step()
    assert report["start/return"] == last["eval/return"]
    assert report["train/kl"] < 1e-6
    with pytest.raises(InputError, match=r"checkpoint: .* is \[64, 2\] there and \[8, 2\] here"):
        make_trainer(tmp_path, POINT | {"checkpoint": "saved", "network": {"width": 8}}).step()


def test_checkpoints_that_are_newer_cut_short_or_pickled_are_refused(tmp_path, monkeypatch):
    trainer, path = make_trainer(tmp_path, POINT), tmp_path / saving.POLICY_FILE
    with monkeypatch.context() as patch:
        patch.setattr(checkpoint, "FORMAT", 2)
        trainer.save(tmp_path)
    with pytest.raises(InputError, match="has format 2"):
        trainer.load(tmp_path)
    for spoil in (lambda: path.write_bytes(path.read_bytes()[:-9]), lambda: torch.save({"a": print}, path)):
        trainer.save(tmp_path)
        spoil()
        with pytest.raises(InputError, match="damaged or not a safetensors file"):
            trainer.load(tmp_path)


@pytest.mark.slow
def test_the_exported_policy_acts_like_the_trained_one(tmp_path):
    trainer = make_trainer(tmp_path, POINT | {"chunk": 3})
    trainer.step()
    description = trainer.export(tmp_path)
    assert description["observation_layout"][1] == {
        "name": "position",
        "start": 1,
        "size": 1,
        "input": "observation",
    }
    (episode,) = trainer.collector.play([Start(1)])
    session = onnxruntime.InferenceSession(tmp_path / description["file"])
    (chunk,) = session.run(None, {"observation": np.float32([[Point().reset(seed=1)[0]["goal"][0], 0]])})[0]
    assert chunk[: description["execute"]] == pytest.approx(episode.actions[:2], abs=1e-5)


def train_on_rank(rank, folder):
    """Rank 1 has nothing to learn from in the second run, and neither rank has in the third."""
    results = []
    for index, steps in enumerate((8, 1 if rank else 8, 1)):
        params = POINT | BANK | {"max_steps": steps, "dynamic_sampling": True, "rollouts": {"keep": "all"}}
        trainer = make_trainer(folder / str(index), params, rank=rank, world_size=2)
        reports = [trainer.step() for _ in range(3)]
        results.append((trainer.policy.state_dict(), trainer.updates, reports[0]["train/env_steps"]))
    trainer = make_trainer(folder, POINT, rank=rank, world_size=2)
    trainer.step()
    if rank:
        poison(trainer)
    with pytest.raises(Diverged):  # On the sound rank too.
        trainer.step()
    return results


@pytest.mark.slow
def test_two_ranks_play_different_episodes_and_end_with_identical_weights(tmp_path):
    first, second = on_two_ranks(train_on_rank, tmp_path)
    for (weights, *counts), (other_weights, *other_counts) in zip(first, second, strict=True):
        assert counts == other_counts
        assert all(weights[name].equal(other_weights[name]) for name in weights)
    assert [run[1:] for run in first] == [(3, 2 * 24 * 8), (3, 24 * 9), (0, 2 * 24)]
    stored = [
        (tmp_path / "0/rollouts/failures" / name).read_text() for name in ("it1.json", "it1-rank1.json")
    ]
    assert stored[0] != stored[1]
