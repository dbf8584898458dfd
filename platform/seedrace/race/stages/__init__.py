"""The rules of a race. Each stage is one file, and one line of `stages_for`."""

from seedrace.race.allowance import Allowance
from seedrace.race.budget import BudgetAllowance
from seedrace.race.stages.asha import Asha
from seedrace.race.stages.baseline import Baseline
from seedrace.race.stages.confirm import Confirm
from seedrace.race.stages.disqualify import Disqualify
from seedrace.race.stages.expire import Expire
from seedrace.race.stages.more_seeds import MoreSeeds
from seedrace.race.stages.stage import Stage
from seedrace.race.stages.top_k import CutTheWaiting, TopK
from seedrace.race.state import SweepState


def stages_for(state: SweepState) -> tuple[Allowance, list[Stage]]:
    """A stage is asked only when those before it have nothing to decide."""
    rules = state.rules
    if rules.budget:
        budget = BudgetAllowance(state)
        return budget, [
            Disqualify(),
            Expire(),
            TopK(budget),
            MoreSeeds(budget.rounds),
            Confirm(),
            Baseline(),
            CutTheWaiting(),
        ]
    return Allowance(state), [
        Disqualify(),
        *([Asha(rules.asha.reduction_factor, rules.asha.protect)] if rules.asha else []),
        MoreSeeds(lambda passed: rules.rounds),
        Confirm(),
        Baseline(),
    ]
