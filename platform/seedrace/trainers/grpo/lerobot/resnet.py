"""A ResNet up to its last feature map (He et al. 2016), with torchvision's names for the weights."""

import torch
from torch import Tensor, nn

DEPTHS = {
    "resnet18": (2, 2, 2, 2),
    "resnet34": (3, 4, 6, 3),
    "resnet50": (3, 4, 6, 3),
    "resnet101": (3, 4, 23, 3),
    "resnet152": (3, 8, 36, 3),
}
"""The blocks in each of the four stages."""
_WITHOUT_BOTTLENECKS = ("resnet18", "resnet34")


class FrozenNorm(nn.Module):
    """Batch normalisation whose statistics and scale never change."""

    weight: Tensor
    bias: Tensor
    running_mean: Tensor
    running_var: Tensor

    def __init__(self, channels: int) -> None:
        super().__init__()
        for name, value in {"weight": 1.0, "bias": 0.0, "running_mean": 0.0, "running_var": 1.0}.items():
            self.register_buffer(name, torch.full((channels,), value))

    def forward(self, maps: Tensor) -> Tensor:
        return nn.functional.batch_norm(maps, self.running_mean, self.running_var, self.weight, self.bias)


def _convolution(before: int, after: int, kernel: int, stride: int) -> nn.Conv2d:
    return nn.Conv2d(before, after, kernel, stride, padding=kernel // 2, bias=False)


class Block(nn.Module):
    def __init__(self, before: int, width: int, stride: int, bottleneck: bool) -> None:
        super().__init__()
        self.channels = 4 * width if bottleneck else width
        plain = [(before, width, 3, stride), (width, width, 3, 1)]
        narrowed = [(before, width, 1, 1), (width, width, 3, stride), (width, self.channels, 1, 1)]
        self._depth = len(layers := narrowed if bottleneck else plain)
        for number, layer in enumerate(layers, 1):
            self.add_module(f"conv{number}", _convolution(*layer))
            self.add_module(f"bn{number}", FrozenNorm(layer[1]))
        self.downsample = nn.Sequential()
        if stride > 1 or before != self.channels:
            self.downsample.extend(
                [_convolution(before, self.channels, 1, stride), FrozenNorm(self.channels)]
            )

    def forward(self, maps: Tensor) -> Tensor:
        branch = maps
        for number in range(1, self._depth + 1):
            branch = getattr(self, f"conv{number}")(branch.relu() if number > 1 else branch)
            branch = getattr(self, f"bn{number}")(branch)
        return (branch + self.downsample(maps)).relu()


class ResNet(nn.Sequential):
    """From [batch, 3, height, width] to `channels` features for every 32 x 32 pixels."""

    def __init__(self, name: str) -> None:
        super().__init__()
        self.channels = 64
        self.conv1, self.bn1 = _convolution(3, self.channels, 7, 2), FrozenNorm(self.channels)
        self.relu, self.pool = nn.ReLU(inplace=True), nn.MaxPool2d(3, 2, padding=1)
        for stage, depth in enumerate(DEPTHS[name]):
            self.add_module(f"layer{stage + 1}", blocks := nn.Sequential())
            for index in range(depth):
                stride = 2 if stage and not index else 1
                blocks.append(
                    block := Block(self.channels, 64 << stage, stride, name not in _WITHOUT_BOTTLENECKS)
                )
                self.channels = block.channels
