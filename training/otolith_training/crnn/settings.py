"""What a user can choose about a training run. This module is light, as the command line imports it."""

from dataclasses import dataclass, field
from pathlib import Path
from typing import Literal

from otolith.inference import Device

System = Literal["compact", "cmlc", "br", "hps", "nddr"]
RecipeName = Literal["default", "paper"]
Precision = Literal["auto", "float32", "int8"]


@dataclass(frozen=True)
class TrainSettings:
    system: System = "compact"
    recipe: RecipeName = "default"
    width: float = 1.0
    base: str | None = None
    """A bundle to fine-tune. Its system, width and front end replace those given here."""
    epochs: int | None = None
    steps: int | None = None
    """Overrides `epochs`. With neither, the recipe decides."""
    pretrain_steps: int = 0
    """Steps on simulated scenes alone, before any real segment is seen."""
    simulation: bool = True
    """Whether the default recipe mixes in simulated sounds, where the table has classes that it can make."""
    holdout: bool = True
    """Whether to set about a fifth of the groups aside, to choose thresholds and measure quality."""
    cross_validate: int | None = None
    """Folds that take the place of the holdout. The model itself then trains on every row."""
    seed: int = 0
    precision: Precision = "auto"
    device: Device = "auto"
    thresholds: dict[str, float] = field(default_factory=dict)
    """For classes that no held-out label can set. Any other such class gets 0.5."""
    min_bandwidth_hz: dict[str, float] = field(default_factory=dict)
    description: str = ""
    cache_dir: Path | None = None
