"""What a budget picks among all of a table's configs, against grids and against TPE at equal compute."""

import math
import time
from collections.abc import Callable
from functools import partial

import numpy as np
import optuna
from curves import TRAINED_SEEDS, Table, arguments, scores
from simulated import new_state

import seedrace
from seedrace.execution.simulation import Simulation
from seedrace.race.features import features
from seedrace.race.rank import standings
from seedrace.race.runs import Run
from seedrace.race.samplers.gaussian_process import Model

WORKERS = 4
GRID_DRAWS, TPE_DRAWS = 10, 0.2
"""For each draw of a budget: grids cost nothing to replay, and TPE a lot."""
TPE_SWEEPS = {
    15: {"samples": 14, "seeds": {"start": 1, "max": 2}},
    40: {"samples": 38, "seeds": {"start": 1}},
}
"""The keys with which `sampler: tpe` trains about that many runs."""

Rule = Callable[[np.ndarray, list[dict], int], tuple[int, float]]
"""From (returns[config, seed, report], params, a seed) to (the pick, the full runs used)."""


def grid(configs: int, returns: np.ndarray, params: list[dict], seed: int) -> tuple[int, float]:
    return int(scores(returns[:configs]).mean(axis=1).argmax()), configs * TRAINED_SEEDS


def budget(runs: int, returns: np.ndarray, params: list[dict], seed: int) -> tuple[int, float]:
    result = seedrace.replay(returns, WORKERS, params=params, budget=runs)
    return result.leader, result.reports / returns.shape[2]


class Nearest:
    """TPE proposes each param's rank, and gets the nearest config that has not been tried."""

    def __init__(self, params: list[dict]) -> None:
        positions = {feature.key: feature.position for feature in features(params)}
        self.keys, self.positions = list(positions), np.column_stack(list(positions.values()))
        self.distances = np.zeros(len(params))

    def take(self, point: dict) -> int:
        gaps = np.linalg.norm(self.positions - [point[key] for key in self.keys], axis=1)
        config = int((gaps + self.distances).argmin())
        self.distances[config] = math.inf
        return config


def optuna_tpe(runs: int, returns: np.ndarray, params: list[dict], seed: int) -> tuple[int, float]:
    """With median pruning and one seed a config, one trial at a time."""
    nearest, length, used, finished = Nearest(params), returns.shape[2], 0, {}
    study = optuna.create_study(direction="maximize", sampler=optuna.samplers.TPESampler(seed=seed))
    while used + length <= runs * length and np.isfinite(nearest.distances).any():
        trial = study.ask()
        config = nearest.take({key: trial.suggest_float(key, 0, 1) for key in nearest.keys})
        for step, value in enumerate(returns[config, 0]):
            trial.report(value, step)
            used += 1
            if trial.should_prune():
                study.tell(trial, state=optuna.trial.TrialState.PRUNED)
                break
        else:
            finished[config] = float(scores(returns[config, 0]))
            study.tell(trial, finished[config])
    return max(finished, key=finished.get), used / length


def own_tpe(runs: int, returns: np.ndarray, params: list[dict], seed: int) -> tuple[int, float]:
    nearest, length, chosen = Nearest(params), returns.shape[2], {}
    search = {key: {"uniform": [0, 1]} for key in nearest.keys}
    state = new_state(iterations=length, sampler="tpe", search=search, sampler_seed=seed, **TPE_SWEEPS[runs])

    def curve(run: Run, iteration: int) -> float:
        if run.config not in chosen:
            chosen[run.config] = nearest.take(state.point_of(run))
        return returns.item(chosen[run.config], run.seed, iteration - 1)

    Simulation(state, curve, WORKERS).run()
    return chosen[standings(state).ranking[0].index], state.usage.iterations / length


def measure(rule: Rule, tables: list[Table], draws: int) -> str:
    rows = []
    for number, table in enumerate(tables):
        for draw in range(draws):
            generator = np.random.default_rng([number, draw])
            order, seeds = (generator.permutation(size) for size in table.returns.shape[:2])
            returns = table.returns[order][:, seeds]
            pick, runs = rule(returns[:, :TRAINED_SEEDS], [table.params[index] for index in order], draw)
            held_out = returns[pick, TRAINED_SEEDS:, -1].mean()
            rows.append((runs, 100 * (table.truth.max() - held_out) / table.span))
    runs, regrets = np.array(rows).T.reshape(2, len(tables), draws)
    error = math.sqrt(regrets.var(axis=1, ddof=1).mean() / regrets.size)
    return f"{runs.mean():6.1f} {regrets.mean():7.1f} ({error:.1f})"


def seconds_to_choose(tried: int = 500, candidates: int = 2000, params: int = 12) -> float:
    generator = np.random.default_rng(0)
    points = [dict(enumerate(row)) for row in generator.random((candidates, params)).tolist()]
    began = time.process_time()
    Model(points).best(dict(enumerate(generator.random(tried))), range(tried, candidates))
    return time.process_time() - began


def main() -> None:
    tables, count = arguments(__doc__, draws=100)
    optuna.logging.set_verbosity(optuna.logging.ERROR)
    print(f"{'rule':<22} {'runs':>6} {'regret':>7} (standard error)")
    for configs, runs in ((16, 15), (64, 40)):
        for name, rule, share in (
            (f"grid, {configs} x {TRAINED_SEEDS} seeds", partial(grid, configs), GRID_DRAWS),
            (f"budget: {runs}", partial(budget, runs), 1),
            ("Optuna's TPE, pruned", partial(optuna_tpe, runs), TPE_DRAWS),
            ("sampler: tpe", partial(own_tpe, runs), TPE_DRAWS),
        ):
            print(f"{name:<22} {measure(rule, tables, max(2, round(count * share)))}", flush=True)
    print(f"Choosing among 2,000 candidates with 500 tried takes {seconds_to_choose():.2f} CPU seconds.")


if __name__ == "__main__":
    main()
