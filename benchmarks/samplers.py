"""TPE against Sobol at equal compute, on a made-up task whose best config is known.

Both race through the product's own scheduling. The task has four params, of which one does nothing, seed
noise as large as the differences between good configs, and a learning rate above which runs diverge.
"""

import argparse
import math
from typing import Any

import numpy as np

from seedrace.config.loading import load_sweep
from seedrace.config.tpe import propose
from seedrace.race import scheduling
from seedrace.race.standings import standings
from seedrace.race.state import RaceState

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
    keys = {"search": SEARCH, "samples": samples, "sampler": sampler, "sampler_seed": seed}
    sweep = load_sweep({"trainer": "none", "iterations": ITERATIONS, **keys}).sweep
    race, points, used = RaceState(sweep.rules), sweep.draw(), 0
    while not scheduling.is_over(race):
        run = next(scheduling.wanted(race))
        if sampler == "tpe" and run.config in race.unstarted:
            points[run.config] = propose(sweep.space, race, points, run.config, seed)
        race.start(run, run.iteration)
        diverges = points[run.config]["rate"] > 0.03
        luck = np.random.default_rng([seed, run.config, run.seed]).normal(0, 0.1)
        for iteration in range(run.iteration + 1, 2 if diverges else scheduling.target(race, run) + 1):
            race.report(run, iteration, (quality(points[run.config]) + luck) * iteration / ITERATIONS)
            used += 1
        race.release(
            run, "diverged" if diverges else "finished" if run.iteration == ITERATIONS else "pending"
        )
        for decision in scheduling.decisions(race, race.configs[run.config]):
            race.apply(decision)
    return 1 - quality(points[standings(race).ranking[0].index]), used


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
