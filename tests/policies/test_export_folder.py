from pathlib import Path

import pytest

from seedrace import InputError
from seedrace.policies.actions import Choice, export
from seedrace.storage.store import Store
from toys import Toy


@pytest.fixture
def choice():
    return Choice(Store(Path(__file__).parents[1] / "compatibility/format-1/finished"), None)


def contents(folder):
    return {file.name: file.read_text() for file in folder.iterdir()}


def test_a_users_own_sweep_file_is_not_overwritten(choice, tmp_path):
    (tmp_path / "sweep.yaml").write_text("mine")
    with pytest.raises(InputError, match="holds other files"):
        export(choice, tmp_path)
    assert contents(tmp_path) == {"sweep.yaml": "mine"}


def test_an_export_is_replaced_only_by_one_that_succeeds(choice, tmp_path, monkeypatch):
    export(choice, tmp_path)
    (tmp_path / "policy.txt").write_text("older")
    export(choice, tmp_path)
    before = contents(tmp_path)
    assert before["policy.txt"] == "6"

    def fail(self, folder):
        (folder / "policy.txt").write_text("wrong")
        raise ValueError("it does not match")

    monkeypatch.setattr(Toy, "export", fail)
    with pytest.raises(ValueError, match="does not match"):
        export(choice, tmp_path)
    assert contents(tmp_path) == before
