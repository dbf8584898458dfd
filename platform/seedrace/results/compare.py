"""The verdict on runs that were made elsewhere."""

import re
import unicodedata
from collections import defaultdict
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Literal

from seedrace.errors import InputError
from seedrace.race.scores import mean
from seedrace.race.state import ALIVE, BROKEN
from seedrace.race.verdict import MIN_SEEDS, compare, interval, judge
from seedrace.results.formatting import evidence_of, explain, listing, number, params_text, plural
from seedrace.results.model import ConfigResult, Ranking, RunResult
from seedrace.results.runtable import Row, lines_text, read_runs


def compare_runs(path: Path, by: Sequence[str], metric: str, mode: Literal["max", "min"] = "max") -> Ranking:
    """Rank the configs of a table with a row per run. Rows that agree in the `by` columns are one config."""
    if not by:
        raise InputError("Name the column that tells the configs apart, as in --by lr.")
    if mode not in ("max", "min"):
        raise InputError(f"The mode is max or min, not '{mode}'.")
    table = read_runs(path, by, metric)
    groups = _grouped(table.rows)
    sign = 1 if mode == "max" else -1
    configs = _ranked([_config(config_id, rows) for config_id, rows in groups.items()], sign)
    leader, verdict = configs[0], None
    if leader.finalist:
        rivals = {
            place: _scores(rival, sign) for place, rival in enumerate(configs) if place and rival.finalist
        }
        verdict = judge(_scores(leader, sign), rivals)
    evidence = evidence_of(verdict, lambda place: configs[place].id, leader.seeds)
    return Ranking(
        name=path.stem,
        metric=metric,
        mode=mode,
        leader=leader.id,
        verdict="winner" if verdict and verdict.winner else "undecided",
        explanation=explain(leader, evidence, metric),
        evidence=evidence,
        warnings=[
            *table.warnings,
            *_lookalikes(configs),
            *_unscored(configs, groups),
            *_passed_over(configs, sign),
        ],
        notes=table.notes,
        configs=configs,
    )


def _grouped(rows: list[Row]) -> dict[str, list[Row]]:
    """By config id, in the table's order. A sweep's own table keeps its ids."""
    groups = defaultdict(list)
    for row in rows:
        groups[row.key].append(row)
    own = {row.config: groups[row.key] for row in rows}
    one_to_one = len({(row.config, row.key) for row in rows}) == len(own) == len(groups)
    if one_to_one and all(re.fullmatch(r"c\d{2,}", config_id) for config_id in own):
        return own
    digits = max(2, len(str(len(groups) - 1)))
    return {f"c{index:0{digits}d}": group for index, group in enumerate(groups.values())}


def _config(config_id: str, rows: list[Row]) -> ConfigResult:
    states = {row.state for row in rows if not row.spare}
    config = ConfigResult(
        id=config_id,
        params=rows[0].params,
        score=None,
        state="finished",
        runs=[_run(config_id, row) for row in rows],
    )
    if states & set(BROKEN):
        config.state = "out"
    elif "cut" in states:
        config.state = "cut"
    elif states & set(ALIVE):
        config.state = "running"
    if scores := _scores(config, 1):
        config.score, config.seeds, config.interval = mean(scores), len(scores), interval(scores)
    return config


def _run(config_id: str, row: Row) -> RunResult:
    seed = row.seed if type(row.seed) is int else None
    return RunResult(
        id=f"{config_id}-line{row.line}" if seed is None else f"{config_id}-s{seed}",
        seed=seed,
        state=row.state,
        score=row.score,
        failure=f"{row.state}: line {row.line} has no usable score" if row.state in BROKEN else None,
        spare=row.spare,
    )


def _scores(config: ConfigResult, sign: int) -> list[float]:
    """Those that count. A run that is still training has no score yet."""
    counted = [run for run in config.runs if run.state in ("finished", "cut") and not run.spare]
    return [sign * run.score for run in counted if run.score is not None and config.state != "out"]


def _ranked(configs: list[ConfigResult], sign: int) -> list[ConfigResult]:
    """Best first, with the finalists marked."""
    contending = [config for config in configs if config.seeds and config.state != "cut"]
    enough = min(MIN_SEEDS, max((config.seeds for config in contending), default=0))
    for config in contending:
        config.finalist = config.seeds >= enough

    def rank(config: ConfigResult) -> tuple[float, ...]:
        if config.score is None:
            return 0, config.state != "out", -sum(run.state in BROKEN for run in config.runs)
        if config.finalist:
            return 3, config.seeds, sign * config.score
        return 1 if config.state == "cut" else 2, sign * config.score

    ranking = sorted(configs, key=rank, reverse=True)
    # In a race the best get the most seeds. Elsewhere it may be an old baseline that has them.
    first = _scores(ranking[0], sign)
    stronger = [each for each in ranking[1:] if each.finalist and compare(_scores(each, sign), first).beaten]
    if stronger:
        leader = max(stronger, key=lambda config: mean(_scores(config, sign)))
        return [leader, *(config for config in ranking if config is not leader)]
    return ranking


def _name(config: ConfigResult) -> str:
    return f"{config.id} ({params_text(config.params)})"


def _lookalikes(configs: list[ConfigResult]) -> Iterator[str]:
    """`Adam` and `adam.` may be one config typed twice, or two: only the user knows."""
    spellings = defaultdict(list)
    for config in configs:
        folded = unicodedata.normalize("NFKC", params_text(config.params)).casefold()
        spellings[re.sub(r"\s|\.(?!\d)", "", folded)].append(_name(config))
    for names in (names for names in spellings.values() if len(names) > 1):
        yield f"{listing(names)} differ only in spelling. If they are one config, spell them alike."


def _unscored(configs: list[ConfigResult], groups: dict[str, list[Row]]) -> Iterator[str]:
    """Accounts for the runs that are in no finalist's mean."""
    consequences = {
        BROKEN: "Out, since a run failed or has no score, and the surviving seeds would flatter it",
        ("cut",): "Dropped, since a run was stopped early",
        ALIVE: "Scored without the runs that have not finished",
    }
    for (states, consequence), state in zip(consequences.items(), ("out", "cut", "running"), strict=True):
        affected = [config for config in configs if config.state == state]
        rows = [row for config in affected for row in groups[config.id] if not row.spare]
        if lines := sorted(row.line for row in rows if row.state in states):
            yield f"{consequence}: {listing([*map(_name, affected)])}. See {lines_text(lines)}."
    if all(config.state == "out" for config in configs):
        yield "All configs are out, so the leader is only the one with the fewest failures."


def _passed_over(configs: list[ConfigResult], sign: int) -> Iterator[str]:
    leader = configs[0]
    if leader.score is None:
        return
    better = [
        f"{_name(config)} with {number(config.score)} over {plural(config.seeds, 'seed')}"
        for config in configs
        if config.score is not None and config.state != "cut" and sign * config.score > sign * leader.score
    ]
    if better:
        yield (
            f"A better mean than the leader's, but on fewer seeds: {listing(better, 3)}. "
            f"Bring {'them' if len(better) > 1 else 'it'} to {leader.seeds} seeds and compare again."
        )
