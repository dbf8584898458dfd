import pytest

from seedrace import InputError
from seedrace.config.loading import load_sweep
from seedrace.storage import secret_files
from seedrace.storage.secret_files import find_secrets, note_secrets, remove_secrets, take_note

ENVIRONMENT = {"HF_TOKEN": "made-up-1", "PW": "made-up-2", "DATA": "/data/clips"}
COMMAND = "go {env:HF_TOKEN} db://ana:{env:PW}@host {env:DATA} --api-key made-up-3"


@pytest.fixture
def telltales():
    sweep = load_sweep({"command": COMMAND, "steps": 1}).sweep.with_variables(ENVIRONMENT)
    return sweep.secrets.telltales({"command": sweep.command})


def test_text_is_masked_and_event_files_are_left_out(tmp_path, telltales, monkeypatch):
    monkeypatch.setattr(secret_files, "CHUNK_BYTES", 7)
    (tmp_path / "config.yaml").write_text("é: made-up-1 db://ana:made-up-2@host /data/clips made-up-3")
    (tmp_path / "events.out.tfevents.1").write_bytes(b"\0|api_key|made-up-3|")
    (tmp_path / "model.pt").write_bytes(b"\0/data/clips")
    note_secrets(tmp_path, telltales)
    assert len(remove_secrets(tmp_path, take_note(tmp_path), "there")) == 2
    assert {file.name: file.read_text() for file in tmp_path.iterdir()} == {
        "config.yaml": "é: REDACTED db://REDACTED@host /data/clips REDACTED",
        "model.pt": "\0/data/clips",
    }


def test_a_model_that_holds_a_secret_is_refused(tmp_path, telltales):
    (tmp_path / "model.pt").write_bytes(b"\0made-up-1")
    with pytest.raises(InputError, match=r"model.pt holds a password.*is in there"):
        remove_secrets(tmp_path, find_secrets(tmp_path, telltales), "there")
