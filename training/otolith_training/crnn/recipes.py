"""The two ways to train: the paper's, and our default."""

import math
from collections.abc import Callable
from dataclasses import dataclass

import torch
from torch import nn
from torch.optim import Optimizer

from otolith.frontends import LevelFreePcen, PaperPcen
from otolith.frontends.pcen import MelFrontEnd
from otolith_training.crnn.muon import KernelMuon
from otolith_training.crnn.settings import TrainSettings

LEVEL_FREE = LevelFreePcen()
# The paper's networks pool exactly 64 bands down to one.
LEVEL_FREE_64 = LevelFreePcen(mel=LEVEL_FREE.mel.model_copy(update={"n_mels": 64}))


@dataclass(frozen=True)
class Recipe:
    frontend: MelFrontEnd
    batch_size: int
    augmented: bool
    optimisers: Callable[[nn.Module], list[Optimizer]]
    rate: Callable[[int, int], float]
    """The learning rate at a step, given the number of steps."""
    epochs: int
    step_limits: tuple[float, float] = (1, math.inf)
    fine_tuning_share: float = 1.0
    """The share of the learning rate to use on a network that is already trained."""

    def count_steps(self, settings: TrainSettings, rows: int) -> int:
        per_epoch = math.ceil(rows / self.batch_size)
        if settings.steps or settings.epochs:
            return settings.steps or per_epoch * (settings.epochs or 0)
        return int(min(max(self.epochs * per_epoch, self.step_limits[0]), self.step_limits[1]))


def recipe_for(settings: TrainSettings) -> Recipe:
    if settings.recipe == "paper":
        return Recipe(PaperPcen(), 16, augmented=False, optimisers=_adam, rate=staircase, epochs=100)
    frontend, batch_size = (LEVEL_FREE, 32) if settings.system == "compact" else (LEVEL_FREE_64, 16)
    return Recipe(
        frontend,
        batch_size,
        augmented=True,
        optimisers=_muon_and_adamw,
        rate=trapezoid,
        epochs=30,
        step_limits=(1000, 30_000),
        fine_tuning_share=0.3,
    )


def staircase(step: int, steps: int) -> float:
    return 0.001 * 0.75 ** (step // 90)


def trapezoid(step: int, steps: int) -> float:
    """A short warm-up, a plateau, and a straight fall over the last 70%."""
    return 0.004 * min((step + 1) / min(50, 0.1 * steps), 1, (steps - step) / (0.7 * steps))


def _adam(network: nn.Module) -> list[Optimizer]:
    return [torch.optim.Adam(network.parameters(), eps=1e-7)]  # Keras's epsilon


def _muon_and_adamw(network: nn.Module) -> list[Optimizer]:
    """Muon for the hidden layers' weights, and AdamW for the rest, as Muon's authors advise."""
    named = dict(network.named_parameters())
    hidden = {name for name, p in named.items() if p.ndim > 1 and "weight" in name and "head" not in name}
    return [
        KernelMuon(p for name, p in named.items() if name in hidden),
        torch.optim.AdamW([p for name, p in named.items() if name not in hidden], weight_decay=0),
    ]
