"""The sources of `learn_from`, read as `compare` reads them."""

import math
from pathlib import Path

from seedrace.comparison.comparing import compare, is_sweep, studies_in
from seedrace.config.learning import EarlierRuns
from seedrace.config.sweep import Sweep
from seedrace.errors import InputError
from seedrace.race.samplers.priors import Earlier, Point, earlier_sweep
from seedrace.results.model import Ranking
from seedrace.results.rescoring import ranked_on
from seedrace.storage.store import Store


def read_earlier(source: EarlierRuns, sweep: Sweep, base: Path) -> Earlier:
    """A source that names no metric of its own is ranked as `sweep` is."""
    paths = [_located(source.path, base)] if source.path else []
    options = {key: value for key, value in source if key != "path" and value is not None}
    if options.keys() <= {"metric", "mode"} and is_sweep(paths[0]):
        return earlier_sweep(ranked_on(Store(paths[0]), source.metric, source.mode), source.name)
    if not any(is_sweep(path) or studies_in(Path(path)) is not None for path in paths):
        options.setdefault("metric", sweep.metric)
    if options.get("metric") == sweep.metric:
        options.setdefault("mode", sweep.mode)
    try:
        return earlier_of(compare(*paths, **options), source.name)
    except InputError as error:
        raise InputError(
            f"{error}\nA source takes compare's options as keys, as in {{path: runs.csv, by: [lr]}}."
        ) from None


def earlier_of(ranking: Ranking, name: str) -> Earlier:
    """A config that was stopped early counts with the score that it had then."""
    sign = 1 if ranking.mode == "max" else -1
    scored: list[tuple[Point, float]] = []
    for config in ranking.configs:
        if config.state == "out":
            scored.append((config.params, -math.inf))
        elif config.score is not None:
            scored.append((config.params, sign * config.score))
    return Earlier(name, scored)


def _located(written: str, base: Path) -> str:
    """Beside the sweep file, or else in the working directory, where `run` puts sweeps by default."""
    if "://" in written:
        return written
    path = Path(written).expanduser()
    for place in (base / path, path):
        if place.exists():
            return str(place)
    raise InputError(f"{base / path} does not exist. Give a sweep's folder, a table or a folder of runs.")
