"""The networks: the four CRNN systems of Olcay et al. (2026), and the compact one."""

import math
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial

import torch
from torch import Tensor, nn

from otolith.errors import OtolithError
from otolith_training.crnn.blocks import POOLS, Fusion, NddrTowers, Towers, initialise_glorot
from otolith_training.crnn.compact import Compact
from otolith_training.crnn.gru import GruLayer

Shape = tuple[int, int, int]  # channels, bands, frames

GRU_UNITS = 128
GRU_LAYERS = 3
REPEATED_CHANNELS = 3
NDDR_WEIGHT_DECAY = 0.01


@dataclass(frozen=True)
class Design:
    """What sets one of the paper's systems apart: its kernels, and the parts that each class has alone."""

    kernels: tuple[int, int, int]
    own_convolutions: bool = False
    own_grus: bool = False
    trunk: type[Towers] = Towers

    @property
    def own_lists(self) -> tuple[str, ...]:
        """The names of the module lists that have one item for each class."""
        return ("towers", "shortcuts") * self.own_convolutions + ("branches",) * self.own_grus


DESIGNS = {
    "cmlc": Design((160, 192, 512)),
    "br": Design((160, 192, 512), own_convolutions=True, own_grus=True),
    "hps": Design((96, 128, 192), own_grus=True),
    "nddr": Design((64, 64, 64), own_convolutions=True, own_grus=True, trunk=NddrTowers),
}


class Crnn(nn.Module):
    """Convolutions, GRUs, the maximum over time and a dense layer: (batch, *shape) to logits."""

    def __init__(self, design: Design, n_classes: int, shape: Shape, width: float) -> None:
        super().__init__()
        channels, bands, _ = shape
        if bands < math.prod(POOLS):
            raise OtolithError(f"The paper's systems need at least {math.prod(POOLS)} bands, not {bands}.")
        *kernels, units = (max(1, round(width * count)) for count in (*design.kernels, GRU_UNITS))
        towers = n_classes if design.own_convolutions else 1
        branches = n_classes if design.own_grus else 1
        features = [kernels[-1] * (bands // math.prod(POOLS))] + [units] * (GRU_LAYERS - 1)

        self.own_lists = design.own_lists
        self.trunk = design.trunk(REPEATED_CHANNELS if channels == 1 else channels, kernels, towers=towers)
        self.grus = nn.Sequential(*(GruLayer(count, units, branches=branches) for count in features))
        self.head = nn.Linear(units, n_classes)
        initialise_glorot(self.head, parts=branches)

    def forward(self, features: Tensor) -> Tensor:
        sequences = torch.stack([maps.permute(0, 3, 2, 1).flatten(2) for maps in self.trunk(features)])
        peaks = self.grus(sequences).amax(dim=2).transpose(0, 1)
        # Row k of the head reads branch k, or the only branch.
        return (peaks * self.head.weight).sum(dim=2) + self.head.bias


SYSTEMS: dict[str, Callable[[int, Shape, float], nn.Module]] = {
    "compact": Compact,
    **{name: partial(Crnn, design) for name, design in DESIGNS.items()},
}


def build_system(name: str, *, n_classes: int, shape: Shape, width: float = 1.0) -> nn.Module:
    """An untrained network from (batch, *shape) to logits. `width` scales its kernels and GRU units."""
    if name not in SYSTEMS:
        raise OtolithError(f"There is no system called {name!r}. Choose from {', '.join(SYSTEMS)}.")
    if n_classes < 1:
        raise OtolithError("A network needs at least one class.")
    if not 0 < width < math.inf:
        raise OtolithError(f"The width must be a positive number, not {width}.")
    return SYSTEMS[name](n_classes, shape, width)


def penalty(network: nn.Module) -> Tensor:
    """What to add to the loss: Keras's l2 on NDDR's 1 x 1 convolutions, and zero for other systems."""
    squares = (part.conv.weight.square().sum() for part in network.modules() if isinstance(part, Fusion))
    return NDDR_WEIGHT_DECAY * sum(squares, next(network.parameters()).new_zeros(()))
