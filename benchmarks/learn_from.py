"""What earlier sweeps on other tasks gain a small budget, and what they cost when they mislead.

Each draw has new sources: one `budget: 40` sweep on each other table of the same algorithm. A table's
name begins with its algorithm, as in ppo__ant.
"""

import itertools
import time

import numpy as np
from curves import Table, arguments, mean_and_error, shuffled

import seedrace
from seedrace.race.samplers.model import Model
from seedrace.race.samplers.priors import Earlier, prior_from
from seedrace.race.samplers.sources import Sources

WORKERS, SOURCE_BUDGET, REPEATS = 4, 40, 3
ROWS = ((5, "none"), (5, "as they are"), (15, "none"), (15, "as they are"), (15, "upside down"))
"""(the budget, its sources)."""


def source(table: Table, sign: int, generator: np.random.Generator) -> seedrace.Replay:
    draw, params = shuffled(table, generator)
    return seedrace.replay(sign * draw.returns, WORKERS, params=params, budget=SOURCE_BUDGET)


def algorithm(table: Table) -> str:
    return table.name.partition("__")[0]


def seconds_to_choose(tried: int = 500, candidates: int = 2000, params: int = 12) -> tuple[float, float]:
    """With 10 sources of 500 configs each: (to learn from them at the start, for one choice)."""
    generator = np.random.default_rng(0)

    def points(count: int) -> list[dict]:
        return [
            {f"p{key}": x for key, x in enumerate(row)} for row in generator.random((count, params)).tolist()
        ]

    ours = points(candidates)
    sources = [Earlier("", [(point, point["p0"]) for point in points(tried)]) for _ in range(10)]
    began = time.process_time()
    priors = [prior_from(earlier, ours) for earlier in sources]
    learnt = time.process_time()
    scores = dict(enumerate(generator.random(tried)))
    Model(ours, Sources(priors, candidates)).best(scores, range(tried, candidates))
    return learnt - began, time.process_time() - learnt


def one_draw(tables: list[Table], number: int) -> np.ndarray:
    """[row, table, (regret, mean belief)], each the mean of REPEATS sweeps with this draw's sources."""
    generator = np.random.default_rng([1, number])
    earlier = {
        "as they are": [source(table, 1, generator) for table in tables],
        "upside down": [source(table, -1, generator) for table in tables],
    }
    found = np.zeros((len(ROWS), len(tables), 2))
    for (place, table), _ in itertools.product(enumerate(tables), range(REPEATS)):
        draw, params = shuffled(table, generator)
        like = [index for index, other in enumerate(tables) if algorithm(other) == algorithm(table)]
        for row, (budget, kind) in enumerate(ROWS):
            sources = [earlier[kind][other] for other in like if other != place] if kind in earlier else []
            result = seedrace.replay(draw.returns, WORKERS, params=params, budget=budget, learn_from=sources)
            belief = np.mean([each.belief for each in result.learnt_from] or 0)
            found[row, place] += draw.regrets[result.leader], belief
    return found / REPEATS


def report(draws: list[np.ndarray]) -> None:
    regrets, beliefs = np.array(draws).transpose(3, 1, 2, 0)  # Each is [row, table, draw].
    print(f"{regrets[0].size * REPEATS} sweeps a row. Regret and its change, each with its standard error.")
    for row, (budget, kind) in enumerate(ROWS):
        text = f"budget {budget:<3} {kind:<12} {mean_and_error(regrets[row])}"
        if kind != "none":
            change = mean_and_error(regrets[row] - regrets[ROWS.index((budget, "none"))])
            text += f" {change}   mean belief {beliefs[row].mean():.0%}"
        print(text)


def main() -> None:
    tables, count = arguments(__doc__, draws=40)
    report([one_draw(tables, number) for number in range(count)])
    learning, choosing = seconds_to_choose()
    print(f"10 sources take {learning:.2f} CPU seconds to learn from, and a choice {choosing:.2f}.")


if __name__ == "__main__":
    main()
