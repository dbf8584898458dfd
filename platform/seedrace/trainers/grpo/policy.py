"""A policy: a network from normalised observations to a chunk of actions, with the scaling round it."""

from collections.abc import Iterator
from contextlib import contextmanager
from itertools import pairwise
from pathlib import Path

import numpy as np
import torch
from torch import Tensor, nn

from seedrace.envs.batch import Batch
from seedrace.errors import InputError, ParamError, suggest
from seedrace.trainers.grpo.networks import Act
from seedrace.trainers.grpo.params import GrpoParams, Network
from seedrace.trainers.registry import import_object

MIN_DEVIATION = 0.01
"""A feature that barely moved at the start must not become huge when it does."""
MAX_DEVIATIONS = 10.0


class Mlp(nn.Module):
    def __init__(self, observation_size: int, action_size: int, chunk: int, network: Network) -> None:
        super().__init__()
        sizes = [observation_size, *[network.width] * network.depth]
        hidden = [layer for pair in pairwise(sizes) for layer in (nn.Linear(*pair), nn.ELU())]
        head = nn.Linear(network.width, chunk * action_size)
        with torch.no_grad():  # An untrained policy acts near the middle of the range.
            head.weight *= 0.01
            head.bias.zero_()
        self.layers = nn.Sequential(*hidden, head, nn.Unflatten(-1, (chunk, action_size)))

    def forward(self, observations: Tensor) -> Tensor:
        return self.layers(observations)


BUILT_IN = {"mlp": Mlp, "act": Act}


class Policy(nn.Module):
    """The network works in scaled actions, whose range is -1 to 1. An unbounded action is left as it is."""

    observation_mean: Tensor
    observation_deviation: Tensor
    action_low: Tensor
    action_high: Tensor
    action_centre: Tensor
    action_radius: Tensor

    def __init__(self, network: nn.Module, observation_size: int, low: np.ndarray, high: np.ndarray) -> None:
        super().__init__()
        self.network = network
        bounded = (np.abs([low, high]) < 1e30).all(axis=0) & (low < high)
        bottom, top = np.where(bounded, low, -1), np.where(bounded, high, 1)
        for name, values in {
            "observation_mean": np.zeros(observation_size),
            "observation_deviation": np.ones(observation_size),
            "action_low": low,
            "action_high": high,
            "action_centre": (top + bottom) / 2,
            "action_radius": (top - bottom) / 2,
        }.items():
            self.register_buffer(name, torch.tensor(values, dtype=torch.float32))

    @property
    def device(self) -> torch.device:
        return self.observation_mean.device

    def fit_normaliser(self, observations: np.ndarray) -> None:
        """Done once, before training. If it moved later, so would the policy, with no ratio to clip."""
        self.observation_mean.copy_(torch.from_numpy(observations.mean(axis=0, dtype=float)))
        deviation = np.maximum(observations.std(axis=0, dtype=float), MIN_DEVIATION)
        self.observation_deviation.copy_(torch.from_numpy(deviation))

    def normalise(self, observations: Tensor) -> Tensor:
        deviations = (observations - self.observation_mean) / self.observation_deviation
        return deviations.clamp(-MAX_DEVIATIONS, MAX_DEVIATIONS)

    def mean(self, observations: Tensor) -> Tensor:
        """Scaled actions [batch, chunk, action]."""
        return self.network(self.normalise(observations))

    def scale(self, actions: Tensor) -> Tensor:
        return (actions - self.action_centre) / self.action_radius

    def unscale(self, actions: Tensor) -> Tensor:
        return (self.action_centre + self.action_radius * actions).clamp(self.action_low, self.action_high)

    def forward(self, observations: Tensor) -> Tensor:
        """Noise-free actions in the environment's own units."""
        return self.unscale(self.mean(observations))


@contextmanager
def seeded(seed: int, device: torch.device) -> Iterator[None]:
    """Torch's global generators start from `seed` inside, and are as they were afterwards."""
    with torch.random.fork_rng(devices=[device] if device.type == "cuda" else []):
        torch.manual_seed(seed)
        yield


def build_policy(params: GrpoParams, batch: Batch, seed: int, base: Path) -> Policy:
    """On the CPU and in evaluation mode, which only cloning leaves."""
    sizes = (sum(batch.layout.values()), len(batch.action_low), params.chunk)
    with seeded(seed, torch.device("cpu")):
        if params.policy in BUILT_IN:
            network = BUILT_IN[params.policy](*sizes, params.network)
        else:
            network = _own_network(params, sizes, base)
    return Policy(network, sizes[0], batch.action_low, batch.action_high).eval()


def _own_network(params: GrpoParams, sizes: tuple[int, int, int], base: Path) -> nn.Module:
    if ":" not in params.policy:
        advice = f"{suggest(params.policy, BUILT_IN)} Your own is written my_module:MyPolicy."
        raise ParamError("policy", f"Unknown policy '{params.policy}'. {advice}")
    try:
        factory = import_object(params.policy, base)
    except InputError as error:
        raise ParamError("policy", str(error)) from error
    observation_size, action_size, chunk = sizes
    contract = (
        f"'{params.policy}' must be a torch module, built as (observation_size, action_size, chunk, "
        f"**policy_kwargs), that maps [batch, {observation_size}] to [batch, {chunk}, {action_size}]."
    )
    try:
        network = factory(*sizes, **params.policy_kwargs).eval()
        shape = list(network(torch.zeros(2, observation_size)).shape)
    except Exception as error:
        raise ParamError("policy", f"{contract} It raised {type(error).__name__}: {error}") from error
    if shape != [2, chunk, action_size]:
        raise ParamError("policy", f"{contract} For a batch of 2 it returned {shape}.")
    if not any(parameter.requires_grad for parameter in network.parameters()):
        raise ParamError("policy", f"'{params.policy}' has no trainable parameters.")
    return network
