"""Bidirectional GRUs, several side by side.

PyTorch's CPU GRU spends its time on overhead, once for each frame, direction and branch. Training on a
CPU therefore runs all of a layer's directions and branches as one recurrence, with its own backward pass.
"""

from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor, nn

from otolith_training.crnn.fused import can_fuse

INPUT_DROPOUT = 0.2


class GruLayer(nn.Module):
    """Independent GRUs, each with its directions averaged.

    From (branches or 1, batch, frames, features) to (branches, batch, frames, units).
    """

    def __init__(self, features: int, units: int, *, branches: int) -> None:
        super().__init__()
        self.dropout = nn.Dropout(INPUT_DROPOUT)
        self.branches = nn.ModuleList(
            nn.GRU(features, units, batch_first=True, bidirectional=True) for _ in range(branches)
        )
        for parameter in self.parameters():
            (nn.init.xavier_uniform_ if parameter.ndim == 2 else nn.init.zeros_)(parameter)

    def forward(self, sequences: Tensor) -> Tensor:
        sequences = sequences.to(next(self.parameters()).dtype)
        if self.dropout.training:  # as in Keras, a sequence loses the same inputs at every frame
            _, batch, _, features = sequences.shape
            ones = sequences.new_ones(len(self.branches), batch, 1, features)
            sequences = sequences * self.dropout(ones)
        sequences = sequences.expand(len(self.branches), -1, -1, -1)
        if can_fuse(sequences):
            return torch.lerp(*all_at_once(list(self.branches), sequences), 0.5)
        with torch.autocast(sequences.device.type, enabled=False):
            return self.one_by_one(sequences)

    def one_by_one(self, sequences: Tensor) -> Tensor:
        """The standard GRU, which cuDNN runs and ONNX knows."""
        outputs = torch.stack([gru(sequences[index])[0] for index, gru in enumerate(self.branches)])
        forwards, backwards = outputs.chunk(2, dim=-1)
        return (forwards + backwards) / 2


def all_at_once(grus: Sequence[nn.Module], sequences: Tensor) -> tuple[Tensor, Tensor]:
    """The states of each direction, (GRUs, batch, frames, units), for one sequence to each GRU.

    Under autocast only the matrix products lose precision. States, gates and their sums keep theirs.
    """
    factors = torch.get_autocast_dtype("cpu") if torch.is_autocast_enabled("cpu") else sequences.dtype
    weights = (_stacked(grus, name) for name in ("weight_ih", "bias_ih", "weight_hh", "bias_hh"))
    with torch.autocast("cpu", enabled=False):
        return _Recurrence.apply(sequences, *weights, factors)


def _stacked(grus: Sequence[nn.Module], name: str) -> Tensor:
    """One of `nn.GRU`'s parameters as (GRUs, directions, ...). Gates are reset, update, new."""
    each = [getattr(gru, f"{name}_l0{way}") for gru in grus for way in ("", "_reverse")]
    return torch.stack(each).unflatten(0, (-1, 2))


class _Recurrence(torch.autograd.Function):
    """`nn.GRU`'s equations on tensors of (steps, branches x directions, gates x units, batch).

    With the batch last, each gate of a step is one long run of memory, which PyTorch vectorises.
    """

    @staticmethod
    def forward(
        ctx: Any, x: Tensor, w_ih: Tensor, b_ih: Tensor, w_hh: Tensor, b_hh: Tensor, factors: torch.dtype
    ) -> tuple[Tensor, Tensor]:
        branches, batch, frames, _ = x.shape
        units = w_hh.shape[-1]
        x = _packed(x.transpose(1, 2), factors).flatten(1, 2)
        w_ih, w_hh = w_ih.flatten(1, 2).to(factors), w_hh.flatten(0, 1).to(factors)
        gates = _to_steps((w_ih @ x.mT).view(branches, 2, -1, frames, batch), b_hh.dtype)
        b_ih, b_hh = (b.view(2 * branches, -1, 1).expand(-1, -1, batch).contiguous() for b in (b_ih, b_hh))
        new = gates[:, :, 2 * units :] + b_ih[:, 2 * units :]
        gates[:, :, : 2 * units] += (b_ih + b_hh)[:, : 2 * units]
        gates[:, :, 2 * units :] = b_hh[:, 2 * units :]
        reset, update, recalled = gates.chunk(3, dim=2)
        states = gates.new_zeros(frames + 1, 2 * branches, units, batch)

        with torch.inference_mode():
            state = states[0]
            steps = (gates, gates[:, :, : 2 * units], reset, update, recalled, new, states[1:])
            for all_gates, sigmoids, r, z, m, n, following in zip(*map(torch.unbind, steps), strict=True):
                all_gates.add_(torch.bmm(w_hh, state.to(factors)))
                sigmoids.sigmoid_()
                state = torch.lerp(n.addcmul_(r, m).tanh_(), state, z, out=following)

        ctx.save_for_backward(x, w_ih, w_hh, gates, new, states)
        both = states[1:].unflatten(1, (branches, 2))
        return both[:, :, 0].permute(1, 3, 0, 2), both[:, :, 1].flip(0).permute(1, 3, 0, 2)

    @staticmethod
    @torch.autograd.function.once_differentiable
    def backward(ctx: Any, d_forwards: Tensor, d_backwards: Tensor) -> tuple[Tensor | None, ...]:
        x, w_ih, w_hh, gates, new, states = ctx.saved_tensors
        branches, batch, frames, units = d_forwards.shape
        reset, update, recalled = gates.chunk(3, dim=2)
        d_states = torch.zeros_like(states)
        both = d_states[1:].unflatten(1, (branches, 2))
        both[:, :, 0], both[:, :, 1] = d_forwards.permute(2, 0, 3, 1), d_backwards.permute(2, 0, 3, 1).flip(0)

        # Every gradient of a step is the state's gradient times a slope that is already known.
        aten = torch.ops.aten
        d_new = aten.tanh_backward(1 - update, new)
        d_gates = torch.empty_like(gates)
        d_reset, d_update, d_recalled = d_gates.chunk(3, dim=2)
        aten.sigmoid_backward(d_new * recalled, reset, grad_input=d_reset)
        aten.sigmoid_backward(states[:-1] - new, update, grad_input=d_update)
        torch.mul(d_new, reset, out=d_recalled)

        with torch.inference_mode():
            w_back = w_hh.mT.contiguous()
            steps = (d_gates, d_gates.unflatten(2, (3, units)), update, d_states[1:, :, None], d_states[1:])
            rows = zip(*map(torch.unbind, (*steps, d_states[:-1])), strict=True)
            for d_all, d_each, z, d_spread, d_state, d_previous in reversed(list(rows)):
                d_each.mul_(d_spread)
                d_previous.addcmul_(z, d_state).add_(torch.bmm(w_back, d_all.to(x.dtype)))

        d_rows, rows_before = (
            _packed(it.permute(1, 2, 0, 3), x.dtype).flatten(2) for it in (d_gates, states[:-1])
        )
        d_w_hh = d_rows @ rows_before.mT
        d_b_hh = d_gates.sum(0).sum(-1)
        torch.mul(d_new, d_states[1:], out=d_recalled)
        d_projected = _from_steps(d_gates, x.dtype).view(branches, -1, frames * batch)
        d_x = (d_projected.mT @ w_ih).view(branches, frames, batch, -1).transpose(1, 2)
        d_w_ih, d_b_ih = d_projected @ x, d_gates.sum(0).sum(-1).view(branches, -1)
        by_direction = (d_w_ih.unflatten(1, (2, -1)), d_b_ih.unflatten(1, (2, -1)))
        return d_x, *by_direction, d_w_hh.unflatten(0, (-1, 2)), d_b_hh.unflatten(0, (-1, 2)), None


def _packed(values: Tensor, dtype: torch.dtype) -> Tensor:
    return values.new_empty(values.shape, dtype=dtype).copy_(values)


def _to_steps(by_frame: Tensor, dtype: torch.dtype) -> Tensor:
    """(branches, 2, rows, frames, batch) to (steps, branches x 2, rows, batch); direction 1 runs back."""
    by_frame = by_frame.permute(3, 0, 1, 2, 4)
    steps = by_frame.new_empty(by_frame.shape, dtype=dtype)
    steps[:, :, 0], steps[:, :, 1] = by_frame[:, :, 0], by_frame[:, :, 1].flip(0)
    return steps.flatten(1, 2)


def _from_steps(steps: Tensor, dtype: torch.dtype) -> Tensor:
    """The inverse of `_to_steps`."""
    steps = steps.unflatten(1, (-1, 2)).permute(1, 2, 3, 0, 4)
    by_frame = steps.new_empty(steps.shape, dtype=dtype)
    by_frame[:, 0], by_frame[:, 1] = steps[:, 0], steps[:, 1].flip(2)
    return by_frame
