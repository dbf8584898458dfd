"""Settings of a race that cannot hold together."""

from seedrace.config.rules import MIN_SEEDS, Rules


def conflict(rules: Rules) -> tuple[str, str] | None:
    """(the key to change, the cause and the fix)."""
    if rules.tolerance and rules.seed_limit < (needed := len(rules.seeds) + MIN_SEEDS):
        return "seeds", (
            f"a tolerance needs {MIN_SEEDS} fresh seeds after the first {len(rules.seeds)}, "
            f"but there are {rules.seed_limit} in all. Allow at least {needed}."
        )
    if not rules.budget:
        return None
    if rules.ahead:
        return "seeds", "'ahead' would spend the budget on runs that may never count. Remove it."
    if len(rules.rungs) > 1:
        return "asha", "a sweep with a budget has one rung. Keep one, as in {rungs: [0.5]}."
    # One config's first seeds, or with a tolerance two configs' first look.
    least = rules.tasks * (2 * (rules.start_seeds + MIN_SEEDS) if rules.tolerance else rules.start_seeds)
    if 0 < rules.budget.runs < least:
        purpose = "give two finalists their fresh seeds" if rules.tolerance else "finish one config"
        return "budget", f"{rules.budget.runs:g} full runs are too few to {purpose}. Give at least {least}."
    return None
