"""Slow starters: whether a config is still climbing at a rung, and how far that could take it."""

from collections.abc import Sequence

from seedrace.race.runs import Run
from seedrace.race.scores import LARGEST, mean

MOST_SPEED_UP = 1.5
"""From one block of a curve to the next. A greater speed-up between three noisy values is mostly luck."""


def prospect(runs: Sequence[Run], rung: int, iterations: int) -> float | None:
    """Where the mean curve of these seeds would end. None if it is not climbing at the rung.

    The curve's last three fifths are cut into three blocks. It is climbing if each block is above the one
    before, and every seed has risen. It is then taken to go on in a straight line, or to go on speeding up.
    """
    curves = [run.curve.until(rung) for run in runs]
    count = min(map(len, curves))
    size = max(1, count // 5)
    if count < 3:
        return None
    blocks = [[mean(curve[len(curve) - back * size :][:size]) for back in (3, 2, 1)] for curve in curves]
    first, second, third = map(mean, zip(*blocks, strict=True))
    if not first < second < third or any(late <= early for early, _, late in blocks):
        return None
    gain = third - second
    speed_up = min(MOST_SPEED_UP, gain / (second - first))
    blocks_left = min(20, round((iterations - rung) / rung * count / size))
    straight = (third - first) / 2 * blocks_left
    speeding = gain * sum(speed_up**block for block in range(1, blocks_left + 1))
    return min(LARGEST, third + max(straight, speeding))
