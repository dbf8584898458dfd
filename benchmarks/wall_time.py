"""What `seeds.ahead` buys with many workers, and what it costs, against a 5-seed grid."""

import numpy as np
from curves import arguments, draws

import seedrace

WORKERS, CONFIGS = 32, 16


def main() -> None:
    tables, count = arguments(__doc__, draws=50)
    rows, same = [], []
    for draw in draws(tables, count, CONFIGS):
        grid = seedrace.replay(draw.returns, WORKERS, seeds=5, asha=False)
        plain, ahead = (seedrace.replay(draw.returns, WORKERS, {"ahead": each}) for each in (False, True))
        rows.append([(race.duration / grid.duration, race.reports / grid.reports) for race in (plain, ahead)])
        same.append((plain.leader, plain.verdict, plain.seeds) == (ahead.leader, ahead.verdict, ahead.seeds))
    for name, (time, compute) in zip(("race", "race, ahead"), np.mean(rows, axis=0), strict=True):
        print(f"{name:<12} wall time {time:.2f} and compute {compute:.2f} of the grid's")
    print(f"The same leader, verdict and seeds in {sum(same)} of {len(same)} draws.")


if __name__ == "__main__":
    main()
