"""Rebuild the built-in embedder's network: `python -m otolith_training.agile.pretraining OUT.onnx`."""

from pathlib import Path

import numpy as np
import torch
import typer
from torch import nn

from otolith.progress import console, track
from otolith_training.agile.pretraining.network import TraitNetwork
from otolith_training.agile.pretraining.scenes import scene
from otolith_training.crnn.export.plain import plain_onnx
from otolith_training.crnn.loop import mixed_precision

BATCH = 16
LEARNING_RATE = 6e-3


def pretrain(out: Path, scenes: int = 24_000, epochs: int = 4, seed: int = 0) -> None:
    """Train on simulated scenes, and write the graph from the front end's features to its traits."""
    rng = np.random.default_rng(seed)
    torch.manual_seed(seed)
    bank = [
        [torch.from_numpy(part).half() for part in scene(rng)] for _ in track(range(scenes), "Simulating")
    ]
    network = TraitNetwork().to(memory_format=torch.channels_last)  # type: ignore[call-overload]
    optimiser = torch.optim.AdamW(network.parameters(), weight_decay=0.05, fused=True)
    steps = scenes // BATCH
    schedule = torch.optim.lr_scheduler.OneCycleLR(optimiser, LEARNING_RATE, epochs * steps, pct_start=0.1)
    for epoch in range(1, epochs + 1):
        total = 0.0
        for rows in track(rng.permutation(steps * BATCH).reshape(steps, BATCH), f"Epoch {epoch}"):
            features, traits = (
                torch.stack(part).float() for part in zip(*(bank[row] for row in rows), strict=True)
            )
            with mixed_precision(torch.device("cpu")):
                logits = network(features)
            loss = nn.functional.binary_cross_entropy_with_logits(logits.float(), traits)
            optimiser.zero_grad()
            loss.backward()
            optimiser.step()
            schedule.step()
            total += loss.item()
        console.print(f"Epoch {epoch}: loss {total / steps:.4f}")
    out.write_bytes(plain_onnx(network, tuple(features.shape[1:])))  # type: ignore[arg-type]


if __name__ == "__main__":
    typer.run(pretrain)
