"""Whether the seeds support a winner, or show that the leader is good enough."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Literal

import scipy  # Its parts load on first use, which keeps `status` quick.

from seedrace.config.rules import MIN_SEEDS
from seedrace.race.events import Risks
from seedrace.race.scores import mean

SIGNIFICANCE = 0.02
POWER = 0.8

Outcome = Literal["winner", "good enough", "undecided"]


ONE_LOOK = Risks(SIGNIFICANCE, bound=0.025)


@dataclass(frozen=True)
class Comparison:
    """The leader against one rival, by Welch's two-sided t-test."""

    gap: float
    """Leader minus rival."""
    p: float | None
    behind: float | None
    """An upper confidence bound on rival minus leader."""
    beaten: bool
    spread: float = 0
    """The least deviation between seeds that the test assumed."""


@dataclass(frozen=True)
class Verdict:
    rivals: dict[int, Comparison]
    spread: float | None
    """The finalists' pooled standard deviation over seeds."""
    risks: Risks = ONE_LOOK
    tolerance: float | None = None

    @property
    def winner(self) -> bool:
        return bool(self.rivals) and not self.unbeaten

    @property
    def outcome(self) -> Outcome:
        if self.winner:
            return "winner"
        return "good enough" if self.rivals and not self.unsettled else "undecided"

    @property
    def unbeaten(self) -> list[int]:
        return [rival for rival, comparison in self.rivals.items() if not comparison.beaten]

    @property
    def unsettled(self) -> list[int]:
        """The rivals that may be better than the leader by more than the tolerance."""
        bounds = {rival: self.rivals[rival].behind for rival in self.unbeaten}
        most = self.tolerance
        return [rival for rival, bound in bounds.items() if most is None or bound is None or bound > most]

    @property
    def behind(self) -> float | None:
        """The most the leader could be behind any rival."""
        bounds = [comparison.behind for comparison in self.rivals.values()]
        known = [bound for bound in bounds if bound is not None]
        return max(known) if known and len(known) == len(bounds) else None


def deviation(scores: Sequence[float]) -> float:
    """The sample standard deviation."""
    return pooled_deviation([scores])


def pooled_deviation(groups: Sequence[Sequence[float]]) -> float:
    """`hypot` squares nothing, so scores of 1e200 do not overflow."""
    residuals = [score - centre for scores in groups for centre in [mean(scores)] for score in scores]
    return math.hypot(*residuals) / math.sqrt(len(residuals) - len(groups))


def quantile(freedom: float, probability: float) -> float:
    """Of Student's t distribution."""
    return float(scipy.special.stdtrit(freedom, probability))


def interval(scores: Sequence[float]) -> tuple[float, float] | None:
    """The 95% t interval of the mean."""
    if len(scores) < 2:
        return None
    half = quantile(len(scores) - 1, 0.975) * deviation(scores) / math.sqrt(len(scores))
    return mean(scores) - half, mean(scores) + half


def compare(
    leader: Sequence[float], rival: Sequence[float], risks: Risks = ONE_LOOK, least_spread: float = 0
) -> Comparison:
    """SciPy's own Welch test has no `least_spread`, and overflows on scores above 1e154."""
    gap = mean(leader) - mean(rival)
    seeds = min(len(leader), len(rival))
    if seeds < 2:
        return Comparison(gap, None, None, beaten=False)
    first, second = (
        max(least_spread, deviation(scores)) / math.sqrt(len(scores)) for scores in (leader, rival)
    )
    if error := math.hypot(first, second):
        share = (first / error) ** 2
        freedom = 1 / (share**2 / (len(leader) - 1) + (1 - share) ** 2 / (len(rival) - 1))
        p = 2 * float(scipy.special.stdtr(freedom, -abs(gap) / error))
        behind = quantile(freedom, 1 - risks.bound) * error - gap
    else:
        p, behind = float(gap == 0), -gap
    beaten = gap > 0 and seeds >= MIN_SEEDS and p < risks.significance
    return Comparison(gap, p, behind, beaten, least_spread)


def judge(
    leader: Sequence[float],
    rivals: Mapping[int, Sequence[float]],
    risks: Risks = ONE_LOOK,
    tolerance: float | None = None,
    least_spreads: Mapping[int, float] | None = None,
) -> Verdict:
    """`least_spreads` is by rival."""
    groups = [scores for scores in (leader, *rivals.values()) if len(scores) > 1]
    comparisons = {
        rival: compare(leader, scores, risks, least_spreads[rival] if least_spreads else 0)
        for rival, scores in rivals.items()
    }
    return Verdict(comparisons, pooled_deviation(groups) if groups else None, risks, tolerance)


def missable_share(seeds: int) -> float:
    """`seeds` seeds all miss an outcome that strikes this share of them, 5% of the time."""
    return 1 - 0.05 ** (1 / seeds)


def detectable_gap(spread: float, seeds: int) -> float:
    """The true gap that `seeds` seeds each would show four times in five."""
    freedom = 2 * seeds - 2
    quantiles = quantile(freedom, 1 - SIGNIFICANCE / 2) + quantile(freedom, POWER)
    return quantiles * spread * math.sqrt(2 / seeds)
