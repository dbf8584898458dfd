"""A damaged record is named, a killed driver's is not, and `repair` goes on from what is sound."""

import json
import os
import shutil
from contextlib import suppress
from itertools import count
from pathlib import Path

import pytest

import seedrace
from seedrace.results.stored import read_result, read_status
from seedrace.storage import checkpoints, index, journal, lease
from seedrace.storage.header import BACKUP_FILE, read_header
from seedrace.storage.index import DamagedRecord
from seedrace.storage.runfiles import RunFiles
from seedrace.storage.store import FolderGone, Store
from seedrace.sweeps.repair import repair
from tests.support.recorded import drive, outcome, start
from tests.support.servers import wait_until

RELEASED = Path(__file__).parents[1] / "compatibility/format-1"


@pytest.fixture(autouse=True)
def small_quick_files(monkeypatch):
    monkeypatch.setattr(journal, "SEGMENT_BYTES", 1500)
    monkeypatch.setattr(os, "fsync", lambda descriptor: None)


@pytest.fixture(params=[2, 1], ids=["format 2", "format 1"])
def store(request, tmp_path):
    """Stopped once and then finished, in several journal files."""
    store = Store(tmp_path / "out")
    start(store)
    drive(store, 3)
    drive(store)
    if request.param == 1:
        store.write("sweep.json", json.dumps(json.loads(store.read("sweep.json")) | {"format": 1}).encode())
        store.remove(index.FILE)
        store.remove(BACKUP_FILE)
    assert len(files(store)) > 3 and read_result(store).state == "finished"
    return store


def files(store):
    return sorted(store.local.glob("journal/*"))


def contents(folder):
    return {file.read_bytes() for file in folder.rglob("*") if file.is_file()}


class Killed(BaseException):
    pass


class Dying(Store):
    """Its process is killed just before a given change to the folder."""

    def __init__(self, location, changes):
        super().__init__(location)
        self.left = [changes]

    def _change(self, change, *arguments):
        self.left[0] -= 1
        if self.left[0] < 0:
            raise Killed
        change(*arguments)

    def write(self, path, data):
        self._change(super().write, path, data)

    def remove(self, path):
        self._change(super().remove, path)

    def move(self, path, to):
        self._change(super().move, path, to)


def test_a_cut_at_any_line_or_within_one_is_named(store):
    for file in files(store):
        data = file.read_bytes()
        ends = [0, *(at + 1 for at, byte in enumerate(data[:-1]) if byte == ord("\n"))]
        for size in (*ends, *(end + 9 for end in ends[::4]), len(data) - 1):
            file.write_bytes(data[:size])
            if read_header(store).format == 1 and size >= journal.SEGMENT_BYTES and size in ends:
                continue  # Still large enough to have been left, so it shows only if a run lacks a line.
            for read in (read_result, read_status):
                with pytest.raises(DamagedRecord, match=f"{file.name} is damaged.*seedrace repair"):
                    read(store)
        file.write_bytes(data)


def test_any_missing_file_is_named(store):
    for file in files(store):
        data = file.read_bytes()
        file.unlink()
        with pytest.raises(DamagedRecord, match=f"{file.name} is missing|what followed"):
            read_status(store)
        file.write_bytes(data)
    store.remove("journal")
    with pytest.raises(DamagedRecord, match=r"journal/.* is missing"):
        read_result(store)
    store.remove(index.FILE)
    with pytest.raises(DamagedRecord, match="journal/ is missing"):
        read_result(store)


@pytest.mark.parametrize("store", [2], indirect=True)
def test_an_altered_number_is_named(store):
    file = files(store)[0]
    file.write_bytes(file.read_bytes().replace(b'"score":3', b'"score":8', 1))
    with pytest.raises(DamagedRecord, match="checksum"):
        read_result(store)


@pytest.mark.parametrize("store", [2], indirect=True)
@pytest.mark.parametrize("name", ["sweep.json", index.FILE])
@pytest.mark.parametrize("size", [None, 0, 20])
def test_the_header_and_the_index_are_restored_whole(store, name, size):
    expected = read_result(store)
    store.remove(name) if size is None else store.write(name, store.read(name)[:size])
    for read in (read_result, read_status):
        with pytest.raises(seedrace.SeedraceError, match=f"{name} is (missing|damaged).*seedrace repair"):
            read(store)
    assert repair(Store(store.uri)).set_aside is None
    assert read_result(store) == expected


@pytest.mark.parametrize("store", [1], indirect=True)
def test_a_cut_header_with_no_backup_is_named(store):
    store.write("sweep.json", store.read("sweep.json")[:100])
    for command in (read_status, repair):
        with pytest.raises(seedrace.InputError, match=r"sweep.json is damaged. Copy it again"):
            command(store)


def test_repair_deletes_nothing_and_the_sweep_ends_as_it_would_have(store, tmp_path):
    expected = outcome(read_result(store))
    assert repair(store).problems == []
    for number, size in ((0, None), (0, 700), (1, 0), (1, 30), (-1, None), (-1, 40), (-2, 900)):
        shutil.copytree(store.local, folder := tmp_path / f"{number} {size}")
        copy = Store(folder)
        file = files(copy)[number]
        file.unlink() if size is None else file.write_bytes(file.read_bytes()[:size])
        before = contents(folder / "journal") | contents(folder / "runs")
        assert repair(copy).set_aside == str(folder / "damaged/1")
        assert before <= contents(folder)
        assert "taken back" in read_status(copy).warnings[0]
        drive(copy)
        assert outcome(read_result(copy)) == expected


def test_a_repair_that_is_killed_can_be_repeated(store, tmp_path):
    expected = outcome(read_result(store))
    files(store)[-2].write_bytes(files(store)[-2].read_bytes()[:400])
    for changes in count():
        shutil.copytree(store.local, folder := tmp_path / str(changes))
        finished = False
        with suppress(Killed):
            finished = repair(Dying(folder, changes))
        repair(Store(folder))
        drive(Store(folder))
        assert outcome(read_result(Store(folder))) == expected
        if finished:
            break


def test_a_kill_at_any_moment_is_not_damage(tmp_path):
    """Of a new sweep in the place of another, and of the sweep itself."""
    start(whole := Store(tmp_path / "whole"), seeds=1)
    drive(whole)
    for changes in count():
        shutil.copytree(whole.local, folder := tmp_path / str(changes))
        store, finished = Dying(folder, changes), False
        with suppress(Killed):
            start(store, seeds=1)
            finished = drive(store)
        read_status(Store(folder))
        drive(Store(folder))
        assert outcome(read_result(Store(folder))) == outcome(read_result(whole))
        if finished:
            break
    assert changes > 20


def test_a_released_folder_that_was_killed_opens_and_resumes_in_the_newest_format(tmp_path):
    shutil.copytree(RELEASED / "halfway", tmp_path, dirs_exist_ok=True)
    store = Store(tmp_path)
    lines = store.read("journal/000001.jsonl").splitlines(keepends=True)
    for kept in range(1, len(lines)):
        store.write("journal/000001.jsonl", b"".join(lines[:kept]))
        assert read_result(store).state == "interrupted"
    drive(store)
    assert (read_header(store).format, read_result(store).state) == (3, "finished")
    store.write("journal/000001.jsonl", b"".join(lines[:-2]))
    with pytest.raises(DamagedRecord, match=r"000001.jsonl is damaged"):
        read_result(store)


@pytest.mark.parametrize("made_again", [False, True])
def test_a_folder_that_moves_stops_its_driver_and_does_not_come_back(tmp_path, monkeypatch, made_again):
    monkeypatch.setattr(lease, "POLL_SECONDS", 0.01)
    monkeypatch.setattr(Store, "write_seconds", 0.01)
    store, moved = Store(tmp_path / "out"), Store(tmp_path / "moved")
    with lease.Lease(store) as held:
        start(store)
        drive(store, 1)
        store.local.rename(moved.local)
        if made_again:  # As by a trainer's own mkdir.
            store.local.mkdir()
        for write in (
            lambda: store.write("status.json", b""),
            lambda: RunFiles(store, "c00-s0", 0),
            lambda: checkpoints.save(store, "runs/c00-s0/checkpoints/000001-a", print),
        ):
            with pytest.raises(FolderGone, match="moved or deleted"):
                write()
        assert isinstance(wait_until(lambda: held.loss, "the lease"), FolderGone)
    assert (store.local.exists(), store.names()) == (made_again, [])
    assert not lease.live_holder(moved)
    drive(moved)
    assert read_result(moved).state == "finished"
