"""The embedded Ray keeps to this machine, and leaves it as it found it."""

import json
import os
import re
import shutil
import subprocess
import uuid

import psutil
import pytest

from tests.support.servers import wait_until
from tests.support.sweeping import Sweep, seedrace

pytestmark = pytest.mark.ray

# A network of the test's own, with an address and a default route that lead nowhere. Ray would pick that
# address and send its queries there, and strace would see it.
NETWORK = (
    "ip link set lo up && ip link add out type veth peer name nowhere && ip addr add 10.99.0.1/24 dev out "
    '&& ip link set out up && ip link set nowhere up && ip route add default dev out && exec "$@"'
)
ISOLATED = ["unshare", "--net", "--map-root-user", "sh", "-c", NETWORK, "sh"]


def can_isolate():
    tools = all(map(shutil.which, ("unshare", "ip", "strace")))
    return tools and subprocess.run([*ISOLATED, "true"], capture_output=True).returncode == 0


def processes_with(marker):
    return [
        each for each in psutil.process_iter(["environ"]) if marker in (each.info["environ"] or {}).values()
    ]


@pytest.mark.skipif(not can_isolate(), reason="needs unshare, ip and strace")
@pytest.mark.parametrize("engine", ["tune", "train"])
def test_it_talks_only_to_loopback_and_leaves_no_trace(tmp_path, engine):
    home, marker, calls = tmp_path / "home", uuid.uuid4().hex, tmp_path / "calls"
    home.mkdir()
    temporary = tmp_path / "too long for the path of a socket"
    temporary.mkdir()
    env = {"PATH": os.environ["PATH"], "HOME": str(home), "TMPDIR": str(temporary), "MARKER": marker}
    sweep = Sweep(tmp_path, env, trainer="toys:Untidy", seeds=1, params={"sleep": 0.5})
    sweep.change(resources={"engine": engine}, tracking=engine == "tune")  # The mirror is the same for both.
    strace = [
        "strace",
        "-f",
        "--seccomp-bpf",
        "-qq",
        "-e",
        "trace=connect,bind,listen,sendto,sendmsg",
        "-e",
        "signal=none",
        "-yy",
        "-o",
        calls,
    ]
    assert sweep.run(prefix=[*ISOLATED, *strace], cwd=tmp_path)["state"] == "finished"

    lines = calls.read_text().splitlines()
    address = re.compile(r'inet_addr\("(.+?)"\)|inet_pton\(AF_INET6, "(.+?)"')
    aimed = {"".join(found) for line in lines if " bind(" not in line for found in address.findall(line)}
    listening = {
        found for line in lines for found in re.findall(r"listen\(\d+<TCP(?:v6)?:\[(.+):\d+\]>", line)
    }
    loopback = {"127.0.0.1", "::1", "::ffff:127.0.0.1"}
    assert aimed and aimed <= loopback
    assert listening and {each.strip("[]") for each in listening} <= loopback

    seen = json.loads((sweep.out / "runs/c00-s0/files/seen.json").read_text())
    assert seen["cwd"] == str(tmp_path)
    assert seen["environment"].items() >= (env | {"OMP_NUM_THREADS": "1"}).items()
    assert (
        not {"RAY_USAGE_STATS_ENABLED", "MLFLOW_DISABLE_TELEMETRY", "PYTHONUSERBASE"}
        & seen["environment"].keys()
    )
    assert not list(home.iterdir())
    assert not [path for path in temporary.iterdir() if path.name.startswith(("seedrace", "ray"))]
    assert processes_with(marker) == []


def test_a_killed_driver_takes_its_processes_along_and_the_next_start_its_scratch(tmp_path):
    marker = uuid.uuid4().hex
    temporary = tmp_path / "tmp"
    temporary.mkdir()
    env = os.environ | {"MARKER": marker, "TMPDIR": str(temporary)}
    sweep = Sweep(tmp_path, env, iterations=10**6, seeds=1, params={"sleep": 0.1}, tracking=True)
    with sweep.started() as driver:
        sweep.wait_for(lambda result: result["compute"]["iterations"])
        assert len(processes_with(marker)) > 3
        driver.kill()
        wait_until(lambda: not processes_with(marker), "the processes to end", seconds=120)
    assert list(temporary.glob("seedrace-*/session_latest"))
    seedrace("status", sweep.out, env=env)
    assert not list(temporary.glob("seedrace-*"))
