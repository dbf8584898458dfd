"""Records of sweeps over generated curves, steered by the real race, with no Ray."""

import math
import random
from dataclasses import replace

from seedrace.config.header import Header
from seedrace.config.sweep import Sweep
from seedrace.execution.simulation import CurveStretch, Simulation
from seedrace.race.events import Failure, Noted, Released, Reported, Session, Started
from seedrace.race.state import SweepState
from seedrace.results.summary import summarise
from seedrace.storage.store import Store

EPOCH = 1_800_000_000.0
DIVERGED = Failure("diverged", "the metric is NaN", "Lower the learning rate.")


def learning(params, seed, share):
    """Rises to a level that is best at lr = 0.001. `share` is how much of the run is done."""
    level = 100 - 25 * abs(math.log10(params.get("lr", 0.001)) + 3)
    luck = random.Random(f"{params}{seed}").gauss(0, 1)
    return (level + luck) * (1 - math.exp(-5 * share))


class Journalled(SweepState):
    """Keeps its events, as a journal would."""

    def __init__(self, header):
        super().__init__(header)
        self.events = []

    def apply(self, event):
        self.events.append(event)
        super().apply(event)


def race(curve=learning, *, out="/sweeps/demo", **keys):
    """(result, record) of a new sweep. `keys` are a sweep file's, or `drive`'s."""
    driving = {key: keys.pop(key) for key in drive.__kwdefaults__ if key in keys}
    sweep = Sweep(
        **{"name": "demo", "trainer": "grpo", "iterations": 10, "metric": "return", "mode": "max"} | keys
    )
    header = Header(
        id="0", created=EPOCH, sweep=sweep, configs=sweep.draw(), order=sweep.rules.order, base="."
    )
    record = Journalled(header)
    return drive(record, curve, out=out, **driving), record


def drive(
    record,
    curve=learning,
    *,
    opening=(),
    workers=2,
    until=math.inf,
    state="finished",
    warm_up=0,
    can_pause=True,
    marks=(),
    failure=DIVERGED,
    out="/sweeps/demo",
):
    """The result after at most `until` ticks. A tick is a second, and an iteration on each worker."""
    began = max((event.time for event in record.events if hasattr(event, "time")), default=EPOCH)
    seats = {}

    class Dressed(Simulation):
        """Its runs also send what a real worker adds to a bare curve."""

        def now(self):
            return began + super().now()

        def open_stretch(self, task, send):
            return CurveStretch(self, task, lambda event: [send(each) for each in dressed(event)])

        def add(self, event):
            if isinstance(event, Released) and event.state == "diverged":
                event = replace(event, failure=failure)
            super().add(event)

    def dressed(event):
        match event:
            case Started():
                busy = {seats.get(run.key) for run in record.held}
                seats[event.run] = min(set(range(workers)) - busy)
                yield replace(event, device=f"node GPU {seats[event.run] // 2}")
                if not can_pause:
                    yield Noted(event.run, 0, "cannot_pause", "")
            case Reported():
                provisional = (record.metric,) if event.iteration <= warm_up else ()
                yield replace(event, metrics=event.metrics | {"loss": -0.5}, provisional=provisional)
                if event.iteration in marks:
                    yield Noted(event.run, event.iteration, "mark", marks[event.iteration])
            case _:
                yield event

    def value(run, iteration):
        return curve(record.point_of(run), run.seed, iteration / record.sweep.iterations)

    for event in (Session("running", began), *opening):
        record.apply(event)
    simulation = Dressed(record, value, workers, until)
    simulation.run()
    if state != "running":
        record.apply(Session(state, simulation.now(), "Every run failed." if state == "failed" else None))
    return summarise(record, Store(out))
