"""Made-up tables in which the rate and the batch size matter only together."""

import numpy as np
from curves import Table
from scipy.stats import qmc

CONFIGS, SEEDS, REPORTS = 256, 10, 10
KEYS = ("rate", "batch", "clip", "entropy", "lambda", "epochs")
SEED_NOISE, REPORT_NOISE = 0.15, 0.05
"""Deviations, where the best config ends at 1 and the worst at 0."""


def paired_tables() -> list[Table]:
    generator = np.random.default_rng(0)
    points = qmc.Sobol(len(KEYS), seed=0).random(CONFIGS)
    rate, batch, clip = points.T[:3]
    ridge = np.exp(-(((rate - batch) / 0.15) ** 2))
    finals = {
        "ridge": ridge,  # Only their ratio matters.
        "ridge and slope": ridge * (0.5 + 0.5 * clip),
        "saddle": 0.5 + 2 * (rate - 0.5) * (batch - 0.5),  # Neither has any effect on average.
    }
    params = [dict(zip(KEYS, point, strict=True)) for point in points.tolist()]
    progress = 1 - np.exp(-3 * np.arange(1, REPORTS + 1) / REPORTS)
    tables = []
    for name, final in finals.items():
        by_seed = final[:, None, None] + generator.normal(0, SEED_NOISE, (CONFIGS, SEEDS, 1))
        returns = by_seed * progress + generator.normal(0, REPORT_NOISE, (CONFIGS, SEEDS, REPORTS))
        tables.append(Table(name, returns, params))
    return tables
