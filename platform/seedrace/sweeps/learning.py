"""`learn_from` before a sweep starts: reading its sources, and what `check` and `run` say of them."""

import itertools
import os
from collections.abc import Iterator, Sequence
from contextlib import suppress
from typing import Any

from seedrace.config.header import Header
from seedrace.config.learning import Prior
from seedrace.config.loading import SweepFile
from seedrace.config.sweep import Sweep
from seedrace.config.writing import inline
from seedrace.errors import InputError, SeedraceError
from seedrace.race.race import Race
from seedrace.race.samplers.gaussian_process import FIRST_WITH_PRIOR, is_test
from seedrace.race.samplers.priors import prior_from
from seedrace.race.state import SweepState
from seedrace.results.stored import read_status
from seedrace.storage.header import FILE, find_header
from seedrace.storage.store import Store

MOST_NEIGHBOURS = 5


def read_priors(file: SweepFile, sweep: Sweep, configs: Sequence[dict[str, Any]]) -> list[Prior]:
    if not sweep.learn_from:
        return []
    from seedrace.comparison.earlier import read_earlier  # Its readers are slow to import.

    priors = []
    for source in sweep.learn_from:
        try:
            priors.append(prior_from(read_earlier(source, sweep, file.base), configs))
        except InputError as error:
            raise file.document.error("learn_from", str(error)) from None
    return priors


def first_configs(sweep: Sweep, configs: list[dict[str, Any]], priors: list[Prior]) -> list[dict[str, Any]]:
    """Those that the sweep would try before any has a score, each with its id, and whether it is a test."""
    order = list(sweep.rules_for(len(configs)).order)
    header = Header(id="", created=0, base="", sweep=sweep, configs=configs, order=order, priors=priors)
    state = SweepState(header)
    race = Race(state)
    tests = []
    for _ in range(FIRST_WITH_PRIOR):
        tests.append(is_test(state))
        for decision in race.new_config():
            state.apply(decision)
    return [
        {"id": config.id, "params": config.params, "tests_sources": tests[place]}
        for place, config in enumerate(state.starting_order)
    ]


def hint_at_neighbours(store: Store, sweep: Sweep) -> str | None:
    """For a sweep that could learn from the folders beside its own, and does not."""
    if sweep.learn_from or not sweep.budget or sweep.sampler == "tpe" or not sweep.searched:
        return None
    folders = list(itertools.islice(_like_neighbours(store, sweep), MOST_NEIGHBOURS))
    if not folders:
        return None
    return (
        "The same trainer and params were swept before. "
        f"A new sweep can start from what that found, with learn_from: {inline(folders)}"
    )


def _like_neighbours(store: Store, sweep: Sweep) -> Iterator[str]:
    """Those that have finished, and can say which of their configs did better."""
    if not store.local:
        return
    own = store.local.absolute()
    for file in sorted(own.parent.glob(f"*/{FILE}")):
        with suppress(SeedraceError, OSError):  # A damaged neighbour is no concern of this sweep.
            header = None if file.parent == own else find_header(Store(file.parent))
            if header and _subject(header.sweep) == _subject(sweep):
                result = read_status(Store(file.parent))
                if result.state == "finished" and len(result.configs) > 1:
                    yield os.path.relpath(file.parent)


def _subject(sweep: Sweep) -> tuple[str, set[str]]:
    return sweep.trainer, set(sweep.searched)
