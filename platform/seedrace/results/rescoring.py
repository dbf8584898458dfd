"""A stored sweep, scored on another metric than the one that it raced on."""

from seedrace.errors import InputError, suggest
from seedrace.race.state import SweepState
from seedrace.results.direction import mode_for
from seedrace.storage.journal import JournalReader, read_state
from seedrace.storage.store import Store


def ranked_on(store: Store, metric: str | None, mode: str | None) -> SweepState:
    """The sweep's record, with its runs scored on `metric`. Its decisions stay as they were made."""
    raced = read_state(store)
    metric = metric or raced.metric
    if metric == raced.metric and mode in (None, raced.sweep.mode):
        return raced
    if metric not in raced.metrics:
        raise InputError(f"No run reported the metric '{metric}'. {suggest(metric, raced.metrics)}")
    mode = mode or mode_for(metric)
    sweep = raced.sweep.model_copy(update={"metric": metric, "mode": mode})
    steered_by = raced.metric if metric != raced.metric else f"{metric} with mode {raced.sweep.mode}"
    state = SweepState(raced.header.model_copy(update={"sweep": sweep}), steered_by=steered_by)
    for event in JournalReader(store).read():
        state.apply(event)
    state.forget_looks()
    return state
