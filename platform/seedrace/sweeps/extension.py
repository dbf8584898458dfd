"""What `extend` adds to a finished sweep."""

from dataclasses import replace

from seedrace.config.racing import written_budget
from seedrace.config.rules import MAX_SEEDS, Tolerance
from seedrace.errors import InputError
from seedrace.race.events import Event, Extended, Raised
from seedrace.race.rank import standings
from seedrace.race.stages import confirm
from seedrace.race.state import SweepState
from seedrace.race.verdict import MIN_SEEDS
from seedrace.sweeps.inbox import checked


def extension(state: SweepState, seeds: int | None, tolerance: float | str | None = None) -> list[Event]:
    """The events that open it. There are none if nothing is to do, or if an interrupted one goes on."""
    if seeds is None and tolerance is None:
        raise InputError(
            "Say how far to go: --tolerance X settles the answer, --seeds N adds seeds, "
            "and --budget N raises the budget."
        )
    if seeds is not None and not 1 <= seeds <= MAX_SEEDS:
        raise InputError(f"--seeds is how many each config should end with, from 1 to {MAX_SEEDS}.")
    try:
        allowed = None if tolerance is None else Tolerance.parse(tolerance)
    except ValueError as error:
        raise InputError(f"--tolerance: {error}") from None
    if state.status != "finished":
        if state.extended and (allowed or (seeds or 0) <= max(config.seeds for config in state.configs)):
            return []
        raise InputError("Only a finished sweep can be extended. Continue it with `seedrace run` first.")
    ranked = standings(state)
    if ranked.leader is None or (verdict := ranked.verdict()) is None:
        raise InputError("This sweep has no finalist to extend. `seedrace report` shows what failed.")
    if allowed:
        return _settling(state, allowed, seeds)
    wanted = seeds or 0
    chosen = [i for i in (ranked.leader.index, *verdict.unbeaten) if state.configs[i].seeds < wanted]
    return [Extended(chosen, wanted)] if chosen else []


def new_total(budget: float | str, seeds: int | None, tolerance: float | str | None) -> float | str:
    """`--budget`, read as a sweep file's would be."""
    if seeds is not None or tolerance is not None:
        raise InputError("Give --budget alone: the sweep decides how much of it goes to seeds.")
    try:
        total = written_budget(budget)
    except ValueError as error:
        raise InputError(f"--budget: {error}") from None
    assert total is not None
    return total


def raising(state: SweepState, total: float | str) -> list[Event]:
    """The events that open a raised budget. There are none if it has been raised to this total already."""
    return [] if total in state.raised_budgets[-1:] else [checked(Raised(total), state)]


def _settling(state: SweepState, tolerance: Tolerance, seeds: int | None) -> list[Event]:
    """`seeds` is the most that a finalist may end with."""
    if (look := confirm.first_look(state, tolerance, seeds)) is None:
        raise InputError("A tolerance compares finalists, and fewer than two configs of this sweep finished.")
    if seeds and look.limit < MIN_SEEDS:
        raise InputError(
            f"A tolerance needs {MIN_SEEDS} fresh seeds for each finalist. "
            f"Give --seeds {seeds - look.limit + MIN_SEEDS} or more, or leave it out."
        )
    return [replace(look, asked=True)]
