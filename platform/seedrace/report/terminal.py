"""Results on a terminal. Users' text goes into `Text`, so it is never read as markup."""

import re
import shlex
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path
from typing import Any

from rich.console import Group, RenderableType
from rich.text import Text

from seedrace.redaction import redact
from seedrace.report.aggregates import aggregates_table
from seedrace.report.columns import Column, FittedTable
from seedrace.report.next_steps import extensions, report_name
from seedrace.results import effects
from seedrace.results.formatting import duration, listing, number, plural, task_name, value_text
from seedrace.results.model import ConfigResult, Ranking, Result

ROWS = 20
_STYLES = {"running": "cyan", "cut": "dim", "out": "red", "pending": "dim"}
_SEED_MARKS = {"finished": "●", "cut": "·", "pending": "○", "running": "◐", "diverged": "✗", "failed": "✗"}


def plain(text: str, style: str = "") -> Text:
    """Without secrets, and without the control characters that a terminal would obey."""
    return Text(re.sub(r"[\x00-\x08\x0b-\x1f\x7f-\x9f]", "?", redact(text)), style)


def ranking_table(
    ranking: Ranking, configs: Sequence[ConfigResult], *, full_run: int | None = None
) -> FittedTable:
    """With `full_run`, the iterations of one, it shows progress in place of intervals."""

    def column(heading: str, cells: Iterable[str], **options: Any) -> Column:
        return Column(plain(heading), [plain(cell) for cell in cells], **options)

    columns = [column("config", (config.id for config in configs))]
    keys = list(dict.fromkeys(key for config in configs for key in config.params))
    short = [key.rpartition(".")[2] for key in keys]
    for key, heading in zip(keys, short if len(set(short)) == len(short) else keys, strict=True):
        values = [config.params.get(key, "") for config in configs]
        folds = all(isinstance(value, str) for value in values)
        columns.append(
            column(heading, (value_text(value)[:60] for value in values), kind="param", folds=folds)
        )
    for index, task in enumerate([] if full_run else ranking.tasks):
        scores = (number(config.task_scores[index]) if config.task_scores else "" for config in configs)
        columns.append(column(task_name(task), scores, justify="right", kind="task"))
    marks = map(_seed_marks, configs)
    columns.append(column("seeds", (each if len(each) <= 10 else str(len(each)) for each in marks)))
    columns.append(column("score", (number(config.score) for config in configs), justify="right"))
    if full_run:
        columns.append(column("progress", (_bar(config, full_run) for config in configs)))
    else:
        intervals = (" to ".join(number(end, 3) for end in config.interval or ()) for config in configs)
        columns.append(column("95% interval", intervals))
    columns.append(column("", (_remarks(ranking, config) for config in configs)))
    styles = [
        "bold green" if config.id == ranking.leader else _STYLES.get(config.state) for config in configs
    ]
    return FittedTable(columns, styles, hidden_rows=len(ranking.configs) - len(configs))


def _seed_marks(config: ConfigResult) -> str:
    """Across tasks, a seed shows the state of its run that most needs attention."""
    states: dict[int, list[str]] = {}
    earlier: Counter[str] = Counter()  # Tasks may have different seeds, so runs are paired by their order.
    for run in config.runs:
        states.setdefault(earlier[repr(run.task)], []).append(run.state)
        earlier[repr(run.task)] += 1
    return "".join(_SEED_MARKS[max(each, key=list(_SEED_MARKS).index)] for each in states.values())


def _bar(config: ConfigResult, full_run: int) -> str:
    done = sum(run.iterations for run in config.runs) / (full_run * len(config.runs))
    return f"{'━' * round(10 * done):<10} {done:4.0%}"


def _remarks(ranking: Ranking, config: ConfigResult) -> str:
    remarks = ["baseline" if config.id == ranking.baseline_id else "", _standing(ranking, config)]
    return ", ".join(filter(None, remarks))


def _standing(ranking: Ranking, config: ConfigResult) -> str:
    if config.id == ranking.leader:
        return "leader" if ranking.verdict == "undecided" else ranking.verdict
    if config.dropped:
        return "dropped by a person"
    if config.state == "cut":
        return f"dropped at {config.cut_at}" if config.cut_at else "dropped"
    if config.finalist and config.id == ranking.baseline_id:
        return ""  # It is judged by the leader's gain, which other seeds measure.
    if config.finalist:
        beaten = any(rival.beaten for rival in ranking.evidence.rivals if rival.id == config.id)
        return "finalist, beaten" if beaten else "finalist"
    at_rest = config.state == "running" and not any(run.state == "running" for run in config.runs)
    return "" if config.state == "finished" or at_rest else config.state


def progress_line(result: Result) -> str:
    states = [run.state for config in result.configs for run in config.runs]
    runs = Counter("dropped" if state == "cut" else state for state in states)
    parts = [f"{result.name}: {result.state}"]
    if runs:
        parts.append("runs: " + ", ".join(f"{count} {state}" for state, count in sorted(runs.items())))
    if result.state == "running" and result.leader:
        parts.append(f"best {result.leader} {number(result.config(result.leader).score)}")
    if result.seconds_left is not None:
        parts.append(f"about {duration(result.seconds_left)} left")
    return " | ".join(parts)


def activities(result: Result) -> list[str]:
    """What is being waited for."""
    runs: dict[str, list[str]] = {}
    for run in (run for config in result.configs for run in config.runs if run.activity):
        runs.setdefault(str(run.activity), []).append(run.id)
    return [*filter(None, [result.waiting]), *(f"{listing(ids, 3)}: {text}" for text, ids in runs.items())]


def progress_view(result: Result, rows: int = ROWS) -> RenderableType:
    """The configs in training, and as many of the best others as fit."""
    urgent = sorted(result.configs, key=lambda config: not any(run.state == "running" for run in config.runs))
    shown = {config.id for config in urgent[:rows]}
    return Group(
        plain(result.heading, "bold"),
        ranking_table(
            result, [config for config in result.configs if config.id in shown], full_run=result.iterations
        ),
        *(plain(text, "yellow") for text in activities(result)),
        plain(progress_line(result)),
    )


def status_view(result: Result) -> Iterator[RenderableType]:
    yield from remarks(result.warnings, ())
    yield from _failures(result)
    yield progress_view(result)
    if result.error:
        yield plain(result.error, "red")
    elif result.state == "finished":
        yield plain(result.explanation[0], "bold")
    elif result.state != "running":
        yield plain("Run the same `seedrace run` command again to continue.")


def remarks(warnings: Sequence[str], notes: Sequence[str]) -> Iterator[Text]:
    yield from (plain(f"Note: {note}", "dim") for note in notes)
    yield from (plain(f"Warning: {warning}", "yellow") for warning in warnings)


def ranking_view(ranking: Ranking) -> Iterator[RenderableType]:
    yield from remarks(ranking.warnings, ranking.notes)
    yield from _failures(ranking)
    yield Text()
    yield plain(ranking.heading, "bold")
    yield ranking_table(ranking, ranking.configs[:ROWS])
    if aggregates := aggregates_table(ranking):
        yield aggregates
    yield Text()
    yield plain(ranking.explanation[0], "bold")
    yield from map(plain, ranking.explanation[1:])
    if ranking.leader and ranking.effects:
        yield Text()
        yield from map(plain, effects.sentences(ranking.effects))
    if ranking.figures:
        yield plain(f"\nThe figures and table.tex are in {Path(ranking.figures[0]).parent}.")


def _failures(ranking: Ranking) -> Iterator[Text]:
    failed: dict[str, list[tuple[str, str | None]]] = {}
    for run in (run for config in ranking.configs for run in config.runs if run.failure):
        failed.setdefault(str(run.failure), []).append((run.id, run.hint))
    for failure, runs in list(failed.items())[:5]:
        yield plain(
            f"{listing([run_id for run_id, _ in runs], 3)}: {failure.rstrip('.')}. {runs[0][1] or ''}", "red"
        )


def result_view(result: Result) -> Iterator[RenderableType]:
    yield from ranking_view(result)
    yield Text()
    yield from (Text.assemble((f"{label:<12}", "dim"), plain(text)) for label, text in _facts(result))


def _facts(result: Result) -> Iterator[tuple[str, str]]:
    out, compute = shlex.quote(result.out), result.compute
    if result.state == "finished":
        used = f"{plural(compute.iterations, 'iteration')} in {duration(compute.seconds)} of worker time"
        if compute.saved > 0:
            used += f"; saved {compute.saved:.0%} of the full grid's {compute.grid_iterations:,}"
        yield "Compute", used
    else:
        yield "State", progress_line(result)
    if result.leader and (best := result.best_runs(result.leader)):
        yield "Checkpoint", str(best[0].checkpoint)
    yield "Report", f"{result.out.partition('?')[0].rstrip('/')}/{report_name(result)}"
    served = (result.mlflow.uri or "").startswith("http") and result.mlflow.url
    yield "MLflow", served or f"seedrace ui {out}"
    if result.state in ("stopped", "interrupted"):
        yield "Continue", "run the same command again"
    for step in extensions(result):
        yield "Settle it" if "--tolerance" in step.command else "More seeds", step.command
