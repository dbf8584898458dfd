"""Running statistics of observations and of the auxiliary reward, pooled over data-parallel ranks."""

import torch
from torch import Tensor, nn

from seedrace.trainers import parallel
from seedrace.trainers.fb_cpr.networks import Spaces
from seedrace.trainers.fb_cpr.settings import GroupNormaliser, ObservationNormalisers, RewardNormalisation

REWARD_RATE = 0.01


class ObservationNormaliser(nn.Module):
    mean: Tensor
    variance: Tensor
    momentum: Tensor

    def __init__(self, settings: ObservationNormalisers, spaces: Spaces) -> None:
        super().__init__()
        momenta = [
            torch.full((size,), settings.normalizers.get(name, GroupNormaliser()).momentum)
            for name, size in spaces.groups.items()
        ]
        self.register_buffer("mean", torch.zeros(spaces.size))
        self.register_buffer("variance", torch.ones(spaces.size))
        self.register_buffer("momentum", torch.cat(momenta), persistent=False)

    @property
    def deviation(self) -> Tensor:
        return torch.sqrt(self.variance + 1e-5)

    def forward(self, observation: Tensor) -> Tensor:
        """Also takes the first groups alone, as motions have them."""
        size = observation.shape[-1]
        return (observation - self.mean[:size]) / self.deviation[:size]

    def update(self, observation: Tensor, world_size: int = 1) -> None:
        mean = observation.mean(dim=0)
        parallel.average([mean])
        spread = (observation - mean).square().mean(dim=0)
        parallel.average([spread])
        count = len(observation) * world_size
        self.mean.lerp_(mean, self.momentum)
        self.variance.lerp_(spread * (count / (count - 1)), self.momentum)


class RewardNormaliser:
    def __init__(self, settings: RewardNormalisation, device: torch.device) -> None:
        self._settings = settings
        # Moving averages of 1, r and r². The first corrects the others for having started at 0.
        self.moments = torch.zeros(3, device=device)

    def update_and_normalise(self, reward: Tensor) -> Tensor:
        batch = torch.stack([torch.ones_like(reward), reward, reward.square()]).mean(dim=1)
        parallel.average([batch])
        self.moments.lerp_(batch, REWARD_RATE)
        mean, square = self.moments[1:] / self.moments[0]
        if self._settings.translate:
            reward = reward - mean
        if self._settings.scale:
            reward = reward * (square - mean.square()).clamp(min=1e-8).rsqrt()
        return reward
