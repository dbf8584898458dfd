"""Whether the number of workers or their pace changes any decision, on real curves."""

import random
from functools import partial

from curves import arguments, draws

import seedrace

CONFIGS = 16


def on_time(luck: random.Random, share: float) -> bool:
    return luck.random() < share


def main() -> None:
    tables, count = arguments(__doc__, draws=20)
    luck, same = random.Random(0), []
    for draw in draws(tables, count, CONFIGS):
        decisions = set()
        for workers in (1, 4, 32):
            result = seedrace.replay(
                draw.returns, workers, pace=partial(on_time, luck, luck.uniform(0.3, 0.9))
            )
            decisions.add(repr([result.leader, result.verdict, result.finalists, result.cut, result.seeds]))
        same.append(len(decisions) == 1)
    print(f"The same decisions on 1, 4 and 32 workers at random paces in {sum(same)} of {len(same)} sweeps.")


if __name__ == "__main__":
    main()
