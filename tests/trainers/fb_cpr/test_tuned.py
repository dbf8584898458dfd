"""The tuned update against the plain one, and what a CUDA graph needs of it."""

import functools
import os
import subprocess
import sys

import numpy as np
import pytest
import torch
from torch.testing import assert_close
from torch.utils._python_dispatch import TorchDispatchMode
from torch.utils._pytree import tree_leaves, tree_map_only

from tests.support.fb_cpr import (
    ROOT,
    TINY_ARM,
    changed,
    fresh_learner,
    history,
    random_batch,
    small_settings,
    trainer_for,
)
from tests.support.pretend_cuda import needs_gpu


def test_bfloat16_stays_close_to_float32():
    plain, rounded = history(), history(amp=True)
    assert rounded != plain
    assert_close(rounded, plain, rtol=0.05, atol=0.05)


def test_bfloat16_keeps_steps_that_are_too_small_for_it():
    settings = small_settings(lr_f=1e-5)
    settings.model.amp = True
    learner, _, networks = fresh_learner(settings)
    generator = torch.Generator().manual_seed(0)
    learner.update(random_batch(8, generator), learner.draw(generator))
    assert (networks["f"].trunk[-2].weight - 1).abs().max().item() == pytest.approx(1e-5, rel=0.02)
    for exact, rounded in zip(networks["f"].parameters(), learner.networks["f"].parameters, strict=True):
        assert torch.equal(exact.bfloat16(), rounded)


@pytest.mark.slow
def test_every_loss_compiles_whole_and_once_and_agrees(monkeypatch):
    """Traced and differentiated as for a GPU. Making kernels takes minutes, so the benchmark does that."""
    monkeypatch.setattr(torch, "compile", functools.partial(torch.compile, backend="aot_eager"))
    counters = torch._dynamo.utils.counters
    counters.clear()
    options = {"amp": True, "clip_grad_norm": 1.0, "q_loss_coef": 0.1}
    assert_close(history(compile=True, **options), history(**options), rtol=0.01, atol=0.01)
    assert counters["stats"]["unique_graphs"] <= 6 + 6  # the functions, and an optimiser step a network


class Recorder(TorchDispatchMode):
    """Lists operations as a graph would hold them: with their constants, and the memory that they inherit."""

    def __init__(self, inputs):
        super().__init__()
        self.calls = []
        self.made = {tensor.untyped_storage().data_ptr(): tensor for tensor in tree_leaves(inputs)}

    def describe(self, tensor):
        return tensor.shape, tensor.untyped_storage().data_ptr() in self.made or tensor.data_ptr()

    def __torch_dispatch__(self, function, types, args=(), kwargs=None):
        self.calls.append((function, tree_map_only(torch.Tensor, self.describe, (args, kwargs))))
        result = function(*args, **(kwargs or {}))
        if not any(output.alias_info for output in function._schema.returns):
            made = [leaf for leaf in tree_leaves(result) if isinstance(leaf, torch.Tensor)]
            self.made |= {tensor.untyped_storage().data_ptr(): tensor for tensor in made}
        return result


@pytest.mark.slow
def test_updates_are_one_fixed_list_of_operations_that_never_reads_a_value_on_the_host():
    settings = small_settings(clip_grad_norm=1.0, weight_decay=0.1, q_loss_coef=0.1)
    settings.model.amp = True
    learner, _, _ = fresh_learner(settings)
    generator, recordings = torch.Generator().manual_seed(0), []
    for _ in range(2):
        inputs = random_batch(8, generator), learner.draw(generator)
        with Recorder(inputs) as recorder:
            learner.update(*inputs)
        recordings.append(recorder)
    assert recordings[0].calls == recordings[1].calls
    used = {function for function, _ in recordings[0].calls}
    assert torch.ops.aten.bmm.default in used
    banned = {torch.Tag.data_dependent_output, torch.Tag.nondeterministic_seeded}
    assert [function for function in used if banned & set(function.tags)] == []
    assert not {str(function).split(".")[1] for function in used} & {
        *("nonzero", "masked_select", "_linalg_check_errors"),
        "lift_fresh",  # a tensor made from Python values, which a GPU would have to be sent
    }


@pytest.mark.slow
def test_the_benchmark_needs_only_torch_and_finds_no_discarded_gradient():
    absent = ["pydantic", "mujoco", "scipy", "ray", "mlflow", "safetensors"]
    script = (
        f"import runpy, sys; sys.modules.update(dict.fromkeys({absent}));"
        "runpy.run_path('benchmarks/fb_cpr_update.py', run_name='__main__')"
    )
    environment = os.environ | {"PYTHONPATH": "platform"}
    done = subprocess.run(
        [sys.executable, "-c", script, "--count"], cwd=ROOT, env=environment, capture_output=True, text=True
    )
    assert done.returncode == 0, done.stderr
    parameters, _, teraflop, *_ = done.stdout.split()
    assert parameters == "440,518,338"
    # The published update is 6.28, and 5.19 without the critics' weight gradients in the actor's step.
    assert 4.9 < float(teraflop) <= 5.19


@needs_gpu
@pytest.mark.slow
@pytest.mark.parametrize(
    ("tuning", "tolerance"),
    [
        ({"cudagraphs": True}, 1e-4),
        ({"cudagraphs": True, "compile": True}, 0.01),
        ({"cudagraphs": True, "compile": True, "amp": True}, 0.05),
    ],
)
def test_the_tuned_update_agrees_with_the_plain_one_on_a_gpu(tuning, tolerance):
    assert_close(history("cuda", **tuning), history("cuda"), rtol=tolerance, atol=tolerance)


@needs_gpu
def test_clipping_and_the_q_loss_can_be_captured_on_a_gpu():
    train = {"clip_grad_norm": 1.0, "q_loss_coef": 0.1}
    assert_close(history("cuda", cudagraphs=True, **train), history("cuda", **train), rtol=1e-3, atol=1e-3)


@needs_gpu
@pytest.mark.parametrize("buffer_device", ["cpu", "cuda"])
def test_on_a_gpu_updates_never_wait_and_a_checkpoint_loads_on_a_cpu(tmp_path, buffer_device):
    params = changed(TINY_ARM, {"agent.cudagraphs": True, "buffer_device": buffer_device})
    trainer = trainer_for(params, tmp_path, device="cuda:0")
    trainer.step()
    torch.cuda.set_sync_debug_mode("error")
    try:
        trainer.training._update(np.random.default_rng(0), torch.Generator("cuda"))
    finally:
        torch.cuda.set_sync_debug_mode("default")
    trainer.save(tmp_path)
    expected = trainer.evaluate()["eval/emd"]
    trainer.close()
    on_cpu = trainer_for(params, tmp_path)
    on_cpu.load(tmp_path)
    assert on_cpu.evaluate()["eval/emd"] == pytest.approx(expected, rel=0.05)
    assert on_cpu.step()["progress/updates"] > 0
