"""Results as pandas tables, and as HTML for a notebook."""

from collections.abc import Iterable
from html import escape
from typing import Any

import pandas as pd

from seedrace.race.events import Reported
from seedrace.redaction import redact
from seedrace.results import effects
from seedrace.results.formatting import heading, number, value_text
from seedrace.results.model import Ranking, Result
from seedrace.storage.journal import read_state
from seedrace.storage.store import Store

NOTEBOOK_ROWS = 20
RUN_COLUMNS = ("seed", "state", "score", "iterations", "seconds", "spare", "fresh", "failure", "checkpoint")


def runs_table(result: Ranking) -> pd.DataFrame:
    return pd.DataFrame(
        _with(
            {"config": config.id, "run": run.id, **{name: getattr(run, name) for name in RUN_COLUMNS}},
            config.params | run.task,
            "params",
        )
        | {f"last.{name}": value for name, value in run.last.items()}
        for config in result.configs
        for run in config.runs
    )


def curves_table(result: Result) -> pd.DataFrame:
    state, rows = read_state(Store(result.out), with_history=True), []
    for run in state.started_runs:
        names = {"config": state.configs[run.config].id, "run": run.id, "seed": run.seed}
        for report in (event for event in run.history if isinstance(event, Reported)):
            row = _with(names | {"iteration": report.iteration}, report.metrics, "metrics")
            rows.append(_with(row, state.point_of(run), "params"))
    return pd.DataFrame(rows)


def _with(row: dict[str, Any], more: dict[str, Any], prefix: str) -> dict[str, Any]:
    """A name that is taken gets the prefix."""
    return row | {f"{prefix}.{name}" if name in row else name: value for name, value in more.items()}


def notebook_html(result: Ranking) -> str:
    shown = result.configs[:NOTEBOOK_ROWS]
    rows = [
        _with(
            {
                "config": config.id,
                "score": number(config.score),
                "95% interval": " to ".join(number(end) for end in config.interval or ()),
                "seeds": config.seeds,
                "state": "finalist" if config.finalist else config.state,
            },
            {key: value_text(value) for key, value in config.params.items()},
            "params",
        )
        for config in shown
    ]
    hidden = len(result.configs) - len(shown)
    parts = [
        f"<p><b>{escape(result.explanation[0])}</b></p>",
        *_paragraphs([*result.explanation[1:], *effects.sentences(result.effects)]),
        *_paragraphs(f"Warning: {warning}" for warning in result.warnings),
        *_paragraphs([heading(result) + (f": the best {len(shown)} configs" if hidden else "")]),
        pd.DataFrame(rows).to_html(index=False, na_rep="", border=0),
    ]
    return redact("\n".join(parts))


def _paragraphs(texts: Iterable[str]) -> list[str]:
    return [f"<p>{escape(text)}</p>" for text in texts]
