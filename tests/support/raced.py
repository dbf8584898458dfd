"""Records of sweeps over generated curves, steered by the real race, with no Ray."""

import math
import random
from itertools import chain, islice

from seedrace.config.sweep import Sweep
from seedrace.race import scheduling
from seedrace.results.summary import summarise
from seedrace.storage.events import Failure, Noted, Released, Reported, Saved, Session, Started
from seedrace.storage.header import Header
from seedrace.storage.state import SweepRecord, key_of
from seedrace.storage.store import Store

EPOCH = 1_800_000_000.0
DIVERGED = Failure("diverged", "the metric is NaN", "Lower the learning rate.")


def learning(params, seed, share):
    """Rises to a level that is best at lr = 0.001. `share` is how much of the run is done."""
    level = 100 - 25 * abs(math.log10(params.get("lr", 0.001)) + 3)
    luck = random.Random(f"{params}{seed}").gauss(0, 1)
    return (level + luck) * (1 - math.exp(-5 * share))


class Journalled(SweepRecord):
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
    race, iterations, seats, tick = record.race, record.sweep.iterations, {}, 0
    began = max((event.time for event in record.events if hasattr(event, "time")), default=EPOCH)

    def decide(config):
        for decision in scheduling.decisions(race, config):
            record.apply(decision)

    def advance(run, now):
        key, iteration = key_of(run), run.iteration + 1
        value = curve(record.point_of(run), run.seed, iteration / iterations)
        provisional = (record.metric,) if iteration <= warm_up else ()
        record.apply(Reported(key, iteration, now, {record.metric: value, "loss": -0.5}, provisional))
        if iteration in marks:
            record.apply(Noted(key, iteration, "mark", marks[iteration]))
        if not math.isfinite(value):
            record.apply(Released(key, "diverged", now, failure))
        elif iteration == scheduling.target(race, run):
            if can_pause:
                record.apply(Saved(key, iteration, f"runs/{record.run_id(run)}/{iteration}", 0))
            record.apply(Released(key, "finished" if iteration == iterations else "pending", now))
        elif iteration not in race.rules.rungs and not scheduling.is_overdue(race):
            return
        decide(race.configs[run.config])

    for event in (Session("running", began), *opening):
        record.apply(event)
    for config in race.configs:
        if config.index not in race.unstarted:
            decide(config)
    while not scheduling.is_over(race) and tick < until:
        seats = {seat: run for seat, run in seats.items() if run.state == "running"}
        free = [seat for seat in range(workers) if seat not in seats]
        ready = chain(scheduling.wanted(race), (race.run(*key) for key in scheduling.speculative(race)))
        for seat, run in zip(free, list(islice(ready, len(free))), strict=False):
            for decision in scheduling.claim(race, run):
                record.apply(decision)
            kept = min(run.iteration, iterations - 1) if can_pause else 0
            record.apply(Started(key_of(run), kept, began + tick, f"node GPU {seat // 2}"))
            if not can_pause:
                record.apply(Noted(key_of(run), 0, "cannot_pause", ""))
            seats[seat] = run
        assert seats, "the race is not over, and wants no run"
        tick += 1
        for run in seats.values():
            if run.state == "running" and not scheduling.is_over(race):
                advance(run, began + tick)
    if state != "running":
        record.apply(Session(state, began + tick, "Every run failed." if state == "failed" else None))
    return summarise(record, Store(out))
