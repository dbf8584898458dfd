"""A row per run, for spreadsheets, pandas and `seedrace compare`."""

import csv
import io
from typing import Any

from seedrace.redaction import redact
from seedrace.results.formatting import value_text
from seedrace.results.model import Ranking
from seedrace.textfiles import as_text_cell


def runs_csv(result: Ranking) -> str:
    """Best config first. `last.NAME` is a metric's latest value, and a missing number is an empty cell."""
    rows = result.run_rows(_param)
    if result.mode == "min":  # So that `compare` does not take the highest `score` for the best.
        rows = [row | {"score_mode": "min"} for row in rows]
    header = list(dict.fromkeys(name for row in rows for name in row))
    lines: list[list[Any]] = [header, *([row.get(name) for name in header] for row in rows)]
    text = io.StringIO()
    csv.writer(text, lineterminator="\n").writerows(map(_cell, line) for line in lines)
    return text.getvalue()


def _param(value: Any) -> Any:
    """An empty cell means that the sampler has yet to choose, so null and "" are spelt out."""
    return value if isinstance(value, int | float) else value_text(value) or '""'


def _cell(value: Any) -> Any:
    if isinstance(value, bool):
        return value_text(value)
    return as_text_cell(redact(value).replace("\r", "\n")) if isinstance(value, str) else value
