"""The aggregates over tasks, on a terminal."""

from rich import box
from rich.table import Table

from seedrace.results.formatting import number
from seedrace.results.model import Estimate, Ranking

ROWS = 10
TITLES = {"iqm": "IQM", "median": "Median", "mean": "Mean", "optimality_gap": "Optimality gap"}
"""By field of `Aggregates`."""


def aggregates_table(ranking: Ranking) -> Table | None:
    configs = [config for config in ranking.configs if config.aggregates][:ROWS]
    if not configs or not ranking.scales:
        return None
    table = Table(box=box.SIMPLE_HEAD, pad_edge=False, show_edge=False, collapse_padding=True)
    table.title, table.title_justify = "\nWith 95% stratified bootstrap intervals", "left"
    table.add_column("config", no_wrap=True)
    for title in TITLES.values():
        table.add_column(title, overflow="fold")
    for config in configs:
        table.add_row(config.id, *(_text(getattr(config.aggregates, name)) for name in TITLES))
    return table


def _text(estimate: Estimate) -> str:
    ends = ",".join(map(_rounded, estimate.interval or ()))
    return _rounded(estimate.value) + (f" [{ends}]" if ends else "")


def _rounded(value: float) -> str:
    return f"{value:z.2f}" if abs(value) < 100 else number(value)
