"""Bringing MLflow up to date with a sweep folder, and opening it."""

import math
import os
import sys
import time
from pathlib import Path

from seedrace.errors import SeedraceError
from seedrace.redaction import redact
from seedrace.results.model import MlflowLink
from seedrace.results.stored import read_link, write_link
from seedrace.storage.header import read_header
from seedrace.storage.lease import Lease, live_holder
from seedrace.storage.store import Store
from seedrace.tracking.sync_process import SLICE_SECONDS, TELL_SECONDS, lacking, note_problem
from seedrace.tracking.target import Target, mlflow_calls, target_of

OPENING_SECONDS = 10
"""How long `ui` and `export` send other metrics than the ranking one."""


def known_target(store: Store, uri: str | None = None) -> Target:
    """`uri`, else MLFLOW_TRACKING_URI, else wherever the sweep was last sent."""
    header, link = read_header(store), read_link(store)
    # The embedded store moves with its folder, and is made afresh on another machine.
    if uri or link.embedded or "MLFLOW_TRACKING_URI" in os.environ:
        return target_of(store, header, uri)
    return target_of(store, header, link.uri or header.sweep.tracking.uri)


def sync(store: Store, target: Target) -> MlflowLink:
    link = _send(store, target, math.inf)
    if not link.complete:
        raise SeedraceError(f"Stopped while MLflow lacked {lacking(link)}. Run `seedrace sync` again.")
    return link


def _send(store: Store, target: Target, seconds: float) -> MlflowLink:
    """Holds the lease, since two mirrors would each make the runs that are missing."""
    with Lease(store) as lease, mlflow_calls(target):
        from seedrace.tracking.mirror import Mirror

        mirror = Mirror(store, target)
        began = time.monotonic()
        told = -math.inf
        while True:
            link = mirror.catch_up(final=True, seconds=SLICE_SECONDS)
            write_link(store, link)
            now = time.monotonic()
            if link.complete:
                break
            if lease.stop_requested or lease.lost or now - began > seconds:
                note_problem(store, target, f"it lacks {lacking(link)}")
                break
            if now - told > TELL_SECONDS[1]:
                told = now
                _say(f"Sending MLflow {lacking(link)}.")
    if link.warning:
        _say(f"Warning: {link.warning}")
    return read_link(store)


def current_link(store: Store, target: Target) -> MlflowLink:
    """After a short sync, if MLflow needs one and no driver is keeping it up to date."""
    link = read_link(store)
    present = link.uri == redact(target.uri) and (not target.database or target.database.exists())
    if live_holder(store):
        if not present or not link.run_id:
            raise SeedraceError("The running sweep has not reached this MLflow yet. Try again in a moment.")
    elif not (present and link.complete):
        link = _send(store, target, OPENING_SECONDS)
        if not link.complete:
            _say(f"MLflow has the ranking metric, and lacks {lacking(link)}. `seedrace sync` sends them.")
    return link


def _say(text: str) -> None:
    print(text, file=sys.stderr, flush=True)


def register(store: Store, uri: str | None, run_id: str, folder: Path, name: str) -> str:
    """Add an exported policy to the model registry, as a new version of `name`."""
    target = known_target(store, uri)
    current_link(store, target)
    with mlflow_calls(target):
        from seedrace.tracking import registry

        return registry.register(target, read_header(store).id, run_id, folder, name)
