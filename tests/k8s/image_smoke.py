"""Run by the image's own Python, with only the image's environment.

The arguments are the build's EXTRA, and a command to run the sweep under. Either may be empty.
"""

import importlib.metadata
import json
import os
import subprocess
import sys
from pathlib import Path
from unittest import mock

import onnxruntime
import psycopg2
from mlflow.telemetry.utils import is_telemetry_disabled
from packaging.requirements import Requirement
from packaging.utils import canonicalize_name
from ray._common.usage import usage_lib

import seedrace

PROJECT = Path(__file__).resolve().parents[2]
TRAINER = """
class Line:
    def __init__(self, params, run): self.slope = params["slope"]
    def step(self): return {"score": self.slope}
    def save(self, folder): pass
    def load(self, folder): pass
"""
SWEEP = """
trainer: line:Line
iterations: 2
metric: score
mode: max
seeds: 1
search: {slope: {grid: [1, 2]}}
"""


def run(command):
    return subprocess.run(command.split(), check=True, stdout=subprocess.PIPE, text=True, timeout=600).stdout


def holds_the_pinned_versions_and_the_package():
    lines = (PROJECT / "constraints.txt").read_text().splitlines()
    pins = {pin.name: pin.specifier for pin in map(Requirement, lines)}
    installed = {canonicalize_name(each.name): each.version for each in importlib.metadata.distributions()}
    loose = {name for name, version in installed.items() if name not in pins or version not in pins[name]}
    assert loose == {"seedrace"}, loose
    assert ("isaaclab" in installed) == (sys.argv[1] == "isaac")
    assert "pytest" not in installed
    for module in (seedrace, onnxruntime, psycopg2):
        assert Path(module.__file__).is_relative_to(sys.prefix), module.__file__


def calls_nobody():
    with mock.patch.object(usage_lib, "get_cloud_from_metadata_requests") as ask_the_clouds:
        usage_lib.get_cluster_config_to_report(Path("~/ray_bootstrap_config.yaml").expanduser())
    ask_the_clouds.assert_not_called()
    assert not usage_lib.usage_stats_enabled()
    assert not usage_lib._usage_stats_report_url().startswith("http")
    assert is_telemetry_disabled()
    assert not list(Path.home().rglob("deviceid"))  # ONNX Runtime's telemetry writes it on import.


def has_the_commands_of_the_manifests():
    assert importlib.metadata.version("ray") in run("ray --version")
    assert "--allowed-hosts" in run("mlflow server --help")


def plans_a_shipped_example():
    example = "isaaclab_cartpole_cpu" if sys.argv[1] == "isaac" else "grpo_ray_train"
    run(f"seedrace init {example}")
    assert json.loads(run(f"seedrace check {example}.yaml --json"))["configs"]


def runs_a_sweep():
    Path("line.py").write_text(TRAINER)
    Path("line.yaml").write_text(SWEEP)
    result = json.loads(run(f"{sys.argv[2]} seedrace run line.yaml --out sweep --json"))
    scores = {config["id"]: config["score"] for config in result["configs"]}
    assert (result["state"], scores[result["leader"]]) == ("finished", 2)


if __name__ == "__main__":
    os.environ["OMP_NUM_THREADS"] = "1"
    checks = [holds_the_pinned_versions_and_the_package, calls_nobody, has_the_commands_of_the_manifests]
    checks += [plans_a_shipped_example] + ([] if sys.argv[1] else [runs_a_sweep])
    for check in checks:
        check()
        print("The image", check.__name__.replace("_", " "), flush=True)
