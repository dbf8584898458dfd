"""Disturbs a sweep at seeded moments, goes on as a user would, and checks what is left.

By default it kills a driver that has its own Ray, with SIGKILL. With --points it also kills workers, the
mirror and nodes, with SIGTERM too, and damages files, on one shared cluster.
"""

import argparse
import random
import signal
import sys
import tempfile
import time
from collections.abc import Iterator
from itertools import islice
from pathlib import Path

from chaos_points import run_points
from chaos_sweep import Fault, Trial, faults, outcome


def kill(trial: Trial, events: int, delay: float) -> bool:
    """Kill a driver `delay` seconds after its journal has that many events. False if it ended first."""
    with trial.start() as driver:
        trial.reaches(driver, events)
        time.sleep(delay)
        driver.kill()
    return driver.returncode == -signal.SIGKILL


def kill_points(count: int, events: int, generator: random.Random) -> Iterator[tuple[int, float]]:
    """By progress and not by the clock, which would put most of them in Ray's start-up."""
    yield from ((0, generator.uniform(0, 1)), (1, generator.uniform(0, 3)), (1, generator.uniform(3, 6)))
    for part in range(count - 4):
        yield int(events * (part + generator.random()) / (count - 4)), generator.uniform(0, 0.3)
    yield events, generator.uniform(0, 0.1)  # During MLflow's last pass.


def run_kills(kills: int, seed: int) -> bool:
    with tempfile.TemporaryDirectory() as name:
        undisturbed = Trial(Path(name))
        expected, events = outcome(undisturbed.run()), len(undisturbed.journal())

    whole = 0
    for point, delay in islice(kill_points(kills, events, random.Random(seed)), kills):
        with tempfile.TemporaryDirectory() as name:
            trial = Trial(Path(name))
            while not kill(trial, point, delay):  # Its journal was a little shorter: try again, earlier.
                trial, point = Trial(Path(tempfile.mkdtemp(dir=name))), point - 3
            before = trial.journal()
            try:
                if outcome(trial.run()) != expected:
                    raise Fault("the outcome differs from an undisturbed sweep's")
                found = "; ".join(faults(trial, before, expected))
            except Fault as fault:
                found = str(fault)
        whole += not found
        print(f"killed after {len(before):3} of {events} events: {found or 'whole'}", flush=True)
    print(f"{whole} of {kills} ended whole")
    return whole == kills


def point_range(text: str) -> range:
    return range(*map(int, text.split(":")))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--kills", type=int, default=20)
    parser.add_argument("--points", type=point_range, help="how many, as 100; or which, as 40:60")
    parser.add_argument("--at-once", type=int, default=2, help="how many points run side by side")
    parser.add_argument("--seed", type=int, default=0)
    given = parser.parse_args()
    if given.points:
        sys.exit(not run_points(given.points, given.at_once, given.seed))
    sys.exit(not run_kills(given.kills, given.seed))


if __name__ == "__main__":
    main()
