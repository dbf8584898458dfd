"""The generated reference, the JSON Schema and the README's commands."""

import json
import re
import shlex
from pathlib import Path

import jsonschema
import pytest

from seedrace.config.document import parse
from seedrace.config.loading import load_sweep
from seedrace.config.sweep import Sweep
from seedrace.errors import InputError
from seedrace.sweeps.editors import SCHEMA
from seedrace.sweeps.examples import write_example
from tests.support.sweeping import LOCAL, seedrace
from tools.reference import generated
from tools.reference.keys import keys_of

ROOT = Path(__file__).parents[1]
README = (ROOT / "README.md").read_text()
VALIDATOR = jsonschema.Draft7Validator(json.loads(SCHEMA.read_text()))
TRAINER = "trainer: grpo\niterations: 4\n"
COMMAND = "command: [python, train.py, --epochs, 3]\nsteps: 100\n"
SHORTER = {
    "tune_configs/quickstart.yaml": ["iterations=2", "seeds=1", "tolerance=null", "tracking=false"],
    "own_script.yaml": ["steps=2000", "iterations=4", "samples=2", "seeds=1", "tracking=false"],
}
"""What is added to the README's `seedrace run FILE`, so that each takes seconds."""


def problems(text):
    return [error.message for error in VALIDATOR.iter_errors(parse(text, "sweep.yaml").data)]


def test_the_reference_is_what_the_code_gives():
    files = generated()
    stale = [file.name for file, text in files.items() if not file.exists() or file.read_text() != text]
    assert not stale, "Run `make reference`."
    assert set(ROOT.glob("docs/reference/*")) <= files.keys()


def test_every_sweep_key_has_help():
    blocks = [Sweep, *(key.block for key in keys_of(Sweep) if key.block)]
    assert [key.name for block in blocks for key in keys_of(block) if not key.help] == []


@pytest.mark.parametrize(
    "file",
    [*sorted(ROOT.glob("tune_configs/*.yaml")), ROOT / "k8s/sweep/sweep.yaml"],
    ids=lambda file: file.name,
)
def test_the_schema_accepts_every_example(file):
    assert problems(file.read_text()) == []


@pytest.mark.parametrize(
    "text",
    [
        TRAINER + "seeds: 3\nasha: false\ntracking: false\ntimeout: 1h30m\nmode: minimize\nmetric: loss",
        TRAINER + "seeds: [4, 7]\nasha: {rungs: 0.3}\nbudget: 8h\nsearch:\nname: 2024",
        TRAINER + "resources.gpu: 0.5\nx-notes: mine\nacross: {env: {name: [a, b]}}\ntolerance: 10%",
        TRAINER
        + "search: {agent: {lr: {loguniform: [1e-4, 1]}}, batch: {cases: [{a: 1}, {}]}}\nbaseline: {}",
        TRAINER + "budget: 10\nlearn_from: [sweeps/reach, {path: old.csv, by: lr}]",
        COMMAND + "switches: {agent: {norm: value}}\nstop: {signal: SIGINT, grace: 60s}\nresume: true",
    ],
)
def test_the_schema_accepts_what_seedrace_does(text, tmp_path):
    (tmp_path / "sweep.yaml").write_text(text)
    load_sweep(tmp_path / "sweep.yaml")
    assert problems(text) == []


@pytest.mark.parametrize(
    "text",
    [
        "trainer: grpo",
        TRAINER + "serach: {}",
        TRAINER + "resources: {gpus: 1}",
        TRAINER + "mode: best",
        TRAINER + "seeds: 0",
        TRAINER + "search: {lr: [1, 2]}",
        TRAINER + "search: {lr: {loguniform: [1]}}",
        TRAINER + "search: {lr: {log_uniform: [1, 2]}}",
    ],
)
def test_the_schema_refuses_what_seedrace_does(text, tmp_path):
    (tmp_path / "sweep.yaml").write_text(text)
    with pytest.raises(InputError):
        load_sweep(tmp_path / "sweep.yaml")
    assert problems(text)


def test_init_points_to_a_schema_that_moves_with_the_file(tmp_path):
    first_line = write_example("quickstart", tmp_path).read_text().splitlines()[0]
    named = first_line.removeprefix("# yaml-language-server: $schema=")
    assert named == "seedrace.schema.json"
    jsonschema.Draft7Validator.check_schema(json.loads((tmp_path / named).read_text()))


@pytest.mark.slow
def test_the_readmes_commands_run(tmp_path):
    """`make quickstart` is its recipe here, since the installation is the one that runs this test."""
    (recipe,) = re.findall(r"\nquickstart:.*\n\t\$\(BIN\)/(.*)", (ROOT / "Makefile").read_text())
    (tmp_path / "tune_configs").symlink_to(ROOT / "tune_configs")
    printed = []
    for line in "".join(re.findall(r"```sh\n(.*?)```", README, flags=re.DOTALL)).splitlines():
        program, *arguments = shlex.split(line.replace("make quickstart", recipe), comments=True)
        if program in ("git", "source"):
            continue
        assert program == "seedrace"
        if arguments[0] == "run":
            arguments += [f"--set={setting}" for setting in SHORTER[arguments[1]]]
        printed.append(seedrace(*arguments, cwd=tmp_path, program=LOCAL).stdout)

    (shown_output,) = re.findall(r"```text\n(.*?)```", README, flags=re.DOTALL)
    for heading in shown_output.splitlines()[:2]:
        assert heading.split() in [line.split() for line in printed[0].splitlines()]
    (shown_file,) = re.findall(r"```yaml\n(.*?)```", README, flags=re.DOTALL)
    assert (tmp_path / "own_script.yaml").read_text().endswith(shown_file)
    result = json.loads(seedrace("status", "sweeps/own_script", "--json", cwd=tmp_path).stdout)
    assert result["state"] == "finished" and result["leader"]
