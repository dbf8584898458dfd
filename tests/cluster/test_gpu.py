"""NVML and CUDA's start, against stand-ins."""

import os
from types import SimpleNamespace

import pytest
import torch

from seedrace import SeedraceError
from seedrace.cluster import gpu
from tests.support import fake_pynvml as nvml

GIB = 2**30


@pytest.fixture(autouse=True)
def taken(tmp_path, monkeypatch):
    (file := tmp_path / "taken").write_text("0")
    monkeypatch.setenv("FAKE_GIB_TAKEN", str(file))
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", "1")
    monkeypatch.setenv("CUDA_DEVICE_ORDER", "FASTEST_FIRST")
    monkeypatch.setattr(gpu, "pynvml", nvml)
    return file


@pytest.fixture
def cuda(monkeypatch):
    """One visible card, which CUDA's order makes the one that NVML lists third. Set `error` to break it."""
    cuda, ones = SimpleNamespace(error=None), torch.ones

    def start(index):
        if cuda.error:
            raise RuntimeError(cuda.error)
        nvml.has_context = True

    monkeypatch.setattr(nvml, "has_context", False)
    monkeypatch.setattr(torch, "ones", lambda size, device: ones(size))
    monkeypatch.setattr(torch.cuda, "device_count", lambda: 1)
    monkeypatch.setattr(torch.cuda, "set_device", start)
    monkeypatch.setattr(torch.cuda, "get_device_properties", lambda index: SimpleNamespace(uuid="2"))
    return cuda


def test_a_cards_size_leaves_out_what_the_driver_reserves():
    assert gpu.card_sizes(["1", "GPU-0", "7"]) == [23.5 * GIB, 3.5 * GIB]


def test_a_run_needs_its_memory_and_a_context_to_be_free(taken):
    card = gpu.Card.find("1")
    assert card.shortage(23 * GIB, 1) is None
    assert "too small" in card.shortage(24 * GIB, 1)
    taken.write_text("20")
    assert "8.5 GiB needed, 3.5 GiB free; other processes" in card.shortage(8 * GIB, 1)


def test_in_a_container_the_card_and_the_workers_own_memory_are_still_found(cuda, taken, monkeypatch):
    monkeypatch.setenv("FAKE_HOST_PID", "4000000")
    taken.write_text("5")
    device, card = gpu.open_device("1")
    assert (device, card.handle) == ("cuda:0", 2)
    assert card.metrics() == {"gpu/card_memory_gib": 6, "gpu/memory_gib": 1, "gpu/utilization": 55}


@pytest.mark.parametrize(
    "error",
    ["The NVIDIA driver on your system is too old (found version 12020).", "no kernel image is available"],
)
def test_a_card_that_torch_cannot_use_is_named_with_the_way_out(cuda, error):
    cuda.error = error
    with pytest.raises(SeedraceError, match=r"under driver 535.104: .* 'resources: \{gpu: 0\}'") as raised:
        gpu.open_device("1")
    assert torch.__version__ in str(raised.value) and error.rstrip(".") in str(raised.value)


@pytest.mark.parametrize(
    ("gpu_id", "cause"), [("1", "Install a CUDA build"), ("7", "finds a card behind it")]
)
def test_a_card_that_torch_cannot_see_is_an_error(monkeypatch, gpu_id, cause):
    monkeypatch.setattr(torch.cuda, "device_count", lambda: 0)
    with pytest.raises(SeedraceError, match=cause):
        gpu.open_device(gpu_id)


def test_memory_that_cannot_be_told_from_other_processes_is_left_out(monkeypatch):
    monkeypatch.setenv("FAKE_HOST_PID", "4000000")
    monkeypatch.setattr(torch.cuda, "is_initialized", lambda: False)
    assert gpu.Card.find("1").metrics() == {"gpu/card_memory_gib": 1, "gpu/utilization": 55}


@pytest.mark.parametrize(
    ("gpu_ids", "shared", "expected"),
    [([], True, ["", None, None]), (["1"], False, ["1", None, None]), (["1"], True, ["1", "false", "true"])],
)
def test_a_worker_sees_only_its_own_card_and_takes_a_shared_one_as_needed(
    monkeypatch, gpu_ids, shared, expected
):
    monkeypatch.setattr(os, "environ", {"CUDA_VISIBLE_DEVICES": "1"})
    gpu.set_gpu_variables(gpu_ids, shared=shared)
    names = ("CUDA_VISIBLE_DEVICES", "XLA_PYTHON_CLIENT_PREALLOCATE", "TF_FORCE_GPU_ALLOW_GROWTH")
    assert [os.environ.get(name) for name in names] == expected
