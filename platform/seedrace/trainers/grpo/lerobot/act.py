"""A module that computes what LeRobot's ACT does, from the same weights under the same names."""

import math
from collections import OrderedDict
from collections.abc import Callable
from dataclasses import dataclass
from typing import Literal

import torch
from torch import Tensor, nn

from seedrace.trainers.grpo.inputs import STATE
from seedrace.trainers.grpo.losses import absolute_error, draw_style

Layer = Callable[[Tensor], Tensor]

BACKBONES = ("resnet18", "resnet34", "resnet50", "resnet101", "resnet152")


@dataclass(frozen=True)
class Feature:
    type: str
    shape: tuple[int, ...]


@dataclass(frozen=True)
class ActConfig:
    """The keys of config.json that matter here, with LeRobot's defaults."""

    input_features: dict[str, Feature]
    output_features: dict[str, Feature]
    chunk_size: int = 100
    n_action_steps: int = 100
    vision_backbone: str = "resnet18"
    replace_final_stride_with_dilation: bool = False
    pre_norm: bool = False
    dim_model: int = 512
    n_heads: int = 8
    dim_feedforward: int = 3200
    feedforward_activation: Literal["relu", "gelu"] = "relu"
    n_encoder_layers: int = 4
    n_decoder_layers: int = 1
    use_vae: bool = True
    latent_dim: int = 32
    n_vae_encoder_layers: int = 4
    temporal_ensemble_coeff: float | None = None
    dropout: float = 0.1
    kl_weight: float = 10.0

    def named(self, kind: str) -> list[str]:
        return [name for name, feature in self.input_features.items() if feature.type == kind]

    @property
    def states(self) -> dict[str, str]:
        """The vectors that the model reads, in its order, with the word for each in its weights' names."""
        robot = {STATE: "robot"} if STATE in self.named("STATE") else {}
        return robot | dict.fromkeys(self.named("ENV")[:1], "env")

    @property
    def shapes(self) -> dict[str, tuple[int, ...]]:
        return {name: self.input_features[name].shape for name in (*self.states, *self.named("VISUAL"))}


class TransformerLayer(nn.Module):
    """Tokens are [batch, token, width]. Positions are added to queries and keys, and never to values."""

    def __init__(self, config: ActConfig, decodes: bool) -> None:
        super().__init__()
        width, self.pre_norm = config.dim_model, config.pre_norm
        attention = (width, config.n_heads, config.dropout)
        self.self_attn = nn.MultiheadAttention(*attention, batch_first=True)
        if decodes:
            self.multihead_attn = nn.MultiheadAttention(*attention, batch_first=True)
            self.norm3 = nn.LayerNorm(width)
        self.linear1 = nn.Linear(width, config.dim_feedforward)
        self.linear2 = nn.Linear(config.dim_feedforward, width)
        self.norm1, self.norm2 = nn.LayerNorm(width), nn.LayerNorm(width)
        self.activation = nn.GELU() if config.feedforward_activation == "gelu" else nn.ReLU()
        self.dropout = nn.Dropout(config.dropout)

    def forward(
        self,
        tokens: Tensor,
        positions: Tensor,
        padding: Tensor | None = None,
        memory: tuple[Tensor, Tensor] | None = None,
    ) -> Tensor:
        """`memory` is the keys and the values that a decoder attends to."""

        def among_themselves(x: Tensor) -> Tensor:
            return self.self_attn(placed := x + positions, placed, x, padding, need_weights=False)[0]

        def feed_forward(x: Tensor) -> Tensor:
            return self.linear2(self.dropout(self.activation(self.linear1(x))))

        tokens = self._residual(tokens, self.norm1, among_themselves)
        if memory is None:
            return self._residual(tokens, self.norm2, feed_forward)
        tokens = self._residual(
            tokens, self.norm2, lambda x: self.multihead_attn(x + positions, *memory, need_weights=False)[0]
        )
        return self._residual(tokens, self.norm3, feed_forward)

    def _residual(self, tokens: Tensor, norm: Layer, branch: Layer) -> Tensor:
        if self.pre_norm:
            return tokens + self.dropout(branch(norm(tokens)))
        return norm(tokens + self.dropout(branch(tokens)))


class Transformer(nn.Module):
    def __init__(self, config: ActConfig, depth: int, decodes: bool = False) -> None:
        super().__init__()
        self.layers = nn.ModuleList(TransformerLayer(config, decodes) for _ in range(depth))
        self.norm = nn.LayerNorm(config.dim_model) if decodes or config.pre_norm else nn.Identity()

    def forward(self, tokens: Tensor, *context: object) -> Tensor:
        for layer in self.layers:
            tokens = layer(tokens, *context)
        return self.norm(tokens)


class LeRobotAct(nn.Module):
    """Takes normalised states, and for each camera the backbone's feature map."""

    vae_encoder_pos_enc: Tensor

    def __init__(self, config: ActConfig) -> None:
        super().__init__()
        self.config = config
        width, (actions,) = config.dim_model, config.output_features["action"].shape
        if config.use_vae:
            self.vae_encoder = Transformer(config, config.n_vae_encoder_layers)
            self.vae_encoder_cls_embed = nn.Embedding(1, width)
            if STATE in config.states:
                self.vae_encoder_robot_state_input_proj = nn.Linear(config.shapes[STATE][0], width)
            self.vae_encoder_action_input_proj = nn.Linear(actions, width)
            self.vae_encoder_latent_output_proj = nn.Linear(width, 2 * config.latent_dim)
            tokens = 1 + (STATE in config.states) + config.chunk_size
            self.register_buffer("vae_encoder_pos_enc", _waves(torch.arange(tokens), width)[None])
        self.encoder = Transformer(config, config.n_encoder_layers)
        self.decoder = Transformer(config, config.n_decoder_layers, decodes=True)
        self.encoder_latent_input_proj = nn.Linear(config.latent_dim, width)
        for name, word in config.states.items():
            self.add_module(f"encoder_{word}_state_input_proj", nn.Linear(config.shapes[name][0], width))
        self.encoder_1d_feature_pos_embed = nn.Embedding(1 + len(config.states), width)
        self.decoder_pos_embed = nn.Embedding(config.chunk_size, width)
        self.action_head = nn.Linear(width, actions)
        if config.named("VISUAL"):
            backbone, channels = _backbone(config.vision_backbone)
            self.encoder_img_feat_input_proj = nn.Conv2d(channels, width, 1)
            self.backbone = backbone

    def forward(self, observations: dict[str, Tensor]) -> Tensor:
        some = next(iter(observations.values()))
        return self._decode(observations, some.new_zeros(some.shape[0], self.config.latent_dim))

    def cloning_loss(self, observations: dict[str, Tensor], actions: Tensor, mask: Tensor) -> Tensor:
        if not self.config.use_vae:
            return absolute_error(self(observations), actions, mask)
        leading = [self.vae_encoder_cls_embed.weight.expand(len(actions), -1)]
        if STATE in self.config.states:
            leading.append(self.vae_encoder_robot_state_input_proj(observations[STATE]))
        tokens = torch.cat([torch.stack(leading, dim=1), self.vae_encoder_action_input_proj(actions)], dim=1)
        padding = nn.functional.pad(~mask, (len(leading), 0))
        summary = self.vae_encoder(tokens, self.vae_encoder_pos_enc, padding)[:, 0]
        style, divergence = draw_style(self.vae_encoder_latent_output_proj(summary))
        error = absolute_error(self._decode(observations, style), actions, mask)
        return error + self.config.kl_weight * divergence

    def _decode(self, observations: dict[str, Tensor], style: Tensor) -> Tensor:
        tokens = [self.encoder_latent_input_proj(style)[:, None]]
        for name, word in self.config.states.items():
            tokens.append(getattr(self, f"encoder_{word}_state_input_proj")(observations[name])[:, None])
        positions: list[Tensor] = [self.encoder_1d_feature_pos_embed.weight]
        for name in self.config.named("VISUAL"):
            maps = self.encoder_img_feat_input_proj(observations[name])
            tokens.append(maps.flatten(2).transpose(1, 2))
            positions.append(_grid_positions(maps))
        placed = torch.cat(positions)
        memory = self.encoder(torch.cat(tokens, dim=1), placed)
        queries = self.decoder_pos_embed.weight
        blank = queries.new_zeros(style.shape[0], *queries.shape)
        return self.action_head(self.decoder(blank, queries, None, (memory + placed, memory)))


def _backbone(name: str) -> tuple[nn.Module, int]:
    """A ResNet up to its last feature map, with no weights downloaded, and that map's channels."""
    import torchvision  # Slow to import, and most policies have no ResNet.

    resnet = torchvision.models.get_model(name, norm_layer=torchvision.ops.FrozenBatchNorm2d)
    *layers, _pooling, _classifier = resnet.named_children()
    return nn.Sequential(OrderedDict(layers)), resnet.fc.in_features


def _waves(angles: Tensor, size: int) -> Tensor:
    """Sinusoidal positions [angle, size]: a sine and a cosine in turn, each pair slower than the last."""
    channel = torch.arange(size, device=angles.device)
    phases = angles[:, None] / 10_000 ** (2 * (channel // 2) / size)
    return torch.where(channel % 2 == 0, phases.sin(), phases.cos())


def _grid_positions(maps: Tensor) -> Tensor:
    """[cell, width] for maps [batch, width, rows, columns]. Half tell the row, and half the column."""
    _, width, rows, columns = maps.shape
    down, across = (
        _waves(torch.arange(1, count + 1, device=maps.device) / (count + 1e-6) * 2 * math.pi, width // 2)
        for count in (rows, columns)
    )
    return torch.cat([down[:, None].expand(-1, columns, -1), across.expand(rows, -1, -1)], dim=2).flatten(
        0, 1
    )
