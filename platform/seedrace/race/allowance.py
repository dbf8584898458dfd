"""How much a race may train. `budget.py` has the allowance of a sweep with a budget."""

from seedrace.race.state import SweepState


class Allowance:
    """One with no limit."""

    def __init__(self, state: SweepState) -> None:
        self.state = state

    def room(self) -> int:
        """How many more candidates can be tried."""
        return len(self.state.candidates)

    def affords(self, seeds: int, *, held_out: bool = False) -> bool:
        """Whether this many more seeds can be trained. `held_out` seeds have a share of their own."""
        return True

    def has_run_out(self) -> bool:
        """Whether the runs in training must be ended now."""
        return False

    def iterations_left(self, wanted: float) -> float:
        """How many will still be trained, if the stages want this many."""
        return wanted
