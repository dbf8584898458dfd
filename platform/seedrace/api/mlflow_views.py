"""Bringing MLflow up to date with a sweep folder, and opening it."""

import os
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from seedrace import offline
from seedrace.errors import SeedraceError
from seedrace.record.header import read_header
from seedrace.record.lease import Lease, live_holder
from seedrace.record.store import Store
from seedrace.redaction import redact
from seedrace.results.model import MlflowLink
from seedrace.results.stored import read_link, write_link
from seedrace.tracking.target import Target, client_settings, target_of


def known_target(store: Store, uri: str | None = None) -> Target:
    """`uri`, else MLFLOW_TRACKING_URI, else wherever the sweep was last sent."""
    header, link = read_header(store), read_link(store)
    # The embedded store moves with its folder, and is made afresh on another machine.
    if uri or link.embedded or "MLFLOW_TRACKING_URI" in os.environ:
        return target_of(store, header, uri)
    return target_of(store, header, link.uri or header.sweep.tracking.uri)


@contextmanager
def mlflow_calls(target: Target) -> Iterator[None]:
    try:
        # The registry looks a model up through the global URI, whichever the client was given.
        with offline.variables(client_settings() | {"MLFLOW_TRACKING_URI": target.uri}):
            yield
    except SeedraceError:
        raise
    except Exception as error:  # Whatever MLflow, its database or the network may raise.
        problem = " ".join(redact(str(error)).split())[:300].rstrip(".")
        raise SeedraceError(
            redact(
                f"MLflow at {target.uri} failed: {problem}. Check that it is up, or name another with --uri."
            )
        ) from None


def sync(store: Store, target: Target) -> MlflowLink:
    """Holds the lease, since two mirrors would each make the runs that are missing."""
    with Lease(store), mlflow_calls(target):
        from seedrace.tracking.mirror import Mirror

        write_link(store, Mirror(store, target).catch_up(final=True))
    return read_link(store)


def current_link(store: Store, target: Target) -> MlflowLink:
    """After a sync, if MLflow needs one and no driver is keeping it up to date."""
    link = read_link(store)
    present = link.uri == redact(target.uri) and (not target.database or target.database.exists())
    if not live_holder(store):
        return link if present and link.complete else sync(store, target)
    if not present or not link.url:
        raise SeedraceError("The running sweep has not reached this MLflow yet. Try again in a moment.")
    return link


def register(store: Store, uri: str | None, run_id: str, folder: Path, name: str) -> str:
    """Add an exported policy to the model registry, as a new version of `name`."""
    target = known_target(store, uri)
    current_link(store, target)
    with mlflow_calls(target):
        from seedrace.tracking import registry

        return registry.register(target, read_header(store).id, run_id, folder, name)
