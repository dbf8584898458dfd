"""The CUDA paths under the stand-in GPU, and planted faults that show it would catch a real one."""

import itertools
from unittest.mock import patch

import numpy as np
import pytest
import torch
from torch.testing import assert_close

from seedrace.errors import ParamError
from seedrace.trainers.fb_cpr import losses, training
from seedrace.trainers.fb_cpr.prompting import PromptableModel
from tests.support.fb_cpr import TINY_ARM, changed, history, repeatable, trainer_for
from tests.support.pretend_cuda import pretend_cuda

pytestmark = [pytest.mark.slow, pytest.mark.usefixtures("brief_evaluations")]

TUNED = {"agent.cudagraphs": True, "agent.model.amp": True, "agent.train.clip_grad_norm": 1.0}


@pytest.mark.parametrize("overrides", [TUNED, {"buffer_device": "cpu"}], ids=["tuned", "replay-on-the-cpu"])
def test_a_run_on_the_card_equals_the_cpus_and_its_checkpoint_moves_between_them(tmp_path, overrides):
    params = changed(TINY_ARM, overrides)
    on_cpu = trainer_for(params, tmp_path)
    expected = [repeatable(on_cpu.step()) for _ in range(2)]
    with pretend_cuda() as waits:
        first, resumed = (trainer_for(params, tmp_path, device="cuda:0") for _ in range(2))
        assert repeatable(first.step()) == expected[0]
        first.save(tmp_path)
        resumed.load(tmp_path)
        assert repeatable(resumed.step()) == expected[1]
        waits.clear()
        resumed.training._update(np.random.default_rng(0), torch.Generator("cuda:0"))
        assert not waits
        resumed.close()
        first.close()
    on_cpu.load(tmp_path)
    assert repeatable(on_cpu.step()) == expected[1]


def test_a_policy_on_the_card_is_exported(tmp_path, monkeypatch):
    def on_the_cpu(module, inputs, output, path):
        """torch's exporter cannot trace under the stand-in. test_prompting.py runs the real one."""
        return {"values": module(*inputs.values()).detach().numpy().tolist()}

    monkeypatch.setattr("seedrace.trainers.fb_cpr.export.export_onnx", on_the_cpu)
    expected = trainer_for(TINY_ARM, tmp_path).export(tmp_path)
    with pretend_cuda():
        trainer = trainer_for(TINY_ARM, tmp_path, device="cuda:0")
        assert trainer.export(tmp_path) == expected
        trainer.close()
    assert PromptableModel.load(tmp_path).policy.device.type == "cpu"


def test_a_missing_compiler_stops_a_run_before_it_builds_anything(tmp_path, monkeypatch):
    monkeypatch.setenv("CC", "no-such-cc")
    monkeypatch.delattr(training, "training_networks")
    with pretend_cuda(), pytest.raises(ParamError, match=r"agent\.compile: .*no-such-cc.*set it to false"):
        trainer_for(changed(TINY_ARM, {"agent.compile": True}), tmp_path, device="cuda:0").step()


def test_amp_on_a_card_without_bfloat16_is_a_warning(tmp_path):
    notices, params = [], changed(TINY_ARM, {"agent.model.amp": True})
    with pretend_cuda(), patch("torch.cuda.is_bf16_supported", return_value=False):
        trainer = trainer_for(params, tmp_path, device="cuda:0", listener=notices.append)
        trainer.save(tmp_path)
        trainer.close()
    assert ["no bfloat16" in notice.text for notice in notices if notice.kind == "warning"] == [True]


def test_a_replayed_graph_gives_the_plain_updates():
    with pretend_cuda():
        replayed = history("cuda:0", cudagraphs=True, q_loss_coef=0.1)
    assert replayed == history(q_loss_coef=0.1)


def plant(monkeypatch, fault):
    """Multiply the imitation reward by `fault(reward)`."""
    reward = losses.imitation_reward
    monkeypatch.setattr(losses, "imitation_reward", lambda *inputs: (value := reward(*inputs)) * fault(value))


@pytest.mark.parametrize(
    ("fault", "message"),
    [
        (lambda reward: torch.ones(len(reward)), "same device"),
        (lambda reward: reward.mean().item(), "item during a capture"),
        (lambda reward: reward.numpy().size, "can't convert cuda"),
        (lambda reward: torch.rand(1, device=reward.device, generator=torch.Generator()), "generator"),
    ],
    ids=["a tensor with no device", "item", "numpy", "a CPU generator"],
)
def test_a_planted_fault_is_refused(monkeypatch, fault, message):
    plant(monkeypatch, fault)
    with pretend_cuda(), pytest.raises((RuntimeError, TypeError), match=message):
        history("cuda:0", cudagraphs=True, updates=4)


def test_a_planted_python_counter_is_frozen_by_the_graph(monkeypatch):
    counter = itertools.cycle([1, 2, 3, 4, 5])
    plant(monkeypatch, lambda reward: next(counter))
    plain = history(updates=5)
    with pretend_cuda():
        replayed = history("cuda:0", cudagraphs=True, updates=5)
    assert_close(replayed[:4], plain[:4])
    assert replayed[4]["critic/reward"] == pytest.approx(plain[4]["critic/reward"] * 4 / 5)
