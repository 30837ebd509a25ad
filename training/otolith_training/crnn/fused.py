"""A convolutional block's function, computed with less work than its layers take one by one on a CPU.

Pooling comes straight after the convolution, so that batch norm, ReLU and dropout touch only the values that
survive it. Maps are kept channels-last, which is what oneDNN's bfloat16 convolutions want.
"""

from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from functools import reduce
from typing import Any

import torch
from torch import Tensor, nn

CACHED_VALUES = 2**18  # how much of a map to work on at a time

_standard = ContextVar("standard_layers", default=False)


@contextmanager
def standard_layers() -> Iterator[None]:
    """Run networks through PyTorch's own layers, as on a GPU. They are the reference for the fused ones."""
    token = _standard.set(True)
    try:
        yield
    finally:
        _standard.reset(token)


def can_fuse(inputs: Tensor) -> bool:
    return inputs.is_cpu and not torch.jit.is_tracing() and not _standard.get()


def fused_block(maps: Tensor, conv: nn.Conv2d, norm: nn.BatchNorm2d, *, pool: int, dropout: float) -> Tensor:
    """dropout(max_pool(relu(norm(conv(maps))))), pooling `pool` bands at a time."""
    assert conv.bias is not None and norm.running_mean is not None and norm.running_var is not None
    batch, channels, bands, frames = maps.shape
    # Batch norm commutes with the maximum only where it scales up, so a negative sign moves to the kernel.
    sign = torch.where(norm.weight < 0, -1.0, 1.0)
    weight = fold_repeats(conv.weight, channels) * sign[:, None, None, None]
    rows = _convolve(maps, weight)

    if norm.training:
        peaks, signed_mean, variance = _PeaksAndMoments.apply(rows, pool)
        mean = sign * signed_mean + conv.bias
        _track(norm, mean, variance, count=batch * bands * frames)
    else:
        peaks, mean, variance = _pools(rows, pool).amax(2), norm.running_mean, norm.running_var
    peaks = peaks.reshape(batch, -1, *peaks.shape[1:]).transpose(1, 2).flatten(2, 3).contiguous()

    scale = norm.weight * torch.rsqrt(variance + norm.eps)
    affine = torch.stack([norm.bias + (conv.bias - mean) * scale, sign * scale]) / (1 - dropout)
    shift, slope = affine[:, None].repeat(1, frames, 1).to(peaks.dtype)  # repeated, for long vector loops
    outputs = torch.addcmul(shift, peaks, slope).relu_()
    return (outputs * _survivors(outputs, dropout) if dropout else outputs).permute(0, 3, 1, 2)


def fold_repeats(weight: Tensor, channels: int) -> Tensor:
    """The kernel that does to `channels` inputs what `weight` does to copies of them."""
    return weight if weight.shape[1] == channels else weight.unflatten(1, (-1, channels)).sum(1)


def dense_kernel(weight: Tensor, bands: int) -> Tensor:
    """A padded convolution over `bands` as a dense map: (bands, outputs, bands, inputs, taps in time).

    With fewer bands than the kernel is tall, this drops the products with padding.
    """
    taps = weight.permute(0, 2, 3, 1).unbind(1)  # channels-last, like the weight and the result
    reach, zero = len(taps) // 2, torch.zeros_like(taps[0])

    def tap(offset: int) -> Tensor:
        return taps[reach + offset] if abs(offset) <= reach else zero

    rows = [torch.stack([tap(source - band) for source in range(bands)], dim=2) for band in range(bands)]
    return torch.stack(rows).permute(0, 1, 3, 4, 2)


def _convolve(maps: Tensor, weight: Tensor) -> Tensor:
    """The convolution as (batch, bands, frames, kernels), or as (batch x frames, bands, 1, kernels)."""
    batch, _, bands, frames = maps.shape
    reach = weight.shape[2] // 2
    if bands >= weight.shape[2]:
        maps = maps.clone(memory_format=torch.channels_last) if maps.stride(1) != 1 else maps
        return nn.functional.conv2d(maps, weight, padding=reach).permute(0, 2, 3, 1).contiguous()
    stacked = maps.permute(0, 3, 2, 1).reshape(batch, 1, frames, -1).permute(0, 3, 1, 2)
    dense = dense_kernel(weight, bands).flatten(2, 3).flatten(0, 1)[:, :, None]
    outputs = nn.functional.conv2d(stacked, dense, padding=(0, reach))
    return outputs.permute(0, 2, 3, 1).contiguous().view(batch * frames, bands, 1, -1)


def _pools(rows: Tensor, pool: int) -> Tensor:
    """A view with the bands of each pool along axis 2. Left-over bands belong to no pool."""
    return rows[:, : rows.shape[1] // pool * pool].unflatten(1, (-1, pool))


class _PeaksAndMoments(torch.autograd.Function):
    """All that a block needs of a convolution's output: each pool's maximum, each kernel's mean and variance.

    The output is by far the largest tensor of a training step, so its gradient is written over it.
    """

    @staticmethod
    def forward(ctx: Any, rows: Tensor, pool: int) -> tuple[Tensor, Tensor, Tensor]:
        wide = rows.flatten(2).flatten(0, 1)  # moments for each frame first, for long vector loops
        # Float32 running statistics make the moments of bfloat16 values float32 too.
        unused = rows.new_zeros(2, wide.shape[1], dtype=torch.promote_types(rows.dtype, torch.float32))
        moments = torch.batch_norm_update_stats(wide, unused[0], unused[1], 0.0)
        means, variances = (moment.view(rows.shape[2:]) for moment in moments)
        mean, variance = means.mean(0), variances.mean(0) + means.var(0, correction=0)
        peaks = _pools(rows, pool).amax(2)
        ctx.save_for_backward(rows, peaks, mean)
        ctx.pool = pool
        return peaks, mean, variance

    @staticmethod
    @torch.autograd.function.once_differentiable
    def backward(ctx: Any, d_peaks: Tensor, d_mean: Tensor, d_variance: Tensor) -> tuple[Tensor, None]:
        rows, peaks, mean = ctx.saved_tensors
        affine = torch.stack([d_mean - 2 * d_variance * mean, 2 * d_variance]) * len(mean) / rows.numel()
        shift, slope = affine[:, None].repeat(1, rows.shape[2], 1).to(rows.dtype)
        step = max(1, CACHED_VALUES // rows[0].numel())
        for part, peak, d_peak in zip(rows.split(step), peaks.split(step), d_peaks.split(step), strict=True):
            pools = _pools(part, ctx.pool)
            is_peak = torch.eq(pools, peak[:, :, None], out=torch.empty_like(pools))
            share = d_peak / reduce(torch.add, is_peak.unbind(2))  # equal peaks share the gradient
            torch.addcmul(shift, part, slope, out=part)
            pools.addcmul_(is_peak, share[:, :, None])
        return rows, None


@torch.no_grad()
def _track(norm: nn.BatchNorm2d, mean: Tensor, variance: Tensor, *, count: int) -> None:
    """Update the running statistics as `norm` itself would."""
    running_mean, running_variance, batches = norm.buffers()
    batches += 1
    momentum = 1 / int(batches) if norm.momentum is None else norm.momentum
    running_mean.lerp_(mean, momentum)
    running_variance.lerp_(variance * count / (count - 1), momentum)


def _survivors(like: Tensor, dropout: float) -> Tensor:
    """A dropout mask that takes eight decisions from each random number. Rates come in steps of 1/256."""
    words = torch.empty(-(-like.numel() // 8), dtype=torch.int64).random_(-(2**63), None)
    draws = words.view(torch.uint8)[: like.numel()].view(like.shape)
    return draws.ge_(round(256 * dropout)).to(like.dtype)
