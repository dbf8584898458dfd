"""Every key that a release printed with `--json` is still printed. That release wrote the list."""

import json
import shutil
from pathlib import Path

import pytest

from tests.support.sweeping import LOCAL, as_json, seedrace

RELEASE = Path(__file__).parent / "format-1"


def keys_of(document, prefix=""):
    if isinstance(document, list):
        return {key for item in document for key in keys_of(item, prefix)}
    if not isinstance(document, dict):
        return set()
    return {
        key
        for name, value in document.items()
        for key in (prefix + name, *keys_of(value, f"{prefix}{name}."))
    }


@pytest.mark.slow
def test_a_sweep_stopped_half_way_resumes_and_every_command_prints_the_keys_that_it_did(tmp_path):
    folder = shutil.copytree(RELEASE / "halfway", tmp_path / "halfway")
    file = shutil.copy(RELEASE / "halfway.yaml", tmp_path)
    shutil.copy(Path(__file__).parents[1] / "support/user/toys.py", tmp_path)
    result = as_json("run", file, "--out", folder, program=LOCAL)
    assert (result["leader"], result["verdict"]) == ("c00", "winner")
    assert {config["id"]: config["score"] for config in result["configs"]} == pytest.approx(
        {"c00": 4.376735, "c03": 3.506775, "c02": 2.623569, "c04": 1.746847, "c01": 0.437368}, abs=1e-6
    )
    assert not any("damaged" in warning for warning in result["warnings"])

    seedrace("report", folder, "--csv")
    earlier_export = shutil.copytree(RELEASE / "export", tmp_path / "export")
    printed = {
        "check": as_json("check", file),
        "compare": as_json("compare", folder / "runs.csv", "--by", "config", "--metric", "score"),
        "eval": as_json("eval", folder),
        "export": as_json("export", folder, "--to", earlier_export, "--replace"),
        "init": as_json("init"),
        "report": as_json("report", folder),
        "sync": as_json("sync", folder),
    }
    for command, released in json.loads((RELEASE / "json-keys.json").read_text()).items():
        assert set(released) - keys_of(printed[command]) == set(), command
