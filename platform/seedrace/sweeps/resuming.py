"""A later release may read a sweep's file differently. The sweep keeps the reading that it began with."""

from contextlib import suppress
from typing import Any

from seedrace.config.document import parse
from seedrace.config.sweep import Sweep
from seedrace.errors import InputError
from seedrace.race.state import SweepState
from seedrace.sweeps.planning import Planned


def as_it_began(record: SweepState, planned: Planned) -> Sweep:
    sweep, written = planned.sweep, planned.file.sweep
    if record.metrics and not record.header.reads_python:
        stored = record.sweep
        params, search = _with_stored_text([stored.params, stored.search], [sweep.params, sweep.search])
        sweep = sweep.model_copy(update={"params": params, "search": search})
    # A trainer's default metric may have changed.
    if not written.metric and record.metric != sweep.metric and record.metric in record.metrics:
        sweep = sweep.model_copy(update={"metric": record.metric, "mode": written.mode or record.sweep.mode})
    return sweep


def _with_stored_text(stored: Any, given: Any) -> Any:
    """`given`, with the stored text in place of each null and list that was read from that text."""
    match stored, given:
        case dict(), dict():
            return {key: _with_stored_text(stored.get(key), value) for key, value in given.items()}
        case list(), list() if len(stored) == len(given):
            return list(map(_with_stored_text, stored, given))
        case "None", None:
            return stored
        case str(), list() if stored.startswith("("):
            with suppress(InputError):
                return stored if parse(stored, "").data == given else given
    return given
