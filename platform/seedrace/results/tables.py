"""Rows of plain values as pandas tables, and as HTML for a notebook."""

from collections.abc import Iterable, Sequence
from html import escape
from typing import TYPE_CHECKING, Any

from seedrace.redaction import redact

if TYPE_CHECKING:
    import pandas as pd

Row = dict[str, Any]


def with_columns(row: Row, more: Row, prefix: str) -> Row:
    """A name that is taken gets the prefix."""
    return row | {f"{prefix}.{name}" if name in row else name: value for name, value in more.items()}


def data_frame(rows: Iterable[Row]) -> "pd.DataFrame":
    import pandas as pd

    return pd.DataFrame(rows)


def curves_table(out: str) -> "pd.DataFrame":
    # `status` imports this module, and is quicker without these.
    from seedrace.race.events import Reported
    from seedrace.storage.journal import read_state
    from seedrace.storage.store import Store

    state, rows = read_state(Store(out), with_history=True), []
    for run in state.started_runs:
        names = {"config": state.configs[run.config].id, "run": run.id, "seed": run.seed}
        for report in (event for event in run.history if isinstance(event, Reported)):
            row = with_columns(names | {"iteration": report.iteration}, report.metrics, "metrics")
            rows.append(with_columns(row, state.point_of(run), "params"))
    return data_frame(rows)


def notebook_html(headline: str, paragraphs: Sequence[str], rows: Iterable[Row]) -> str:
    parts = [
        f"<p><b>{escape(headline)}</b></p>",
        *(f"<p>{escape(text)}</p>" for text in paragraphs),
        data_frame(rows).to_html(index=False, na_rep="", border=0),
    ]
    return redact("\n".join(parts))
