"""Whether the seeds support a winner."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import scipy  # Its parts load on first use, which keeps `status` quick.

from seedrace.race.scores import mean

SIGNIFICANCE = 0.02
MIN_SEEDS = 3
POWER = 0.8


@dataclass(frozen=True)
class Comparison:
    """The leader against one rival, by Welch's two-sided t-test."""

    gap: float
    """Leader minus rival."""
    p: float | None
    behind: float | None
    """The upper end of the 95% interval of rival minus leader."""
    beaten: bool


@dataclass(frozen=True)
class Verdict:
    rivals: dict[int, Comparison]
    spread: float | None
    """The finalists' pooled standard deviation over seeds."""

    @property
    def winner(self) -> bool:
        return bool(self.rivals) and not self.unbeaten

    @property
    def unbeaten(self) -> list[int]:
        return [rival for rival, comparison in self.rivals.items() if not comparison.beaten]

    @property
    def behind(self) -> float | None:
        """The most the leader could be behind any rival."""
        bounds = [comparison.behind for comparison in self.rivals.values()]
        known = [bound for bound in bounds if bound is not None]
        return max(known) if known and len(known) == len(bounds) else None


def variance(scores: Sequence[float]) -> float:
    centre = mean(scores)
    return sum((score - centre) * (score - centre) for score in scores) / (len(scores) - 1)


def interval(scores: Sequence[float]) -> tuple[float, float] | None:
    """The 95% t interval of the mean."""
    if len(scores) < 2:
        return None
    half = float(scipy.special.stdtrit(len(scores) - 1, 0.975)) * math.sqrt(variance(scores) / len(scores))
    return mean(scores) - half, mean(scores) + half


def compare(leader: Sequence[float], rival: Sequence[float]) -> Comparison:
    gap = mean(leader) - mean(rival)
    seeds = min(len(leader), len(rival))
    if seeds < 2:
        return Comparison(gap, None, None, beaten=False)
    first, second = variance(leader) / len(leader), variance(rival) / len(rival)
    if first + second == 0:
        p, behind = float(gap == 0), -gap
    else:
        error, share = math.sqrt(first + second), first / (first + second)
        freedom = 1 / (share**2 / (len(leader) - 1) + (1 - share) ** 2 / (len(rival) - 1))
        p = 2 * float(scipy.special.stdtr(freedom, -abs(gap) / error))
        behind = float(scipy.special.stdtrit(freedom, 0.975)) * error - gap
    return Comparison(gap, p, behind, beaten=gap > 0 and seeds >= MIN_SEEDS and p < SIGNIFICANCE)


def judge(leader: Sequence[float], rivals: Mapping[int, Sequence[float]]) -> Verdict:
    groups = [scores for scores in (leader, *rivals.values()) if len(scores) > 1]
    freedom = sum(len(scores) - 1 for scores in groups)
    squares = sum(variance(scores) * (len(scores) - 1) for scores in groups)
    return Verdict(
        {rival: compare(leader, scores) for rival, scores in rivals.items()},
        math.sqrt(squares / freedom) if freedom else None,
    )


def detectable_gap(spread: float, seeds: int) -> float:
    """The true gap that `seeds` seeds each would show four times in five."""
    freedom = 2 * seeds - 2
    quantiles = float(
        scipy.special.stdtrit(freedom, 1 - SIGNIFICANCE / 2) + scipy.special.stdtrit(freedom, POWER)
    )
    return quantiles * spread * math.sqrt(2 / seeds)
