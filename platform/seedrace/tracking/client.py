"""An MLflow client that waits out a busy server."""

import logging
import time
from collections.abc import Callable, Iterator
from functools import partial
from typing import Any

from mlflow import MlflowClient
from mlflow.exceptions import MlflowException

from seedrace.tracking.target import Target
from seedrace.tracking.writable import prepare

PAUSES = (1, 2, 4, 8, 16, 30)
"""Seconds before each repeat of a call."""


class Client:
    """Has MlflowClient's methods, and repeats a call that fails with an error that `may_repeat` accepts."""

    def __init__(self, uri: str, may_repeat: Callable[[MlflowException], bool]) -> None:
        logging.getLogger("mlflow").setLevel(logging.ERROR)
        self._client = MlflowClient(uri, registry_uri=uri)
        self._may_repeat = may_repeat

    def __getattr__(self, name: str) -> Callable[..., Any]:
        return partial(self._call, getattr(self._client, name))

    def all_pages(self, search: str, *arguments: Any, **keywords: Any) -> Iterator[Any]:
        """Everything that the method named `search` finds."""
        token = None
        while True:
            page = getattr(self, search)(*arguments, **keywords, page_token=token)
            yield from page
            token = page.token
            if not token:
                return

    def _call(self, method: Callable[..., Any], *arguments: Any, **keywords: Any) -> Any:
        for pause in PAUSES:
            try:
                return method(*arguments, **keywords)
            except MlflowException as error:
                if not self._may_repeat(error):
                    raise
            time.sleep(pause)
        return method(*arguments, **keywords)


def writing_client(target: Target) -> Client:
    """Only a 429 says for certain that a write was not carried out, so only that is repeated."""
    prepare(target)
    return Client(target.uri, lambda error: error.get_http_status_code() == 429)


def reading_client(uri: str) -> Client:
    """For a server or a file store. MLflow writes to a database as it opens it."""
    return Client(uri, _is_busy)


def _is_busy(error: MlflowException) -> bool:
    # MLflow has no code for a proxy's 502, and gives it the status of a closed port, which is not waited for.
    return error.get_http_status_code() in (429, 503, 504) or "error code 502" in error.message
