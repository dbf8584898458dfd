"""What `report` and `compare` add to one sweep's own ranking."""

from pathlib import Path

from seedrace.results.aggregates import add_aggregates
from seedrace.results.curves import sweep_curves
from seedrace.results.model import Ranking
from seedrace.storage.store import Store


def add_aggregates_and_figures(ranking: Ranking, store: Store, figures: Path | None) -> None:
    add_aggregates(ranking)
    if figures:
        from seedrace.report.figures.writing import write_figures  # matplotlib is slow to import.

        write_figures(ranking, sweep_curves(store, ranking.metric), figures)
