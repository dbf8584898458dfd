"""`compare` on a folder of runs, against only reading the same files with the logger's own library.

Both are timed in CPU seconds, in one process, after their imports. The runs are 5 seeds of each config.
"""

import argparse
import io
import json
import tempfile
import time
from collections.abc import Callable
from pathlib import Path

import numpy as np
import pandas as pd
from stable_baselines3.common.monitor import load_results
from tensorboard.backend.event_processing.event_accumulator import EventAccumulator
from tensorboard.compat.proto.event_pb2 import Event
from tensorboard.summary.writer.record_writer import RecordWriter

import seedrace

SEEDS = 5


def monitor(values: list[float]) -> bytes:
    rows = "".join(f"{value:.6f},200,{index / 7:.6f}\n" for index, value in enumerate(values))
    return f'#{{"t_start": 0}}\nr,l,t\n{rows}'.encode()


def progress(values: list[float]) -> bytes:
    rows = "".join(f"{value},{200 * index},{1 / value}\n" for index, value in enumerate(values))
    return f"r,time/total_timesteps,loss\n{rows}".encode()


def json_lines(values: list[float]) -> bytes:
    return "".join(
        json.dumps({"step": step, "r": value}) + "\n" for step, value in enumerate(values)
    ).encode()


def events(values: list[float]) -> bytes:
    writer = RecordWriter(file := io.BytesIO())
    for step, value in enumerate(values):
        event = Event(step=step, summary={"value": [{"tag": "r", "simple_value": value}]})
        writer.write(event.SerializeToString())
    return file.getvalue()


FORMATS = {
    "monitor.csv": (monitor, lambda file: load_results(str(file.parent))),
    "progress.csv": (progress, pd.read_csv),
    "scores.jsonl": (json_lines, lambda file: pd.read_json(file, lines=True)),
    "events.out.tfevents.1": (
        events,
        lambda file: EventAccumulator(str(file), size_guidance={"scalars": 0}).Reload().Scalars("r"),
    ),
}
"""By file name: (what makes its contents, how its own library reads it)."""


def cpu_seconds(work: Callable[[], object]) -> float:
    began = time.process_time()
    work()
    return time.process_time() - began


def measure(name: str, runs: int, points: int) -> tuple[float, float]:
    """(compare's seconds, the library's). Writing is slow, so the runs share 11 curves."""
    contents, read = FORMATS[name]
    random = np.random.default_rng(0)
    curves = [contents(random.normal(100 + level, 1, points).tolist()) for level in range(11)]
    with tempfile.TemporaryDirectory() as root:
        files = [Path(root, f"lr={run // SEEDS}", f"seed{run % SEEDS}", name) for run in range(runs)]
        for run, file in enumerate(files):
            file.parent.mkdir(parents=True)
            file.write_bytes(curves[run % len(curves)])
        ours = cpu_seconds(lambda: seedrace.compare(root, metric="r", mode="max"))
        return ours, sum(cpu_seconds(lambda file=file: read(file)) for file in files)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--runs", type=int, default=1000)
    parser.add_argument("--points", type=int, default=10_000)
    parser.add_argument("--formats", nargs="+", choices=FORMATS, default=list(FORMATS))
    args = parser.parse_args()
    for name in args.formats:
        measure(name, 30, 10)  # For the imports.
        tenth, _ = measure(name, args.runs, args.points // 10)
        ours, theirs = measure(name, args.runs, args.points)
        print(
            f"{name}: {ours:.1f} s against {theirs:.1f} s, or {ours / theirs:.2f} times the library; "
            f"{ours / tenth:.1f} times the cost of a tenth of the points"
        )


if __name__ == "__main__":
    main()
