"""Results read from a sweep folder. `status.json` spares a reader the journal, however long that is."""

import json
from contextlib import suppress

from seedrace.redaction import redact
from seedrace.results.formatting import plural
from seedrace.results.model import MlflowLink, Result
from seedrace.storage import index, lease, requests
from seedrace.storage.store import HEADER_FILE, Store

STATUS_FILE = "status.json"
LINK_FILE = "mlflow.json"


def write_status(store: Store, result: Result) -> None:
    store.write(STATUS_FILE, redact(result.model_dump_json()).encode())


def write_link(store: Store, link: MlflowLink) -> None:
    store.write(LINK_FILE, redact(link.model_dump_json(indent=1)).encode())


def read_link(store: Store) -> MlflowLink:
    with suppress(ValueError):
        return MlflowLink.model_validate_json(store.read(LINK_FILE) or b"")
    return MlflowLink()


def read_status(store: Store) -> Result:
    """The driver's latest summary, which is at most a few seconds behind the journal."""
    driven = lease.live_holder(store) is not None
    with suppress(ValueError):
        result = Result.model_validate_json(store.read(STATUS_FILE) or b"")
        json.loads(store.read(HEADER_FILE) or b"")
        # A folder that has moved has other checkpoint paths.
        if result.out == str(store) and index.looks_whole(store):
            return completed(result, store, driven=driven)
    return read_result(store)


def read_result(store: Store) -> Result:
    # `status` seldom needs these, and is quicker without them.
    from seedrace.results.summary import summarise
    from seedrace.storage.journal import read_state

    driven = lease.live_holder(store) is not None
    return completed(summarise(read_state(store), store), store, driven=driven)


def completed(result: Result, store: Store, *, driven: bool) -> Result:
    """Add what the journal cannot know: whether its driver lives, and where MLflow stands."""
    result.mlflow = read_link(store)
    if result.mlflow.problem:
        text = (
            f"MLflow is behind: {result.mlflow.problem} Nothing is lost: `seedrace sync` sends what it lacks."
        )
        result.warnings.append(text)
        result.topics[text] = "MLflow is behind"
    if result.mlflow.warning:
        result.warnings.append(result.mlflow.warning)
    waiting = [] if driven else requests.names(store)
    if waiting:
        result.warnings.append(
            f"The next `seedrace run` will answer {plural(len(waiting), 'waiting request')}."
        )
    if result.state == "running" and not driven:
        result.state, result.waiting, result.seconds_left = "interrupted", None, None
        for run in (run for config in result.configs for run in config.runs if run.state == "running"):
            run.state, run.activity = "pending", None
    return result
