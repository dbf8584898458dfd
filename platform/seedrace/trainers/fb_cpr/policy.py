"""The part of the model that outlives training: the normaliser, the backward map and the actor."""

import torch
from torch import Tensor, nn

from seedrace.trainers.fb_cpr.networks import Actor, BackwardMap, Spaces, rescale
from seedrace.trainers.fb_cpr.normalisers import ObservationNormaliser
from seedrace.trainers.fb_cpr.settings import ModelSettings

REWARD_SHARPNESS = 10.0


class Policy(nn.Module):
    """Its methods take raw, packed observations on any device, and leave the statistics as they are."""

    def __init__(self, settings: ModelSettings, spaces: Spaces) -> None:
        super().__init__()
        self.settings, self.spaces = settings, spaces
        self.normaliser = ObservationNormaliser(settings.obs_normalizer, spaces)
        self.b = BackwardMap(settings.archi, spaces)
        self.actor = Actor(settings.archi, spaces)

    @property
    def device(self) -> torch.device:
        return self.normaliser.mean.device

    def project(self, z: Tensor) -> Tensor:
        return rescale(z) if self.settings.archi.norm_z else z

    def random_z(self, count: int, generator: torch.Generator) -> Tensor:
        z = torch.randn(count, self.settings.archi.z_dim, generator=generator, device=generator.device)
        return self.project(z.to(self.device))

    @torch.no_grad()
    def act(self, observation: Tensor, z: Tensor) -> Tensor:
        return self.actor(self.normaliser(observation.to(self.device)), z.to(self.device))

    @torch.no_grad()
    def embed(self, observation: Tensor) -> Tensor:
        return self.b(self.normaliser(observation.to(self.device)))

    def goal_z(self, observation: Tensor) -> Tensor:
        return self.project(self.embed(observation))

    def tracking_z(self, upcoming: Tensor, window: int) -> Tensor:
        """For frames [..., T, size], each step's z: the mean embedding of `window` frames from it on."""
        embedding = self.embed(upcoming)
        steps = embedding.shape[-2]
        total = embedding.clone()
        for ahead in range(1, min(window, steps)):
            total[..., :-ahead, :] += embedding[..., ahead:, :]
        counts = torch.arange(steps, 0, -1, device=self.device).clamp(max=window)
        return self.project(total / counts[:, None])

    def reward_z(self, observation: Tensor, reward: Tensor, *, weighted: bool = True) -> Tensor:
        """The z for rewards [n] of n states. `weighted` favours the best states, for rewards in [0, 1]."""
        reward = reward.to(self.device, torch.float32)
        weights = reward * torch.softmax(REWARD_SHARPNESS * reward, dim=0) if weighted else reward
        if self.settings.archi.norm_z:
            # Only the direction counts, and the sum for a rarely met task would be too small to rescale.
            weights = weights / weights.abs().max().clamp(min=1e-30)
        chunk = self.settings.inference_batch_size
        parts = zip(weights.split(chunk), observation.split(chunk), strict=True)
        return self.project(torch.stack([weight @ self.embed(part) for weight, part in parts]).sum(dim=0))
