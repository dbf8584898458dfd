"""What Tune and W&B export, reshaped into plain tables."""

import ast
import json
import re
from collections.abc import Collection, Iterator, Mapping, Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any

from seedrace.comparison.sources.names import bare, find
from seedrace.comparison.sources.run_names import params_in_names
from seedrace.comparison.sources.runs import Query
from seedrace.errors import InputError
from seedrace.loggers.steps import STEP_NAMES
from seedrace.results.formatting import value_text
from seedrace.textfiles import Table, read_table, read_text

MAX_BYTES = 64 * 2**20
_MAPPING_COLUMNS = {"config": "config/", "params": "params.", "summary": "summary/", "metrics": "metrics."}
_CHART_COLUMN = re.compile(r"(.+) - (.+)__MAX")


def read_export(path: Path, query: Query) -> Table:
    """A CSV file or JSON records, such as Tune's result.json."""
    if path.suffix.lower() in (".json", ".jsonl", ".ndjson"):
        return _unnested(path, _table_of(list(_records(path))), query)
    table = read_table(path, limit_bytes=MAX_BYTES, sep=query.sep)
    header = table.rows[0][1] if table.rows else []
    if any(map(_CHART_COLUMN.fullmatch, header)):
        return _unpivoted_chart(path, table, query)
    return _unnested(path, table, query)


def _unnested(path: Path, table: Table, query: Query) -> Table:
    """A run may hold its whole curve as two lists, as in Dreamer's published `xs` and `ys`."""
    header = table.rows[0][1] if table.rows else []
    metric = next((name for name in header if bare(name) == bare(query.metric)), None)
    rows = [(line, dict(zip(header, cells, strict=False))) for line, cells in table.rows[1:]]
    if metric is None or not any(row.get(metric, "").startswith("[") for _, row in rows):
        return table
    lists = [
        name for name in header if name != metric and any(row.get(name, "")[:1] == "[" for _, row in rows)
    ]
    axes = [query.step_column] if query.step_column else [*STEP_NAMES, "xs", "x"]
    axis = next((name for wanted in axes for name in lists if bare(name) == bare(wanted)), None)
    if axis is None and not query.averages:
        raise InputError(
            f"{path}: {metric} holds lists. If they are curves, name the list of their steps with --step. "
            "To average each list, add --step none."
        )
    records: list[tuple[int, dict[str, str]]] = []
    for line, row in rows:
        values = _list_in(row.get(metric, "")) or [""]
        steps = (
            (_list_in(row.get(axis, "")) or ["0"]) if axis else [str(index) for index in range(len(values))]
        )
        if len(steps) != len(values):
            raise InputError(
                f"{path}, line {line}: {metric} has {len(values)} values, and {axis} {len(steps)}."
            )
        # Several runs may share a line, so each gets an id.
        shared = {name: cell for name, cell in row.items() if name != axis} | {"run id": str(len(records))}
        step = query.step_column or (axis if axis and bare(axis) in STEP_NAMES else "step")
        records += [
            (line, shared | {step: at, metric: value}) for at, value in zip(steps, values, strict=True)
        ]
    return _table_of(records)


def _list_in(cell: str) -> list[str]:
    """Of numbers, as JSON, Python or NumPy print it."""
    return re.split(r"[\s,]+", cell.strip("[] \n")) if cell.strip("[] \n") else []


def advice_for(headings: Collection[str]) -> str:
    """For a file that holds one run and not its params."""
    if {*headings} == {"Wall time", "Step", "Value"}:
        return "This is TensorBoard's download of one curve: give the folder of them."
    if {"trial_id", "training_iteration"} <= {*headings} and not any("config/" in each for each in headings):
        return "This is the progress of a Tune trial, which has no params: give the experiment's folder."
    return ""


def flattened(mapping: Mapping[Any, Any], prefix: str = "", joiner: str = "/") -> Iterator[tuple[str, str]]:
    """(name, text) for each leaf."""
    for key, value in mapping.items():
        if isinstance(value, dict) and value:
            yield from flattened(value, f"{prefix}{key}{joiner}", joiner)
        else:
            yield f"{prefix}{key}", "" if value is None else value_text(value)


def expanded(name: str, cells: Sequence[str]) -> dict[str, list[str]]:
    """The columns within one of mappings, as W&B's API gives `config` and `summary`."""
    prefix = _MAPPING_COLUMNS.get(bare(name))
    if not prefix or not all(cell.startswith("{") for cell in cells if cell):
        return {}
    with suppress(SyntaxError, ValueError, RecursionError):
        rows = [
            dict(flattened(_literal(ast.parse(cell or "{}", mode="eval").body), prefix)) for cell in cells
        ]
        return {key: [row.get(key, "") for row in rows] for key in _keys(rows)}
    return {}


def _literal(node: ast.expr) -> Any:
    """A value that Python or JSON printed. What is no literal, such as `nan`, comes back as its text."""
    match node:
        case ast.Dict():
            pairs = zip(node.keys, node.values, strict=True)
            return {str(_literal(key)): _literal(value) for key, value in pairs if key}
        case ast.List() | ast.Tuple():
            return [_literal(each) for each in node.elts]
        case ast.Constant(value=str() | int() | float() | None):
            return node.value
        case ast.UnaryOp(op=ast.USub(), operand=ast.Constant(value=int() | float() as number)):
            return -number
        case ast.Call(func=ast.Attribute(value=ast.Name(id="np")), args=[number]):
            return _literal(number)
        case ast.Set():
            raise ValueError("not a mapping")
    return ast.unparse(node)


def _records(path: Path) -> Iterator[tuple[int, dict[str, str]]]:
    """One on each line, or all in one array."""
    text, decoder = read_text(path, limit_bytes=MAX_BYTES), json.JSONDecoder()
    between, end, line = re.compile(r"[\s,\[\]]*"), 0, 1
    while (start := end + len(between.match(text, end)[0])) < len(text):  # type: ignore[index]
        line += text.count("\n", end, start)
        try:
            record, end = decoder.raw_decode(text, start)
        except (ValueError, RecursionError):
            record = None
        if not isinstance(record, dict):
            raise InputError(f"{path}, line {line}: this is not a whole JSON object. Mend or remove it.")
        yield line, dict(flattened(record))
        line += text.count("\n", start, end)


def _keys(rows: Sequence[Mapping[str, str]]) -> list[str]:
    return list(dict.fromkeys(key for row in rows for key in row))


def _table_of(records: list[tuple[int, dict[str, str]]], decimal_comma: bool = False) -> Table:
    header = _keys([record for _, record in records])
    body = [(line, [record.get(key, "") for key in header]) for line, record in records]
    return Table([(1, header), *(row for row in body if any(row[1]))] if header else [], decimal_comma)


def _unpivoted_chart(path: Path, table: Table, query: Query) -> Table:
    """A W&B chart has a column for each of its lines, `RUN - METRIC`, and tells only the runs' names."""
    header, lines = table.rows[0][1], filter(None, map(_CHART_COLUMN.fullmatch, table.rows[0][1]))
    metrics = {line[0].removesuffix("__MAX"): (line[1], line[2]) for line in lines}
    metric = find(query.metric, {each for _, each in metrics.values()}, f"{path} has no chart of")
    runs = {
        run: header.index(key) for key, (run, each) in metrics.items() if each == metric and key in header
    }
    params = params_in_names(list(runs))
    grouped = any(": " in run for run in runs)
    if grouped or not {*query.by} <= {*_keys(params)}:
        raise InputError(
            f"{path} is the export of a W&B chart, which holds "
            f"{'the mean of each group and not its runs' if grouped else 'the names of runs and no params'}. "
            "Export the runs table instead: Runs, then the download button, then CSV."
        )
    records = [
        (line, {"run id": run, "step": cells[0], metric: cells[index]} | dict(flattened(known, "config/")))
        for (run, index), known in zip(runs.items(), params, strict=True)
        for line, cells in table.rows[1:]
        if any(cells[index : index + 1])
    ]
    return _table_of(records, table.decimal_comma)
