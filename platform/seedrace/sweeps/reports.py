"""Writing a sweep's report."""

from typing import Literal

from seedrace.race.state import SweepState
from seedrace.report.html import render_html
from seedrace.report.next_steps import report_name
from seedrace.report.spreadsheet import runs_csv
from seedrace.results.model import Result
from seedrace.results.rescoring import ranked_on
from seedrace.results.stored import completed
from seedrace.results.summary import summarise
from seedrace.storage.lease import live_holder
from seedrace.storage.store import StorageError, Store

CSV_FILE = "runs.csv"


def write_html(store: Store, result: Result, state: SweepState) -> None:
    store.write(report_name(result), render_html(result, state).encode())


def write_report(
    store: Store, *, csv: bool, metric: str | None = None, mode: Literal["max", "min"] | None = None
) -> tuple[Result, str | None]:
    """(the result, its CSV if asked for). A folder that cannot be written can still be reported.

    `metric` and `mode` rank the same runs another way, and leave the sweep's own files as they are.
    """
    driven = live_holder(store) is not None
    state = ranked_on(store, metric, mode)
    result = completed(summarise(state, store), store, driven=driven)
    table = runs_csv(result) if csv else None
    try:
        write_html(store, result, state)
        if table and not result.steered_by:
            store.write(CSV_FILE, table.encode("utf-8-sig"))  # Without the mark, Excel misreads UTF-8.
    except StorageError as error:
        result.warnings.append(str(error))
    return result, table
