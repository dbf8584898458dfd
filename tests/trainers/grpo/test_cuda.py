"""GRPO under CUDA's rules: on the stand-in GPU always, and on a real one where there is one."""

from contextlib import nullcontext

import numpy as np
import pytest

from tests.support.grpo import make_trainer
from tests.support.grpo_worlds import Seeing, record, walk
from tests.support.pretend_cuda import needs_gpu, pretend_cuda

pytestmark = pytest.mark.slow
CLONED = walk("Seeing") | {
    "chunk": 2,
    "cloning": {"demonstrations": "shown.npz", "updates": 3, "batch_size": 4},
}
CASES = {
    "mlp": walk() | {"bank": {"share": 0.5}},
    "act with cameras": CLONED | {"policy": "act", "network": {"width": 8, "depth": 1, "channels": 2}},
}


def train_and_move_to_a_cpu(folder, params, gpu):
    seen, actions = zip(*record(Seeing()), strict=True)
    parts = {name: [[step[name] for step in episode] for episode in seen] for name in seen[0][0]}
    np.savez(folder / "shown.npz", actions=actions, **parts)
    with gpu:
        trainer = make_trainer(folder, params, device="cuda:0")
        trainer.step()
        trainer.save(folder)
        (resumed := make_trainer(folder, params, device="cuda:0")).load(folder)
        expected, evaluation = trainer.step(), resumed.evaluate()
        assert resumed.policy.device.type == "cuda"
        assert resumed.step()["train/kl"] == pytest.approx(expected["train/kl"], rel=1e-2)
    (on_cpu := make_trainer(folder, params)).load(folder)
    assert on_cpu.evaluate() == pytest.approx(evaluation, rel=1e-2)
    assert on_cpu.step()["train/return"] == pytest.approx(expected["train/return"], rel=1e-2)
    return trainer, on_cpu


@pytest.mark.parametrize("case", CASES)
def test_it_trains_resumes_and_exports(tmp_path, case):
    _, on_cpu = train_and_move_to_a_cpu(tmp_path, CASES[case], pretend_cuda())
    assert on_cpu.export(tmp_path)["onnxruntime_difference"] < 1e-5


@needs_gpu
@pytest.mark.parametrize("case", CASES)
def test_it_trains_resumes_and_exports_on_a_gpu(tmp_path, case):
    trainer, _ = train_and_move_to_a_cpu(tmp_path, CASES[case], nullcontext())
    assert trainer.export(tmp_path)["onnxruntime_difference"] < 1e-5


@pytest.mark.parametrize("params", [walk(), walk("Seeing") | {"freeze_encoder": True}])
def test_it_waits_once_a_decision_and_never_for_a_minibatch(tmp_path, params):
    def waits(**change):
        with pretend_cuda() as counted:
            trainer = make_trainer(
                tmp_path, params | {"eval": {"episodes": 1, "every": 9}} | change, device="cuda:0"
            )
            trainer.step()
            counted.clear()
            trainer.step()
        return counted.total()

    assert waits(max_steps=8) - 3 == waits() == waits(epochs=5)
