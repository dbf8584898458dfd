"""What a person did to a sweep while it ran, in plain words."""

from collections.abc import Iterator

from seedrace.race.events import Draining
from seedrace.race.state import SweepState
from seedrace.results.formatting import params_text, plural


def steering_notes(state: SweepState) -> Iterator[str]:
    for config in state.configs:
        name = f"{config.id} ({params_text(config.params) or 'the defaults'})"
        if config.added:
            yield f"A person added {name} after the sweep began."
        if config.dropped:
            when = f"at iteration {config.cut_at:,}" if config.cut_at else "before it had trained"
            yield f"A person dropped {name} {when}, so the verdict says nothing of it."
    if state.raised_budgets:
        totals = ", then to ".join(map(str, state.raised_budgets))
        yield f"A person raised the budget from {state.sweep.budget} to {totals}."
    stops = sum(isinstance(answer, Draining) for answer in state.answers.values())
    if stops:
        often = f" ({plural(stops, 'time')})" if stops > 1 else ""
        yield f"A person asked the sweep to stop after the runs in training{often}."
