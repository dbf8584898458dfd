"""One reward for a whole episode: its outcome, scaled by how well the arms behaved."""

from seedrace.envs.batch import End

# The scripted expert's medians. Doing no worse earns the full score.
EXPERT_JERK = 95.0
"""Mean absolute joint jerk, rad/s^3."""
EXPERT_PATH = 1.05
"""Metres, both hands together."""


def behaviour_score(collisions: float, jerk: float, path: float) -> float:
    """From 0 to 1. Each measure scores 1 up to its reference, and falls off inversely beyond it."""
    measures = (
        (collisions, 0.0, 1.0),
        (jerk, EXPERT_JERK, 0.1 * EXPERT_JERK),
        (path, EXPERT_PATH, 0.1 * EXPERT_PATH),
    )
    return sum(min(1.0, (reference + slack) / (value + slack)) for value, reference, slack in measures) / 3


def episode_reward(end: End, progress: float, behaviour: float, budget_used: float) -> float:
    """1.5 at best. The time penalty grows over the last quarter of the step budget."""
    success = end == "success"
    score = (0.7 * success + 0.3 * progress) * (0.4 + 0.6 * behaviour)
    lateness = min(max((budget_used - 0.75) / 0.25, 0.0), 1.0)
    return score + 0.5 * success - 0.25 * (end == "unhealthy") - 0.2 * lateness
