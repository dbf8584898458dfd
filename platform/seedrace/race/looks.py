"""When the finalists of a sweep with a tolerance are compared, and the error rate that each look gets."""

import math

from seedrace.race.events import Risks
from seedrace.race.verdict import quantile

FINALISTS = 3
RISK = 0.05
"""Of settling wrongly, over all looks together."""
FALSE_WINNER = 0.015
"""The same for naming a winner among equals. It is lower, since skewed scores err more often than it says."""
LOOKS = (10, 13, 20, 32, 50, 80, 125, 200, 320, 500, 800)
"""In fresh seeds. An earlier first look would too often miss a failure that strikes one seed in four."""
PAIR_LOOKS = (15, *LOOKS[2:])
"""Two finalists have fewer seeds between them in which a failure can show, so each gets more."""


def looks(limit: int, finalists: int = FINALISTS) -> list[int]:
    """The last is at `limit`. One just short of it would only take from the others' share of the risk."""
    planned = PAIR_LOOKS if finalists == 2 else LOOKS
    return [*(seeds for seeds in planned if 1.2 * seeds <= limit), limit]


def risks(limit: int) -> Risks:
    """Whichever finalist is truly best, it can be wrongly ruled out against either of the other two.

    A later look shares most of its seeds with the one before, so it counts as half a look.
    """
    count = len(looks(limit))
    return Risks(FALSE_WINNER / count, RISK / (FINALISTS - 1) / ((count + 1) / 2), cautious=True)


def settleable(spread: float, seeds: int, limit: int) -> float:
    """The tolerance that equal finalists would usually meet by `seeds` fresh seeds each."""
    return quantile(2 * seeds - 2, 1 - risks(limit).bound) * spread * math.sqrt(2 / seeds)
