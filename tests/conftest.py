import os
import signal
from pathlib import Path

import pytest
from hypothesis import settings

from seedrace import offline
from seedrace.sweeps import launching
from tests.support.local import locally
from tests.support.servers import ray_head

os.environ.setdefault("OMP_NUM_THREADS", "1")
os.environ["PATH"] += os.pathsep + str(Path(__file__).parents[1] / ".tools" / "bin")
os.environ.update(offline.MLFLOW, AWS_EC2_METADATA_DISABLED="true", ORT_DISABLE_TELEMETRY="1")
for name in ("RAY_ADDRESS", "MLFLOW_TRACKING_URI"):  # A developer's own servers are not for tests.
    os.environ.pop(name, None)
settings.register_profile("seeded", derandomize=True, deadline=None, database=None, max_examples=50)
settings.load_profile("seeded")


@pytest.fixture(scope="session")
def test_data():
    """The folder of real curves, samples and schemas, which are not ours to ship."""
    if not (folder := os.environ.get("SEEDRACE_TEST_DATA")):
        pytest.skip("SEEDRACE_TEST_DATA is not set")
    return Path(folder).resolve()


@pytest.fixture
def local(monkeypatch):
    """`seedrace.run` and `seedrace.extend` train in this process, with no Ray."""
    monkeypatch.setattr(launching, "on_ray", locally)


@pytest.fixture
def without_nohup():
    """SIGHUP has its default action. Under `nohup` it is ignored, and child processes inherit that."""
    inherited = signal.signal(signal.SIGHUP, signal.SIG_DFL)
    yield
    signal.signal(signal.SIGHUP, inherited)


@pytest.fixture(scope="session")
def head(tmp_path_factory):
    """A real head with two declared GPUs, for each test process. Tests leave it as they found it."""
    with ray_head(tmp_path_factory.mktemp("head"), "--num-cpus=8", "--num-gpus=2") as head:
        yield head


@pytest.fixture
def on_head(head):
    """The environment of a driver that joins the head."""
    return head.env | {"RAY_ADDRESS": head.address}
