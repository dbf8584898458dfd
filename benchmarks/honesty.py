"""How often the whole race names a winner when there is none, and when there is one.

A sweep is made from one real config. Its ten recorded seeds are the population, and every config of
the sweep draws its five from it, independently. So the configs are in truth equal, with real noise.
"""

from collections.abc import Iterator

import numpy as np
from curves import TRAINED_SEEDS, Table, arguments

import seedrace

LEAD = 4
"""In standard deviations of the score over seeds."""


def equal_sweeps(tables: list[Table], count: int, configs: int) -> Iterator[tuple[np.ndarray, float]]:
    """(returns, the seed deviation)."""
    generator = np.random.default_rng(0)
    for table in tables:
        spreads = table.returns[:, :, -3:].mean(axis=2).std(axis=1, ddof=1)
        for source in generator.choice(np.flatnonzero(spreads > 1e-6 * table.span), count):
            seeds = generator.integers(table.returns.shape[1], size=(configs, TRAINED_SEEDS))
            yield table.returns[source][seeds], spreads[source]


def winners(returns: np.ndarray) -> tuple[int | None, int | None, int | None]:
    """(the leader, the winner, the winner after `extend --seeds 5`)."""
    race = seedrace.replay(returns)
    if race.verdict == "winner":
        return race.leader, race.leader, race.leader
    finalists = np.flatnonzero(np.array(race.seeds) >= 3)
    extended = seedrace.replay(returns[finalists], seeds=TRAINED_SEEDS, asha=False)
    return race.leader, None, finalists[extended.leader] if extended.verdict == "winner" else None


def main() -> None:
    tables, count = arguments(__doc__, draws=100)
    generator = np.random.default_rng(1)
    print(f"{'':7}{'all equal: a winner':>24}{f'one is {LEAD} deviations ahead: it':>48}")
    columns = ("is named", "extended", "wins", "extended", "leads", "has best run")
    print("configs" + "".join(f"{column:>13}" for column in columns))
    for configs in (4, 8, 16, 64):
        rows = []
        for returns, spread in equal_sweeps(tables, count, configs):
            false = [winner is not None for winner in winners(returns)[1:]]
            best = generator.integers(configs)
            returns[best] += LEAD * spread
            leader, winner, extended = winners(returns)
            best_run = returns[:, :, -1].max(axis=1).argmax()
            rows.append([*false, *(pick == best for pick in (winner, extended, leader, best_run))])
        print(f"{configs:>7}" + "".join(f"{share:>13.1%}" for share in np.mean(rows, axis=0)))
    print("Picking the best single run names a winner every time, so among equals it is always false.")


if __name__ == "__main__":
    main()
