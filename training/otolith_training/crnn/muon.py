"""The Muon optimiser, for convolution kernels too."""

from collections.abc import Iterable

import torch
from torch import Tensor, nn


class KernelMuon(torch.optim.Muon):
    """PyTorch's Muon takes only matrices, so give it each kernel as one with a row per output."""

    def __init__(self, weights: Iterable[nn.Parameter]) -> None:
        self.pairs = [(weight, _as_matrix(weight.detach())) for weight in weights]
        super().__init__(
            [matrix for _, matrix in self.pairs], weight_decay=0.05, adjust_lr_fn="match_rms_adamw"
        )

    def step(self, closure: None = None) -> None:  # type: ignore[override]
        for weight, matrix in self.pairs:
            matrix.grad = None if weight.grad is None else _as_matrix(weight.grad)
        super().step()


def _as_matrix(weight: Tensor) -> Tensor:
    """For a weight this is a view, which updates pass through, because kernels are stored channels-last."""
    return weight.permute(0, 2, 3, 1).flatten(1) if weight.ndim == 4 else weight
