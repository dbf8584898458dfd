"""Real servers on loopback, which call nothing outside and end with the test."""

import os
import secrets
import shutil
import signal
import socket
import subprocess
import sys
import tempfile
import time
import urllib.request
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path

import psutil

from seedrace import offline, processes

BIN = Path(sys.executable).parent
# The setting that keeps a head on loopback also makes `ray start` refuse to join one. This is the same
# command line without the refusal, the look-up of the machine's outward address, or a Ray Client server.
RAY = [
    sys.executable,
    "-c",
    "from ray._private import ray_constants, services; ray_constants.ENABLE_RAY_CLUSTER = True; "
    "services.node_ip_address_from_perspective = lambda *_: '127.0.0.1'; "
    "from ray.scripts import scripts; scripts.get_ray_client_dependency_error = lambda: 'unused'; "
    "scripts.main()",
]


def free_port():
    """Outside Ray's range for workers, since the system picks from 32768 up."""
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        return probe.getsockname()[1]


def answers(url):
    try:
        urllib.request.build_opener(urllib.request.ProxyHandler({})).open(url, timeout=2).close()
    except OSError:
        return False
    return True


def wait_until(condition, what, seconds=240):
    deadline = time.monotonic() + seconds
    while not (value := condition()):
        assert time.monotonic() < deadline, f"still waiting for {what}"
        time.sleep(0.1)
    return value


def offline_env(home):
    return {
        **{name: value for name, value in os.environ.items() if not name.lower().endswith("_proxy")},
        **offline.ray_head(home),
        **offline.MLFLOW,
        "PATH": f"{BIN}{os.pathsep}{os.environ['PATH']}",
        "XDG_CACHE_HOME": os.environ.get("XDG_CACHE_HOME", str(Path.home() / ".cache")),
        "RAY_AUTH_MODE": "token",
        "RAY_AUTH_TOKEN": secrets.token_hex(32),
        "RAY_worker_niceness": "0",
        "RAY_enable_metrics_collection": "0",
        "RAY_GRACEFUL_SHUTDOWN_DRAIN_TIMEOUT_S": "2",
        "GLOO_SOCKET_IFNAME": "lo",
        "AWS_EC2_METADATA_DISABLED": "true",
        "RES_OPTIONS": "attempts:0",
    }


def can_mount():
    command = ["unshare", "--mount", "--map-root-user", "mount", "-t", "tmpfs", "none", "/mnt"]
    return shutil.which("unshare") and subprocess.run(command, capture_output=True).returncode == 0


def is_alive(pid):
    with suppress(psutil.NoSuchProcess):
        return psutil.Process(pid).status() != psutil.STATUS_ZOMBIE
    return False


def kill_tree(pid):
    with suppress(psutil.NoSuchProcess):
        processes.end([psutil.Process(pid)], signal.SIGKILL, grace=0)


@contextmanager
def serve(command, *, env, log, ready):
    with log.open("a") as output:
        process = subprocess.Popen(
            list(map(str, command)), env=env, cwd=log.parent, stdout=output, stderr=subprocess.STDOUT
        )

    def is_up():
        assert process.poll() is None, log.read_text()
        return ready()

    try:
        wait_until(is_up, command[0])
        yield process
    finally:
        kill_tree(process.pid)
        process.wait()


@dataclass
class Head:
    address: str
    dashboard: str
    env: dict


@contextmanager
def _ray_start(log, env, *flags, prefix=()):
    ports = ("dashboard-agent-listen-port", "dashboard-agent-grpc-port", "metrics-export-port")
    command = [
        *prefix,
        *RAY,
        "start",
        "--block",
        "--node-ip-address=127.0.0.1",
        "--disable-usage-stats",
        "--include-log-monitor=false",
    ]
    command += ["--object-store-memory=100000000", "--min-worker-port=0", "--max-worker-port=0"]
    command += [*(f"--{name}={free_port()}" for name in ports), *flags]
    log.write_text("")
    env = env | {"PYTHONUNBUFFERED": "1"}
    with serve(command, env=env, log=log, ready=lambda: "Ray runtime started" in log.read_text()) as process:
        yield process


@contextmanager
def ray_head(folder, *flags, port=None, jobs=False, **variables):
    """`jobs` starts the dashboard, which `ray job` talks to. It is ten more processes."""
    port, dashboard = port or free_port(), free_port()
    env = offline_env(folder / "home") | variables
    own = [
        "--head",
        f"--port={port}",
        f"--dashboard-port={dashboard}",
        f"--include-dashboard={jobs}",
    ]
    # A job joins the head that last started in its temporary folder, which must not be another test's.
    with tempfile.TemporaryDirectory(prefix="ray", ignore_cleanup_errors=True) as short_path:
        env["RAY_TMPDIR"] = short_path
        with _ray_start(folder / "ray-head.log", env | {"RAY_ADDRESS": f"127.0.0.1:{port}"}, *own, *flags):
            yield Head(f"127.0.0.1:{port}", f"http://127.0.0.1:{dashboard}", env)


@contextmanager
def ray_node(head, log, *flags, prefix=()):
    """It tells the head when it leaves. A killed node is listed as alive until its health checks fail."""
    with _ray_start(log, head.env, f"--address={head.address}", *flags, prefix=prefix) as node:
        (raylet,) = (each for each in psutil.Process(node.pid).children() if each.name() == "raylet")
        try:
            yield node
        finally:
            with suppress(psutil.NoSuchProcess):
                raylet.terminate()
            wait_until(lambda: not is_alive(raylet.pid), "the node to leave")


@contextmanager
def mlflow_server(folder, port):
    folder.mkdir(exist_ok=True)
    command = [BIN / "mlflow", "server", f"--port={port}", "--host=127.0.0.1", "--workers=1"]
    command += [
        f"--backend-store-uri=sqlite:///{folder}/server.db",
        f"--artifacts-destination={folder}/artifacts",
    ]
    env = offline_env(folder / "home") | {"MLFLOW_SERVER_ENABLE_JOB_EXECUTION": "false"}
    url = f"http://127.0.0.1:{port}"
    with serve(command, env=env, log=folder / "server.log", ready=lambda: answers(f"{url}/health")):
        yield url
