"""The user's side of steering: leave a request in the sweep folder, and say what came of it."""

import os
import time
from collections.abc import Callable, Mapping
from contextlib import suppress
from dataclasses import dataclass
from typing import Any

from seedrace.config.keys import leaves
from seedrace.config.loading import document_of
from seedrace.errors import InputError, suggest
from seedrace.race.events import Added, Declined, Draining, Dropped, Raised, Steering
from seedrace.race.state import SweepState
from seedrace.results.formatting import listing, params_text
from seedrace.results.model import Result
from seedrace.results.stored import read_status
from seedrace.storage import requests
from seedrace.storage.header import read_header
from seedrace.storage.journal import read_state
from seedrace.storage.lease import live_holder, request_stop
from seedrace.storage.store import Store
from seedrace.sweeps import adding
from seedrace.sweeps.inbox import checked

Out = str | os.PathLike[str]
Say = Callable[[str], None]
WAIT_SECONDS = 0.2


@dataclass(frozen=True)
class Answer:
    applied: bool
    """False if no driver was running. The request then waits in the folder for the next `run`."""
    message: str
    """What happened, as the command prints it."""
    config: str | None = None
    """The id of the config that was added or dropped."""


def drop(out: Out, config: str) -> Answer:
    """End the runs of the config with this id. Raises InputError if that cannot be done."""
    store = Store(out)
    state = _state_to_come(store)
    indices = {each.id: each.index for each in state.configs}
    if config not in indices:
        shown = [each.id for each in state.entered]
        raise InputError(f"This sweep has no config '{config}'. {suggest(config, shown)}")
    applied, _ = _ask(store, checked(Dropped(indices[config]), state))
    if applied:
        return Answer(True, f"Dropped {config}. Its runs end with the iteration that they are in.", config)
    return Answer(False, _later(f"drop {config}"), config)


def add(out: Out, params: Mapping[str, Any]) -> Answer:
    """Add a config with these params. Raises InputError if the sweep cannot train it, or has it already.

    A key that is left out has its value in the sweep's `params`, or else the trainer's default.
    """
    store = Store(out)
    state = _state_to_come(store)
    point = dict(leaves(document_of(params).data))
    adding.refuse_secrets(point, state.sweep)
    # A live driver checks the config itself, with the code and the inputs that the runs have.
    sweep = state.sweep if not live_holder(store) and adding.can_check_here(state) else None
    request = checked(Added(point), state, sweep)
    applied, latest = _ask(store, request)
    if applied:
        state, request = latest, applied
    else:  # It has no id yet, so it is given the one that it will have.
        state.apply(request)
    assert isinstance(request, Added)
    config = state.config_with(request.params)
    assert config
    name = f"{config.id} ({params_text(config.params) or 'the defaults'})"
    lines = [f"Added {name}." if applied else _later(f"{'train' if sweep else 'check and train'} {name}")]
    left_out = [key for key in state.sweep.searched if key not in config.params | state.sweep.params]
    if left_out:
        lines.append(f"The trainer's defaults stand for {listing(left_out)}.")
    if state.rules.budget and state.rules.budget.runs:
        lines.append("Its runs come on top of the budget.")
    return Answer(bool(applied), " ".join(lines), config.id)


def raise_budget(store: Store, total: float | str) -> Answer | None:
    """None if the caller is to drive the sweep itself: it has finished, or this raise was interrupted."""
    state = read_state(store)
    if not live_holder(store) and (state.status == "finished" or total in state.raised_budgets[-1:]):
        return None
    applied, _ = _ask(store, checked(Raised(total), _state_to_come(store)))
    if applied:
        return Answer(True, f"The budget is now {total}.")
    return Answer(False, _later(f"go on with a budget of {total}"))


def stop(out: Out, *, after_runs: bool = False, say: Say = lambda text: None) -> Result:
    """Ask the driver to checkpoint and end, and wait until it has.

    With `after_runs`, the runs in training first reach their rung or their end, and this does not wait.
    """
    store = Store(out)
    read_header(store)
    holder = live_holder(store)
    if holder is None:
        say("No driver is running this sweep, so there is nothing to stop.")
    elif after_runs:
        applied, state = _ask(store, Draining(holder.token))
        left = sorted(run.id for run in state.last_runs or ())
        if applied and left:
            say(
                f"No new run starts. The sweep stops after {listing(left)}: each goes to its rung or its end."
            )
    else:
        request_stop(store, holder)
        say("Waiting for each run to end its iteration and save. `seedrace status` shows which are saving.")
        while (latest := live_holder(store)) and latest.token == holder.token:
            time.sleep(WAIT_SECONDS)
    return read_status(store)


def _state_to_come(store: Store) -> SweepState:
    """The sweep as it will be when the requests that are waiting have been obeyed."""
    names = requests.names(store)
    waiting = [requests.read(store, name) for name in names]  # First, since a driver may take them meanwhile.
    state = read_state(store)
    for request in waiting:
        if request and request.request not in state.answers:
            with suppress(InputError):
                state.apply(checked(request, state))
    return state


def _ask(store: Store, request: Steering) -> tuple[Steering | None, SweepState]:
    """(the request as a driver journalled it, or None if it still waits; the sweep's state then)."""
    name = requests.write(store, request)
    while live_holder(store) and name in requests.names(store):
        time.sleep(WAIT_SECONDS)
    state = read_state(store)
    answer = state.answers.get(name)
    if isinstance(answer, Declined):
        raise InputError(answer.reason)
    return answer, state


def _later(what: str) -> str:
    return f"No driver is running this sweep. The next `seedrace run` on its folder will {what}."
