"""What it costs a script to run as a sweep's `command`, and how reading its logs grows with their size.

python benchmarks/commands.py [--pairs 5] [--points 1000000]
"""

import argparse
import contextlib
import io
import os
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path

from tensorboard.compat.proto.event_pb2 import Event
from tensorboard.summary.writer.record_writer import RecordWriter

from seedrace import RunContext
from seedrace.config.loading import load_sweep
from seedrace.trainers.command.curve import Curve
from seedrace.trainers.command.logs import Logs
from seedrace.trainers.registry import trainer_of

EXAMPLE = Path(__file__).parents[1] / "tune_configs/own_script.yaml"
STEPS = 600_000
PARAMS = {"learning-rate": 0.01}


def clocks() -> tuple[float, float, float]:
    """Wall time, this process's CPU time, and that of the children that have ended."""
    times = os.times()
    return time.monotonic(), time.process_time(), times.children_user + times.children_system


def plain(folder: Path) -> None:
    script = [sys.executable, EXAMPLE.with_name("reinforce.py"), f"--total-steps={STEPS}"]
    subprocess.run([*script, *(f"--{key}={value}" for key, value in PARAMS.items())], cwd=folder, check=True)


def wrapped(folder: Path) -> None:
    file = load_sweep(EXAMPLE, [f"steps={STEPS}"])
    run = RunContext(seed=0, iterations=file.sweep.iterations, folder=folder, base=file.base)
    with contextlib.redirect_stdout(io.StringIO()):
        trainer = trainer_of(file.sweep, file.base)(PARAMS, run)
    with contextlib.closing(trainer):
        for _ in range(run.iterations):
            trainer.step()


def wrapping(pairs: int) -> None:
    spent = {plain: [], wrapped: []}
    for _ in range(pairs):
        for way, found in spent.items():
            with tempfile.TemporaryDirectory() as folder:
                before = clocks()
                way(Path(folder))
                found.append([now - then for now, then in zip(clocks(), before, strict=True)])
    (alone, _, _), (inside, reader, script) = (
        map(statistics.median, zip(*found, strict=True)) for found in spent.values()
    )
    print(f"wall time, wrapped over plain: {inside / alone:.3f} ({inside:.1f} s and {alone:.1f} s)")
    print(
        f"the reader's CPU time over the script's: {reader / script:.1%} ({reader:.2f} s and {script:.1f} s)"
    )


def reading(points: int) -> float:
    """CPU seconds to read and slice a file of ten tags that grows in 100 parts."""
    steps, spent = points // 10, 0.0
    with tempfile.TemporaryDirectory() as folder, Path(folder, "events.out.tfevents.0").open("wb") as file:
        logs, curve, writer = Logs(Path(folder), "tag0"), Curve("tag0", steps, 50), RecordWriter(file)
        for step in range(1, steps + 1):
            for tag in range(10):
                value = {"tag": f"tag{tag}", "simple_value": step}
                writer.write(Event(wall_time=1, step=step, summary={"value": [value]}).SerializeToString())
            if step % (steps // 100) == 0:
                file.flush()
                began = time.process_time()
                curve.add(logs.read(last=step == steps))
                while curve.slices.is_complete():
                    curve.slices.take()
                spent += time.process_time() - began
    assert curve.slices.take()["tag9"] == steps - (steps / 50 - 1) / 2
    return spent


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--pairs", type=int, default=5)
    parser.add_argument("--points", type=int, default=1_000_000)
    arguments = parser.parse_args()
    few, many = reading(arguments.points // 10), reading(arguments.points)
    print(f"{arguments.points:,} points take {many:.1f} CPU s, {many / few:.1f} times a tenth as many")
    wrapping(arguments.pairs)
