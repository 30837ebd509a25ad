"""The convolutional half of the paper's systems. Feature maps are (batch, channels, bands, frames)."""

from collections.abc import Sequence

import torch
from torch import Tensor, nn

from otolith_training.crnn.fused import can_fuse, fused_block

KERNEL = 5
POOLS = (5, 4, 2)  # along frequency only
DROPOUT = 0.25
NORM_EPS = 1e-3  # Keras's
NDDR_OWN, NDDR_OTHER = 0.6, 0.1
SHORTCUT_WEIGHTS = (0.2, 0.2, 0.6)


class ConvBlock(nn.Module):
    """Convolution, batch norm, ReLU, max pooling and dropout. A single input channel is repeated."""

    def __init__(self, inputs: int, kernels: int, pool: int) -> None:
        super().__init__()
        self.conv = nn.Conv2d(inputs, kernels, KERNEL, padding=KERNEL // 2)
        self.norm = nn.BatchNorm2d(kernels, eps=NORM_EPS)
        self.pool = pool
        self.dropout = nn.Dropout(DROPOUT)
        initialise_glorot(self.conv)

    def forward(self, maps: Tensor) -> Tensor:
        if can_fuse(maps):
            dropout = self.dropout.p if self.dropout.training else 0.0
            return fused_block(maps, self.conv, self.norm, pool=self.pool, dropout=dropout)
        if maps.shape[1] != self.conv.in_channels:
            maps = maps.expand(-1, self.conv.in_channels, -1, -1)
        return self.dropout(nn.functional.max_pool2d(self.norm(self.conv(maps)).relu(), (self.pool, 1)))


class Fusion(nn.Module):
    """An NDDR layer: concatenation, batch norm and a 1 x 1 convolution, from maps to maps.

    Output i starts as the sum over j of `mixture[i, j]` times input j, channel by channel.
    """

    def __init__(self, mixture: Tensor, kernels: int) -> None:
        super().__init__()
        weight = torch.kron(mixture, torch.eye(kernels))
        outputs, inputs = weight.shape
        self.kernels = kernels
        self.norm = nn.BatchNorm2d(inputs, eps=NORM_EPS)
        self.conv = nn.Conv2d(inputs, outputs, 1)
        self.conv.load_state_dict({"weight": weight[..., None, None], "bias": torch.zeros(outputs)})

    def forward(self, maps: list[Tensor]) -> list[Tensor]:
        return list(self.conv(self.norm(torch.cat(maps, dim=1))).split(self.kernels, dim=1))


class Towers(nn.Module):
    """Towers of three blocks that never meet: from the features to each tower's maps."""

    def __init__(self, inputs: int, kernels: Sequence[int], *, towers: int) -> None:
        super().__init__()
        sizes = list(zip((inputs, *kernels[:-1]), kernels, POOLS, strict=True))
        self.towers = nn.ModuleList(
            nn.Sequential(*(ConvBlock(*size) for size in sizes)) for _ in range(towers)
        )

    def forward(self, features: Tensor) -> list[Tensor]:
        return [tower(features) for tower in self.towers]


class NddrTowers(Towers):
    """Towers that exchange maps after each block. Each ends in a shortcut from all three exchanges."""

    def __init__(self, inputs: int, kernels: Sequence[int], *, towers: int) -> None:
        super().__init__(inputs, kernels, towers=towers)
        mixture = torch.full((towers, towers), NDDR_OTHER).fill_diagonal_(NDDR_OWN)
        self.fusions = nn.ModuleList(Fusion(mixture, count) for count in kernels)
        self.shortcuts = nn.ModuleList(
            Fusion(torch.tensor([SHORTCUT_WEIGHTS]), kernels[-1]) for _ in range(towers)
        )

    def forward(self, features: Tensor) -> list[Tensor]:
        maps, levels = [features] * len(self.towers), []
        for fusion, *blocks in zip(self.fusions, *self.towers, strict=True):
            maps = fusion([block(own) for block, own in zip(blocks, maps, strict=True)])
            levels.append(maps)
        size = maps[0].shape[2:]
        return [
            shortcut([nn.functional.interpolate(level, size, mode="bilinear") for level in own])[0]
            for shortcut, *own in zip(self.shortcuts, *levels, strict=True)
        ]


def initialise_glorot(layer: nn.Conv2d | nn.Linear, *, parts: int = 1) -> None:
    """Glorot-uniform weights and zero bias, for a layer that holds `parts` separate layers."""
    for weight in layer.weight.detach().chunk(parts):
        nn.init.xavier_uniform_(weight)
    if layer.bias is not None:
        nn.init.zeros_(layer.bias)
