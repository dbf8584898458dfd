"""The commands that watch and steer a sweep from another terminal or machine."""

import time
from contextlib import suppress
from dataclasses import asdict
from typing import TYPE_CHECKING, Annotated, Any

import typer

from seedrace.cli.output import Folder, Json, Output, output
from seedrace.errors import InputError

if TYPE_CHECKING:
    from seedrace.storage.store import Store
    from seedrace.sweeps.steering import Answer


def status(
    folder: Folder,
    watch: Annotated[bool, typer.Option("--watch", help="Keep it up to date until the driver ends.")] = False,
    as_json: Json = False,
) -> None:
    """Show a sweep's progress, from any terminal or machine."""
    from seedrace.report.terminal import status_view
    from seedrace.results.stored import read_status
    from seedrace.storage.store import Store

    with output(as_json) as out:
        store = Store(folder)
        if watch:
            _watch(store, out)
        result = read_status(store)
        out.print(result, status_view(result))


def _watch(store: "Store", out: Output) -> None:
    from seedrace.report.live import Display
    from seedrace.results.stored import read_status

    with Display(out.for_people) as display, suppress(KeyboardInterrupt):
        while (result := read_status(store)).state == "running":
            display.update(result)
            time.sleep(store.write_seconds)


def stop(
    folder: Folder,
    after_runs: Annotated[
        bool,
        typer.Option("--after-runs", help="Start nothing new, and let each run reach its rung or its end."),
    ] = False,
    as_json: Json = False,
) -> None:
    """Checkpoint and stop a running sweep. `run` continues it later."""
    from seedrace.report.terminal import progress_line
    from seedrace.sweeps import steering

    with output(as_json) as out:
        result = steering.stop(
            folder, after_runs=after_runs, say=lambda text: print(text, file=out.for_people, flush=True)
        )
        out.print(result, [progress_line(result)])


def drop(
    folder: Folder,
    config: Annotated[str, typer.Argument(metavar="ID", help="The config, such as c03.")],
    as_json: Json = False,
) -> None:
    """End a config's runs in a sweep that has not finished."""
    from seedrace.sweeps import steering

    with output(as_json) as out:
        print_answer(steering.drop(folder, config), out)


def add(
    folder: Folder,
    settings: Annotated[
        list[str], typer.Argument(metavar="KEY=VALUE...", help="Its params, as in learning_rate=3e-4.")
    ],
    as_json: Json = False,
) -> None:
    """Add a config to a live or a finished sweep."""
    from seedrace.sweeps import steering

    with output(as_json) as out:
        print_answer(steering.add(folder, _params(settings)), out)


def _params(settings: list[str]) -> dict[str, Any]:
    """Each value is read as a sweep file would read it."""
    from seedrace.config.document import parse

    params = {}
    for place, setting in enumerate(settings, 1):
        key, equals, text = (part.strip() for part in setting.partition("="))
        if not key or not equals or not text:
            raise InputError(f"Write param {place} as KEY=VALUE with no spaces, as in learning_rate=3e-4.")
        if key in params:
            raise InputError(f"{key} is given twice. One `seedrace add` adds one config.")
        params[key] = parse(text, key).data
    return params


def print_answer(answer: "Answer", out: Output) -> None:
    out.print(asdict(answer), [answer.message])
