"""The sources of `learn_from`, read as `compare` reads them."""

import math
from pathlib import Path

from seedrace.comparison.comparing import compare, is_sweep, studies_in
from seedrace.config.learning import EarlierRuns
from seedrace.config.sweep import Sweep
from seedrace.errors import InputError, suggest
from seedrace.race.samplers.priors import Earlier, Point, earlier_sweep
from seedrace.results.model import Ranking
from seedrace.results.rescoring import ranked_on
from seedrace.storage.store import HEADER_FILE, Store


def read_earlier(source: EarlierRuns, sweep: Sweep, base: Path) -> Earlier:
    """A source that names no metric of its own is ranked as `sweep` is."""
    paths = [_located(source.path, base)] if source.path else []
    try:
        return _read(source, paths, sweep)
    except InputError as error:
        raise InputError(
            f"{error}\nA source takes compare's options as keys, "
            "as in {path: runs.csv, by: [lr], metric: loss, mode: min}."
        ) from None


def _read(source: EarlierRuns, paths: list[str], sweep: Sweep) -> Earlier:
    options = {key: value for key, value in source if key != "path" and value is not None}
    if options.keys() <= {"metric", "mode"} and is_sweep(paths[0]):
        return earlier_sweep(ranked_on(Store(paths[0]), source.metric, source.mode), source.name)
    databases = [*paths, (source.uri or "").removeprefix("sqlite:///")]
    is_study = any(studies_in(Path(database)) is not None for database in databases)
    if not (is_study or any(map(is_sweep, paths))):
        options.setdefault("metric", sweep.metric)
    if options.get("metric") == sweep.metric:
        options.setdefault("mode", sweep.mode)
    return earlier_of(compare(*paths, **options), source.name)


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
    places = [base / path, path]
    found = next((place for place in places if place.exists()), None)
    if found is None:
        sweeps = {str(path.parent / name) for place in places for name in _sweeps_in(place.parent)}
        advice = suggest(written, sweeps) or "Give a sweep's folder, a table or a folder of runs."
        raise InputError(f"{base / path} does not exist. {advice}")
    if found.is_file() and (found.suffix in (".yaml", ".yml") or found.name == HEADER_FILE):
        raise InputError(f"{found} has no scores. Give the folder that its sweep ran in, as sweeps/NAME.")
    return str(found)


def _sweeps_in(folder: Path) -> list[str]:
    return [file.parent.name for file in folder.glob(f"*/{HEADER_FILE}")]
