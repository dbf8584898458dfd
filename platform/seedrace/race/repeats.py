"""Seeds that all give one result. They are one observation, unless the metric is plainly at a bound."""

from collections.abc import Sequence

from seedrace.race.runs import Config
from seedrace.race.state import SweepState


def is_at_bound(value: float, groups: Sequence[Sequence[float]]) -> bool:
    """`groups` has every config's scores. Either sign may be the metric's own."""
    scores = [score for group in groups for score in group]
    low, high = min(scores), max(scores)
    if value not in (low, high):
        return False
    is_a_rate = any(abs(value) in (0, most) and max(-low, high) <= most for most in (1, 100))
    # Such as CartPole's 500: seeds differ elsewhere, and none gets past this round number.
    is_a_cap = value % 1 == 0 and any(len(set(group)) > 1 for group in groups)
    return (is_a_rate and low * high >= 0) or is_a_cap


def has_identical_curves(config: Config) -> bool:
    seeds = [[run.scored.values for run in runs] for runs in config.finished()]
    return len(seeds) > 1 and all(each == seeds[0] for each in seeds)


def repeated_configs(state: SweepState) -> set[int]:
    """Seeds whose curves differ anywhere are separate runs, even if they end on one score."""
    alike = [config for config in state.entered if config.contending and has_identical_curves(config)]
    if not alike:
        return set()
    by_task = [
        [
            [run.score for run in config.runs[task :: config.tasks] if run.score is not None]
            for config in state.entered
        ]
        for task in range(state.rules.tasks)
    ]

    def is_bounded(config: Config) -> bool:
        """One curve that moves, repeated exactly, is no chance: the seed does not reach the trainer."""
        return all(
            len(set(run.scored.values)) == 1 and is_at_bound(run.scored.values[0], by_task[run.task])
            for run in config.finished()[0]
        )

    return {config.index for config in alike if not is_bounded(config)}


def unlearnt_score(state: SweepState) -> float | None:
    """The one score of all runs, if none ended above its first value and that score is no perfect one."""
    runs = [run for config in state.entered for run in config.runs if run.score is not None]
    scores = {run.score for run in runs}
    if len(runs) < 2 or len(scores) != 1 or state.rules.iterations < 2:
        return None
    score = runs[0].score
    assert score is not None
    perfect = (1, 100) if state.sign > 0 else (0,)
    if score in perfect or any(run.scored.values[0] < score for run in runs):
        return None
    return score
