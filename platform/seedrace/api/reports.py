"""Writing a sweep's report."""

from seedrace.record.lease import live_holder
from seedrace.record.state import SweepRecord
from seedrace.record.store import StorageError, Store
from seedrace.report.html import render_html
from seedrace.report.spreadsheet import runs_csv
from seedrace.results.model import Result
from seedrace.results.stored import completed
from seedrace.results.summary import summarise

CSV_FILE = "runs.csv"


def write_html(store: Store, result: Result, record: SweepRecord) -> None:
    store.write("report.html", render_html(result, record).encode())


def write_report(store: Store, *, csv: bool) -> tuple[Result, str | None]:
    """(the result, its CSV if asked for). A folder that cannot be written can still be reported."""
    driven = live_holder(store) is not None
    record = SweepRecord.read(store)
    result = completed(summarise(record, store), store, driven=driven)
    table = runs_csv(result) if csv else None
    try:
        write_html(store, result, record)
        if table:
            store.write(CSV_FILE, table.encode("utf-8-sig"))  # Without the mark, Excel misreads UTF-8.
    except StorageError as error:
        result.warnings.append(str(error))
    return result, table
