"""Running, extending and reading sweeps."""

import os
import sys
from collections.abc import Iterable
from dataclasses import replace
from pathlib import Path
from typing import Any

from seedrace.config.loading import Source, load_sweep
from seedrace.errors import InputError
from seedrace.race.events import Reopened
from seedrace.race.state import SweepState
from seedrace.report.live import Display
from seedrace.results.model import Result
from seedrace.results.stored import read_result
from seedrace.storage.header import find_header, read_header
from seedrace.storage.journal import read_state
from seedrace.storage.lease import Lease
from seedrace.storage.store import Store
from seedrace.sweeps import steering
from seedrace.sweeps.edits import check_code, watch_for_edits
from seedrace.sweeps.extension import extension, new_total, raising
from seedrace.sweeps.folders import as_it_began, masked_as_in, open_record, store_for, sweep_to_train
from seedrace.sweeps.growing import reuse_runs, store_to_grow
from seedrace.sweeps.learning import hint_at_neighbours
from seedrace.sweeps.planning import Planned, plan_sweep
from seedrace.sweeps.session import Ending, Launch, SweepSession
from seedrace.sweeps.steering import Answer
from seedrace.trainers.registry import with_named_trainer

Out = str | os.PathLike[str]


def run(
    sweep: Source,
    out: Out | None = None,
    *,
    overrides: Iterable[str] = (),
    address: str | None = None,
    progress: bool = True,
    callbacks: Iterable[Any] = (),
    retry_failed: bool = False,
    reuse: Out | None = None,
    same_code: bool = False,
) -> Result:
    """Run a sweep file or dict, or resume it if `out` holds it already. `overrides` are as for `--set`.

    `callbacks` are Tune's, and `retry_failed` gives the configs that went out another try.
    `reuse` is an earlier sweep's folder, as for `--from`.
    `same_code` says that the edits to your code since the sweep trained change no result.
    Bad input raises InputError. A sweep that fails or is stopped is returned with that state.
    """
    launch = Launch(address, sys.stderr if progress else None, _tune_callbacks(callbacks))
    ending = run_session(
        sweep, out, overrides, launch, retry_failed=retry_failed, reuse=reuse, same_code=same_code
    )
    return _result(ending)


def extend(
    out: Out,
    seeds: int | None = None,
    *,
    tolerance: float | str | None = None,
    budget: float | str | None = None,
    address: str | None = None,
    progress: bool = True,
    same_code: bool = False,
) -> Result:
    """Bring the leader and its unbeaten rivals up to `seeds` seeds, and judge again.

    With a `tolerance`, the finalists get fresh seeds until the answer is settled, up to `seeds` in all.
    A `budget` is the sweep's new total. If the sweep has not finished, its own driver spends it, and this
    returns the result so far.
    """
    launch = Launch(address, sys.stderr if progress else None)
    outcome = extend_session(out, seeds, launch, tolerance, budget=budget, same_code=same_code)
    if isinstance(outcome, Ending):
        return _result(outcome)
    if progress:
        print(outcome.message, file=sys.stderr)
    return load(out)


def load(out: Out) -> Result:
    """The result of the sweep in `out`, as far as it has come."""
    return read_result(Store(out))


def _result(ending: Ending) -> Result:
    if isinstance(ending.error, InputError):
        raise ending.error
    if ending.by_keyboard:
        raise KeyboardInterrupt
    return ending.result


def _tune_callbacks(callbacks: Iterable[Any]) -> list[Any]:
    given = list(callbacks) if isinstance(callbacks, Iterable) else [callbacks]
    for each in given:
        if isinstance(each, type) or not hasattr(each, "on_trial_result"):
            raise InputError(f"{each!r} is not an instance of ray.tune.Callback. Pass a list of those.")
    return given


def run_session(
    source: Source,
    out: Out | None,
    overrides: Iterable[str],
    launch: Launch,
    *,
    retry_failed: bool = False,
    reuse: Out | None = None,
    same_code: bool = False,
) -> Ending:
    file = load_sweep(with_named_trainer(source), overrides)
    if reuse is None:
        file = as_it_began(file, store_for(out, file.sweep))
    planned = plan_sweep(file, starting=True)
    store = store_for(out, file.sweep) if reuse is None else store_to_grow(out, planned, Store(reuse))
    is_new = find_header(store) is None
    if is_new:  # A source that cannot be read is refused before the folder is made.
        planned = planned.learnt()
    with Display(launch.stream) as display, Lease(store, display.say) as lease:
        if is_new and (hint := hint_at_neighbours(store, planned.sweep)):
            display.say(hint)
        planned = masked_as_in(planned, store, None if reuse is None else Store(reuse))
        state = open_record(store, planned, same_code=same_code)
        if reuse is not None:
            reuse_runs(Store(reuse), store, state, planned.code, display.say, same_code=same_code)
        opening = [Reopened(config.index) for config in state.configs if retry_failed and config.out]
        launch = replace(launch, ask_about_gpu=not state.metrics and planned.may_need_gpu)
        session = SweepSession(sweep_to_train(state, planned), store, state, lease, display, launch)
        return session.run(opening, watch_for_edits(store, planned.code))


def extend_session(
    out: Out,
    seeds: int | None,
    launch: Launch,
    tolerance: float | str | None = None,
    *,
    budget: float | str | None = None,
    same_code: bool = False,
) -> Ending | Answer:
    """An Answer if a raised budget was left to another driver."""
    store = Store(out)
    read_header(store)
    total = None if budget is None else new_total(budget, seeds, tolerance)
    answer = steering.raise_budget(store, total) if total else None
    if answer:
        return answer
    with Display(launch.stream) as display, Lease(store, display.say) as lease:
        state = read_state(store)
        opening = raising(state, total) if total else extension(state, seeds, tolerance)
        watch = None
        if opening or lease.requests or state.status != "finished":
            code = _plan_again(state).salted(state.header.salt).code
            check_code(store, state, code, same_code=same_code)
            watch = watch_for_edits(store, code)
        elif total:
            display.say(f"The budget is {total} already.")
        else:
            display.say(f"The leader and its unbeaten rivals have at least {seeds} seeds already.")
        return SweepSession(state.sweep, store, state, lease, display, launch).run(opening, watch)


def _plan_again(state: SweepState) -> Planned:
    """Check inputs before extending: one failed run disqualifies a finalist."""
    stored = load_sweep(state.sweep.model_dump())
    return plan_sweep(replace(stored, sweep=state.sweep, base=Path(state.header.base)), starting=True)
