"""Optuna's GP sampler with its Hyperband pruner."""

from typing import Any

import numpy as np
import optuna

from peers.candidates import Candidates

STARTUP = 3
"""Each of the 3 brackets waits for this many finished trials. At the default, 10, the model barely starts."""


class OnCandidates(optuna.samplers.GPSampler):
    """Maximises its acquisition over the untried candidates, and so is told the true place of each score."""

    def __init__(self, candidates: Candidates, seed: int) -> None:
        super().__init__(seed=seed, n_startup_trials=STARTUP)
        self.candidates = candidates

    def sample_independent(self, study: Any, trial: Any, param_name: str, param_distribution: Any) -> float:
        return self.candidates.point(self.candidates.untried[0])[param_name]  # They come shuffled.

    def _optimize_acqf(self, acqf: Any, best_params: Any) -> np.ndarray:
        positions = self.candidates.positions[self.candidates.untried]
        return positions[acqf.eval_acqf_no_grad(positions).argmax()]


def tune(runs: int, returns: np.ndarray, params: list[dict], seed: int) -> tuple[int, float]:
    candidates = Candidates(runs, returns, params)
    study = optuna.create_study(
        study_name=str(seed),  # It decides which bracket a trial is in.
        direction="maximize",
        sampler=OnCandidates(candidates, seed),
        pruner=optuna.pruners.HyperbandPruner(min_resource=1, max_resource=candidates.length),
    )
    while True:
        trial = study.ask()
        config = candidates.take({key: trial.suggest_float(key, 0, 1) for key in candidates.keys})
        for reports in range(1, candidates.length + 1):
            if not candidates.affords(config, reports):
                return candidates.outcome()
            score = candidates.train(config, reports)
            trial.report(score, reports)
            if reports == candidates.length:
                study.tell(trial, score)
            elif trial.should_prune():
                study.tell(trial, state=optuna.trial.TrialState.PRUNED)
                break
