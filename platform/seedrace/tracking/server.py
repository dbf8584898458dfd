"""MLflow's own server on loopback, for a store that has none."""

import os
import socket
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from http.client import HTTPConnection

import psutil

from seedrace.errors import InputError, SeedraceError
from seedrace.redaction import redact
from seedrace.tracking.target import UI_PORT, Target, client_settings

HOST = "127.0.0.1"


@contextmanager
def serving(target: Target, port: int | None) -> Iterator[tuple[str, subprocess.Popen[bytes]]]:
    """(the site's address, the process), once it answers."""
    if target.is_managed:
        raise InputError(
            redact(f"{target.uri} is a managed MLflow, which seedrace cannot link to. ")
            + f"Open the experiment '{target.experiment}' in that service, or give another --uri."
        )
    port = _free_port(port)
    settings = {"MLFLOW_BACKEND_STORE_URI": target.uri, "MLFLOW_SERVER_ENABLE_JOB_EXECUTION": "false"}
    command = [
        sys.executable,
        "-P",
        "-m",
        "mlflow",
        "server",
        f"--host={HOST}",
        f"--port={port}",
        "--workers=1",
    ]
    with tempfile.TemporaryFile() as log:
        server = subprocess.Popen(
            command, env=os.environ | client_settings() | settings, stdout=log, stderr=log
        )
        try:
            while not _answers(port):
                if server.poll() is not None:
                    log.seek(0)
                    raise SeedraceError(
                        redact(f"MLflow's server did not start: {log.read().decode()[-500:]}")
                    )
                time.sleep(0.2)
            yield f"http://{HOST}:{port}", server
        finally:
            with suppress(psutil.NoSuchProcess):
                root = psutil.Process(server.pid)
                for process in [root, *root.children(recursive=True)]:
                    process.kill()
            server.wait()


def _free_port(wanted: int | None) -> int:
    for port in (UI_PORT, 0) if wanted is None else (wanted,):
        with suppress(OSError), socket.create_server((HOST, port)) as probe:
            return int(probe.getsockname()[1])
    raise InputError(f"Port {wanted} is taken. Choose another --port, or leave it out.")


def _answers(port: int) -> bool:
    connection = HTTPConnection(HOST, port, timeout=2)
    try:
        connection.request("GET", "/health")
        return connection.getresponse().status == 200
    except OSError:
        return False
    finally:
        connection.close()
