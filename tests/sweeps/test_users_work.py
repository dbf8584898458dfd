"""A sweep leaks none of the user's secrets and changes none of their files, whatever command is given."""

import hashlib
import json
import re
import shutil
import sys
import zipfile
from dataclasses import dataclass, field
from pathlib import Path

import pytest

import seedrace
from seedrace.policies.actions import Choice, evaluate, export
from seedrace.storage.header import read_header
from seedrace.storage.store import Store
from tests.support import sweeping
from tests.support.commands import sweep_with
from tests.support.s3 import stand_in_bucket

MARK = "mAdEuP"
"""In every secret, and nowhere else."""

SCRIPT = """
import hashlib, json, os, sys
given = [os.environ["WANDB_API_KEY"], os.environ["LOGIN"], *sys.argv[1:]]
print("starting with", given)
assert "width: 8" in open("base.yaml").read() and open(sys.argv[1] + "/walk").read() == "clip"
secrets = sorted(word for word in given if "MaDeUp".swapcase() in word)
open("best.pt", "w").write(hashlib.sha256(repr(secrets).encode()).hexdigest())
if "--lr=3" in given:
    raise ValueError(f"cannot log in with {given}")
print(json.dumps({"step": 1, "return": "--lr=2" in given}))
"""

SWEEP = """
command: >-
  WANDB_API_KEY=mAdEuP-variable LOGIN={env:MY_LOGIN} PYTHON -S train.py ./clips
  --config base.yaml --save best.pt
  --hf-token mAdEuP-option --db db://ana:mAdEuP-uri@host --seed {seed} --steps {steps} {flags}
steps: 1
metric: return
mode: max
seeds: 1
params:
  hub: {password: mAdEuP-nested}
  note: as {env:MY_LOGIN}
across:
  clip: ["https://host/walk?token=mAdEuP-query"]
search:
  login:
    cases:
      - {lr: 2, api_key: mAdEuP-leader}
      - {lr: 3, api_key: mAdEuP-failing}
"""
LEADERS_SECRETS = [
    *(
        "mAdEuP-variable",
        "mAdEuP-login",
        "mAdEuP-option",
        "db://ana:mAdEuP-uri@host",
        "--note=as mAdEuP-login",
    ),
    *("--hub.password=mAdEuP-nested", "--clip=https://host/walk?token=mAdEuP-query"),
    *("--api_key=mAdEuP-leader", "--hf_token=mAdEuP-set"),
]


def digests(folder):
    files = (file for file in folder.rglob("*") if file.is_file())
    return {file.relative_to(folder): hashlib.sha256(file.read_bytes()).hexdigest() for file in files}


@dataclass
class Story:
    """What a user did, in `project`, with everything written to `written`."""

    project: Path
    written: Path
    printed: dict[str, str] = field(default_factory=dict)
    changed_the_project: list[str] = field(default_factory=list)

    def do(self, name, *arguments, **options):
        before = digests(self.project)
        done = sweeping.seedrace(*arguments, cwd=self.project, **options)
        self.printed[name] = done.stdout + done.stderr
        if digests(self.project) != before:
            self.changed_the_project.append(name)


@pytest.fixture(scope="module")
def story(head, tmp_path_factory):
    """On a cluster whose workers do not have the driver's variables."""
    story = Story(tmp_path_factory.mktemp("project"), tmp_path_factory.mktemp("written"))
    project, out = story.project, story.written / "out"
    (project / "clips").mkdir()
    config = f"width: 8\napi_key: {MARK}-file"
    files = {"train.py": SCRIPT, "base.yaml": config, "best.pt": "my model", "clips/walk": "clip"}
    for name, text in (files | {"sweep.yaml": SWEEP.replace("PYTHON", sys.executable)}).items():
        (project / name).write_text(text)
    env = head.env | {"RAY_ADDRESS": head.address, "MY_LOGIN": f"{MARK}-login"}
    settings = ("--set", f"params.hf_token={MARK}-set", "--set", "resources.gpu=0")
    story.do("check", "check", "sweep.yaml", *settings, env=env)
    story.do("run", "run", "sweep.yaml", *settings, "--out", out, env=env)
    story.do("report", "report", out, "--csv", env=env)
    story.do("export", "export", out, "--to", story.written / "best", env=env)
    story.do("leader", "leader", out, "--to", story.written / "leader.yaml", env=env)
    story.do("run the leader", "run", story.written / "leader.yaml", env=env, status=2)
    story.do("extend", "extend", out, "--seeds", 2, env=env, status=2)
    story.do("sync", "sync", out, env=env)
    return story


def contents(file):
    if not zipfile.is_zipfile(file):
        return file.read_bytes()
    with zipfile.ZipFile(file) as archive:
        return b"".join(map(archive.read, archive.namelist()))


@pytest.mark.ray
def test_no_secret_is_written_or_printed_and_every_one_trains(story):
    files = [file for file in story.written.rglob("*") if file.is_file()]
    assert {"mlflow.db", "report.html", "output.log", "policy.json"} <= {file.name for file in files}
    assert [file for file in files if MARK.encode() in contents(file)] == []
    assert [name for name, text in story.printed.items() if MARK in text] == []
    salt = read_header(Store(story.written / "out")).salt
    with_salt = {file.name for file in files if salt.encode() in contents(file)}
    assert with_salt == {"sweep.json", "sweep-backup.json"} and salt not in "".join(story.printed.values())
    trained_with = (story.written / "best/best.pt").read_text()
    assert trained_with == hashlib.sha256(repr(sorted(LEADERS_SECRETS)).encode()).hexdigest()
    log = (story.written / "out/runs/c01-s0-t0/output.log").read_text()
    assert "ValueError: cannot log in with ['***" in log and "'{env:MY_LOGIN}'" in log
    assert "is the mask" in story.printed["extend"] and "is the mask" in story.printed["run the leader"]


@pytest.mark.ray
def test_no_command_changes_the_users_folder(story):
    assert story.changed_the_project == []
    assert {file.name for file in (story.written / "best").iterdir()} == {
        "best.pt",
        "policy.json",
        "sweep.yaml",
    }


class Echo:
    """It scores the length of its token, and shows it in every way that it can."""

    def __init__(self, params, run):
        self.token = params["hf_token"]
        print(self.token, file=sys.__stdout__)
        run.warn(f"using {self.token}")

    def step(self):
        return {"length": len(self.token)}

    def evaluate(self):
        return self.step()

    def export(self, folder):
        raise ValueError(self.token)

    def save(self, folder):
        (folder / "state").touch()

    def load(self, folder):
        pass


def race(out, token, **options):
    keys = {"iterations": 1, "seeds": 1, "metric": "length", "mode": "max", "tracking": False}
    return seedrace.run(
        {"trainer": Echo, "params": {"hf_token": token}, **keys}, out, progress=False, **options
    )


def test_a_class_gets_its_secret_or_does_not_start(local, tmp_path, monkeypatch, capfd):
    out, token = tmp_path / "out", f"{MARK}-10c"
    assert race(out, token).configs[0].score == 10
    with pytest.raises(seedrace.InputError, match="is the mask"):
        seedrace.extend(out, 2, progress=False)
    with pytest.raises(seedrace.InputError, match=r"--set 'params\.hf_token="):
        evaluate(Choice(Store(out), None), 1, "cpu")
    again = Choice(Store(out), None, [f"params.hf_token={token}"])
    evaluation = evaluate(again, 1, "cpu")
    assert evaluation["metrics"]["length"]["mean"] == 10
    with pytest.raises(seedrace.SeedraceError, match=r"ValueError: \*\*\*"):
        export(again, tmp_path / "best")

    with pytest.raises(seedrace.InputError, match="Set TOKEN"):
        race(out, "{env:TOKEN}")
    monkeypatch.setenv("TOKEN", token)
    race(out, "{env:TOKEN}")
    assert [run.score for run in seedrace.extend(out, 2, progress=False).configs[0].runs] == [10, 10]
    stored = b"".join(contents(file) for file in out.rglob("*") if file.is_file()).decode(errors="replace")
    assert "using {env:TOKEN}" in stored
    assert token not in stored + json.dumps(evaluation) + "".join(capfd.readouterr())


def test_only_a_run_with_the_same_secret_is_reused(local, tmp_path):
    race(tmp_path / "first", "made-up-1")
    same, other = (
        race(tmp_path / token, token, reuse=tmp_path / "first") for token in ("made-up-1", "made-up-22")
    )
    assert any("Reused 1 run" in note for note in same.notes)
    assert other.configs[0].score == 10


def test_masks_differ_between_sweeps_and_match_in_one_that_resumes_or_grows(tmp_path):
    """Each process draws a salt of its own, so these are real processes."""
    (tmp_path / "train.sh").write_text("""echo '{"step": 1, "r": 1}'""")
    search = {"api_key": {"grid": ["made-up-1", "made-up-2"]}}
    sweep = sweep_with("sh train.sh {flags}", steps=1, iterations=1, seeds=1, tracking=False, search=search)
    (tmp_path / "sweep.json").write_text(json.dumps(sweep))

    def run(*options):
        result = sweeping.as_json("run", "sweep.json", *options, cwd=tmp_path, program=sweeping.LOCAL)
        return {config["params"]["api_key"] for config in result["configs"]}, " ".join(result["notes"])

    first, _ = run("--out", "first")
    assert len(first) == 2 and all(re.fullmatch(r"\*{3}\w{8}", mask) for mask in first)
    assert run("--out", "first")[0] == first
    assert run("--out", "other")[0].isdisjoint(first)
    grown, notes = run("--from", "first", "--set", "search.api_key={grid: [made-up-3, made-up-2]}")
    assert len(grown & first) == 1 and "Reused 1 run" in notes


def test_a_folder_from_an_earlier_release_passes_what_it_passed(local, tmp_path, monkeypatch):
    """`finished` was written by release cb0d3e1, from the sweep file beside it."""
    shutil.copytree(
        Path(__file__).parents[1] / "compatibility/format-2-command", tmp_path, dirs_exist_ok=True
    )
    monkeypatch.chdir(tmp_path)
    with pytest.raises(seedrace.InputError, match="how does the script read false"):
        seedrace.check("sweep.yaml")
    header = Path("finished/sweep.json")
    stored = json.loads(header.read_text())
    stored["sweep"]["tracking"] = False
    header.write_text(json.dumps(stored))
    shutil.copytree("finished", "extended")
    seedrace.run("sweep.yaml", "finished", overrides=["tracking=false"], progress=False)
    assert "made-up" not in (tmp_path / "finished/sweep.json").read_text()
    assert [run.score for run in seedrace.extend("extended", 2, progress=False).configs[0].runs] == [1, 1]
    assert Choice(Store("extended"), None).long_run().switches == "value"


def test_in_a_bucket_too_export_leaves_out_the_copies_that_a_run_only_read(local, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Path("configs").mkdir()
    Path("configs/base.yaml").write_text("width: 8")
    Path("best.pt").write_text("mine")
    Path("train.sh").write_text("""cat $1 >> $2; echo '{"step": 1, "r": 1}'""")
    sweep = sweep_with(
        "sh train.sh configs/base.yaml best.pt", steps=1, iterations=1, seeds=1, tracking=False
    )
    with stand_in_bucket() as bucket:
        seedrace.run(sweep, bucket.uri, progress=False)
        export(Choice(Store(bucket.uri), None), Path("export"))
    assert {file.name for file in Path("export").iterdir()} == {"best.pt", "policy.json", "sweep.yaml"}
    assert (Path("best.pt").read_text(), Path("export/best.pt").read_text()) == ("mine", "minewidth: 8")


def test_export_masks_a_secret_that_the_script_saved(local, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Path("train.sh").write_text("""echo "$@" > args.txt; echo '{"step": 1, "r": 1}'""")
    sweep = sweep_with("sh train.sh --hf-token made-up-1", steps=1, iterations=1, seeds=1, tracking=False)
    seedrace.run(sweep, "out", progress=False)
    export(Choice(Store("out"), None), Path("export"))
    assert {file.name for file in Path("export").iterdir()} == {"args.txt", "policy.json", "sweep.yaml"}
    assert Path("export/args.txt").read_text() == "--hf-token REDACTED\n"


def test_check_eval_and_from_write_nothing_to_what_they_read(tmp_path, monkeypatch):
    monkeypatch.delenv("PYTHONDONTWRITEBYTECODE", raising=False)
    project = tmp_path / "project"
    (project / "package").mkdir(parents=True)
    (project / "package/level.py").write_text("LEVEL = 1")
    (project / "mine.py").write_text(
        "class Trainer:\n"
        "    def __init__(self, params, run): import package.level\n"
        "    def step(self): return {'r': 1}\n"
        "    def save(self, folder): (folder / 'state').touch()\n"
        "    def load(self, folder): (folder / 'state').read_text()\n"
        "    evaluate = step\n"
    )
    keys = {"iterations": 1, "seeds": 1, "metric": "r", "mode": "max", "tracking": False}
    (project / "sweep.json").write_text(json.dumps({"trainer": "mine:Trainer", **keys}))
    story = Story(project, tmp_path)
    story.do("check", "check", "sweep.json")
    story.do("run", "run", "sweep.json", "--out", tmp_path / "first", program=sweeping.LOCAL)
    shutil.move(tmp_path / "first", project)
    story.do("eval", "eval", "first")
    story.do("from", "run", "sweep.json", "--from", "first", "--out", "../next", program=sweeping.LOCAL)
    assert story.changed_the_project == [] and "Reused 1 run" in story.printed["from"]
