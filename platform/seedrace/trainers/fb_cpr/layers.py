"""Layers that are either single or an ensemble of stacked, independent members.

Activations are always float32. A `Linear` multiplies in the precision of its weights, so bfloat16 needs no
autocast, and gives the same arithmetic on a CPU as on a GPU.
"""

import math
from typing import Any

import torch
from torch import Tensor, nn
from torch.nn import functional


class _EnsembleProduct(torch.autograd.Function):
    """x [K, N, in] times weight [K, out, in].

    Autograd's own rule gives the weight's gradient transposed, which would cost a transposing copy of every
    weight in every update.
    """

    @staticmethod
    def forward(ctx: Any, x: Tensor, weight: Tensor) -> Tensor:
        ctx.save_for_backward(x, weight)
        return torch.bmm(x, weight.mT)

    @staticmethod
    def backward(ctx: Any, gradient: Tensor) -> tuple[Tensor | None, Tensor | None]:
        x, weight = ctx.saved_tensors
        return (
            torch.bmm(gradient, weight) if ctx.needs_input_grad[0] else None,
            torch.bmm(gradient.mT, x) if ctx.needs_input_grad[1] else None,
        )


class Linear(nn.Module):
    """[N, in] to [N, out]; with K `members`, [N, in] or [K, N, in] to [K, N, out].

    An `exact` layer multiplies in float32 whatever its weights: bfloat16 would round a value of 500 by 1.
    """

    def __init__(self, inputs: int, outputs: int, members: int | None = None, *, exact: bool = False) -> None:
        super().__init__()
        self.members, self.exact = members, exact
        self.bias_std = 0.0
        """The deviation with which `initialise` draws the bias."""
        self.weight = nn.Parameter(torch.empty((members, outputs, inputs) if members else (outputs, inputs)))
        self.bias = nn.Parameter(torch.zeros((members, 1, outputs) if members else (outputs,)))

    def forward(self, x: Tensor) -> Tensor:
        weight = self.weight.float() if self.exact else self.weight
        x = x.to(weight.dtype)
        if self.members:
            return _EnsembleProduct.apply(x.expand(self.members, -1, -1), weight).float() + self.bias
        return functional.linear(x, weight).float() + self.bias


class LayerNorm(nn.Module):
    def __init__(self, size: int, members: int | None = None) -> None:
        super().__init__()
        self.weight = nn.Parameter(torch.ones((members, 1, size) if members else (size,)))
        self.bias = nn.Parameter(torch.zeros_like(self.weight))

    def forward(self, x: Tensor) -> Tensor:
        return functional.layer_norm(x, x.shape[-1:]) * self.weight + self.bias


class Residual(nn.Module):
    def __init__(self, size: int, members: int | None) -> None:
        super().__init__()
        self.norm = LayerNorm(size, members)
        self.linear = Linear(size, size, members)

    def forward(self, x: Tensor) -> Tensor:
        return x + functional.mish(self.linear(self.norm(x)))


@torch.no_grad()
def initialise(network: nn.Module, generator: torch.Generator) -> None:
    """Orthogonal weights, with gain √2 in an ensemble, whose members are drawn separately."""
    for layer in network.modules():
        if isinstance(layer, Linear):
            for matrix in layer.weight if layer.members else [layer.weight]:
                nn.init.orthogonal_(matrix, gain=math.sqrt(2) if layer.members else 1, generator=generator)
            if layer.bias_std:
                layer.bias.normal_(std=layer.bias_std, generator=generator)
