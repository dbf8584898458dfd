"""The networks. Each takes whole normalised observations [N, size] and picks out its own groups."""

import math
from collections.abc import Mapping
from dataclasses import dataclass
from itertools import accumulate
from typing import cast

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional

from seedrace.envs.motion.arrays import namespace
from seedrace.trainers.fb_cpr.layers import LayerNorm, Linear, Residual
from seedrace.trainers.fb_cpr.settings import ActorShape, Architecture, EnsembleShape

CRITIC_GROUPS = ("state", "privileged_state", "last_action", "history_actor")
ACTOR_GROUPS = ("state", "last_action", "history_actor")
BACKWARD_GROUPS = ("state", "privileged_state")


@dataclass(frozen=True)
class Spaces:
    """A robot's sizes. An observation is its groups side by side, and a motion's frame is a prefix of one."""

    groups: dict[str, int]
    actions: int

    @property
    def size(self) -> int:
        return sum(self.groups.values())

    @property
    def slices(self) -> dict[str, slice]:
        ends = accumulate(self.groups.values())
        return {
            name: slice(end - size, end) for (name, size), end in zip(self.groups.items(), ends, strict=True)
        }

    def pack(self, observation: Mapping[str, np.ndarray | Tensor]) -> Tensor:
        """The groups that `observation` has, side by side."""
        present = [observation[name] for name in self.groups if name in observation]
        return torch.as_tensor(namespace(present[0]).concatenate(present, axis=-1)).float()


class Select(nn.Module):
    """An input filter."""

    def __init__(self, groups: list[str], spaces: Spaces) -> None:
        super().__init__()
        self.groups = groups
        self.size = sum(spaces.groups[name] for name in groups)
        self._parts = [(spaces.slices[name].start, spaces.slices[name].stop) for name in groups]

    def forward(self, observation: Tensor) -> Tensor:
        return torch.cat([observation[..., start:stop] for start, stop in self._parts], dim=-1)


def rescale(z: Tensor) -> Tensor:
    """To length √d."""
    return math.sqrt(z.shape[-1]) * functional.normalize(z, dim=-1)


def _relu_layers(count: int, width: int, members: int | None) -> list[nn.Module]:
    return [layer for _ in range(count) for layer in (Linear(width, width, members), nn.ReLU())]


def _simple(inputs: int, width: int, depth: int, members: int | None = None) -> list[nn.Module]:
    first = [Linear(inputs, width, members), LayerNorm(width, members), nn.Tanh()]
    return [*first, *_relu_layers(depth - 1, width, members)]


def _embedder(shape: ActorShape, inputs: int, depth: int, members: int | None = None) -> nn.Sequential:
    width = shape.hidden_dim
    if shape.model == "simple":
        body = _simple(inputs, width, depth - 1, members)
        return nn.Sequential(*body, Linear(width, width // 2, members), nn.ReLU())
    return nn.Sequential(
        *(LayerNorm(inputs, members), Linear(inputs, width, members), nn.Mish()),
        *(Residual(width, members) for _ in range(depth - 2)),
        *(LayerNorm(width, members), Linear(width, width // 2, members), nn.Mish()),
    )


def _trunk(shape: ActorShape, outputs: int, members: int | None = None) -> nn.Sequential:
    width, depth = shape.hidden_dim, shape.hidden_layers
    if shape.model == "simple":
        body = _relu_layers(depth, width, members)
    else:
        body = [*(Residual(width, members) for _ in range(depth)), LayerNorm(width, members)]
    return nn.Sequential(*body, Linear(width, outputs, members, exact=True))


class Ensemble(nn.Module):
    """The forward map, with z_dim outputs, or a critic, with one: (s, z, a) to [K, N, outputs]."""

    def __init__(self, shape: EnsembleShape, spaces: Spaces, z_dim: int, outputs: int) -> None:
        super().__init__()
        # As published: this choice accounts for half the parameters of the full-size model.
        depth = shape.hidden_layers if shape.model == "residual" else shape.embedding_layers
        self.select = Select(shape.input_filter.groups(CRITIC_GROUPS, spaces.groups), spaces)
        self.with_action = _embedder(shape, self.select.size + spaces.actions, depth, shape.num_parallel)
        self.with_z = _embedder(shape, self.select.size + z_dim, depth, shape.num_parallel)
        self.trunk = _trunk(shape, outputs, shape.num_parallel)

    def forward(self, observation: Tensor, z: Tensor, action: Tensor) -> Tensor:
        x = self.select(observation)
        halves = [self.with_action(torch.cat([x, action], dim=-1)), self.with_z(torch.cat([x, z], dim=-1))]
        return self.trunk(torch.cat(halves, dim=-1))


class Actor(nn.Module):
    """(s, z) to the mean action."""

    def __init__(self, archi: Architecture, spaces: Spaces) -> None:
        super().__init__()
        shape = archi.actor
        self.select = Select(shape.input_filter.groups(ACTOR_GROUPS, spaces.groups), spaces)
        self.alone = _embedder(shape, self.select.size, shape.embedding_layers)
        self.with_z = _embedder(shape, self.select.size + archi.z_dim, shape.embedding_layers)
        self.trunk = _trunk(shape, spaces.actions)

    def forward(self, observation: Tensor, z: Tensor) -> Tensor:
        x = self.select(observation)
        halves = [self.alone(x), self.with_z(torch.cat([x, z], dim=-1))]
        return torch.tanh(self.trunk(torch.cat(halves, dim=-1)))


class BackwardMap(nn.Module):
    """s to the z that makes it a goal."""

    def __init__(self, archi: Architecture, spaces: Spaces) -> None:
        super().__init__()
        shape = archi.b
        self.norm = shape.norm
        self.select = Select(shape.input_filter.groups(BACKWARD_GROUPS, spaces.groups), spaces)
        body = _simple(self.select.size, shape.hidden_dim, shape.hidden_layers)
        # Layer normalisation follows, so with no bias a state and three times that state give the same z.
        cast(Linear, body[0]).bias_std = shape.first_bias_std
        self.layers = nn.Sequential(*body, Linear(shape.hidden_dim, archi.z_dim))

    def forward(self, observation: Tensor) -> Tensor:
        embedding = self.layers(self.select(observation))
        return rescale(embedding) if self.norm else embedding


class Discriminator(nn.Module):
    """`inputs(s, z)` to the logit [N] that s comes from a motion which z encodes."""

    def __init__(self, archi: Architecture, spaces: Spaces) -> None:
        super().__init__()
        shape = archi.discriminator
        self.select = Select(shape.input_filter.groups(BACKWARD_GROUPS, spaces.groups), spaces)
        body = _simple(archi.z_dim + self.select.size, shape.hidden_dim, shape.hidden_layers)
        self.layers = nn.Sequential(*body, Linear(shape.hidden_dim, 1))

    def inputs(self, observation: Tensor, z: Tensor) -> Tensor:
        return torch.cat([z, self.select(observation)], dim=-1)

    def forward(self, inputs: Tensor) -> Tensor:
        return self.layers(inputs).squeeze(-1)


def training_networks(archi: Architecture, spaces: Spaces, *, aux_critic: bool) -> nn.ModuleDict:
    """The networks that a trained policy no longer needs, before `initialise`."""
    networks = nn.ModuleDict()
    networks["f"] = Ensemble(archi.f, spaces, archi.z_dim, archi.z_dim)
    networks["discriminator"] = Discriminator(archi, spaces)
    networks["critic"] = Ensemble(archi.critic, spaces, archi.z_dim, 1)
    if aux_critic:
        networks["aux_critic"] = Ensemble(archi.aux_critic, spaces, archi.z_dim, 1)
    return networks
