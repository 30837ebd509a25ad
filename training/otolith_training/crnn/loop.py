"""The training loop: masked loss, mixed precision, checkpoints and a record of learning."""

import time
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from pathlib import Path
from typing import Protocol

import numpy as np
import torch
from torch import Tensor, nn
from torch.utils.data import DataLoader

from otolith.atomic import replacing
from otolith.errors import OtolithError
from otolith.inference import Device
from otolith.progress import track
from otolith_training.crnn.examples import Example
from otolith_training.crnn.recipes import Recipe
from otolith_training.crnn.systems import penalty

CHECKPOINT_EVERY_S = 30.0
CURVE_POINTS = 10

History = list[dict[str, float]]


class Examples(Protocol):
    def __getitem__(self, number: int) -> Example: ...


@dataclass(frozen=True)
class Run:
    title: str
    recipe: Recipe
    steps: int
    fine_tuning: bool
    seed: int
    device: torch.device
    checkpoint: Path


def choose_device(name: Device) -> torch.device:
    if name == "cuda" and not torch.cuda.is_available():
        raise OtolithError("CUDA was asked for, but PyTorch finds no GPU.")
    return torch.device("cuda" if name != "cpu" and torch.cuda.is_available() else "cpu")


def mixed_precision(device: torch.device) -> torch.autocast:
    """bfloat16 where the hardware has it. Emulated, it is slower than float32."""
    if device.type == "cuda":
        native = torch.cuda.is_bf16_supported(including_emulation=False)
    else:
        native = torch.cpu._is_avx512_bf16_supported()
    return torch.autocast(device.type, torch.bfloat16, enabled=native)


def masked_loss(logits: Tensor, targets: Tensor) -> Tensor:
    """Binary cross-entropy over the cells whose target is not NaN."""
    known = ~targets.isnan()
    losses = nn.functional.binary_cross_entropy_with_logits(logits, targets.nan_to_num(), reduction="none")
    return (losses * known).sum() / known.sum().clamp(min=1)


def fit(
    network: nn.Module, examples: Examples, run: Run, validate: Callable[[], dict[str, float]] = dict
) -> History:
    """Train in place, from the run's checkpoint if there is one, and return the learning curves."""
    network.to(run.device, memory_format=torch.channels_last)  # type: ignore[call-overload]
    optimisers = run.recipe.optimisers(network)
    start, history, losses = 0, [], []
    if run.checkpoint.exists():
        saved = torch.load(run.checkpoint, map_location=run.device, weights_only=True)
        network.load_state_dict(saved["network"])
        for optimiser, state in zip(optimisers, saved["optimisers"], strict=True):
            optimiser.load_state_dict(state)
        start, history, losses = saved["step"], saved["history"], saved["losses"]

    share = run.recipe.fine_tuning_share if run.fine_tuning else 1.0
    saved_at = time.monotonic()
    batches = _batches(examples, range(start, run.steps), run)
    for step, (features, targets) in enumerate(track(batches, run.title), start):
        torch.manual_seed(run.seed * 1_000_003 + step)
        rate = share * run.recipe.rate(step, run.steps)
        losses.append(_take_step(network, optimisers, features, targets, rate=rate, device=run.device))

        done = step + 1
        if done * CURVE_POINTS // run.steps > step * CURVE_POINTS // run.steps:
            history.append({"step": done, "training_loss": float(np.mean(losses)), **validate()})
            losses = []
        if done == run.steps or time.monotonic() - saved_at > CHECKPOINT_EVERY_S:
            states = {"network": network.state_dict(), "optimisers": [o.state_dict() for o in optimisers]}
            with replacing(run.checkpoint) as file:
                torch.save({**states, "step": done, "history": history, "losses": losses}, file)
            saved_at = time.monotonic()
    network.eval()
    return history


@torch.no_grad()
def predict(network: nn.Module, features: Iterable[np.ndarray]) -> Tensor:
    """Float32 logits, one window at a time."""
    network.eval()
    device = next(network.parameters()).device
    return torch.cat([network(torch.from_numpy(window)[None].to(device)).cpu() for window in features])


def _take_step(
    network: nn.Module,
    optimisers: list[torch.optim.Optimizer],
    features: Tensor,
    targets: Tensor,
    *,
    rate: float,
    device: torch.device,
) -> float:
    network.train()
    with mixed_precision(device):
        logits = network(features.to(device))
    loss = masked_loss(logits.float(), targets.to(device))
    if not loss.isfinite():
        raise OtolithError("Training diverged: the loss is no longer a number. Try another --seed.")
    network.zero_grad()
    (loss + penalty(network)).backward()
    for optimiser in optimisers:
        for group in optimiser.param_groups:
            group["lr"] = rate
        optimiser.step()
    return loss.item()


def _batches(examples: Examples, steps: range, run: Run) -> DataLoader:
    size = run.recipe.batch_size
    cores = torch.get_num_threads()
    return DataLoader(
        examples,  # type: ignore[arg-type]
        batch_size=size,
        sampler=range(steps.start * size, steps.stop * size),
        num_workers=min(cores - 1, 12) if run.device.type == "cuda" else cores // 4,
    )
