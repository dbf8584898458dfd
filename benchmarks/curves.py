"""Recorded learning curves, and sweeps drawn from them, for the benchmarks that replay the race."""

import argparse
import json
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from seedrace.race.scores import window

TRAINED_SEEDS = 5


@dataclass(frozen=True)
class Table:
    name: str
    returns: np.ndarray
    """[config, seed, report]. A diverged report counts as the table's worst value."""
    params: list[dict[str, Any]]
    """Each config's. Empty if the file has none."""

    def resampled(self, configs: np.ndarray, seeds: int, generator: np.random.Generator) -> np.ndarray:
        """More seeds than were recorded: draws from each config's own, with a little jitter."""
        picks = generator.integers(self.returns.shape[1], size=(len(configs), seeds))
        jitter = generator.normal(0, 0.005 * self.span, size=(len(configs), seeds, 1))
        return self.returns[configs[:, None], picks] + jitter

    @property
    def truth(self) -> np.ndarray:
        """Each config's last report, over all seeds."""
        return self.returns[:, :, -1].mean(axis=1)

    @property
    def span(self) -> float:
        return float(self.truth.max() - np.percentile(self.truth, 10))


@dataclass(frozen=True)
class Draw:
    returns: np.ndarray
    """The seeds that a rule may train."""
    regrets: np.ndarray
    """Of picking each config, on the other seeds, in percent of the table's span."""


def arguments(description: str | None, draws: int) -> tuple[list[Table], int]:
    parser = argparse.ArgumentParser(description=description)
    parser.add_argument("curves", type=Path, help="a folder of .npz files with returns[config, seed, report]")
    parser.add_argument("--draws", type=int, default=draws, help="for each table and setting")
    given = parser.parse_args()
    return read_tables(parser, given.curves), given.draws


def read_tables(parser: argparse.ArgumentParser, folder: Path) -> list[Table]:
    tables = []
    for file in sorted(folder.glob("*.npz")):
        arrays = np.load(file)
        returns, params = arrays["returns"].astype(float), list(map(json.loads, arrays.get("configs", ())))
        tables.append(Table(file.stem, np.nan_to_num(returns, nan=np.nanmin(returns)), params))
    if not tables:
        parser.error(f"{folder} has no .npz files")
    return tables


def scores(returns: np.ndarray) -> np.ndarray:
    """As the race scores a run: the mean of the last 30% of its reports."""
    return returns[..., -window(returns.shape[-1]) :].mean(axis=-1)


def draws(tables: list[Table], count: int, configs: int, *, top_quarter: bool = False) -> Iterator[Draw]:
    generator = np.random.default_rng(0)
    for table in tables:
        truth, span = table.truth, table.span
        pool = np.argsort(-truth)[: len(truth) // 4 if top_quarter else None]
        for _ in range(count):
            chosen = generator.choice(pool, configs, replace=False)
            returns = table.returns[chosen][:, generator.permutation(table.returns.shape[1])]
            held_out = returns[:, TRAINED_SEEDS:, -1].mean(axis=1)
            yield Draw(returns[:, :TRAINED_SEEDS], 100 * (truth[chosen].max() - held_out) / span)


def shuffled(table: Table, generator: np.random.Generator) -> tuple[Draw, list[dict[str, Any]]]:
    """The whole table with its configs and seeds in a new order, and the configs' params."""
    order, seeds = (generator.permutation(size) for size in table.returns.shape[:2])
    returns = table.returns[order][:, seeds]
    held_out = returns[:, TRAINED_SEEDS:, -1].mean(axis=1)
    draw = Draw(returns[:, :TRAINED_SEEDS], 100 * (table.truth.max() - held_out) / table.span)
    return draw, [table.params[index] for index in order]


def mean_and_error(values: np.ndarray) -> str:
    """Of values[table, draw]. The standard error is over draws: it takes the tables as given."""
    error = np.sqrt(values.var(axis=1, ddof=1).mean() / values.size)
    return f"{values.mean():6.1f} ({error:.1f})"
