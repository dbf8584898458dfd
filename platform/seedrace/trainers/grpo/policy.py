"""A policy: a network from observations to a chunk of actions, with the scaling round it."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from seedrace.envs.batch import Parts
from seedrace.trainers.grpo.inputs import Inputs, channels_last

MIN_DEVIATION = 0.01
"""A feature that barely moved at the start must not become huge when it does."""
MAX_DEVIATIONS = 10.0
MIN_ACTION_SPREAD = 1e-6

Observations = dict[str, Tensor]


def bounded(low: np.ndarray, high: np.ndarray) -> np.ndarray:
    return (np.abs([low, high]) < 1e30).all(axis=0)


class Policy(nn.Module):
    """The network works in scaled actions: at first each range is -1 to 1, and an unbounded one is as it is.

    This class gives its network the observations untouched. Subclasses prepare them.
    """

    action_low: Tensor
    action_high: Tensor
    action_centre: Tensor
    action_radius: Tensor

    def __init__(
        self, network: nn.Module, inputs: Inputs, low: np.ndarray, high: np.ndarray, chunk: int, execute: int
    ) -> None:
        super().__init__()
        self.network, self.inputs, self.chunk, self.execute = network, inputs, chunk, execute
        self.encoder_is_frozen = hasattr(network, "encode_image")
        """Then an image's features are computed once, and kept in its place."""
        scaled = bounded(low, high) & (low < high)
        bottom, top = np.where(scaled, low, -1), np.where(scaled, high, 1)
        for name, values in {
            "action_low": low,
            "action_high": high,
            "action_centre": (top + bottom) / 2,
            "action_radius": (top - bottom) / 2,
        }.items():
            self.register_buffer(name, torch.tensor(values, dtype=torch.float32))

    @property
    def device(self) -> torch.device:
        return self.action_low.device

    def encoders(self) -> list[nn.Module]:
        """The modules behind `encode_image`, where they can be frozen from outside."""
        return []

    def cloning_only(self) -> list[nn.Module]:
        """The modules that play no part in acting."""
        return []

    def frozen_modules(self) -> list[nn.Module]:
        """Those that GRPO does not train."""
        return self.cloning_only() + (self.encoders() if self.encoder_is_frozen else [])

    def freeze(self, encoders: bool) -> None:
        if self.encoders():
            self.encoder_is_frozen = encoders
        for module in self.frozen_modules():
            module.requires_grad_(False)

    def encode_image(self, name: str, images: Tensor) -> Tensor:
        own = getattr(self.network, "encode_image", None)
        return own(name, images) if own else images

    def prepare(self, encoded: Observations) -> Any:
        """The network's argument."""
        return encoded

    def fit_normaliser(self, observations: Parts) -> None:
        """Done once, before training. If it moved later, so would the policy, with no ratio to clip."""

    def fit_actions(self, actions: np.ndarray) -> None:
        """Scale each action by its own spread, in place of its range."""
        self.action_centre.copy_(torch.from_numpy(actions.mean(axis=0, dtype=float)))
        self.action_radius.copy_(torch.from_numpy(actions.std(axis=0, dtype=float).clip(MIN_ACTION_SPREAD)))

    def encode(self, observations: Observations) -> Observations:
        """Each image replaced by its features, unless it has been already."""
        return {
            name: self.encode_image(name, part) if part.dtype == torch.uint8 else part
            for name, part in observations.items()
        }

    def mean(self, observations: Observations) -> Tensor:
        """Scaled actions [batch, chunk, action]."""
        return self.network(self.prepare(self.encode(observations)))

    def scale(self, actions: Tensor) -> Tensor:
        return (actions - self.action_centre) / self.action_radius

    def unscale(self, actions: Tensor) -> Tensor:
        return (self.action_centre + self.action_radius * actions).clamp(self.action_low, self.action_high)

    def forward(self, *observations: Tensor) -> Tensor:
        """Noise-free actions in the environment's own units, from each of `inputs` in turn."""
        return self.unscale(self.mean(dict(zip(self.inputs.shapes, observations, strict=True))))


class VectorPolicy(Policy):
    """Its network takes one vector: the standardised state, then the features of each image."""

    observation_mean: Tensor
    observation_deviation: Tensor

    def __init__(self, *arguments: Any, cameras: Sequence[nn.Module] = ()) -> None:
        super().__init__(*arguments)
        self.cameras = nn.ModuleList(cameras)
        size = sum(self.inputs.shapes[name][0] for name in self.inputs.vectors)
        self.register_buffer("observation_mean", torch.zeros(size))
        self.register_buffer("observation_deviation", torch.ones(size))

    def encoders(self) -> list[nn.Module]:
        return list(self.cameras)

    def encode_image(self, name: str, images: Tensor) -> Tensor:
        return self.cameras[self.inputs.images.index(name)](pixels(images))

    def prepare(self, encoded: Observations) -> Tensor:
        columns = [encoded[name] for name in self.inputs.images]
        if vectors := [encoded[name] for name in self.inputs.vectors]:
            deviations = (torch.cat(vectors, dim=1) - self.observation_mean) / self.observation_deviation
            columns.insert(0, deviations.clamp(-MAX_DEVIATIONS, MAX_DEVIATIONS))
        return torch.cat(columns, dim=1)

    def fit_normaliser(self, observations: Parts) -> None:
        if vectors := [observations[name] for name in self.inputs.vectors]:
            state = np.hstack(vectors)
            self.observation_mean.copy_(torch.from_numpy(state.mean(axis=0, dtype=float)))
            self.observation_deviation.copy_(
                torch.from_numpy(state.std(axis=0, dtype=float).clip(MIN_DEVIATION))
            )


def pixels(images: Tensor) -> Tensor:
    """From uint8 with channels first or last to [batch, channel, height, width], from 0 to 1."""
    return (images.permute(0, 3, 1, 2) if channels_last(images.shape) else images).float() / 255


@contextmanager
def seeded(seed: int, device: torch.device) -> Iterator[None]:
    """Torch's global generators start from `seed` inside, and are as they were afterwards."""
    with torch.random.fork_rng(devices=[device] if device.type == "cuda" else []):
        torch.manual_seed(seed)
        yield
