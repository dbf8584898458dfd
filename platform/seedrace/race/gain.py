"""How much better the leader is than the baseline."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Literal

from seedrace.config.rules import MIN_SEEDS
from seedrace.race.rank import Standings
from seedrace.race.runs import Config
from seedrace.race.scores import mean
from seedrace.race.state import SweepState
from seedrace.race.verdict import deviation, quantile


@dataclass(frozen=True)
class Gain:
    gain: float | None
    """The leader's advantage, positive when it is better. None if it could not be measured."""
    interval: tuple[float, float] | None
    """95%."""
    verdict: Literal["better", "not shown", "worse", "leads"]


LEADS = Gain(0, (0, 0), "leads")
UNMEASURED = Gain(None, None, "not shown")


def measure(
    measured: Sequence[Sequence[float]], every: Sequence[Sequence[float]], *, chosen_from: int = 1
) -> Gain:
    """Both are (the leader's scores, the baseline's). `measured` give the gain, and `every` the spread.

    The larger of the two spreads stands for both, since a few seeds often miss a config's failures. If the
    `measured` seeds also chose the leader, the interval allows for its being `chosen_from` that many.
    """
    if not all(measured):
        return UNMEASURED
    gain, fewest = mean(measured[0]) - mean(measured[1]), min(map(len, every))
    if fewest < 2:
        return Gain(gain, None, "not shown")
    error = max(map(deviation, every)) * math.sqrt(sum(1 / len(scores) for scores in measured))
    half = quantile(sum(map(len, every)) - 2, 1 - 0.025 / chosen_from) * error
    if fewest < MIN_SEEDS or abs(gain) <= half:
        return Gain(gain, (gain - half, gain + half), "not shown")
    return Gain(gain, (gain - half, gain + half), "better" if gain > 0 else "worse")


def gain_over_baseline(state: SweepState, ranked: Standings[Config]) -> Gain | None:
    """None if the sweep has no baseline."""
    if state.rules.baseline is None:
        return None
    leader, baseline = ranked.leader, state.configs[state.rules.baseline]
    if not leader or not (leader.contending and baseline.contending):
        return UNMEASURED
    if leader is baseline:
        return LEADS
    measured = [config.held_out_scores for config in (leader, baseline)]
    if {leader.index, baseline.index} & ranked.repeated:
        measured = [scores[:1] for scores in measured]
        return measure(measured, measured)
    return measure(measured, [config.all_scores + config.held_out_scores for config in (leader, baseline)])
