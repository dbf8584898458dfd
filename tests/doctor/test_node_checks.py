import os
import sys

import pytest

from seedrace.cluster import gpu
from seedrace.doctor import gpus, software
from seedrace.doctor.checks import attempt
from seedrace.doctor.folder import Scratch, scratch_in
from seedrace.storage.store import Store
from tests.support import fake_pynvml


def test_a_failure_names_its_cause_and_hides_passwords():
    check = attempt("x", "node", "Mend it.", lambda: sys.exit("http://me:hunter2@host"))
    assert (check.ok, check.fix) == (False, "Mend it.")
    assert check.detail.startswith("SystemExit: http://") and "hunter2" not in check.detail
    assert check.needed(True) == check
    assert check.needed(False).ok and check.needed(False).fix == "Mend it."


def test_versions_must_match_the_drivers():
    own = software.versions(["numpy"])
    assert software.check_versions("node", own).ok
    check = software.check_versions("node", own | {"numpy": "1.0", "no-such-package": "2"})
    assert not check.ok
    assert check.detail == (
        f"numpy is {own['numpy']} here and 1.0 on the driver; "
        "no-such-package is missing here and 2 on the driver."
    )


def test_a_compiler_that_cannot_run_fails(monkeypatch, tmp_path):
    monkeypatch.setenv("CC", str(tmp_path / "gcc"))
    check = software.check_compiler("node")
    assert not check.ok and "cannot be run" in check.detail


def test_a_blank_frame_fails(monkeypatch):
    import numpy as np

    monkeypatch.setattr("seedrace.envs.rendering.render_poses", lambda *_, size: [np.zeros((*size, 3))])
    assert "does not show it" in software.check_rendering("node").detail


def test_out_is_tried_and_left_as_it_was(tmp_path):
    with scratch_in(Store(tmp_path / "new/deep")) as scratch:
        assert scratch.check("node").ok
        (tmp_path / "own").mkdir()
        unshared = Scratch(str(tmp_path / "own"), scratch.name).check("node")
        assert not unshared.ok and "does not see the file" in unshared.detail
    assert list(tmp_path.rglob("*")) == [tmp_path / "own"]


@pytest.fixture
def cards(monkeypatch, tmp_path):
    (tmp_path / "taken").write_text("2")
    monkeypatch.setattr(gpu, "pynvml", fake_pynvml)
    monkeypatch.setattr(os, "environ", dict(os.environ, FAKE_GIB_TAKEN=str(tmp_path / "taken")))


def test_nvml_reads_each_card(cards):
    assert gpus.check_nvml("node", ["1"]).detail == "GPU 1 has 23.5 GiB, with 3.0 GiB held by processes"
    assert gpus.check_nvml("node", ["1", "7"]).detail == "NVML does not find GPU 7."


@pytest.mark.slow
def test_a_card_that_cuda_cannot_use_fails_with_the_reason(cards, monkeypatch):
    import torch

    def too_old(index):
        raise RuntimeError("The NVIDIA driver on your system is too old")

    monkeypatch.setattr(torch.cuda, "device_count", lambda: 1)
    monkeypatch.setattr(torch.cuda, "set_device", too_old)
    old, unseen, absent = gpus.check_kernels("node", ["1", "2", "7"])
    assert [check.ok for check in (old, unseen, absent)] == [False] * 3
    assert "driver 535.104" in old.detail and "too old" in old.detail
    assert "does not see it" in unseen.detail
    assert "finds a card behind it" in absent.detail
