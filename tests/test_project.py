"""The examples, the manual and the command line's manners."""

import re
import subprocess
import sys
from pathlib import Path

import pytest

import seedrace as api
from seedrace.sweeps.editors import SCHEMA_LINE
from tests.support import roboeval
from tests.support.sweeping import LOCAL, as_json, seedrace

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", ROOT / "CONTRIBUTING.md", *sorted(ROOT.glob("docs/**/*.md"))]


def example_param(file):
    group = [pytest.mark.xdist_group("isaac")] if "isaac" in file.name else []
    return pytest.param(file, id=file.name, marks=group)


@pytest.mark.slow
@pytest.mark.parametrize("file", [example_param(file) for file in sorted(ROOT.glob("tune_configs/*.yaml"))])
def test_every_example_passes_check(file, monkeypatch):
    roboeval.install(monkeypatch)
    if "isaac" in file.name:
        pytest.importorskip("isaaclab")
    assert api.check(file)["configs"]


def test_init_lists_and_writes_examples_and_overwrites_nothing(tmp_path):
    sweep_files = {file.stem for file in ROOT.glob("tune_configs/*.yaml")}
    assert as_json("init")["examples"].keys() == sweep_files | {"slurm"}
    seedrace("init", "quickstart", cwd=tmp_path)
    written = tmp_path / "quickstart.yaml"
    assert written.read_text() == SCHEMA_LINE + (ROOT / "tune_configs/quickstart.yaml").read_text()
    written.write_text("mine")
    assert "Move it away" in seedrace("init", "quickstart", cwd=tmp_path, status=2).stderr
    assert written.read_text() == "mine"


@pytest.mark.slow
def test_the_manuals_trainer_runs_and_keeps_the_contract(tmp_path):
    page = (ROOT / "docs/your-own-trainer.md").read_text()
    for name, code in re.findall(r"```\w+\n# (\S+)\n(.*?)```", page, flags=re.DOTALL):
        (tmp_path / name).write_text(code)
    subprocess.run([sys.executable, "-m", "pytest", "-q", "test_descent.py"], cwd=tmp_path, check=True)
    settings = ["--set", "sampler=tpe", "--set", "samples=12", "--set", "tracking=false"]
    result = as_json("run", "descent.yaml", *settings, cwd=tmp_path, program=LOCAL)
    leader = result["configs"][0]
    assert 0.01 < leader["params"]["learning_rate"] < 0.3 and 0 < leader["score"] < 1
    assert (tmp_path / "sweeps/descent/report.html").exists()


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_somewhere(page):
    targets = re.findall(r"\]\((?!http|#)([^)#]+)", page.read_text())
    assert [target for target in targets if not (page.parent / target).exists()] == []


def test_bad_input_exits_2_before_anything_is_written(tmp_path):
    (tmp_path / "sweep.yaml").write_text("trainer: grpo\niterations: 3\nserach: {}")
    refusal = seedrace("run", "sweep.yaml", cwd=tmp_path, status=2)
    assert "sweep.yaml:3" in refusal.stderr and not refusal.stdout
    assert "There is no sweep" in as_json("status", tmp_path, status=2)["error"]
    assert [file.name for file in tmp_path.iterdir()] == ["sweep.yaml"]


def test_a_path_that_the_system_refuses_is_bad_input_in_json_too(tmp_path):
    (file := tmp_path / "file").touch()
    stored = Path(__file__).parent / "compatibility/format-1/finished"
    assert f"{file}: Not a directory" in as_json("export", stored, "--to", file, status=2)["error"]


def test_help_and_status_load_nothing_heavy():
    code = "import sys, seedrace.cli, seedrace.results.stored, seedrace.report.terminal; print(*sys.modules)"
    loaded = subprocess.run(
        [sys.executable, "-c", code], capture_output=True, text=True, check=True
    ).stdout.split()
    assert not {"ray", "mlflow", "torch", "mujoco", "pyarrow", "scipy.special"} & set(loaded)


def test_the_source_root_does_not_hide_pythons_platform_module():
    assert not (ROOT / "platform/__init__.py").exists()
