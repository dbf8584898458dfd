"""MLflow's pages on loopback, for a store that has no server, and only for whoever has the link.

The token is the first part of every path. A cookie would not do: a browser sends a cookie of 127.0.0.1 to
every port there, and so to the servers of the machine's other users.
"""

import logging
import secrets
import socket
import warnings
from collections.abc import Callable
from contextlib import suppress

import uvicorn
from starlette.responses import PlainTextResponse
from starlette.types import ASGIApp, Receive, Scope, Send

from seedrace import offline
from seedrace.errors import InputError
from seedrace.redaction import redact
from seedrace.tracking.target import UI_PORT, Target, mlflow_calls
from seedrace.tracking.writable import prepare

HOST = "127.0.0.1"


def serve(target: Target, port: int | None, announce: Callable[[str], None]) -> None:
    """Serve in this process until it is interrupted. `announce` gets the site's address, with its token."""
    if target.is_managed:
        raise InputError(
            redact(f"{target.uri} is a managed MLflow, which seedrace cannot link to. ")
            + f"Open the experiment '{target.experiment}' in that service, or give another --uri."
        )
    settings = {
        "_MLFLOW_SERVER_FILE_STORE": target.uri,  # As `mlflow server` hands it to its workers.
        "_MLFLOW_SERVER_ARTIFACT_ROOT": "mlflow-artifacts:/",
        "MLFLOW_SERVER_ENABLE_JOB_EXECUTION": "false",
    }
    with _listen(port) as listener, mlflow_calls(target), offline.variables(settings):
        prepare(target)
        with warnings.catch_warnings(action="ignore"):
            from mlflow.server.fastapi_app import app
        # Its pages try features that a local store lacks, and each try would be printed as an error.
        logging.getLogger("mlflow").setLevel(logging.CRITICAL)
        token = secrets.token_hex(16)
        config = uvicorn.Config(
            guarded(app, token),
            lifespan="off",  # MLflow's would remove the Docker containers of the user's other servers.
            ws="none",
            log_level="error",
            timeout_graceful_shutdown=1,
        )
        announce(f"http://{HOST}:{listener.getsockname()[1]}/{token}")
        uvicorn.Server(config).run([listener])


def guarded(app: ASGIApp, token: str) -> ASGIApp:
    """Serves `app` under /TOKEN/, and answers every other request with 401."""
    prefix = f"/{token}/".encode()
    refusal = PlainTextResponse("Open the link that `seedrace ui` printed. It is new at every start.", 401)

    async def gate(scope: Scope, receive: Receive, send: Send) -> None:
        if not secrets.compare_digest(scope["raw_path"][: len(prefix)], prefix):
            await refusal(scope, receive, send)
            return
        start = len(prefix) - 1
        inner = {**scope, "path": scope["path"][start:], "raw_path": scope["raw_path"][start:]}
        await app(inner, receive, send)

    return gate


def _listen(wanted: int | None) -> socket.socket:
    for port in [wanted] if wanted else [UI_PORT, 0]:
        with suppress(OSError):
            return socket.create_server((HOST, port))
    raise InputError(f"Port {wanted} is taken. Choose another --port, or leave it out.")
