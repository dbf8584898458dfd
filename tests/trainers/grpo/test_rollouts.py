import json
import os
import shutil
import tempfile

import numpy as np
import pytest
import typer
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image
from typer.testing import CliRunner

from seedrace.cli.trainers import COMMANDS
from seedrace.errors import InputError, SeedraceError
from seedrace.trainers.grpo.resimulate import clip_of_rollout
from seedrace.trainers.grpo.rollouts import Record, find_files, read_records
from seedrace.trainers.grpo.summary import summarise
from tests.support.grpo import POINT, STACKING, make_trainer

KEEP = {"rollouts": {"keep": "all"}, "bank": {"share": 0.5}}
RECORD = {"iter": 1, "seed": 7, "gkey": 7, "g": 0, "term": "fail", "steps": 3, "success": 0, "tp": 0, "R": -1}


def command(*arguments):
    """In this process, for speed. A command writes to descriptor 1, and does not give it back."""
    app, ours = typer.Typer(), os.dup(1)
    app.command()(next(each for each in COMMANDS if each.__name__ == "rollouts"))
    with tempfile.TemporaryFile() as printed:
        os.dup2(printed.fileno(), 1)
        result = CliRunner().invoke(app, list(map(str, arguments)))
        os.dup2(ours, 1)
        os.close(ours)
        printed.seek(0)
        result.stdout_bytes += printed.read()
    return result


def store(folder, params, iterations=3, **run):
    trainer = make_trainer(folder, params, **run)
    for _ in range(iterations):
        trainer.step()
    return trainer


@pytest.fixture(scope="module")
def stored_sweep(tmp_path_factory):
    folder = tmp_path_factory.mktemp("sweep")
    for run in ("c00-s0", "c01-s0"):
        store(folder / "runs" / run / "files", STACKING | KEEP)
    return folder


@pytest.fixture
def sweep(stored_sweep, tmp_path):
    return shutil.copytree(stored_sweep, tmp_path / "sweep")


def test_a_sweep_folder_is_summarised_and_verified_branches_included(sweep):
    result = command(sweep, "--verify", "--json")
    summary = json.loads(result.stdout)
    assert result.exit_code == 0
    assert (summary["episodes"], summary["verified"], summary["mismatches"]) == (24, 24, [])
    assert (summary["groups"], summary["branch_groups"], summary["end_reasons"]) == (12, 4, {"budget": 24})
    assert "24 of 24 replay exactly" in command(sweep, "--verify").stdout


@pytest.mark.parametrize(("field", "value"), [("R", np.nextafter(-0.2, 0)), ("term", "fail"), ("tp", 1.0)])
def test_verify_finds_the_smallest_change(sweep, field, value):
    file = find_files(sweep)[0]
    records = json.loads(file.read_text())
    records[2][field] = value
    file.write_text(json.dumps(records))
    result = command(file, "--verify", "--json")
    assert isinstance(result.exception, SeedraceError)
    (mismatch,) = json.loads(result.stdout)["mismatches"]
    assert (mismatch["episode"], mismatch["problem"].split()[0]) == (2, field)


@pytest.mark.parametrize("spoiled", ["actions", "seed"])
def test_verify_finds_changes_that_leave_the_outcome_as_it_was(sweep, spoiled):
    path = (file := find_files(sweep)[0]).with_suffix(".npz")
    arrays = dict(np.load(path))
    if spoiled == "actions":
        np.savez(path, **arrays | {"actions": np.zeros_like(arrays["actions"])})
    else:
        file.write_text(json.dumps([record | {"seed": 1} for record in json.loads(file.read_text())]))
    result = command(file, "--verify")
    assert ("0 of 4 replay" in result.stdout, "ends in another state" in result.stdout) == (True, True)
    assert isinstance(result.exception, SeedraceError)


def test_verify_really_simulates_the_actions(tmp_path):
    store(tmp_path, {"env": "Reacher-v5", "max_steps": 6, "groups": 2, "group_size": 2} | KEEP)
    assert command(tmp_path, "--verify").exit_code == 0
    path = tmp_path / "rollouts/failures/it3.npz"
    arrays = dict(np.load(path))
    arrays["actions"][7, 0] += 1e-6
    np.savez(path, **arrays)
    assert "it3.json, episode 1: R is" in command(tmp_path, "--verify").stdout


@pytest.mark.parametrize(
    ("change", "words"),
    [
        ({"version": 3}, "has format 3"),
        ({"digests": np.zeros(1, np.uint64)}, "and 1 digests"),
        ({"task": "[]"}, "not written by seedrace"),
        ({"offsets": np.array([0, 56])}, "actions for 1 episodes"),
        ({"actions": np.zeros((56, 3))}, "takes 10 a step"),
        ({"task": json.dumps({"env": "os:mkdir", "env_kwargs": {"path": "made"}})}, "runs its code"),
    ],
)
def test_action_files_that_cannot_be_replayed(sweep, monkeypatch, change, words):
    monkeypatch.chdir(sweep)
    path = find_files(sweep)[0].with_suffix(".npz")
    np.savez(path, **dict(np.load(path)) | change)
    error = command(path, "--verify").exception
    assert isinstance(error, InputError)
    assert words in str(error)
    assert not (sweep / "made").exists()


def test_an_own_environment_is_replayed_and_filmed_once_it_is_named(tmp_path):
    store(tmp_path, POINT | KEEP)
    assert "--env" in str(command(tmp_path, "--verify").exception)
    result = command(
        tmp_path, "--verify", "--env", POINT["env"], "--video", tmp_path / "a.gif", "--episode", 47
    )
    assert "48 of 48 replay exactly" in result.stdout
    assert Image.open(tmp_path / "a.gif").n_frames > 4
    with pytest.raises(InputError, match="holds 48"):
        clip_of_rollout(tmp_path, 48, POINT["env"])


def test_successes_and_failures_are_kept_apart_and_can_be_left_out(tmp_path):
    store(tmp_path / "all", POINT | KEEP, 1)
    store(tmp_path / "some", POINT | {"rollouts": {"keep": "failures"}}, 1)
    store(tmp_path / "none", POINT, 1)
    terms = {
        file.parent.name: {one.term for one in read_records(file)} for file in find_files(tmp_path / "all")
    }
    assert terms == {"successes": {"success"}, "failures": {"budget"}}
    assert [file.parent.name for file in find_files(tmp_path / "some")] == ["failures"]
    assert not (tmp_path / "none").exists()


@pytest.mark.slow
def test_the_oldest_iterations_make_room_and_repeated_ones_are_replaced(tmp_path):
    params = POINT | {"rollouts": {"keep": "all", "max_size": "23KiB"}}
    store(tmp_path, params, 11)
    assert sum(file.stat().st_size for file in tmp_path.rglob("it*")) <= 23 * 1024
    assert summarise(find_files(tmp_path))["iterations"] == [9, 10, 11]
    store(tmp_path, params, 2)
    assert summarise(find_files(tmp_path))["iterations"] == [1, 2]


def test_an_iteration_over_the_cap_is_not_stored_and_says_so(tmp_path):
    store(tmp_path, POINT | {"rollouts": {"keep": "all", "max_size": 100}}, 1, notices=(notices := []))
    assert not list(tmp_path.rglob("it*"))
    assert any("rollouts.max_size" in notice.text for notice in notices)


def test_the_real_sample(test_data, sweep):
    sample = test_data / "samples" / "grpo_failures_it26023.json"
    summary = json.loads(command(sample, "--json").stdout)
    assert (summary["episodes"], summary["groups"], summary["branch_share"]) == (39, 12, 0.5)
    assert summary["progress"] == {"0.00": 4, "0.33": 22, "0.67": 12, "1.00": 1}
    assert summary["end_reasons"] == {"budget": 39}
    assert "cannot be replayed" in str(command(sample, "--verify").exception)
    assert list(json.loads(find_files(sweep)[0].read_text())[0]) == list(json.loads(sample.read_text())[0])


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16"])
def test_records_as_an_editor_saves_them_with_keys_of_both_types(tmp_path, encoding):
    records = [RECORD, RECORD | {"gkey": "7", "success": 1}, RECORD | {"gkey": "b7", "note": "kept"}]
    (path := tmp_path / "mine.json").write_text(
        json.dumps(records, indent=1) + "\n\n", encoding, newline="\r\n"
    )
    summary = summarise([path])
    assert (summary["groups"], summary["branch_groups"], summary["mixed_groups"]) == (2, 1, 1)


@pytest.mark.parametrize(
    ("text", "words"),
    [("[{", "not JSON"), ("{}", "not a list"), (json.dumps([RECORD, RECORD | {"R": "high"}]), "Record 1, R")],
)
def test_bad_record_files(tmp_path, text, words):
    (path := tmp_path / "it1.json").write_text(text)
    with pytest.raises(InputError, match=words):
        read_records(path)


def test_a_folder_without_rollouts_says_how_to_store_them(tmp_path):
    assert "rollouts: {keep: all}" in json.loads(command(tmp_path, "--json").stdout)["error"]


VALUES = st.none() | st.booleans() | st.integers() | st.floats() | st.text(max_size=3) | st.just([])


@pytest.mark.slow
@given(st.lists(st.dictionaries(st.sampled_from(list(Record.model_fields)), VALUES, max_size=2), max_size=3))
def test_any_records_give_strict_json_or_a_clear_error(tmp_path_factory, changes):
    path = tmp_path_factory.getbasetemp() / "fuzzed.json"
    path.write_text(json.dumps([RECORD | change for change in changes]))
    try:
        summary = summarise([path])
    except InputError as error:
        assert "Record " in str(error)
    else:
        assert json.loads(json.dumps(summary, allow_nan=False))["episodes"] == len(changes)
