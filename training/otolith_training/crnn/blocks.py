"""The convolutional blocks of the paper's systems.

Feature maps are (batch, channels, bands, frames). Where each class has its own tower of blocks, the towers
lie side by side along the channels, and a grouped convolution keeps them apart.
"""

from collections.abc import Sequence

import torch
from torch import Tensor, nn

KERNEL = 5
POOLS = (5, 4, 2)  # along frequency only
DROPOUT = 0.25
NORM_EPS = 1e-3  # Keras's
NDDR_OWN, NDDR_OTHER = 0.6, 0.1
SHORTCUT_WEIGHTS = (0.2, 0.2, 0.6)


class ConvBlock(nn.Module):
    """Convolution, batch norm, ReLU, max pooling and dropout, for each of `towers`.

    The first block gives the same features to every tower; a later one gives each tower its own maps.
    """

    def __init__(self, inputs: int, kernels: int, *, pool: int, towers: int, first: bool) -> None:
        super().__init__()
        groups = 1 if first else towers
        self.pool, self.towers, self.first, self.dropout = pool, towers, first, DROPOUT
        self.conv = nn.Conv2d(groups * inputs, towers * kernels, KERNEL, padding=KERNEL // 2, groups=groups)
        self.norm = nn.BatchNorm2d(towers * kernels, eps=NORM_EPS)
        initialise_glorot(self.conv, parts=towers)

    def forward(self, maps: Tensor) -> Tensor:
        maps = self.norm(self.conv(maps.expand(-1, self.conv.in_channels, -1, -1)))
        maps = nn.functional.max_pool2d(maps.relu(), (self.pool, 1))
        return nn.functional.dropout(maps, self.dropout, self.training)


class Fusion(nn.Module):
    """An NDDR layer: batch norm, then a 1 x 1 convolution that starts as a weighted sum of stacks of maps.

    `mixture[i, j]` is the starting weight of a group's input stack j in output stack i.
    """

    def __init__(self, mixture: Tensor, kernels: int, *, groups: int = 1) -> None:
        super().__init__()
        weight = torch.kron(mixture, torch.eye(kernels))
        self.norm = nn.BatchNorm2d(groups * weight.shape[1], eps=NORM_EPS)
        self.conv = nn.Conv2d(groups * weight.shape[1], len(weight), 1, groups=groups)
        self.conv.load_state_dict({"weight": weight[..., None, None], "bias": torch.zeros(len(weight))})

    def forward(self, maps: Tensor) -> Tensor:
        return self.conv(self.norm(maps))


class Towers(nn.Module):
    """Three convolutional blocks, in towers that never meet."""

    def __init__(self, inputs: int, kernels: Sequence[int], *, towers: int) -> None:
        super().__init__()
        self.towers = towers
        self.blocks = nn.ModuleList(
            ConvBlock((inputs, *kernels)[level], kernels[level], pool=pool, towers=towers, first=level == 0)
            for level, pool in enumerate(POOLS)
        )

    def forward(self, maps: Tensor) -> Tensor:
        for block in self.blocks:
            maps = block(maps)
        return maps


class NddrTowers(Towers):
    """Towers that exchange maps after each block, and end in a shortcut from all three exchanges."""

    def __init__(self, inputs: int, kernels: Sequence[int], *, towers: int) -> None:
        super().__init__(inputs, kernels, towers=towers)
        mixture = torch.full((towers, towers), NDDR_OTHER).fill_diagonal_(NDDR_OWN)
        self.fusions = nn.ModuleList(Fusion(mixture, count) for count in kernels)
        self.shortcut = Fusion(torch.tensor([SHORTCUT_WEIGHTS] * towers), kernels[-1], groups=towers)

    def forward(self, maps: Tensor) -> Tensor:
        levels = []
        for block, fusion in zip(self.blocks, self.fusions, strict=True):
            maps = fusion(block(maps))
            levels.append(maps)
        resized = [nn.functional.interpolate(level, maps.shape[2:], mode="bilinear") for level in levels]
        by_tower = zip(*(level.chunk(self.towers, dim=1) for level in resized), strict=True)
        return self.shortcut(torch.cat([level for tower in by_tower for level in tower], dim=1))


def initialise_glorot(layer: nn.Conv2d | nn.Linear, *, parts: int) -> None:
    """Glorot-uniform weights and zero bias, for a layer that holds `parts` separate layers."""
    for weight in layer.weight.detach().chunk(parts):
        nn.init.xavier_uniform_(weight)
    if layer.bias is not None:
        nn.init.zeros_(layer.bias)
