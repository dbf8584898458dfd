import asyncio

import pytest
from starlette.responses import PlainTextResponse

from seedrace.tracking.server import guarded


async def echo_path(scope, receive, send):
    await PlainTextResponse(scope["path"])(scope, receive, send)


@pytest.mark.parametrize(
    ("path", "served"),
    [
        ("/abc123/", "/"),
        ("/abc123/api/2.0/mlflow/runs/search", "/api/2.0/mlflow/runs/search"),
        ("/", None),
        ("/api/2.0/mlflow/runs/search", None),
        ("/abc12/", None),
        ("/abc1234/", None),
        ("/health/abc123/", None),
        ("/é/", None),
    ],
)
def test_only_a_path_that_starts_with_the_token_is_served(path, served):
    sent = []

    async def send(message):
        sent.append(message)

    scope = {"type": "http", "path": path, "raw_path": path.encode()}
    asyncio.run(guarded(echo_path, "abc123")(scope, None, send))
    start, body = sent
    assert start["status"] == (200 if served else 401)
    assert (served or "seedrace ui") in body["body"].decode() and b"abc123" not in body["body"]
