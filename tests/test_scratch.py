import os
import stat
import subprocess
import sys
from contextlib import contextmanager

import pytest

from seedrace.scratch import remove_abandoned, scratch_folder

HOLDER = """
from seedrace.scratch import scratch_folder
with scratch_folder() as folder:
    (folder / "checkpoint").write_text("weights")
    print(folder, flush=True)
    input()
"""


@contextmanager
def holder(parent):
    """Another process with a scratch folder, which is killed when the block ends."""
    environment = os.environ | {"TMPDIR": str(parent)}
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
    with subprocess.Popen([sys.executable, "-c", HOLDER], env=environment, text=True, **pipes) as process:
        try:
            yield parent / process.stdout.readline().strip()
        finally:
            process.kill()


def test_a_folder_is_empty_and_private_and_goes_even_after_an_error(tmp_path):
    with pytest.raises(ZeroDivisionError), scratch_folder(tmp_path) as folder:
        assert not list(folder.iterdir())
        assert stat.S_IMODE(folder.stat().st_mode) == 0o700
        (folder / "file").write_text(str(1 / 0))
    assert not list(tmp_path.iterdir())


def test_the_next_start_removes_the_folder_of_a_killed_process_and_of_no_live_one(tmp_path):
    (tmp_path / "seedrace-my-notes").mkdir()
    with holder(tmp_path) as live:
        with holder(tmp_path) as killed:
            pass
        assert killed.exists()
        with scratch_folder(tmp_path) as own:
            assert not killed.exists()
            remove_abandoned(tmp_path)
            assert own.exists() and (live / "checkpoint").exists()
    remove_abandoned(tmp_path)
    assert [path.name for path in tmp_path.iterdir()] == ["seedrace-my-notes"]


def test_the_folders_of_another_user_stay(tmp_path, monkeypatch):
    with holder(tmp_path) as theirs:
        pass
    monkeypatch.setattr(os, "getuid", lambda: theirs.stat().st_uid + 1)
    remove_abandoned(tmp_path)
    assert (theirs / "checkpoint").exists()
