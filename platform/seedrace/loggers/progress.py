"""Progress files, which have a row for each step of one run.

| file | written by |
|---|---|
| `progress.csv` | Stable-Baselines3, Baselines, garage |
| `progress.txt`, with tabs | Spinning Up |
| `metrics.csv` | Lightning |
| `scores.jsonl`, `metrics.jsonl` | Dreamer |
"""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from pathlib import Path

from seedrace.loggers.log import Log, Request
from seedrace.loggers.rows import log_of, needed_for, parse_csv, parse_json_lines

TABLES = ("progress.csv", "progress.txt", "metrics.csv")
DREAMER = ("scores.jsonl", "metrics.jsonl")
"""The first is a small extract of the second."""


def read_progress(files: Sequence[Path], request: Request) -> Iterator[Log]:
    for file in files:
        if file.name in TABLES:
            yield read_table(file, request)


def read_table(file: Path, request: Request) -> Log:
    delimiter = "\t" if file.suffix == ".txt" else ","
    return log_of(parse_csv(request.contents(file), needed_for(request), delimiter), request, file)


def read_dreamer(files: Sequence[Path], request: Request) -> Iterator[Log]:
    present = [file for name in DREAMER for file in files if file.name == name]
    if not present:
        return
    log = Log(present[0].parent, present[0])
    for file in present:
        if request.metric not in log.curves:
            part = log_of(parse_json_lines(file, needed_for(request)), request, file)
            log.names |= part.names
            log.curves = part.curves | log.curves
    if "episode/score" in log.names:  # Dreamer's `step` counts environment frames.
        for name, curve in log.curves.items():
            log.curves[name] = replace(curve, env_steps=curve.env_steps or curve.axis == "step")
    yield log
