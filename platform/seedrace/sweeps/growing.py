"""`run --from`: a new sweep that begins with the runs of an earlier one."""

import itertools
import os
from collections.abc import Callable, Iterator
from pathlib import Path

from seedrace.errors import InputError
from seedrace.fingerprint.code import Code, Fingerprint
from seedrace.race.events import REUSED
from seedrace.race.state import SweepState
from seedrace.results.formatting import listing, plural
from seedrace.storage.header import find_header, write_header
from seedrace.storage.recorder import Recorder
from seedrace.storage.store import Store
from seedrace.sweeps.earlier_sweep import EarlierSweep
from seedrace.sweeps.folders import differences, store_for
from seedrace.sweeps.planning import Planned
from seedrace.sweeps.reuse import SAME_CODE, Reuse

_SAME_RUNS = (*SAME_CODE, "iterations", "metric", "params", "search", "across", "seeds")


def store_to_grow(out: str | os.PathLike[str] | None, planned: Planned, source: Store) -> Store:
    """With no `out`, the first of sweeps/NAME, sweeps/NAME-2, ... that is free or holds this sweep."""
    store = default = store_for(out, planned.sweep)
    names = (f"{default.uri}-{number}" for number in itertools.count(2))
    while out is None and (_place(store) == _place(source) or _holds_another(store, planned)):
        store = store_for(next(names), planned.sweep)
    if _place(store).is_relative_to(_place(source)):
        raise InputError(f"--from leaves {source} as it is, so --out cannot be in it. Choose another --out.")
    if find_header(store) is None and find_header(source) is None:
        raise InputError(f"There is no sweep in {source}. Give --from a folder that `seedrace run` wrote.")
    return store


def _place(store: Store) -> Path:
    return Path(store.address("")).resolve()


def _holds_another(store: Store, planned: Planned) -> bool:
    header = find_header(store)
    if header is None:
        return False
    return bool(differences(header.sweep, planned.salted(header.salt).sweep, ignored=("name",)))


def reuse_runs(
    source: Store,
    store: Store,
    state: SweepState,
    code: Code,
    say: Callable[[str], None],
    *,
    same_code: bool = False,
) -> None:
    """The caller holds the lease. The journal is written once, last, so after a kill this starts again."""
    if state.started_runs:
        if not any(span.device == REUSED for run in state.started_runs for span in run.spans):
            say(f"This sweep has begun already, so it takes nothing from {source}.")
        return
    recorder = Recorder(store, state)
    earlier = EarlierSweep(source)
    reuse = Reuse(earlier, recorder)
    fingerprint = Fingerprint.read(source)
    edited = code.edited_since(fingerprint) if fingerprint else []
    if same_code or not edited:
        say(f"Copying the runs that can be reused from {source}")
        reuse.take_over()
    warnings = [] if reuse.iterations else [_why_nothing(earlier, state, [] if same_code else edited)]
    notes = list(_notes(reuse, earlier, state, edited)) if reuse.iterations else []
    for remark in (*warnings, *notes):
        say(remark)
    header = state.header
    header.warnings = list(dict.fromkeys([*header.warnings, *warnings]))
    header.notes = list(dict.fromkeys([*header.notes, *notes]))
    write_header(store, header)
    recorder.flush()


def _why_nothing(earlier: EarlierSweep, state: SweepState, edited: list[str]) -> str:
    changes = differences(earlier.record.sweep, state.sweep, ignored=())
    keys = [key for key in changes if key.startswith(_SAME_RUNS)]
    if edited and changes.keys().isdisjoint(SAME_CODE):
        reason = (
            f"{listing(edited)} changed since they trained. If that changes no result, "
            "start again in another --out with --same-code."
        )
    elif keys:
        reason = f"These keys differ: {listing(keys)}."
    else:
        reason = "It has none that got far enough."
    return f"No run of {earlier.store} could be reused. {reason}"


def _notes(reuse: Reuse, earlier: EarlierSweep, state: SweepState, edited: list[str]) -> Iterator[str]:
    old, new = earlier.record.sweep, state.sweep
    runs, iterations = plural(len(reuse.iterations), "run"), plural(sum(reuse.iterations), "iteration")
    yield f"Reused {runs} ({iterations}) from {earlier.store}."
    if edited:
        yield f"{listing(edited)} changed since they trained, and --same-code said that no result changes."
    if reuse.retrained:
        yield (
            f"Not reused: {plural(reuse.retrained, 'run')} with no {state.metric} to rank on, "
            "or no checkpoint to go on from."
        )
    if reuse.without_checkpoint:
        yield f"{plural(reuse.without_checkpoint, 'reused run')} had no whole checkpoint, only scores."
    old_length, new_length = old.steps or old.iterations, new.steps or new.iterations
    if old_length != new_length:
        yield (
            f"The reused runs began with a length of {old_length}, not {new_length}. A schedule "
            "that depends on the length, such as a decaying learning rate, followed the old one until now."
        )
    if old.resources.workers != new.resources.workers:
        yield f"The reused runs trained on {plural(old.resources.workers, 'worker')} each."
    then, now = earlier.record.header.commit, state.header.commit
    if then and now and then != now:
        yield f"The reused runs trained at commit {then[:7]}, and the code is now at {now[:7]}."
