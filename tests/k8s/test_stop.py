"""KubeRay retries a job unless its entrypoint exits with 0."""

import signal

import pytest

import seedrace
from tests.support.k8s.manifests import local_entrypoint
from tests.support.servers import serve
from tests.support.sweeping import as_json

pytestmark = pytest.mark.ray


@pytest.mark.parametrize(("asked", "status"), [(True, 0), (False, 130)], ids=["stop", "SIGTERM"])
def test_a_stop_ends_the_job_and_an_eviction_does_not(tmp_path, on_head, asked, status):
    trace, out = tmp_path / "trace.jsonl", tmp_path / "sweeps/sweeps/toy"
    toy = {"name": "toy", "trainer": "toys:Toy", "iterations": 10_000, "resources": {}, "tracking": False}
    command = local_entrypoint("job", tmp_path, **toy, params={"sleep": 0.1, "trace": str(trace)})
    with serve(command, env=on_head, log=tmp_path / "job.log", ready=trace.exists) as driver:
        if asked:
            as_json("stop", out)
        else:
            driver.send_signal(signal.SIGTERM)
        assert driver.wait() == status
    assert seedrace.load(out).state == "stopped"
