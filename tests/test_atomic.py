from concurrent.futures import ThreadPoolExecutor

import pytest

from seedrace.atomic import replacing
from seedrace.storage.store import Store


def test_two_writers_of_one_file_have_their_own_drafts(tmp_path):
    path = tmp_path / "report.html"
    with replacing(path) as slow:
        slow.write_text("slow")
        with replacing(path) as quick:
            quick.write_text("quick")
        assert path.read_text() == "quick"
    assert path.read_text() == "slow"
    assert list(tmp_path.iterdir()) == [path]


def test_a_failed_write_leaves_the_old_file_alone(tmp_path):
    path = tmp_path / "report.html"
    path.write_text("old")
    with pytest.raises(OSError), replacing(path) as draft:
        draft.write_text("half")
        raise OSError("The disk is full")
    assert path.read_text() == "old"
    assert list(tmp_path.iterdir()) == [path]


def test_stores_may_write_one_file_at_once(tmp_path):
    contents = [bytes([writer]) * 10_000 for writer in range(40)]
    with ThreadPoolExecutor(4) as pool:
        list(pool.map(lambda content: Store(tmp_path).write("report.html", content), contents))
    assert (tmp_path / "report.html").read_bytes() in contents
