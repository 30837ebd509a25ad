"""A network's layers, replaced by ones that compute the same function faster in onnxruntime.

The replacements are for inference only. They permute maps to channels-last and back wherever that states
the step most simply, as onnxruntime cancels transposes that meet.
"""

import copy
from collections.abc import Callable

import torch
from torch import Tensor, nn
from torch.nn.functional import conv2d, max_pool2d, pad
from torch.nn.utils.fusion import fuse_conv_bn_eval

from otolith_training.crnn.blocks import KERNEL, ConvBlock, Fusion
from otolith_training.crnn.export.quantise import INT8_LANES
from otolith_training.crnn.export.spectral import band_transform
from otolith_training.crnn.fused import dense_kernel, fold_repeats
from otolith_training.crnn.systems import Shape

REACH = KERNEL // 2
SPECTRAL_MIN_CHANNELS = 64  # with fewer, the transforms cost more than the products that they save


class Block(nn.Module):
    """A `ConvBlock` whose batch norm is in its kernel, and whose ReLU follows the pooling."""

    weight: Tensor
    bias: Tensor

    def __init__(self, block: ConvBlock, shape: Shape) -> None:
        super().__init__()
        self.channels, self.bands, self.frames = shape
        self.pool, self.kernels = block.pool, block.conv.out_channels
        self.pools = self.bands // self.pool
        conv = fuse_conv_bn_eval(block.conv, block.norm)
        assert conv.bias is not None
        weight, bias = self.arrange(fold_repeats(conv.weight, self.channels), conv.bias)
        self.register_buffer("weight", weight.contiguous())
        self.register_buffer("bias", bias.contiguous())

    def arrange(self, weight: Tensor, bias: Tensor) -> tuple[Tensor, Tensor]:
        return weight, bias

    def forward(self, maps: Tensor) -> Tensor:
        return max_pool2d(conv2d(maps, self.weight, self.bias, padding=REACH), (self.pool, 1)).relu()


class DenseBlock(Block):
    """For a single pool: only the bands that it takes, and no products with padding."""

    def arrange(self, weight: Tensor, bias: Tensor) -> tuple[Tensor, Tensor]:
        dense = dense_kernel(weight, self.bands)[: self.pool]
        return dense.flatten(0, 1).transpose(1, 2), bias.repeat(self.pool)

    def forward(self, maps: Tensor) -> Tensor:
        pools = _channels_last(conv2d(maps, self.weight, self.bias, padding=(0, REACH)))
        pools = pools.reshape(-1, self.pools * self.frames, self.pool, self.kernels)
        peaks = _channels_last(max_pool2d(_channels_first(pools), (1, self.pool)))
        return _channels_first(peaks.reshape(-1, self.pools, self.frames, self.kernels)).relu()


class UnrolledBlock(DenseBlock):
    """For one or two input channels, too few for int8 kernels: the bands around each pool become channels."""

    def arrange(self, weight: Tensor, bias: Tensor) -> tuple[Tensor, Tensor]:
        span = self.pool + 2 * REACH
        while span * self.channels % INT8_LANES:
            span += 1
        self.rows = torch.arange(span)[:, None] + self.pool * torch.arange(self.pools)
        dense = dense_kernel(weight, span)[REACH : REACH + self.pool]
        return dense.flatten(0, 1).transpose(1, 2).flatten(1, 2)[:, :, None], bias.repeat(self.pool)

    def forward(self, maps: Tensor) -> Tensor:
        around = pad(maps, (0, 0, REACH, REACH + INT8_LANES)).index_select(2, self.rows.flatten())
        return super().forward(around.reshape(-1, self.weight.shape[1], self.pools, self.frames))


class SpectralBlock(Block):
    """A transform of the bands, a convolution in time for each coefficient, and the inverse transform."""

    def arrange(self, weight: Tensor, bias: Tensor) -> tuple[Tensor, Tensor]:
        inputs, kernel, outputs = map(torch.from_numpy, band_transform(self.bands, KERNEL))
        self.inputs, self.outputs = inputs.float(), outputs[: self.pools * self.pool].float()
        biases = bias.new_zeros(len(kernel), self.kernels)
        biases[0] = bias / self.outputs[0, 0]  # the first coefficient adds the same to every band
        return torch.einsum("pk,oikt->poit", kernel, weight.double()).float()[:, :, :, None], biases

    def forward(self, maps: Tensor) -> Tensor:
        rows = _channels_last(maps).reshape(-1, self.bands, self.frames * self.channels)
        coefficients = (self.inputs @ rows).reshape(-1, len(self.inputs), self.frames, self.channels)
        products = [
            _channels_last(conv2d(_channels_first(row), weight, bias, padding=(0, REACH)))
            for row, weight, bias in zip(coefficients.split(1, dim=1), self.weight, self.bias, strict=True)
        ]
        size = self.frames * self.kernels
        rows = self.outputs @ torch.cat(products, dim=1).reshape(-1, len(self.inputs), size)
        peaks = rows.reshape(-1, self.pools, self.pool, size).amax(2)
        return _channels_first(peaks.reshape(-1, self.pools, self.frames, self.kernels)).relu()


Form = Callable[[ConvBlock, Shape], type[Block]]


def form_for_gpu(block: ConvBlock, shape: Shape) -> type[Block]:
    """Few and large convolutions, for which cuDNN picks its own algorithm."""
    _, bands, _ = shape
    return DenseBlock if bands // block.pool == 1 and bands < KERNEL else Block


def form_for_cpu(block: ConvBlock, shape: Shape) -> type[Block]:
    channels, bands, _ = shape
    is_spectral = channels >= SPECTRAL_MIN_CHANNELS and bands > 2 * KERNEL
    return SpectralBlock if is_spectral else form_for_gpu(block, shape)


def form_for_int8(block: ConvBlock, shape: Shape) -> type[Block]:
    channels, bands, _ = shape
    return UnrolledBlock if channels < INT8_LANES and bands > 2 * KERNEL else form_for_cpu(block, shape)


@torch.no_grad()
def rewrite(network: nn.Module, shape: Shape, form: Form) -> nn.Module:
    """A copy of the network for features of `shape`, with each block in the form that `form` picks."""
    network = copy.deepcopy(network).to("cpu", torch.float32).eval()
    blocks = {name: block for name, block in network.named_modules() if isinstance(block, ConvBlock)}
    shapes: dict[nn.Module, Shape] = {}
    for block in blocks.values():
        block.register_forward_pre_hook(lambda module, inputs: shapes.update({module: inputs[0].shape[1:]}))
    network(torch.zeros(1, *shape))
    for name, block in blocks.items():
        network.set_submodule(name, form(block, shapes[block])(block, shapes[block]))
    for fusion in [module for module in network.modules() if isinstance(module, Fusion)]:
        _fold_norm(fusion)
    return network


def _fold_norm(fusion: Fusion) -> None:
    """Batch norm can join the convolution after it, as a 1 x 1 kernel meets no padding."""
    norm, conv = fusion.norm, fusion.conv
    assert conv.bias is not None and norm.running_var is not None
    conv.bias.copy_(conv(norm(torch.zeros(1, norm.num_features, 1, 1))).flatten())
    conv.weight.mul_((norm.weight * torch.rsqrt(norm.running_var + norm.eps))[:, None, None])
    fusion.add_module("norm", nn.Identity())


def _channels_last(maps: Tensor) -> Tensor:
    return maps.permute(0, 2, 3, 1)


def _channels_first(maps: Tensor) -> Tensor:
    return maps.permute(0, 3, 1, 2)
