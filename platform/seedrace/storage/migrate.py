"""Sweep folders from earlier releases. Readers upgrade them in memory, and only a driver writes.

Format 1 has no journal index, so `unindexed.py` checks it for gaps. Formats 1 and 2 lack some kinds of
event and some fields, whose defaults keep the meaning that those folders had.
"""

from dataclasses import replace
from typing import Any

from seedrace.race.events import Event, Look, Risks

_FORMAT_2_LOOKS = (3, 5, 8, 12, 20, 32, 50, 80, 125, 200, 320, 500, 800)


def header(stored: dict[str, Any]) -> dict[str, Any]:
    return stored | {"scores_by_count": True} if stored["format"] < 3 else stored


def event(stored: Event) -> Event:
    """A look of format 2 keeps the error rates with which it was judged."""
    if not isinstance(stored, Look) or stored.risks:
        return stored
    share = 0.05 / (1 + sum(1.2 * seeds <= stored.limit for seeds in _FORMAT_2_LOOKS))
    return replace(stored, risks=Risks(significance=share, bound=share / 2))
