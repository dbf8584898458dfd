import shutil
from pathlib import Path

import pytest

from seedrace import InputError
from seedrace.policies.actions import Choice, export
from seedrace.storage.store import Store
from toys import Toy

FINISHED = Path(__file__).parents[1] / "compatibility/format-1/finished"


@pytest.fixture
def choice():
    return Choice(Store(FINISHED), None)


def contents(folder):
    return {file.name: file.read_text() for file in folder.iterdir()}


def test_a_users_own_sweep_file_is_not_overwritten(choice, tmp_path):
    (tmp_path / "sweep.yaml").write_text("mine")
    with pytest.raises(InputError, match="is not empty"):
        export(choice, tmp_path)
    assert contents(tmp_path) == {"sweep.yaml": "mine"}


def test_an_export_is_replaced_only_by_one_that_succeeds(choice, tmp_path, monkeypatch):
    export(choice, tmp_path)
    (tmp_path / "policy.txt").write_text("older")
    (tmp_path / "stale.txt").write_text("older")
    with pytest.raises(InputError, match="--replace"):
        export(choice, tmp_path)
    export(choice, tmp_path, replace=True)
    before = contents(tmp_path)
    assert before["policy.txt"] == "6" and before.keys() == {"policy.txt", "policy.json", "sweep.yaml"}

    def fail(self, folder):
        (folder / "policy.txt").write_text("wrong")
        raise ValueError("it does not match")

    monkeypatch.setattr(Toy, "export", fail)
    with pytest.raises(ValueError, match="does not match"):
        export(choice, tmp_path, replace=True)
    assert contents(tmp_path) == before


@pytest.mark.parametrize(
    "target", ["out", "out/runs", "out/journal", ".", "here", "link", "project", "repository", "other"]
)
def test_replace_spares_the_sweep_the_project_and_the_working_directory(tmp_path, monkeypatch, target):
    shutil.copytree(FINISHED, tmp_path / "out")
    for name in (
        "here/notes",
        "project/src/train.py",
        "repository/.git/HEAD",
        "other/a/journal/000001.jsonl",
    ):
        (tmp_path / name).parent.mkdir(parents=True)
        (tmp_path / name).touch()
    (tmp_path / "link").symlink_to("here")
    monkeypatch.chdir(tmp_path / "here")
    before = set(tmp_path.rglob("*"))
    with pytest.raises(InputError, match="which no export replaces"):
        export(Choice(Store(tmp_path / "out"), None), tmp_path / target, replace=True)
    assert set(tmp_path.rglob("*")) == before
