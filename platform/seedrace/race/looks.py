"""When the finalists of a sweep with a tolerance are compared, and the error rate that each look gets."""

import math

from seedrace.race.verdict import Risks, quantile

FINALISTS = 3
RISK = 0.05
"""Of all looks together."""
LOOKS = (3, 5, 8, 12, 20, 32, 50, 80, 125, 200, 320, 500, 800)
"""In fresh seeds."""


def looks(limit: int) -> list[int]:
    """The last is at `limit`. One just short of it would only take from the others' share of the risk."""
    return [*(seeds for seeds in LOOKS if 1.2 * seeds <= limit), limit]


def risks(limit: int) -> Risks:
    """Whichever finalist is truly best, it can be wrongly ruled out against either of the other two."""
    share = RISK / len(looks(limit))
    return Risks(significance=share, bound=share / (FINALISTS - 1))


def settleable(spread: float, seeds: int, limit: int) -> float:
    """The tolerance that equal finalists would usually meet by `seeds` fresh seeds each."""
    return quantile(2 * seeds - 2, 1 - risks(limit).bound) * spread * math.sqrt(2 / seeds)
