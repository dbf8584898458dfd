"""How often a tolerance settles a sweep of 16 configs, how often wrongly, and what it costs."""

import numpy as np
from curves import Table, arguments, scores

import seedrace
from seedrace.config.rules import SETTLING_SEEDS

WORKERS, CONFIGS = 4, 16


def settle(table: Table, share: float, generator: np.random.Generator) -> tuple[bool, bool, int]:
    """(it was settled, a finalist was in truth better by more than the tolerance, the fresh runs)."""
    configs = generator.choice(len(table.returns), CONFIGS, replace=False)
    tolerance, truth = share * table.span, scores(table.returns[configs]).mean(axis=1)
    result = seedrace.replay(
        table.resampled(configs, SETTLING_SEEDS, generator), WORKERS, tolerance=tolerance
    )
    settled = result.verdict != "undecided"
    wrong = settled and truth[result.finalists].max() > truth[result.leader] + tolerance
    return settled, wrong, sum(result.seeds[index] - 2 for index in result.finalists)


def false_winner(table: Table, configs: int, generator: np.random.Generator) -> bool:
    """Every config draws its seeds from the same real one. A tolerance of 0 takes every look."""
    equal = np.repeat(generator.integers(len(table.returns)), configs)
    return seedrace.replay(table.resampled(equal, SETTLING_SEEDS, generator), tolerance=0).verdict == "winner"


def main() -> None:
    tables, count = arguments(__doc__, draws=100)
    generator = np.random.default_rng(0)
    print("tolerance  settled  wrongly  fresh runs")
    for share in (0.05, 0.1, 0.2):
        rows = [settle(table, share, generator) for table in tables for _ in range(count)]
        settled, wrong, runs = np.mean(rows, axis=0)
        print(f"{share:9.0%} {settled:8.1%} {wrong:8.1%} {runs:11.1f}", flush=True)
    for configs in (2, CONFIGS):
        named = np.mean([false_winner(table, configs, generator) for table in tables for _ in range(count)])
        print(f"Among {configs} equal configs, a winner is named in {named:.1%} of sweeps.", flush=True)


if __name__ == "__main__":
    main()
