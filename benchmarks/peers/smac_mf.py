"""SMAC3's multi-fidelity facade: a random forest with Hyperband."""

import logging
import tempfile
from collections.abc import Iterator
from pathlib import Path

import joblib
import numpy as np
from ConfigSpace import Configuration, ConfigurationSpace
from smac import MultiFidelityFacade, Scenario
from smac.acquisition.maximizer import AbstractAcquisitionMaximizer
from smac.main.config_selector import ConfigSelector
from smac.model.random_forest import RandomForest
from smac.runhistory import TrialValue

from peers.candidates import Candidates

INITIAL_CONFIGS = 5
"""As in SMAC's multi-fidelity example."""


def forest(scenario: Scenario, configs: int) -> RandomForest:
    """The facade's own, with room for a leaf a config. Allocating its default 2**20 takes 0.4 s a tree."""
    return RandomForest(
        scenario.configspace,
        log_y=True,
        n_trees=10,
        ratio_features=1.0,
        min_samples_split=2,
        min_samples_leaf=1,
        max_depth=configs,
        max_leaf_nodes=configs,
        seed=scenario.seed,
    )


def tune(runs: int, returns: np.ndarray, params: list[dict], seed: int) -> tuple[int, float]:
    candidates = Candidates(runs, returns, params)
    space = ConfigurationSpace(dict.fromkeys(candidates.keys, (0.0, 1.0)), seed=seed)
    every = [Configuration(space, vector=position) for position in candidates.positions]

    class OverCandidates(AbstractAcquisitionMaximizer):
        def _maximize(self, previous_configs: list, n_points: int) -> list[tuple[float, Configuration]]:
            return self._sort_by_acquisition_value([every[config] for config in candidates.untried])

    class OnCandidates(ConfigSelector):
        """Moves its random draws to candidates, so that it is told the true place of each score."""

        def __iter__(self) -> Iterator[Configuration]:
            for proposed in super().__iter__():
                yield every[candidates.take(dict(proposed))]

    logging.getLogger("smac").setLevel(logging.ERROR)
    # Its forest is so small that threads only slow it.
    with tempfile.TemporaryDirectory() as folder, joblib.parallel_config(backend="sequential"):
        scenario = Scenario(
            space,
            deterministic=True,
            n_trials=runs * candidates.length,
            min_budget=1,
            max_budget=candidates.length,
            seed=seed,
            output_directory=Path(folder),
        )
        smac = MultiFidelityFacade(
            scenario,
            lambda config, seed, budget: 0,  # Never called: trials are asked for and told.
            model=forest(scenario, len(params)),
            initial_design=MultiFidelityFacade.get_initial_design(scenario, n_configs=INITIAL_CONFIGS),
            acquisition_maximizer=OverCandidates(space, seed=seed),
            config_selector=OnCandidates(scenario),
            logging_level=False,
        )
        while True:
            trial = smac.ask()
            config, reports = candidates.config_at(dict(trial.config)), round(trial.budget)
            if not candidates.affords(config, reports):
                return candidates.outcome()
            smac.tell(trial, TrialValue(cost=-candidates.train(config, reports)), save=False)
