"""When a budget runs out, the runs in training are ended."""

from collections.abc import Iterator

from seedrace.race.allowance import Allowance
from seedrace.race.events import Decision, Expired
from seedrace.race.stages.stage import Stage
from seedrace.race.state import SweepState


class Expire(Stage):
    def decide(self, state: SweepState, allowance: Allowance) -> Iterator[Decision]:
        if allowance.has_run_out():
            yield Expired()
