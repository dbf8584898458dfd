"""A sweep file's race over made-up curves, steered by the product's own controller."""

from seedrace.config.header import Header
from seedrace.config.sweep import Sweep
from seedrace.race.state import SweepState


def new_state(**keys: object) -> SweepState:
    sweep = Sweep(name="benchmark", trainer="none", metric="return", mode="max", **keys)
    header = Header(id="", created=0, base="", sweep=sweep, configs=sweep.draw(), order=sweep.rules.order)
    return SweepState(header)
