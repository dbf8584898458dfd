"""What a budget picks among all of a table's configs, against grids and other tuners at equal compute.

SMAC3 and DEHB are this benchmark's own dependencies. DEHB pins NumPy 1, so give them an environment of
their own, and choose their rows with --rules. A tuner that is not installed is named and passed over.
"""

import argparse
import time
from collections.abc import Callable
from functools import partial
from importlib import import_module
from pathlib import Path
from typing import Any

import numpy as np
import optuna
from curves import TRAINED_SEEDS, Table, mean_and_error, read_tables, scores, shuffled
from paired import paired_tables
from peers.candidates import Candidates
from simulated import new_state

import seedrace
from seedrace.execution.simulation import Simulation
from seedrace.race.rank import standings
from seedrace.race.runs import Run
from seedrace.race.samplers.model import Model

WORKERS = 4
GRID_CONFIGS = {15: 16, 40: 64}
"""The size of the grid that each budget is compared with."""
GRID_DRAWS, PEER_DRAWS = 10, 0.2
"""For each draw of a budget: grids cost nothing to replay, and other tuners a lot."""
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


def optuna_tpe(runs: int, returns: np.ndarray, params: list[dict], seed: int) -> tuple[int, float]:
    """With median pruning and one seed a config, one trial at a time."""
    nearest, length, used, finished = Candidates(runs, returns, params), returns.shape[2], 0, {}
    study = optuna.create_study(direction="maximize", sampler=optuna.samplers.TPESampler(seed=seed))
    while used + length <= runs * length and nearest.untried:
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
    nearest, length, chosen = Candidates(runs, returns, params), returns.shape[2], {}
    search = {key: {"uniform": [0, 1]} for key in nearest.keys}
    state = new_state(iterations=length, sampler="tpe", search=search, sampler_seed=seed, **TPE_SWEEPS[runs])

    def curve(run: Run, iteration: int) -> float:
        if run.config not in chosen:
            chosen[run.config] = nearest.take(state.point_of(run))
        return returns.item(chosen[run.config], run.seed, iteration - 1)

    Simulation(state, curve, WORKERS).run()
    return chosen[standings(state).ranking[0].index], state.usage.iterations / length


def peer(module: str, *arguments: Any) -> tuple[int, float]:
    return import_module(f"peers.{module}").tune(*arguments)


def measure(rule: Rule, tables: list[Table], draws: int) -> tuple[np.ndarray, np.ndarray]:
    """(full runs used, regrets), each [table, draw]. Every rule gets the same draws."""
    runs, regrets = np.zeros((2, len(tables), draws))
    for number, table in enumerate(tables):
        for draw in range(draws):
            drawn, params = shuffled(table, np.random.default_rng([number, draw]))
            pick, runs[number, draw] = rule(drawn.returns, params, draw)
            regrets[number, draw] = drawn.regrets[pick]
    return runs, regrets


def row(runs: np.ndarray, regrets: np.ndarray, ours: np.ndarray | None) -> str:
    """With the regrets of `budget`, also how far behind the rule is on the draws that both have had."""
    text = f"{regrets.size:6} {runs.mean():6.1f} {mean_and_error(regrets)}"
    if ours is None:
        return text
    shared = min(regrets.shape[1], ours.shape[1])
    return f"{text} {mean_and_error(regrets[:, :shared] - ours[:, :shared])}"


def seconds_to_choose(tried: int = 500, candidates: int = 2000, params: int = 12) -> float:
    generator = np.random.default_rng(0)
    points = [dict(enumerate(row)) for row in generator.random((candidates, params)).tolist()]
    Model(points[:2]).best({0: 0}, [1])  # The first choice also imports SciPy.
    began = time.process_time()
    Model(points).best(dict(enumerate(generator.random(tried))), range(tried, candidates))
    return time.process_time() - began


def rules(runs: int) -> dict[str, tuple[Rule, float]]:
    """By name, each with its share of the draws."""
    return {
        "budget": (partial(budget, runs), 1),
        "grid": (partial(grid, GRID_CONFIGS[runs]), GRID_DRAWS),
        "sampler-tpe": (partial(own_tpe, runs), PEER_DRAWS),
        "optuna-tpe": (partial(optuna_tpe, runs), PEER_DRAWS),
        "optuna-gp": (partial(peer, "optuna_gp", runs), PEER_DRAWS),
        "smac": (partial(peer, "smac_mf", runs), PEER_DRAWS),
        "dehb": (partial(peer, "dehb_de", runs), PEER_DRAWS),
    }


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("curves", help="a folder of .npz files, or 'paired' for the tables of paired.py")
    parser.add_argument("--draws", type=int, default=100, help="of a budget, for each table")
    parser.add_argument("--rules", nargs="+", choices=rules(15), default=list(rules(15)))
    parser.add_argument("--budgets", nargs="+", type=int, choices=GRID_CONFIGS, default=list(GRID_CONFIGS))
    given = parser.parse_args()
    tables = paired_tables() if given.curves == "paired" else read_tables(parser, Path(given.curves))
    optuna.logging.set_verbosity(optuna.logging.ERROR)
    print(f"{'rule':<16} {'sweeps':>6} {'runs':>6} regret, and less the budget's (standard errors)")
    for runs in given.budgets:
        ours = None
        for name in given.rules:
            rule, share = rules(runs)[name]
            try:
                used, regrets = measure(rule, tables, max(2, round(given.draws * share)))
            except ModuleNotFoundError as error:
                print(f"{name:<13} {runs} not run: {error.name} is not installed")
                continue
            print(f"{name:<13} {runs} {row(used, regrets, ours)}", flush=True)
            if name == "budget":
                ours = regrets
    print(f"Choosing among 2,000 candidates with 500 tried takes {seconds_to_choose():.2f} CPU seconds.")


if __name__ == "__main__":
    main()
