"""The whole command, on real Ray."""

import json
import os

import pytest

from tests.support.servers import free_port, ray_head, ray_node
from tests.support.sweeping import Sweep, as_json, seedrace

pytestmark = pytest.mark.ray


def failed(found):
    assert all(check["ok"] or check["fix"] for check in found["checks"])
    return [check["name"] for check in found["checks"] if not check["ok"]]


def test_a_machine_with_no_gpu_passes_and_nothing_is_left(tmp_path):
    done = seedrace("doctor", "--json", cwd=tmp_path, env=os.environ | {"CUDA_VISIBLE_DEVICES": ""})
    checks = json.loads(done.stdout)["checks"]
    names = ["ray", "versions", "out", "compiler", "rendering", "gpu", "all-reduce", "mlflow"]
    assert [check["name"] for check in checks] == names
    assert {tuple(check) for check in checks} == {("name", "node", "ok", "detail", "fix")}
    assert "over 2 ranks with gloo" in done.stderr
    assert list(tmp_path.iterdir()) == []


def test_declared_gpus_fail_a_sweep_that_asks_for_one_and_so_does_a_closed_mlflow(tmp_path, on_head):
    tracking = {"uri": f"http://me:hunter2@127.0.0.1:{free_port()}"}
    sweep = Sweep(tmp_path, resources={"gpu": 1}, tracking=tracking)
    done = seedrace("doctor", sweep.file, "--json", env=on_head, cwd=tmp_path, status=1)
    assert failed(json.loads(done.stdout)) == ["gpu 0", "gpu 1", "trainer", "mlflow"]
    assert done.stdout.count("finds a card behind it") == 3
    assert "hunter2" not in done.stdout + done.stderr


def test_every_node_of_a_cluster_is_tried_and_the_sweep_is_timed(tmp_path):
    sweep = Sweep(tmp_path, params={"sleep": 0.05, "ballast": 5000}, resources={"workers": 2}, seeds=3)
    with (
        ray_head(tmp_path, "--num-cpus=1") as head,
        ray_node(head, tmp_path / "node.log", "--num-cpus=1"),
    ):
        found = as_json("doctor", sweep.file, "--address", head.address, env=head.env, cwd=tmp_path)
    for name in ("versions", "out", "all-reduce", "trainer"):
        assert len({check["node"] for check in found["checks"] if check["name"] == name}) == 2
    assert [each["checkpoint_bytes"] for each in found["measurements"]] == [5001, 5001]
    assert found["estimated_seconds"] > 3 * 6 * 0.05


def test_a_closed_address_and_an_unwritable_out_are_failed_checks(tmp_path):
    (tmp_path / "file").touch()
    closed = f"127.0.0.1:{free_port()}"
    env = os.environ | {"MLFLOW_TRACKING_URI": f"http://{closed}"}
    found = as_json("doctor", "--address", closed, "--out", tmp_path / "file/out", env=env, status=1)
    assert failed(found) == ["out", "ray", "mlflow"]
