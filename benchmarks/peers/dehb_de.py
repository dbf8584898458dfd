"""DEHB: differential evolution with Hyperband."""

import tempfile

import numpy as np
from ConfigSpace import ConfigurationSpace
from dehb import DEHB

from peers.candidates import Candidates


def tune(runs: int, returns: np.ndarray, params: list[dict], seed: int) -> tuple[int, float]:
    """It has no acquisition to maximise over the candidates, so each proposal gets the nearest."""
    candidates = Candidates(runs, returns, params)
    with tempfile.TemporaryDirectory() as folder:
        dehb = DEHB(
            cs=ConfigurationSpace(dict.fromkeys(candidates.keys, (0.0, 1.0)), seed=seed),
            dimensions=len(candidates.keys),
            min_fidelity=1,
            max_fidelity=candidates.length,
            n_workers=1,
            seed=seed,
            output_path=folder,
            save_freq="end",
        )
        while True:
            job = dehb.ask()
            config, reports = candidates.config_at(dict(job["config"])), round(job["fidelity"])
            if not candidates.affords(config, reports):
                return candidates.outcome()
            dehb.tell(job, {"fitness": -candidates.train(config, reports), "cost": reports})
