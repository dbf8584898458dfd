"""A row per run, for spreadsheets, pandas and `seedrace compare`."""

import csv
import io
from typing import Any

from seedrace.redaction import redact
from seedrace.results.formatting import value_text
from seedrace.results.model import Ranking
from seedrace.textfiles import as_text_cell

BEFORE_PARAMS = ("config", "run", "seed", "state", "score")
AFTER_PARAMS = ("iterations", "seconds", "device", "spare", "failure", "checkpoint")


def runs_csv(result: Ranking) -> str:
    """Best config first. `last.NAME` is a metric's latest value, and a missing number is an empty cell."""
    runs = [(config, run) for config in result.configs for run in config.runs]
    keys = list(dict.fromkeys(key for config, run in runs for key in config.params | run.task))
    metrics = list(dict.fromkeys(name for _, run in runs for name in run.last))
    header = [*BEFORE_PARAMS, *map(_param_column, keys), *AFTER_PARAMS, *(f"last.{name}" for name in metrics)]
    rows: list[list[Any]] = [
        [
            *(config.id, run.id, run.seed, run.state, run.score),
            *(_param(params[key]) if key in params else None for key in keys),
            *(run.iterations, round(run.seconds, 3), run.device, run.spare, run.failure, run.checkpoint),
            *(run.last.get(name) for name in metrics),
        ]
        for config, run in runs
        for params in [config.params | run.task]
    ]
    text = io.StringIO()
    csv.writer(text, lineterminator="\n").writerows(map(_cell, row) for row in [header, *rows])
    return text.getvalue()


def _param_column(key: str) -> str:
    return f"params.{key}" if key.lower() in (*BEFORE_PARAMS, *AFTER_PARAMS) else key


def _param(value: Any) -> Any:
    """An empty cell means that the sampler has yet to choose, so null and "" are spelt out."""
    return value if isinstance(value, int | float) else value_text(value) or '""'


def _cell(value: Any) -> Any:
    if isinstance(value, bool):
        return value_text(value)
    return as_text_cell(redact(value).replace("\r", "\n")) if isinstance(value, str) else value
