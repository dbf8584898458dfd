"""How often a sweep finds a param that matters: on real curves, and on curves shuffled among the configs."""

import numpy as np
from curves import TRAINED_SEEDS, Table, arguments

import seedrace

WORKERS = 4


def finds(
    table: Table, configs: int, budget: int | None, shuffled: bool, generator: np.random.Generator
) -> bool:
    chosen = generator.choice(len(table.returns), configs, replace=False)
    curves = generator.permutation(chosen) if shuffled else chosen
    returns = table.returns[curves][:, generator.permutation(table.returns.shape[1])[:TRAINED_SEEDS]]
    result = seedrace.replay(returns, WORKERS, params=[table.params[i] for i in chosen], budget=budget)
    return any(effect.matters for effect in result.effects)


def main() -> None:
    tables, count = arguments(__doc__, draws=100)
    generator = np.random.default_rng(0)
    print(f"{'sweeps with a finding':<22} {'real':>6} {'shuffled':>9}")
    for configs, budget in ((16, None), (32, None), (64, None), (256, 15), (256, 40), (256, 100)):
        real, shuffled = (
            np.mean(
                [finds(table, configs, budget, each, generator) for table in tables for _ in range(count)]
            )
            for each in (False, True)
        )
        name = f"budget: {budget}" if budget else f"{configs} configs"
        print(f"{name:<22} {real:6.1%} {shuffled:9.1%}", flush=True)


if __name__ == "__main__":
    main()
