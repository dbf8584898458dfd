"""How often the verdict is wrong when scores are not normal: two outcomes, skewed, or saturating.

Each case is about as hard as its kind gets. In "settled wrongly", one config is better than all the others
by just over the tolerance. In the other two columns the configs are equal.
"""

import argparse
from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

import seedrace

TOLERANCE, LEAD, SEEDS = 0.1, 0.11, 20

Scores = Callable[[np.random.Generator, tuple[int, ...]], np.ndarray]


def two_outcomes(share: float, high: float = 1, low: float = 0) -> Scores:
    """`share` of the seeds reach `high`."""
    return lambda draw, size: np.where(draw.random(size) < share, high, low) + draw.normal(0, 0.02, size)


def steady(mean: float) -> Scores:
    return lambda draw, size: draw.normal(mean, 0.02, size)


def log_normal(sigma: float, mean: float = 1) -> Scores:
    return lambda draw, size: mean * draw.lognormal(-(sigma**2) / 2, sigma, size)


def success_rate(mean: float) -> Scores:
    """Over 20 episodes, with a rate that varies from seed to seed."""
    return lambda draw, size: draw.binomial(20, draw.beta(4 * mean, 4 * (1 - mean), size)) / 20


@dataclass(frozen=True)
class Case:
    best: Scores
    others: Scores
    """Also every config of the sweeps among equals."""


CASES = {
    "15% collapse": Case(two_outcomes(0.99), two_outcomes(0.85)),
    "25% collapse": Case(steady(0.75 + LEAD), two_outcomes(0.75)),
    "25% break through": Case(two_outcomes(0.25), steady(0.25 - LEAD)),
    "half and half": Case(two_outcomes(0.5 + LEAD), two_outcomes(0.5)),
    "log-normal 0.8": Case(log_normal(0.8, 1 + LEAD), log_normal(0.8)),
    "the same, rivals steady": Case(log_normal(0.8), steady(1 - LEAD)),
    "success near 1": Case(success_rate(0.98), success_rate(0.98 - LEAD)),
    "success near 0": Case(success_rate(0.02 + LEAD), success_rate(0.02)),
    "rarer: 10% collapse": Case(steady(0.9 + LEAD), two_outcomes(0.9, high=1.2, low=-1.8)),
    "rarer: 15% break through": Case(two_outcomes(0.15), steady(0.15 - LEAD)),
}


def errors(case: Case, configs: int, draw: np.random.Generator) -> tuple[bool, bool, bool, bool]:
    """(settled wrongly, a false winner, the same under a tolerance, falsely better than the baseline)."""
    scores = case.others(draw, (configs, SEEDS, 1))
    plain = seedrace.replay(scores, baseline=0)
    looked = seedrace.replay(scores, tolerance=TOLERANCE)
    best = int(draw.integers(configs))
    scores[best] = case.best(draw, (SEEDS, 1))
    result = seedrace.replay(scores, tolerance=TOLERANCE)
    wrong = result.verdict != "undecided" and best in result.finalists and result.leader != best
    return wrong, plain.verdict == "winner", looked.verdict == "winner", plain.baseline.verdict == "better"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--sweeps", type=int, default=1000, help="in each cell")
    sweeps = parser.parse_args().sweeps
    columns = ("settled wrongly", "false winner", "with tolerance", "falsely better")
    print(f"{'case':<26}configs" + "".join(f"{column:>17}" for column in columns))
    for number, (name, case) in enumerate(CASES.items()):
        for configs in (2, 3, 4, 16):
            draw = np.random.default_rng([number, configs])
            shares = np.mean([errors(case, configs, draw) for _ in range(sweeps)], axis=0)
            print(f"{name:<26}{configs:>7}" + "".join(f"{share:>17.1%}" for share in shares), flush=True)


if __name__ == "__main__":
    main()
