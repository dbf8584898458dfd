import errno
import fcntl
import json
import math
import os
import resource
import shutil
import time
from dataclasses import asdict, replace
from pathlib import Path

import pytest
from filelock import FileLock

import seedrace
from seedrace.race.events import Reported, Session
from seedrace.redaction import redact
from seedrace.storage import checkpoints, journal, lease
from seedrace.storage.journal import JournalReader, JournalWriter
from seedrace.storage.store import StorageError, Store
from tests.support.recorded import drive, start


@pytest.fixture
def store(tmp_path):
    return Store(tmp_path)


def report(iteration, **metrics):
    return Reported((0, 0), iteration, 0.0, metrics)


def test_a_reader_follows_the_journal_across_files_and_writers(store, monkeypatch):
    monkeypatch.setattr(journal, "SEGMENT_BYTES", 300)
    reader, written, heard = JournalReader(store), [], []
    for session in range(3):
        writer = JournalWriter(store)
        for iteration in range(10):
            written.append(report(10 * session + iteration, loss=1 / 3))
            writer.append(written[-1])
            writer.flush()
            heard += reader.read() if iteration % 3 == 0 else []
    assert heard == written == list(JournalReader(store).read())
    assert len(store.names("journal")) > 3


def test_the_journal_is_strict_json_and_keeps_nan(store):
    writer = JournalWriter(store)
    writer.append(report(1, loss=math.nan, bound=-math.inf))
    writer.append(Session("failed", 0, "no answer from https://me:hunter2@host"))
    writer.flush()
    text = store.read("journal/000001.jsonl").decode()
    assert [json.loads(line, parse_constant=pytest.fail)["kind"] for line in text.splitlines()] == [
        "reported",
        "session",
    ]
    assert "hunter2" not in text
    metrics = next(JournalReader(store).read()).metrics
    assert math.isnan(metrics["loss"]) and metrics["bound"] == -math.inf


def test_a_failed_write_leaves_the_file_that_was_there(store):
    store.write("file", b"old")
    limits = resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (1 << 24, limits[1]))
    try:
        with pytest.raises(StorageError, match="disk is full"):
            store.write("file", bytes(1 << 25))
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, limits)
    assert (store.names(), store.read("file")) == (["file"], b"old")


@pytest.mark.parametrize("damage", [b"wei", b"weighty", None])
def test_a_damaged_checkpoint_does_not_open(store, damage):
    checkpoints.save(store, "saved", lambda folder: (folder / "model").write_bytes(b"weights"))
    with checkpoints.opened(store, "saved") as folder:
        assert (folder / "model").read_bytes() == b"weights"
    store.write("saved/model", damage) if damage else store.remove(f"saved/{checkpoints.MANIFEST}")
    with checkpoints.opened(store, "saved") as folder:
        assert folder is None


def test_pruning_spares_what_a_worker_may_be_writing(store):
    paths = [checkpoints.checkpoint_path("c00-s0", iteration, "a") for iteration in (1, 2, 3)]
    for path in paths:
        store.write(f"{path}/model", b"")
    checkpoints.prune(store, "c00-s0", [paths[1]], spared_after=2)
    assert store.names("runs/c00-s0/checkpoints") == ["000002-a", "000003-a"]


def test_only_the_disk_that_is_full_is_blamed(store):
    def fill_another(folder):
        Path("/dev/full").write_text("x")

    def fill_this(folder):
        raise OSError(errno.ENOSPC, "No space left on device", str(folder / "model"))

    with pytest.raises(OSError, match="No space"):
        checkpoints.save(store, "saved", fill_another)
    with pytest.raises(StorageError, match=r"saved.*The disk is full"):
        checkpoints.save(store, "saved", fill_this)
    assert store.names() == []


def test_ranks_save_in_any_order_and_an_empty_save_is_told(store):
    assert checkpoints.save(store, "saved/rank-1", lambda folder: (folder / "model").write_text("1"))
    assert not checkpoints.save(store, "saved", lambda folder: None, ranks=2)


def test_a_checkpoint_that_cannot_be_removed_is_a_warning_until_it_is(store, monkeypatch):
    def as_nfs_does(folder):
        raise OSError(errno.ENOTEMPTY, "Directory not empty")

    start(store, seeds=1, search={"quality": {"grid": [1, 2]}}, asha={"rungs": [0.5], "protect": 2})
    with monkeypatch.context() as patched:
        patched.setattr(shutil, "rmtree", as_nfs_does)
        recorder = drive(store)
    assert recorder.state.status == "finished" and len(store.names("runs/c00-s0/checkpoints")) == 2
    assert any("c00-s0: Directory not empty" in warning for warning in recorder.state.warnings)
    recorder.flush()
    assert store.names("runs/c00-s0/checkpoints") == ["000004-a"] and not recorder.state.warnings


def test_a_lock_that_a_dead_machine_holds_is_broken(store, monkeypatch):
    monkeypatch.setattr(lease, "POLL_SECONDS", 0.01)
    with lease.Lease(store):
        dead = replace(lease.live_holder(store), host="elsewhere", beat=time.time() - 86400)
    with FileLock(store.address(lease.LOCK_FILE)):
        with pytest.raises(seedrace.InputError, match=r"\.lock is locked"), lease.Lease(store):
            pass
        store.write(lease.FILE, json.dumps(asdict(dead)).encode())
        with lease.Lease(store), pytest.raises(seedrace.InputError, match="already running"):
            lease.Lease(store).__enter__()


@pytest.mark.parametrize("code", [errno.ENOLCK, errno.EOPNOTSUPP, errno.ENOSYS], ids=errno.errorcode.get)
def test_a_volume_without_locks_still_has_one_driver(store, monkeypatch, code):
    def flock(*arguments):
        raise OSError(code, os.strerror(code))

    monkeypatch.setattr(fcntl, "flock", flock)
    monkeypatch.setattr(lease, "POLL_SECONDS", 0.01)
    with lease.Lease(store), pytest.raises(seedrace.InputError, match="already running"):
        lease.Lease(store).__enter__()
    assert not lease.live_holder(store)


def test_a_second_driver_is_refused_until_the_first_lets_go(store):
    with lease.Lease(store), pytest.raises(seedrace.InputError, match="already running"), lease.Lease(store):
        pass
    with lease.Lease(store):
        assert lease.live_holder(store)
    assert not lease.live_holder(store)


def test_a_lease_from_another_machine_is_waited_out(store, monkeypatch):
    monkeypatch.setattr(lease, "LEASE_SECONDS", 0.5)
    with lease.Lease(store):
        elsewhere = replace(lease.live_holder(store), host="elsewhere", beat=time.time())
    store.write(lease.FILE, json.dumps(asdict(elsewhere)).encode())
    said = []
    with lease.Lease(store, said.append):
        assert time.time() >= elsewhere.beat + 0.5
    assert "elsewhere" in said[0]


def test_a_newer_format_is_refused(store):
    store.write("sweep.json", b'{"format": 99}')
    with pytest.raises(seedrace.InputError, match="Upgrade seedrace"):
        seedrace.load(store.uri)


@pytest.mark.parametrize(
    ("text", "safe"),
    [
        ("postgresql://me:p@ss/w?rd@db:5432/mlflow", "postgresql://***@db:5432/mlflow"),
        ("https://ghp_token:x-oauth-basic@host", "https://***@host"),
        ("db://u:2024#it's@host/db", "db://***@host/db"),
        ("https://host?tokenizer=gpt2&author=me", None),
        ("see https://ghp_token@host/x now", "see https://***@host/x now"),
        (
            '{"uri": "http://host?a=1&access_token=abc&b=2"}',
            '{"uri": "http://host?a=1&access_token=***&b=2"}',
        ),
        ("http://host:5000/users/a@b?viewStateShareKey=1", None),
        ("sqlite:////home/a:b@c/mlflow.db", None),
    ],
)
def test_redaction(text, safe):
    assert redact(text) == (safe or text)
