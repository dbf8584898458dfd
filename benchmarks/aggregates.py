"""The aggregates against rliable's on the same scores, and how often their intervals hold the true value.

rliable does not import beside pandas 3, so run this in a spare environment: `pip install rliable 'pandas<3'`.
"""

import numpy as np
from rliable import library, metrics

from seedrace.results.aggregates import aggregates, improvement, iqm, profile

RLIABLE = {
    "iqm": metrics.aggregate_iqm,
    "median": metrics.aggregate_median,
    "mean": metrics.aggregate_mean,
    "optimality_gap": metrics.aggregate_optimality_gap,
}
SHAPES = ((3, 3), (5, 10), (10, 26))
"""(runs, tasks)"""
RESAMPLES = 5000
TRIALS = 400


def draw(rng: np.random.Generator, runs: int, tasks: int) -> np.ndarray:
    """[runs, tasks]. Skewed, as scaled returns are."""
    return rng.lognormal(np.linspace(-1.5, 0.3, tasks), 0.4, (runs, tasks))


def agreement(rng: np.random.Generator) -> None:
    for runs, tasks in SHAPES:
        scores, other = draw(rng, runs, tasks), draw(rng, runs, tasks)
        values, ends = library.get_interval_estimates(
            {"": scores}, lambda each: np.array([f(each) for f in RLIABLE.values()]), reps=RESAMPLES
        )
        found = aggregates(scores.T, "max")
        ours = [getattr(found, name) for name in RLIABLE]
        thresholds = np.linspace(0, 2, 21)
        shares = [library.run_score_deviation(scores, threshold) for threshold in thresholds]
        errors = [
            *(values[""] - [each.value for each in ours]),
            *(profile(scores.T, thresholds, "max").value - shares),
            improvement(scores.T, other.T, "max").value - metrics.probability_of_improvement(scores, other),
        ]
        low, high = ends[""]
        shifts = np.abs(np.transpose([each.interval for each in ours]) - [low, high]) / (high - low)
        print(
            f"{runs} runs on {tasks} tasks: values differ by at most {np.abs(errors).max():.0e}, "
            f"and an interval's end by {shifts.max():.1%} of its width"
        )


def coverage(rng: np.random.Generator) -> None:
    truth = iqm(draw(rng, 200_000, 5).flatten())
    for runs in (3, 5, 10):
        intervals = (aggregates(draw(rng, runs, 5).T, "max").iqm.interval for _ in range(TRIALS))
        held = np.mean([low <= truth <= high for low, high in intervals])
        print(f"{runs} runs on 5 tasks: the IQM's 95% interval holds the truth {held:.0%} of the time")


if __name__ == "__main__":
    generator = np.random.default_rng(0)
    agreement(generator)
    coverage(generator)
