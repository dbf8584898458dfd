import errno
import json
import os
from pathlib import Path

import numpy as np
import pytest
import torch
from safetensors import SafetensorError
from torch.testing import assert_close

from seedrace.errors import InputError
from seedrace.trainers import checkpoint

ARRAYS = {"policy": {"layer.weight": torch.eye(3)}, "optimiser": {"0": {"mean": np.arange(4.0)}}}
READ_BACK = {"policy": ARRAYS["policy"], "optimiser": {"0": {"mean": torch.arange(4.0, dtype=torch.float64)}}}


def mapped_files(folder):
    return [line for line in Path("/proc/self/maps").read_text().splitlines() if str(folder) in line]


def test_one_file_keeps_its_nesting_and_knows_its_trainer(tmp_path):
    checkpoint.write_file(path := tmp_path / "state.safetensors", ARRAYS, "grpo")
    state = checkpoint.read_file(path, "grpo")
    assert_close(state, READ_BACK)
    assert not mapped_files(tmp_path)
    with pytest.raises(InputError, match="not written by the other trainer"):
        checkpoint.read_file(path, "other")


def test_parts_keep_plain_values_and_are_read_without_each_other(tmp_path, monkeypatch):
    monkeypatch.setattr(checkpoint, "SHARD_BYTES", 40)
    manifest = tmp_path / "state.json"
    checkpoint.write_parts(manifest, {"big": ARRAYS, "counts": {"steps": [3, 4]}, "other": torch.ones(1)})
    assert len(json.loads(manifest.read_text())["parts"]["big"]["files"]) == 2
    (tmp_path / "other-000.safetensors").unlink()
    big, counts = checkpoint.read_parts(manifest, "big", "counts")
    assert_close(big, READ_BACK)
    assert (counts, mapped_files(tmp_path)) == ({"steps": [3, 4]}, [])
    views = checkpoint.read_parts(manifest, "big", mapped=["big"])
    assert_close(views, [READ_BACK])
    assert mapped_files(tmp_path)
    with pytest.raises(InputError, match="is damaged"):
        checkpoint.read_parts(manifest, "other")


@pytest.mark.parametrize(("umask", "mode"), [(0o022, 0o644), (0o002, 0o664), (0o077, 0o600)])
def test_files_get_the_mode_that_the_umask_gives(tmp_path, umask, mode):
    before = os.umask(umask)
    try:
        checkpoint.write_file(tmp_path / "state.safetensors", ARRAYS, "grpo")
        checkpoint.write_parts(tmp_path / "state.json", ARRAYS)
    finally:
        os.umask(before)
    assert [file.stat().st_mode & 0o777 for file in tmp_path.iterdir()] == [mode] * 4


def test_a_full_disk_is_an_os_error(tmp_path, monkeypatch):
    def full(*arguments):
        raise SafetensorError("Error while serializing: I/O error: No space left on device (os error 28)")

    monkeypatch.setattr(checkpoint, "save_file", full)
    with pytest.raises(OSError, match=r"state\.safetensors") as raised:
        checkpoint.write_file(tmp_path / "state.safetensors", ARRAYS, "grpo")
    assert raised.value.errno == errno.ENOSPC
