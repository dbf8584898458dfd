"""The built-in networks: an MLP, ACT, and a small image encoder that serves both."""

from functools import partial
from itertools import pairwise

import torch
from torch import Tensor, nn

from seedrace.envs.batch import Shape
from seedrace.trainers.grpo.losses import absolute_error, draw_style
from seedrace.trainers.grpo.params import Network

MAP_SIDE = 16
"""The image encoder halves an image until it is no larger than this."""
STYLE_KL_WEIGHT = 10.0
STATE_TOKENS = 2
"""Learned views of the observation. They stand where the paper has joint and camera tokens."""


class Keypoints(nn.Module):
    """Convolutions, then where in the image each channel peaks: a spatial softmax (Levine et al. 2016)."""

    def __init__(self, shape: Shape, network: Network) -> None:
        super().__init__()
        channels, side, self.size = network.channels, max(shape[1:]), 2 * network.channels
        self.layers = nn.Sequential(nn.Conv2d(shape[0], channels, 5, stride=2, padding=2), nn.ReLU())
        while (side := (side + 1) // 2) > MAP_SIDE:
            self.layers.extend([nn.Conv2d(channels, channels, 3, stride=2, padding=1), nn.ReLU()])
        self.layers.append(nn.Conv2d(channels, channels, 3, padding=1))

    def forward(self, pixels: Tensor) -> Tensor:
        """From [batch, channel, height, width] in 0 to 1, to each keypoint's y and x in -1 to 1."""
        maps = self.layers(4 * (pixels - 0.5))
        axes = [torch.linspace(-1, 1, side, device=maps.device) for side in maps.shape[2:]]
        places = torch.stack(torch.meshgrid(axes, indexing="ij"), dim=-1).flatten(0, 1)
        return (maps.flatten(2).softmax(dim=-1) @ places).flatten(1)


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


class Act(nn.Module):
    """The action-chunking transformer (Zhao et al. 2023).

    Cloning infers a style from the demonstrated chunk, as a CVAE. Acting and GRPO use style 0.
    """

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
        style, divergence = draw_style(self.style_head(summary))
        return absolute_error(self._decode(observations, style), actions, mask) + STYLE_KL_WEIGHT * divergence

    def _decode(self, observations: Tensor, style: Tensor) -> Tensor:
        state = self.state_tokens(observations).unflatten(-1, (STATE_TOKENS, -1))
        memory = self.encoder(torch.cat([self.style_token(style)[:, None], state], dim=1) + self.positions)
        return self.head(self.decoder(self.queries.expand(observations.shape[0], -1, -1), memory))


BUILT_IN = {"mlp": Mlp, "act": Act}
