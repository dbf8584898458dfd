"""Edits between and during a sweep's sessions. A run scores LEVEL plus its config's bonus."""

import shutil
import sys

import pytest

import seedrace
from seedrace.config.loading import load_sweep
from seedrace.policies.actions import Choice, refuse_edited_code
from seedrace.storage.journal import read_state
from seedrace.storage.store import Store
from seedrace.sweeps.folders import open_record
from seedrace.sweeps.growing import reuse_runs
from seedrace.sweeps.planning import plan_sweep
from tests.support import sweeping
from tests.support.s3 import stand_in_bucket
from tests.support.sessions import InProcess
from tests.support.sweeping import as_json, runs_of

TRAINER = """
LEVEL = 100
def train(params, run):
    for iteration in range(run.iterations):
        import edited_lazily
        if "log" in params:
            with open(params["log"], "a") as log:
                log.write("more")
        yield {"return": LEVEL + params["bonus"]}
"""
KEYS = {
    "trainer": "edited:train",
    "iterations": 3,
    "metric": "return",
    "mode": "max",
    "seeds": 2,
    "tracking": False,
    "search": {"bonus": {"grid": [0, 1]}},
}


@pytest.fixture(autouse=True)
def edit(project, monkeypatch):
    """Writes files, and forgets the modules, as a new driver and its workers would."""
    monkeypatch.setattr(sys, "path", list(sys.path))
    monkeypatch.setattr(sys, "dont_write_bytecode", True)

    def write(files):
        for name in ("edited", "edited_lazily"):
            sys.modules.pop(name, None)
        return project(files)

    write({"edited.py": TRAINER, "edited_lazily.py": "", "unused.py": ""})
    return write


def scores(result):
    return sorted(run.score for config in result.configs for run in config.runs if run.state == "finished")


def planned(**keys):
    return plan_sweep(load_sweep(KEYS | keys), starting=True)


def test_run_and_extend_refuse_an_edit_until_it_is_undone_or_accepted(edit, tmp_path):
    out = tmp_path / "out"
    InProcess(out, **KEYS).run()
    edit({"unused.py": "x = 1", "edited.py": TRAINER.replace("\n", "\r\n")})
    InProcess(out, **KEYS).run()
    edit({"edited_lazily.py": "x = 1"})
    for call in (
        lambda: seedrace.run(KEYS, out),
        lambda: seedrace.run(KEYS, out, retry_failed=True),
        lambda: seedrace.extend(out, 4),
    ):
        with pytest.raises(seedrace.InputError, match=r"^edited_lazily.py changed.*--same-code"):
            call()
    InProcess(out, same_code=True, **KEYS).run()
    assert "edited_lazily.py changed" in InProcess(out, **KEYS).run().notes[-1]
    assert [(out / f"code-copy/{each}/edited_lazily.py").read_text() for each in (1, 2)] == ["", "x = 1"]


CLASS = """
class Trainer:
    def __init__(self, params, run): pass
    def step(self): return {"return": 1}
    def save(self, folder): (folder / "state").touch()
    def load(self, folder): pass
    def evaluate(self): return {"return": 1}
"""


def test_eval_refuses_edited_code_and_needs_no_training_data(edit, tmp_path, local):
    base = edit({"edited.py": CLASS, "clips.csv": "1"})
    keys = KEYS | {"trainer": "edited:Trainer", "params": {"data": "clips.csv"}}
    seedrace.run(keys, tmp_path / "out", progress=False)
    (base / "clips.csv").unlink()
    refuse_edited_code(Choice(Store(tmp_path / "out"), None))
    edit({"edited.py": CLASS.replace("1", "2")})
    assert "edited.py changed" in sweeping.seedrace("eval", tmp_path / "out", status=2).stderr
    assert as_json("eval", tmp_path / "out", "--same-code")["metrics"]["return"]["mean"] == 2


@pytest.mark.parametrize(
    ("addition", "asks"),
    [
        ("def f(): import torch", False),
        ("def f(): torch.cuda.is_available()", True),
        ("def f(): import jax.numpy", True),
        ("train.uses_gpu = False\ndef f(): import jax", False),
    ],
)
def test_code_that_could_use_a_gpu_is_asked_about_one(edit, addition, asks):
    edit({"edited.py": TRAINER + addition})
    assert planned().may_need_gpu == asks


def test_a_variable_counts_as_code_unless_it_is_a_secret(tmp_path, local, monkeypatch):
    params = {"data": "{env:DATA}", "db": "db://ana:{env:A}@host", "a": "{env:HF_TOKEN} {env:SLURM_JOB_ID}"}
    keys, out = KEYS | {"params": params}, tmp_path / "out"
    monkeypatch.setenv("DATA", "expert")
    for value in ("made-up-1", "made-up-2"):
        for name in ("A", "HF_TOKEN", "SLURM_JOB_ID"):
            monkeypatch.setenv(name, name + value)
        assert seedrace.run(keys, out, progress=False).state == "finished"
    monkeypatch.setenv("DATA", "random")
    for call in (lambda: seedrace.run(keys, out), lambda: seedrace.extend(out, 3)):
        with pytest.raises(seedrace.InputError, match=r"^\{env:DATA\} changed"):
            call()
    grown = seedrace.run(keys, tmp_path / "grown", reuse=out, progress=False)
    assert any("{env:DATA} changed" in warning for warning in grown.warnings)


def test_a_sweep_whose_runs_only_failed_starts_again_on_its_mended_file(edit, tmp_path, local):
    edit({"edited.py": TRAINER.replace("run.iterations", "2")})
    assert seedrace.run(KEYS, tmp_path / "out", progress=False).state == "failed"
    mended = seedrace.run(KEYS | {"iterations": 2}, tmp_path / "out", progress=False)
    assert scores(mended) == [100, 100, 101, 101] and "when iterations changed" in " ".join(mended.notes)


def test_a_moved_project_resumes_its_sweep_in_s3_unless_it_was_edited(edit, tmp_path, monkeypatch):
    keys = {"params": {"data": str(edit({"../data.csv": "1"}).parent / "data.csv")}}
    with stand_in_bucket() as bucket:
        store = Store(bucket.uri)
        InProcess(bucket.uri, **KEYS, **keys).run()
        monkeypatch.chdir(shutil.copytree(edit({}), tmp_path / "job/upload"))
        assert open_record(store, planned(**keys)).status == "finished"
        (tmp_path / "job/upload/edited.py").write_text(TRAINER + "x = 1")
        with pytest.raises(seedrace.InputError, match=r"^edited.py changed"):
            open_record(store, planned(**keys))


def test_extend_in_a_later_ray_job_sees_that_jobs_code(edit, tmp_path, monkeypatch):
    InProcess(tmp_path / "out", **KEYS).run()
    upload = shutil.copytree(edit({}), tmp_path / "upload")
    (upload / "edited.py").write_text(TRAINER + "x = 1")
    monkeypatch.setenv("PYTHONPATH", str(upload))
    with pytest.raises(seedrace.InputError, match=r"edited.py changed"):
        seedrace.extend(tmp_path / "out", 4)


def test_a_folder_from_before_fingerprints_goes_on(edit, tmp_path):
    InProcess(tmp_path / "out", **KEYS).run()
    (tmp_path / "out/fingerprint.json").unlink()
    edit({"edited.py": TRAINER + "x = 1"})
    assert scores(InProcess(tmp_path / "out", **KEYS).run()) == [100, 100, 101, 101]
    assert not (tmp_path / "out/fingerprint.json").exists()


@pytest.mark.parametrize(("same_code", "reused"), [(False, 0), (True, 4)])
def test_from_reuses_nothing_of_other_code(edit, tmp_path, same_code, reused):
    InProcess(tmp_path / "old", **KEYS).run()
    edit({"edited.py": TRAINER.replace("100", "500")})
    new, plan, said = Store(tmp_path / "new"), planned(), []
    reuse_runs(
        Store(tmp_path / "old"), new, open_record(new, plan), plan.code, said.append, same_code=same_code
    )
    assert len(read_state(new).started_runs) == reused
    assert "edited.py changed since they trained" in said[-1]


@pytest.mark.parametrize("reports", [0, 2])
def test_a_sweep_whose_runs_only_failed_starts_again_once_it_is_mended(edit, tmp_path, reports):
    out, keys = tmp_path / "out", KEYS | {"search": {"bonus": {"grid": [0, 1, 2, 3, 4]}}, "seeds": 1}
    edit({"edited.py": TRAINER.replace("import edited_lazily", f"assert iteration < {reports}")})
    assert InProcess(out, **keys).run().state == "failed"
    edit({"edited.py": TRAINER})
    assert scores(InProcess(out, **keys, asha={"protect": 4}).run())[-1] == 104
    if reports:
        assert seedrace.load(out / "before-edit/1").compute.iterations == 10


@pytest.mark.parametrize(
    ("file", "reports", "finished"),
    [("edited.py", 0, []), ("edited.py", 1, [100]), ("edited_lazily.py", 1, [])],
)
def test_an_edit_stops_a_live_sweep_and_spoils_no_run(edit, tmp_path, file, reports, finished):
    """A run that has loaded the edited file goes on to its end. One that might yet read it does not count."""
    keys = KEYS | {"search": {"bonus": {"grid": [0]}}}
    session = InProcess(tmp_path / "out", **keys)
    trial, breaking = session.suggest(), {file: "raise ValueError"}
    if not reports:
        edit({file: TRAINER.replace("100", "500")})
    session.train(trial, after_step=lambda: edit(breaking))
    assert session.suggest() is None
    assert f"{file} changed while it ran" in str(session.controller.error)
    result = session.result()
    assert scores(result) == finished and not any(run.failure for run in result.configs[0].runs)
    edit({"edited.py": TRAINER, "edited_lazily.py": ""})
    assert scores(InProcess(tmp_path / "out", **keys).run()) == [100, 100]


def test_saving_unchanged_and_a_log_that_runs_append_to_are_no_edits(edit, tmp_path):
    edit({"log.txt": "earlier"})
    for _ in range(2):
        session = InProcess(tmp_path / "out", **KEYS, params={"log": "log.txt"})
        result = session.run(after_step=lambda: edit({"edited.py": TRAINER, "unused.py": "x = 1"}))
        assert (result.state, scores(result)) == ("finished", [100, 100, 101, 101])


SCRIPT = """
import json, pathlib, sys
LEVEL = 100
print(json.dumps({"step": 1, "return": LEVEL}))
if sys.argv[1] == "1" and not pathlib.Path(__file__ + ".done").exists():
    pathlib.Path(__file__ + ".done").touch()
    pathlib.Path(__file__).write_text("raise SystemExit(1)")
"""


@pytest.mark.ray
def test_a_script_that_is_edited_under_a_real_sweep(edit, on_head):
    sweep = (
        "{command: 'python t.py {seed}', steps: 1, metric: return, mode: max, seeds: 3, "
        + "tracking: false, resources: {cpu: 8, gpu: 0}}"
    )
    edit({"t.py": SCRIPT, "sweep.yaml": sweep})
    stopped = as_json("run", "sweep.yaml", env=on_head, status=1)
    assert stopped["state"] == "stopped" and "t.py changed while it ran" in stopped["error"]
    assert [run["state"] for run in runs_of(stopped).values()] == ["finished", "pending", "pending"]
    edit({"t.py": SCRIPT + "# A comment."})
    finished = as_json("run", "sweep.yaml", "--same-code", env=on_head)
    assert [run["score"] for run in runs_of(finished).values()] == [100, 100, 100]
