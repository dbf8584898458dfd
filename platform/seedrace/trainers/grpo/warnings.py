"""What can spoil a run without stopping it, in words for the user."""

from collections.abc import Iterator, Sequence

import numpy as np

from seedrace.envs.batch import Batch, is_image, replay
from seedrace.envs.gym_batch import GymBatch
from seedrace.trainers.grpo.collector import Episode
from seedrace.trainers.grpo.lerobot.policy import LeRobotPolicy
from seedrace.trainers.grpo.networks import BUILT_IN
from seedrace.trainers.grpo.params import GrpoParams
from seedrace.trainers.grpo.policy import Policy, bounded

REPLAYS = 4
PATIENCE = 10
"""Iterations with no update before a run says so, unless it ends sooner."""


def of_setup(params: GrpoParams, batch: Batch, policy: Policy) -> Iterator[str]:
    for wrapper in batch.running_normalisers if isinstance(batch, GymBatch) else ():
        yield (
            f"{params.env} is wrapped in {wrapper}, whose scale moves as it goes and differs between the "
            "episodes of a group, so scores can change with no learning. Remove it: GRPO standardises "
            "advantages and observations itself."
        )
    scaled_by_spread = isinstance(policy, LeRobotPolicy) or params.action_scale == "spread"
    unbounded = np.flatnonzero(~bounded(batch.action_low, batch.action_high))
    if len(unbounded) and isinstance(params.fixed_noise, float) and not scaled_by_spread:
        yield (
            f"In {params.env}, these actions have no bounds: {', '.join(map(str, unbounded))}. For them "
            "`noise` is in the environment's own units. Bound them, give `noise` a value for each action, "
            "or clone with `action_scale: spread`."
        )
    if not policy.inputs.images and any(is_image(batch.shapes[part]) for part in policy.inputs.parts):
        fix = "Name the parts under `observations` to get each image as it is."
        yield (
            f"The images of {params.env} are flattened and standardised pixel by pixel, which spoils a "
            f"pretrained network. {'The checkpoint was trained so.' if params.policy in BUILT_IN else fix}"
        )
    if isinstance(policy, LeRobotPolicy) and policy.config.temporal_ensemble_coeff is not None:
        yield "The checkpoint asks for temporal ensembling. GRPO trains and evaluates without it."


def of_episodes(params: GrpoParams, episodes: Sequence[Episode]) -> Iterator[str]:
    if fault := next((episode.outcome.fault for episode in episodes if episode.outcome.fault), None):
        yield of_fault(params, fault)
    if params.success is None and any(episode.outcome.lost_success for episode in episodes):
        yield (
            f"{params.env} reported success and then lost it, and only an episode's last step counts. "
            "Set `success: any` to count a success at any step, or `success: last` to keep this rule."
        )


def of_fault(params: GrpoParams, fault: str) -> str:
    return f"Some episodes of {params.env} diverged: {fault}. They count as the worst of their groups."


def of_replays(params: GrpoParams, batch: Batch, episodes: Sequence[Episode]) -> Iterator[str]:
    """Plays the first few again, each alone, from its seed and its actions."""
    for episode in episodes[:REPLAYS]:
        batch.reset([episode.start.seed])
        replay(batch, 0, episode.actions)
        again = batch.outcome(0)
        if again is None or (again, again.digest) != (episode.outcome, episode.outcome.digest):
            yield (
                f"In {params.env}, the same reset seed and actions gave different observations or rewards, "
                "so runs will not repeat, and a group's episodes differ by luck. Let reset(seed=...) decide "
                "all randomness: draw from self.np_random, and keep no state between episodes."
            )
            return


def never_updated(params: GrpoParams, batch: Batch, iterations: int) -> str:
    mixed_only = params.dynamic_sampling and batch.reports_success
    cause = "had both a success and a failure" if mixed_only else "differed in reward"
    return (
        f"In {iterations} iteration{'s' * (iterations > 1)} no group ever {cause}, so the policy was never "
        "updated. Raise `noise` or `max_steps`, reward partial progress, or start from demonstrations."
    )
