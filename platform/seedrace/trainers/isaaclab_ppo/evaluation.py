"""One whole episode in each environment, with no noise in the actions."""

from collections import defaultdict
from typing import Any
from unittest.mock import patch

import torch

from seedrace.trainers.isaaclab_ppo.simulation import Simulation

# These describe all the environments, not the episodes that have just ended.
_NOT_PER_EPISODE = ("Episode_Termination/", "Curriculum/")


@torch.inference_mode()
def first_episodes(simulation: Simulation, policy: Any) -> dict[str, float]:
    """Means over each environment's first episode. Counting later ones would favour those that end early."""
    env, core = simulation.env, simulation.core
    running = torch.ones(env.num_envs, dtype=torch.bool, device=env.device)
    reward, length = torch.zeros(2, env.num_envs, device=env.device)
    totals: dict[str, float] = defaultdict(float)
    counts: dict[str, int] = defaultdict(int)
    reset = core._reset_idx

    def reset_and_record(ids: torch.Tensor) -> None:
        """A task logs one mean over all that it resets together, so first episodes are reset on their own."""
        first, later = ids[running[ids]], ids[~running[ids]]
        if len(later):
            reset(later)
        if len(first):
            reset(first)
            for key, value in core.extras.get("log", {}).items():
                name = key if "/" in key else f"Episode/{key}"  # As rsl_rl names it.
                if not name.startswith(_NOT_PER_EPISODE):
                    totals[name] += torch.as_tensor(value).double().mean().item() * len(first)
                    counts[name] += len(first)

    core.episode_length_buf.zero_()  # Some tasks set their own clocks forward on a reset.
    policy.eval().reset()
    observations = env.get_observations()
    with patch.object(core, "_reset_idx", reset_and_record):
        for _ in range(env.max_episode_length):
            observations, rewards, dones, _ = env.step(policy(observations))
            policy.reset(dones)
            reward += torch.where(running, rewards, 0)
            length += running
            running &= dones == 0
            if not running.any():
                break
    means = {name: total / counts[name] for name, total in totals.items()}
    return {
        "Eval/mean_reward": reward.mean().item(),
        "Eval/mean_episode_length": length.mean().item(),
    } | means
