"""How large a run is, worked out without allocating it."""

import torch

from seedrace.trainers.fb_cpr.collector import replay_widths
from seedrace.trainers.fb_cpr.environment import Environment
from seedrace.trainers.fb_cpr.learner import BF16_NETWORKS, hyperparameters
from seedrace.trainers.fb_cpr.networks import Actor, BackwardMap, Spaces, training_networks
from seedrace.trainers.fb_cpr.params import Params
from seedrace.trainers.fb_cpr.replay import row_widths
from seedrace.trainers.fb_cpr.settings import Architecture


def parameter_counts(archi: Architecture, spaces: Spaces, *, aux_critic: bool) -> dict[str, int]:
    with torch.device("meta"):
        networks = training_networks(archi, spaces, aux_critic=aux_critic)
        networks.update({"b": BackwardMap(archi, spaces), "actor": Actor(archi, spaces)})
    return {name: sum(p.numel() for p in network.parameters()) for name, network in networks.items()}


def memory(config: Params, environment: Environment, counts: dict[str, int]) -> dict[str, int]:
    """For one worker. The model's share leaves out activations."""
    agent = config.agent
    stored = working = 0
    for name, count in counts.items():
        copies = 1 if hyperparameters(agent.train)[name].target_rate is None else 2
        stored += 4 * count * (copies + 2)  # the weights, any target, and Adam's two moments
        bf16 = agent.model.amp and name in BF16_NETWORKS
        working += 2 * count * (copies + 1) if bf16 else 4 * count  # the gradient, and bfloat16 copies
    widths = row_widths(*replay_widths(environment.robot, agent), trajectories=config.use_trajectory_buffer)
    transitions = config.buffer_size - config.buffer_size % config.online_parallel_envs
    replay = 4 * sum(widths.values()) * transitions
    return {
        "model_bytes": stored + working,
        "replay_bytes": replay,
        "checkpoint_bytes": stored + replay * config.checkpoint_buffer,
    }
