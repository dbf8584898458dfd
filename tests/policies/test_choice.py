"""What `eval`, `play`, `export` and `leader` take from a sweep folder."""

import os
from pathlib import Path

import pytest

from seedrace import InputError
from seedrace.cli.policies import leader
from seedrace.cli.progress import notices_shown, printing_hidden
from seedrace.config.loading import load_sweep
from seedrace.policies.actions import Choice, evaluate, export
from seedrace.storage.journal import read_state
from seedrace.storage.store import Store
from seedrace.trainers.interface import Notice
from tests.support.sessions import InProcess
from toys import Toy

FINISHED = Path(__file__).parents[1] / "compatibility/format-1/finished"


@pytest.fixture
def built(monkeypatch):
    """The params and the context of each Toy that is built."""
    calls, build = [], Toy.__init__
    monkeypatch.setattr(Toy, "__init__", lambda toy, *given: (calls.append(given), build(toy, *given))[1])
    return calls


def test_set_changes_the_params_of_every_run_and_is_named_in_the_output(built, tmp_path):
    choice = Choice(Store(FINISHED), None, ["params.quality=7", "params.note=warp"])
    assert evaluate(choice, sets=1, device="cpu")["overrides"] == choice.overrides
    assert export(choice, tmp_path)["params"]["quality"] == 7
    assert [run.purpose for _, run in built] == ["evaluate", "evaluate", "export"]
    assert [(params.quality, params.note) for params, _ in built] == [(7, "warp")] * 3


def test_a_result_that_only_repeats_gets_no_interval(monkeypatch):
    monkeypatch.setattr(Toy, "evaluate", lambda toy, seed: {"same": 0.6, "varied": seed})
    choice = Choice(Store(FINISHED), None)
    metrics = evaluate(Choice(Store(FINISHED), choice.runs[0].id), sets=3, device="cpu")["metrics"]
    assert metrics["same"] == {"mean": pytest.approx(0.6), "interval": None}
    # t(0.975, 2) = 4.303, and the deviation of 1, 2 and 3 is 1.
    assert metrics["varied"]["interval"] == pytest.approx((2 - 2.484, 2 + 2.484), abs=1e-3)


@pytest.mark.parametrize(
    ("setting", "device", "words"),
    [
        ("iterations=3", "cpu", "only params can change"),
        ("params.quality", "cpu", "write KEY=VALUE"),
        ("params.quality=high", "cpu", "--set params.quality: should be a valid number"),
        pytest.param("params.quality=1", "gpu0", "--device gpu0 cannot be used", marks=pytest.mark.slow),
    ],
)
def test_a_wrong_flag_is_refused_before_a_trainer_is_built(built, setting, device, words):
    with pytest.raises(InputError, match=words):
        evaluate(Choice(Store(FINISHED), None, [setting]), sets=1, device=device)
    assert built == []


@pytest.fixture
def of_a_command(monkeypatch, tmp_path):
    """The stored sweep, as if a script had trained it."""
    record = read_state(Store(FINISHED))
    script = {"trainer": "command", "command": "python ppo.py {flags}", "steps": 600}
    record.sweep = record.sweep.model_copy(update=script)
    for log in record.started_runs:
        log.checkpoints.clear()
    monkeypatch.setattr("seedrace.policies.choice.read_state", lambda store: record)
    return Choice(Store(tmp_path / "sweep"), None)


def test_the_leader_of_runs_with_no_checkpoint_is_written_with_its_command(of_a_command):
    sweep = of_a_command.long_run(iterations=18)
    assert (sweep.command, sweep.steps, sweep.iterations) == ("python ppo.py {flags}", 1800, 18)
    assert sweep.params.items() >= of_a_command.config.params.items()


def test_with_no_checkpoint_export_copies_the_best_runs_files_and_eval_names_them(of_a_command, tmp_path):
    best = max(of_a_command.config.runs, key=lambda run: run.score).id
    files, to = tmp_path / "sweep/runs" / best / "files", tmp_path / "export"
    with pytest.raises(InputError, match=f"Its own files are in {files}"):
        evaluate(of_a_command, sets=1, device="cpu")
    with pytest.raises(InputError, match=f"{best} wrote no files"):
        export(of_a_command, to)
    for name in ("runs/ppo/model.zip", ".earlier-attempts/1/model.zip"):
        (files / name).parent.mkdir(parents=True)
        (files / name).write_text(name)
    assert export(of_a_command, to)["run"] == best
    assert {file.name for file in to.iterdir()} == {"policy.json", "sweep.yaml", "runs"}
    assert (to / "runs/ppo/model.zip").read_text() == "runs/ppo/model.zip"

    (files / "policy.json").write_text("the script's own")
    export(of_a_command, to, replace=True)
    assert (to / "files/policy.json").read_text() == "the script's own"


def test_libraries_are_heard_only_before_a_traceback_and_warnings_once(capfd):
    with notices_shown(animated=True) as listener, printing_hidden():
        os.write(2, b"no CUDA driver\n")
        for notice in (Notice("warning", "clips are short"), Notice("status", "starting")) * 2:
            listener(notice)
    assert capfd.readouterr() == ("", "Warning: clips are short\n")
    with pytest.raises(KeyError), printing_hidden():
        os.write(1, b"solver overflow\n")
        raise KeyError
    assert capfd.readouterr() == ("", "solver overflow\n")


def test_each_task_is_evaluated_and_exported_on_its_own_and_the_leader_keeps_them_all(built, tmp_path):
    search = {"quality": {"grid": [1, 2, 3, 4]}}
    InProcess(tmp_path, search=search, across={"note": ["a", "b"]}, seeds=2, asha=False).run()
    choice = Choice(Store(tmp_path), None)
    built.clear()
    evaluation = evaluate(choice, sets=1, device="cpu")
    assert [params.note for params, _ in built] == ["a", "a", "b", "b"]
    assert list(evaluation["metrics"]) == ["score (note=a)", "score (note=b)"]
    on_b = [run["metrics"]["score"] for run in evaluation["runs"] if run["task"] == {"note": "b"}]
    assert evaluation["metrics"]["score (note=b)"]["mean"] == pytest.approx(sum(on_b) / 2)

    assert choice.long_run().across == {"note": ["a", "b"]}
    export(Choice(Store(tmp_path), choice.runs[-1].id), tmp_path / "export")
    again = load_sweep(tmp_path / "export/sweep.yaml").sweep
    assert (again.across, again.params["note"], again.params["quality"]) == ({}, "b", 4)


def test_refine_writes_a_sweep_file_that_says_what_changed(tmp_path):
    InProcess(tmp_path, search={"quality": {"grid": [1, 2, 3, 4]}}, seeds=3, asha=False).run()
    leader(str(tmp_path), to=(file := tmp_path / "next.yaml"), refine=True)
    assert file.read_text().startswith("# quality is widened")
    assert max(load_sweep(file).sweep.search["quality"]["grid"]) > 4
