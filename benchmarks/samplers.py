"""TPE against Sobol at equal compute, on a made-up task whose best config is known.

Both race through the product's own scheduling. The task has four params, of which one does nothing, seed
noise as large as the differences between good configs, and a learning rate above which runs diverge.
"""

import argparse
import math
from typing import Any

import numpy as np
from simulated import new_state

from seedrace.execution.simulation import Simulation
from seedrace.race.rank import standings
from seedrace.race.runs import Run

ITERATIONS = 10
SEARCH = {
    "rate": {"loguniform": [1e-5, 1e-1]},
    "clip": {"uniform": [0, 1]},
    "layers": {"randint": [1, 9]},
    "idle": {"uniform": [0, 1]},
}


def quality(point: dict[str, Any]) -> float:
    """At most 1."""
    distance = (
        (math.log10(point["rate"]) + 2.5) ** 2
        + 4 * (point["clip"] - 0.3) ** 2
        + (point["layers"] - 3) ** 2 / 16
    )
    return math.exp(-distance)


def race(sampler: str, samples: int, seed: int) -> tuple[float, int]:
    """(the leader's regret, the iterations used), on one worker."""
    state = new_state(
        iterations=ITERATIONS, search=SEARCH, samples=samples, sampler=sampler, sampler_seed=seed
    )

    def curve(run: Run, iteration: int) -> float:
        point = state.point_of(run)
        luck = np.random.default_rng([seed, run.config, run.seed]).normal(0, 0.1)
        return math.nan if point["rate"] > 0.03 else (quality(point) + luck) * iteration / ITERATIONS

    Simulation(state, curve, workers=1).run()
    return 1 - quality(standings(state).ranking[0].params), state.usage.iterations


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--repeats", type=int, default=40)
    repeats = parser.parse_args().repeats

    def measure(sampler: str, samples: int) -> np.ndarray:
        return np.array([race(sampler, samples, seed) for seed in range(repeats)]).T

    for samples in (16, 48):
        rows = {("tpe", samples): (adaptive := measure("tpe", samples))}
        # TPE's configs are cut less often, so Sobol gets more of them until it has used as much.
        while (plain := measure("sobol", samples))[1].mean() < adaptive[1].mean():
            samples += 1
        rows["sobol", samples] = plain
        for (sampler, configs), (regret, used) in rows.items():
            error = regret.std() / repeats**0.5
            print(
                f"{sampler:<6} {configs} configs, {used.mean():4.0f} iterations: "
                f"regret {regret.mean():.3f} ({error:.3f})"
            )


if __name__ == "__main__":
    main()
