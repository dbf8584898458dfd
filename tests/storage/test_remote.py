"""Real pyarrow against a stand-in for S3."""

import time
from concurrent.futures import ThreadPoolExecutor

import pytest

from seedrace.results.stored import read_result, read_status
from seedrace.storage import lease
from seedrace.storage.index import DamagedRecord
from seedrace.storage.remote import with_options
from seedrace.storage.runfiles import RunFiles
from seedrace.storage.store import FolderGone, StorageError, Store
from seedrace.sweeps.repair import repair
from tests.support.recorded import drive, outcome, start
from tests.support.s3 import stand_in_bucket
from tests.support.servers import wait_until


@pytest.fixture
def bucket():
    with stand_in_bucket() as bucket:
        yield bucket


@pytest.fixture
def store(bucket):
    return Store(bucket.uri)


def test_a_file_that_grows_while_it_is_read_is_not_cut(bucket, store):
    store.write("file", b"old")
    bucket.before = lambda method, key: method == "GET" and bucket.objects.update({key: b"new and longer"})
    assert store.read("file") == b"new and longer"
    assert store.read("other") is None


def test_a_small_write_and_a_large_download_take_one_request_each(bucket, store, tmp_path):
    store.write("small", b"data")
    assert bucket.requests == [("PUT", "sweep/small")]
    bucket.objects["sweep/large"] = bytes(20 << 20)
    store.download("large", tmp_path / "large")
    assert (tmp_path / "large").stat().st_size == 20 << 20
    assert bucket.requests.count(("GET", "sweep/large")) == 1


def test_a_runs_files_come_back_with_their_folders(store):
    files = RunFiles(store, "c00-s0", 0)
    (files.folder / "logs/deep").mkdir(parents=True)
    (files.folder / "logs/deep/events").write_text("kept")
    files.publish()
    files.close()
    files = RunFiles(store, "c00-s0", 0)
    assert (files.folder / "logs/deep/events").read_text() == "kept"
    files.close()


@pytest.mark.slow
def test_an_outage_that_outlasts_pyarrows_own_retries_is_waited_out(bucket, store):
    bucket.refusal = 503, "SlowDown"
    store.gives_up = lambda: setattr(bucket, "refusal", None)  # Asked only once pyarrow has given up.
    with stand_in_bucket() as busy, ThreadPoolExecutor() as pool:  # Side by side, since both mostly sleep.
        busy.refusal = 503, "SlowDown"
        impatient = pool.submit(Store(busy.uri).without_retries().read, "file")
        store.write("file", b"data")
        with pytest.raises(StorageError, match="busy or down"):
            impatient.result()
    assert bucket.objects == {"sweep/file": b"data"} and len(bucket.requests) > 2


def test_wrong_credentials_are_not_waited_out(bucket, store, monkeypatch):
    monkeypatch.setattr(time, "sleep", pytest.fail)
    bucket.refusal = 403, "AccessDenied"
    with pytest.raises(StorageError, match="credentials") as raised:
        store.write("file", b"data")
    assert "secret" not in str(raised.value)


def test_a_damaged_sweep_is_repaired_in_s3(bucket, store):
    start(store, seeds=1)
    drive(store)
    expected, checkpoints = read_result(store), {key for key in bucket.objects if key.endswith("/state")}
    bucket.objects["sweep/journal/000001.jsonl"] = bucket.objects["sweep/journal/000001.jsonl"][:100]
    with pytest.raises(DamagedRecord):
        read_status(store)
    repair(store)
    drive(store)
    assert outcome(read_result(store)) == outcome(expected)
    assert {key.replace("sweep/", "sweep/damaged/1/") for key in checkpoints} <= bucket.objects.keys()


def test_a_driver_whose_prefix_is_deleted_stops(bucket, store, monkeypatch):
    monkeypatch.setattr(lease, "POLL_SECONDS", 0.01)
    monkeypatch.setattr(Store, "write_seconds", 0.01)
    start(store)
    with lease.Lease(store) as held:
        first = lease.live_holder(store)
        wait_until(lambda: lease.live_holder(store) != first, "a beat")
        bucket.objects.clear()
        assert isinstance(wait_until(lambda: held.loss, "the lease"), FolderGone)
    assert "sweep/lease.json" not in bucket.objects


@pytest.mark.parametrize(
    ("uri", "endpoint", "region"),
    [
        ("s3://bucket/x", None, None),
        ("s3://bucket/x", "http://127.0.0.1:1", "eu-north-1"),
        ("s3://bucket/x?endpoint_override=127.0.0.1:1", None, "eu-north-1"),
        ("s3://bucket/x?region=us-west-2", "http://127.0.0.1:1", "us-west-2"),
    ],
)
def test_the_region_is_forced_only_for_another_server(monkeypatch, uri, endpoint, region):
    monkeypatch.setenv("AWS_REGION", "eu-north-1")
    monkeypatch.setenv("AWS_ENDPOINT_URL", endpoint or "")
    monkeypatch.delenv("AWS_ENDPOINT_URL_S3", raising=False)
    regions = [part.partition("&")[0] for part in with_options(uri).split("region=")[1:]]
    assert regions == ([region] if region else [])
