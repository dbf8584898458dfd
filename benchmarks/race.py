"""The cost and regret of the race, against 5-seed grids and Ray's own ASHA, on the same draws."""

from collections import defaultdict
from collections.abc import Callable
from itertools import chain, islice
from types import SimpleNamespace

import numpy as np
from curves import arguments, draws, scores
from ray.tune.schedulers import ASHAScheduler

import seedrace

WORKERS = 8

Rule = Callable[[np.ndarray], tuple[int, int]]
"""From returns[config, seed, report] to (the pick, the reports used)."""


def grid(returns: np.ndarray) -> tuple[int, int]:
    return int(returns[:, :, -1].mean(axis=1).argmax()), returns.size


def scored_grid(returns: np.ndarray) -> tuple[int, int]:
    return int(scores(returns).mean(axis=1).argmax()), returns.size


def race(**seeds: int) -> Rule:
    def rule(returns: np.ndarray) -> tuple[int, int]:
        result = seedrace.replay(returns, WORKERS, seeds)
        return result.leader, result.reports

    return rule


def ray_asha(returns: np.ndarray) -> tuple[int, int]:
    """One seed a config, its defaults, and the best last result."""
    configs, _, reports = returns.shape
    scheduler = ASHAScheduler(metric="score", mode="max", max_t=reports)
    queue = (SimpleNamespace(trial_id=config, done=0) for config in range(configs))
    running, finals, used = [], {}, 0
    while True:
        for trial in islice(queue, WORKERS - len(running)):
            scheduler.on_trial_add(None, trial)
            running.append(trial)
        if not running:
            return max(finals, key=finals.get), used
        for trial in list(running):
            score = returns[trial.trial_id, 0, trial.done]
            trial.done, used = trial.done + 1, used + 1
            if (
                scheduler.on_trial_result(None, trial, {"training_iteration": trial.done, "score": score})
                == "STOP"
            ):
                running.remove(trial)
                finals[trial.trial_id] = trial.done, score


def main() -> None:
    tables, count = arguments(__doc__, draws=400)
    rules = {
        "grid, last report": grid,
        "grid, race's score": scored_grid,
        "race": race(),
        "race, start: 1": race(start=1),
        "Ray's ASHA": ray_asha,
    }
    outcomes = defaultdict(list)
    for draw in chain(
        draws(tables, count, 64), draws(tables, count, 16), draws(tables, count, 16, top_quarter=True)
    ):
        for name, rule in rules.items():
            pick, reports = rule(draw.returns)
            outcomes[name].append((reports / draw.returns.size, draw.regrets[pick]))

    baseline = np.array(outcomes["grid, last report"])[:, 1]
    print(f"{'rule':<18} {'cost':>6} {'regret':>7}  against the first grid (standard error)")
    for name, rows in outcomes.items():
        cost, regret = np.array(rows).T
        gap = regret - baseline
        error = gap.std() / gap.size**0.5
        print(f"{name:<18} {cost.mean():6.3f} {regret.mean():7.2f}  {gap.mean():+.2f} ({error:.2f})")


if __name__ == "__main__":
    main()
