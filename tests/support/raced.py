"""Records of sweeps over generated curves, steered by the real race, with no Ray."""

import math
import random
from itertools import chain, islice

from seedrace.race import scheduling
from seedrace.record.events import Failure, Noted, Released, Reported, Session, Started
from seedrace.record.header import Header
from seedrace.record.state import SweepRecord, key_of
from seedrace.record.store import Store
from seedrace.results.summary import summarise
from seedrace.spec.sweep import Sweep

EPOCH = 1_800_000_000.0
DIVERGED = Failure("diverged", "the metric is NaN", "Lower the learning rate.")


def learning(params, seed, share):
    """Rises to a level that is best at lr = 0.001. `share` is how much of the run is done."""
    level = 100 - 25 * abs(math.log10(params.get("lr", 0.001)) + 3)
    luck = random.Random(f"{params}{seed}").gauss(0, 1)
    return (level + luck) * (1 - math.exp(-5 * share))


def race(
    curve=learning,
    *,
    workers=2,
    until=math.inf,
    state="finished",
    warm_up=0,
    can_pause=True,
    marks=(),
    failure=DIVERGED,
    out="/sweeps/demo",
    **keys,
):
    """(result, record) after at most `until` ticks. A tick is a second, and an iteration on each worker."""
    sweep = Sweep(
        **{"name": "demo", "trainer": "grpo", "iterations": 10, "metric": "return", "mode": "max"} | keys
    )
    header = Header(
        id="0", created=EPOCH, sweep=sweep, configs=sweep.draw(), order=sweep.rules.order, base="."
    )
    record = SweepRecord(header)
    race, seats, tick = record.race, {}, 0

    def advance(run, now):
        key, iteration = key_of(run), run.iteration + 1
        value = curve(record.points[run.config], run.seed, iteration / sweep.iterations)
        provisional = (record.metric,) if iteration <= warm_up else ()
        record.apply(Reported(key, iteration, now, {record.metric: value, "loss": -0.5}, provisional))
        if iteration in marks:
            record.apply(Noted(key, iteration, "mark", marks[iteration]))
        if not math.isfinite(value):
            record.apply(Released(key, "diverged", now, failure))
        elif iteration == scheduling.target(race, run):
            record.apply(Released(key, "finished" if iteration == sweep.iterations else "pending", now))
        elif iteration not in race.rules.rungs:
            return
        for decision in scheduling.decisions(race, race.configs[run.config]):
            record.apply(decision)

    while not scheduling.is_over(race) and tick < until:
        seats = {seat: run for seat, run in seats.items() if run.state == "running"}
        free = [seat for seat in range(workers) if seat not in seats]
        ready = chain(scheduling.wanted(race), (race.run(*key) for key in scheduling.speculative(race)))
        for seat, run in zip(free, list(islice(ready, len(free))), strict=False):
            record.apply(Started(key_of(run), run.iteration, EPOCH + tick, f"node GPU {seat // 2}"))
            if not can_pause:
                record.apply(Noted(key_of(run), 0, "cannot_pause", ""))
            seats[seat] = run
        tick += 1
        for run in seats.values():
            if run.state == "running":
                advance(run, EPOCH + tick)
    if state != "running":
        record.apply(Session(state, EPOCH + tick, "Every run failed." if state == "failed" else None))
    return summarise(record, Store(out)), record
