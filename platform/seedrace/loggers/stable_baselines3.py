"""Stable-Baselines3's monitor files and `evaluations.npz`."""

import json
import re
import zipfile
from collections import defaultdict
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

import numpy as np

from seedrace.errors import InputError
from seedrace.loggers.log import Curve, Floats, Log, Request
from seedrace.loggers.rows import Column, Rows, log_of, parse_csv

_MONITOR = "monitor.csv"
_ONE_OF_THE_ENVS = re.compile(r"((env|rank|worker)[-_]?)?[\d.]*")
"""`make_vec_env` writes `0.monitor.csv`, `1.monitor.csv` and so on. Other prefixes name runs."""


def read_monitors(files: Sequence[Path], request: Request) -> Iterator[Log]:
    """A row is an episode: its return `r`, its length `l`, and the seconds `t` at which it ended."""
    runs = defaultdict(list)
    for file in files:
        if file.name.endswith(_MONITOR):
            prefix = file.name.removesuffix(_MONITOR).rstrip("._-")
            runs[file.parent if _ONE_OF_THE_ENVS.fullmatch(prefix) else file.parent / prefix].append(file)

    for path, of_one_run in runs.items():
        headers, parts = zip(*(_read_monitor(file, request) for file in of_one_run), strict=True)
        log = log_of(_merged(headers, parts), request, of_one_run[0])
        log.path = path
        if headers[0].get("env_id") not in (None, "None"):
            log.params["env_id"] = headers[0]["env_id"]
        yield log


def _read_monitor(file: Path, request: Request) -> tuple[dict[str, Any], Rows]:
    data = request.contents(file)
    first, _, rest = data.partition(b"\n")
    try:
        header, data = dict(json.loads(first.decode("utf-8-sig").removeprefix("#"))), rest
    except (ValueError, TypeError):
        header = {}
    if not (header or data.startswith(b"r,l,t")):  # `override_existing=False` writes no header to a new file.
        data = b"r,l,t\n" + data
    rows = parse_csv(data, lambda name: request.wants(name) or name in ("l", "t", request.step))
    if (rows.columns or rows.resaved) and not {"l", "t"} <= rows.columns.keys():
        raise InputError(f"{file} is not as Stable-Baselines3's Monitor writes it. Restore it, or rename it.")
    return header, rows


def _merged(headers: Sequence[dict[str, Any]], parts: Sequence[Rows]) -> Rows:
    """The episodes of all the environments in the order that they ended, with the sum of their lengths."""
    rows = Rows(parts[0].names)
    played = [(header, part.columns) for header, part in zip(headers, parts, strict=True) if part.columns]
    if not played:
        return rows
    for name in set.intersection(*(set(columns) for _, columns in played)):
        values, filled = zip(*(columns[name] for _, columns in played), strict=True)
        rows.columns[name] = Column(np.concatenate(values), np.concatenate(filled))
    if len(played) > 1:
        ends = [header.get("t_start", 0) + _unbroken(columns["t"].values) for header, columns in played]
        rows.keep(np.argsort(np.concatenate(ends), kind="stable"))
    lengths = rows.columns["l"]
    rows.columns["timesteps"] = Column(np.nancumsum(lengths.values), lengths.filled)
    return rows


def _unbroken(seconds: Floats) -> Floats:
    """A resumed run appends to the file, and counts its seconds from 0 again."""
    gaps = np.diff(seconds, prepend=0)
    return np.cumsum(np.where(gaps < 0, seconds, gaps))


def read_evaluations(files: Sequence[Path], request: Request) -> Iterator[Log]:
    """`EvalCallback` saves `results`, `ep_lengths` and `successes`, each of shape (evaluations, episodes)."""
    for file in files:
        if file.name != "evaluations.npz":
            continue
        try:
            with np.load(file) as arrays:
                log = Log(file.parent, file, set(arrays) - {"timesteps"})
                steps = arrays["timesteps"].astype(float)
                for name in filter(request.wants, log.names if len(steps) else ()):
                    means = arrays[name].astype(float).reshape(len(steps), -1).mean(axis=1)
                    log.curves[name] = Curve(steps, means, "timesteps", env_steps=True)
        except (ValueError, KeyError, EOFError, TypeError, zipfile.BadZipFile):
            raise InputError(
                f"{file} is not as Stable-Baselines3's EvalCallback writes it, or is half written. "
                "Try again, or remove it."
            ) from None
        yield log
