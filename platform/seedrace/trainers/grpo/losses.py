"""The terms of a cloning loss."""

import torch
from torch import Tensor


def absolute_error(predicted: Tensor, actions: Tensor, mask: Tensor) -> Tensor:
    """The mean over the steps in `mask` [batch, chunk]. Indexing by the mask would wait for the GPU."""
    return (predicted - actions).abs().where(mask[..., None], 0).sum() / (mask.sum() * actions.shape[-1])


def draw_style(moments: Tensor) -> tuple[Tensor, Tensor]:
    """From means and log variances side by side: a sample, and the KL divergence from a unit Gaussian."""
    mean, log_variance = moments.chunk(2, dim=-1)
    divergence = (mean**2 + log_variance.exp() - 1 - log_variance).sum(dim=-1).mean() / 2
    return mean + (log_variance / 2).exp() * torch.randn_like(mean), divergence
