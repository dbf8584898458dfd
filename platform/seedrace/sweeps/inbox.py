"""The driver's side of steering: whether a request can be obeyed, and journalling each exactly once."""

from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path

from seedrace.config.racing import budget_of
from seedrace.config.sweep import Sweep
from seedrace.errors import InputError
from seedrace.race.events import Added, Declined, Draining, Dropped, Event, Noted, Raised, Steering
from seedrace.race.race import Race
from seedrace.race.state import SweepState
from seedrace.results.formatting import duration, number
from seedrace.storage import requests
from seedrace.storage.lease import Lease
from seedrace.storage.store import StorageError, Store
from seedrace.sweeps import adding


class Inbox:
    def __init__(self, store: Store, lease: Lease, state: SweepState, sweep: Sweep) -> None:
        self._store, self._lease, self._state, self._sweep = store.without_retries(), lease, state, sweep
        self._unheard = lease.inherited_requests
        self._removed: set[str] = set()

    def answers(self) -> Iterator[Event]:
        for name in self._lease.requests:
            if name in self._state.answers:
                continue
            try:
                request = requests.read(self._store, name)
            except StorageError:  # The next tick tries again, so that requests keep their order.
                return
            answer = self._answer(name, request)
            yield answer
            if isinstance(answer, Declined) and name in self._unheard and not isinstance(request, Draining):
                yield Noted((0, 0), 0, "warning", f"A request was declined: {answer.reason}")

    def clear(self) -> None:
        for name in self._lease.requests:
            if name in self._state.answers and name not in self._removed:
                try:
                    requests.remove(self._store, name)
                except StorageError:
                    return
                self._removed.add(name)

    def _answer(self, name: str, request: Steering | None) -> Steering | Declined:
        if request is None:
            return Declined(f"{requests.FOLDER}/{name} is damaged, or is from a newer seedrace.", name)
        if isinstance(request, Draining) and request.driver != self._lease.token:
            return Declined("The driver that was asked to stop has ended.", name)
        try:
            return checked(request, self._state, self._sweep)
        except InputError as error:
            return Declined(str(error), name)


def checked(request: Steering, state: SweepState, sweep: Sweep | None = None) -> Steering:
    """The request as it is to be journalled. Raises InputError if it cannot be obeyed.

    With the `sweep` to train, its trainer checks an added config too.
    """
    match request:
        case Added():
            return _checked_config(request, state, sweep)
        case Dropped():
            _check_drop(request, state)
        case Raised():
            _check_budget(request.budget, state)
    return request


def _checked_config(request: Added, state: SweepState, sweep: Sweep | None) -> Added:
    twin = state.config_with(request.params)
    if sweep and not twin:
        adding.check_with_trainer(request.params, sweep, Path(state.header.base))
        twin = adding.twin_of(request.params, state, sweep)
    if twin is None:
        return request
    if twin not in state.entered:  # It is a candidate that the budget may never try.
        return replace(request, params=twin.params)
    again = "`seedrace run --retry-failed` tries it again" if twin.out else "Give other values"
    raise InputError(f"{twin.id} trains with these params already. {again}.")


def _check_drop(request: Dropped, state: SweepState) -> None:
    if request.config >= len(state.configs):
        raise InputError("The config to drop was never added.")
    config = state.configs[request.config]
    if state.status == "finished" and Race(state).is_over:
        raise InputError("The sweep has finished, so there are no runs to end.")
    if config.index == state.rules.baseline:
        raise InputError(f"{config.id} is the baseline, which the gain is measured against, so it must stay.")
    if not config.contending:
        raise InputError(f"{config.id} has left the race already.")
    if config.is_placeholder or config not in state.entered:
        raise InputError(f"The search has not chosen {config.id} yet. `seedrace status` lists the configs.")
    if not any(other.contending for other in state.configs if other is not config):
        raise InputError(
            f"{config.id} is the last config in the race. To end the sweep, use `seedrace stop`."
        )


def _check_budget(written: float | str, state: SweepState) -> None:
    old, new = state.rules.budget, budget_of(written)
    if old is None:
        raise InputError(
            "This sweep has no budget: it tries every config. `seedrace add` adds a config, and "
            "`seedrace extend --seeds` adds seeds."
        )
    if bool(old.runs) != bool(new.runs):
        kind = "a number of full runs" if old.runs else "a wall time"
        raise InputError(f"This sweep's budget is {kind}, {state.budget}. Write the new total as one too.")
    if new.runs <= old.runs and new.seconds <= old.seconds:
        raise InputError(f"--budget is the new total, and the budget is {state.budget} already. Give more.")
    runs = state.paid_iterations / state.rules.iterations
    if 0 < new.runs <= runs or 0 < new.seconds <= state.usage.seconds:
        spent = number(runs) if new.runs else duration(state.usage.seconds)
        raise InputError(f"--budget is the new total, and the sweep has spent {spent} already. Give more.")
