"""ACT, the action-chunking transformer (Zhao et al. 2023), on state observations."""

from functools import partial

import torch
from torch import Tensor, nn

from seedrace.trainers.grpo.params import Network

STYLE_KL_WEIGHT = 10.0
STATE_TOKENS = 2
"""Learned views of the observation. They stand where the paper has joint and camera tokens."""


class Act(nn.Module):
    """Cloning infers a style from the demonstrated chunk, as a CVAE. Acting and GRPO use style 0."""

    def __init__(self, observation_size: int, action_size: int, chunk: int, network: Network) -> None:
        super().__init__()
        width, self.latent = network.width, network.latent
        # No dropout: a probability ratio needs the same mean for the same observation.
        shape = (width, network.heads, 2 * width, 0.0)
        encoder_layer = partial(nn.TransformerEncoderLayer, *shape, batch_first=True, norm_first=True)

        def embeddings(tokens: int) -> nn.Parameter:
            return nn.Parameter(0.5 * torch.randn(tokens, width))

        self.style_state = nn.Linear(observation_size, width)
        self.style_action = nn.Linear(action_size, width)
        self.style_positions = embeddings(2 + chunk)  # a summary token, the state, the actions
        self.style_encoder = encoder_layer()
        self.style_head = nn.Sequential(nn.LayerNorm(width), nn.Linear(width, 2 * self.latent))

        self.style_token = nn.Linear(self.latent, width)
        self.state_tokens = nn.Linear(observation_size, STATE_TOKENS * width)
        self.positions = embeddings(1 + STATE_TOKENS)
        self.encoder = nn.Sequential(*(encoder_layer() for _ in range(network.depth)), nn.LayerNorm(width))
        self.queries = embeddings(chunk)
        self.decoder = nn.TransformerDecoderLayer(*shape, batch_first=True, norm_first=True)
        self.head = nn.Sequential(nn.LayerNorm(width), nn.Linear(width, action_size))

    def forward(self, observations: Tensor) -> Tensor:
        return self._decode(observations, observations.new_zeros(observations.shape[0], self.latent))

    def cloning_loss(self, observations: Tensor, actions: Tensor, mask: Tensor) -> Tensor:
        state = self.style_state(observations)[:, None]
        tokens = torch.cat([torch.zeros_like(state), state, self.style_action(actions)], dim=1)
        padding = nn.functional.pad(~mask, (2, 0))
        summary = self.style_encoder(tokens + self.style_positions, src_key_padding_mask=padding)[:, 0]
        mean, log_variance = self.style_head(summary).chunk(2, dim=-1)
        style = mean + (log_variance / 2).exp() * torch.randn_like(mean)
        divergence = (mean**2 + log_variance.exp() - 1 - log_variance).sum(dim=-1).mean() / 2
        return (self._decode(observations, style) - actions).abs()[mask].mean() + STYLE_KL_WEIGHT * divergence

    def _decode(self, observations: Tensor, style: Tensor) -> Tensor:
        state = self.state_tokens(observations).unflatten(-1, (STATE_TOKENS, -1))
        memory = self.encoder(torch.cat([self.style_token(style)[:, None], state], dim=1) + self.positions)
        return self.head(self.decoder(self.queries.expand(observations.shape[0], -1, -1), memory))
