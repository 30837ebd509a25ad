"""The fused CPU layers against PyTorch's own, in values, gradients and running statistics."""

import copy
from contextlib import nullcontext

import pytest
import torch

from crnn.lively import lively_system, windows, without_dropout
from otolith_training.crnn.blocks import ConvBlock
from otolith_training.crnn.fused import standard_layers
from otolith_training.crnn.gru import GruLayer
from otolith_training.crnn.systems import DESIGNS

BOTH_WAYS = pytest.mark.parametrize("layers", [nullcontext, standard_layers])


def randomised(module):
    torch.manual_seed(0)
    for parameter in module.parameters():
        torch.nn.init.normal_(parameter, std=0.5)
    return without_dropout(module)


def outcome(module, inputs, dtype=torch.float64):
    module, inputs = copy.deepcopy(module).to(dtype), inputs.detach().to(dtype).requires_grad_()
    outputs = module(inputs)
    loss = (outputs * torch.arange(outputs.numel()).view(outputs.shape).sin()).sum()
    return outputs, torch.autograd.grad(loss, [inputs, *module.parameters()]), list(module.buffers())


def assert_same_both_ways(module, inputs):
    fused = outcome(module, inputs)
    with standard_layers():
        standard = outcome(module, inputs)
    assert not torch.equal(fused[1][0], standard[1][0]), "the same code ran twice"
    torch.testing.assert_close(fused, standard)


@pytest.mark.parametrize("training", [True, False])
@pytest.mark.parametrize(
    ("inputs", "shape", "pool"),
    [(3, (1, 64, 9), 5), (4, (4, 12, 9), 4), (4, (4, 3, 9), 2), (4, (4, 4, 2), 2), (4, (4, 2, 9), 2)],
)
def test_block_matches_pytorch(inputs, shape, pool, training):
    block = randomised(ConvBlock(inputs, 8, pool)).train(training)
    assert block.norm.weight.min() < 0 < block.norm.weight.max()
    assert_same_both_ways(block, torch.randn(3, *shape))


def test_equal_peaks_in_empty_bands_count_once_in_the_gradient():
    block, features = randomised(ConvBlock(2, 8, 5)), torch.randn(3, 2, 64, 9)
    features[:, :, 20:] = -4
    fused = outcome(block, features)[1][1:]
    with standard_layers():
        torch.testing.assert_close(fused, outcome(block, features)[1][1:])


@pytest.mark.parametrize(("branches", "sources", "batch"), [(1, 1, 1), (3, 3, 2), (3, 1, 2)])
def test_batched_recurrence_matches_pytorchs_gru(branches, sources, batch):
    assert_same_both_ways(randomised(GruLayer(5, 4, branches=branches)), torch.randn(sources, batch, 7, 5))


@pytest.mark.parametrize("name", DESIGNS)
def test_whole_system_matches_pytorch_in_training(name):
    assert_same_both_ways(lively_system(name, (2, 64, 6)).train(), windows(3, (2, 64, 6)))


@pytest.mark.parametrize("training", [True, False])
def test_compact_system_matches_pytorch(training):
    network, features = lively_system("compact", (2, 128, 72)).train(training), windows(3, (2, 128, 72))
    outputs, gradients, _ = outcome(network, features, torch.float32)
    with standard_layers():
        standard, standard_gradients, _ = outcome(network, features, torch.float32)
    assert not torch.equal(gradients[0], standard_gradients[0]), "the same code ran twice"
    for ours, theirs in zip([outputs, *gradients], [standard, *standard_gradients], strict=True):
        assert (ours - theirs).norm() <= 1e-3 * theirs.norm()


def test_bfloat16_gradients_point_the_way_of_exact_ones():
    block, features = randomised(ConvBlock(2, 16, 5)), windows(8, (2, 64, 40))
    gradients = []
    for mixed in (False, True):
        with torch.autocast("cpu", torch.bfloat16, enabled=mixed):
            outputs = block(features)
        gradients += torch.autograd.grad(outputs.float().square().mean(), block.conv.weight)
    assert outputs.dtype == torch.bfloat16
    assert torch.cosine_similarity(*(gradient.flatten() for gradient in gradients), dim=0) > 0.99


def test_bfloat16_products_keep_the_recurrence_close_over_a_whole_window():
    torch.manual_seed(0)
    layer, inputs = without_dropout(GruLayer(64, 32, branches=2)), torch.randn(2, 4, 280, 64)
    outcomes = []
    for mixed in (False, True):
        with torch.autocast("cpu", torch.bfloat16, enabled=mixed):
            outputs = layer(inputs)
        outcomes.append([outputs, *torch.autograd.grad(outputs.square().mean(), list(layer.parameters()))])
    for exact, mixed in zip(*outcomes, strict=True):
        assert mixed.dtype == torch.float32
        assert 0 < (mixed - exact).norm() < 0.02 * exact.norm()


@BOTH_WAYS
def test_block_drops_a_quarter_of_its_outputs_and_scales_the_rest(layers):
    torch.manual_seed(0)
    block, features = ConvBlock(1, 8, 5), torch.randn(8, 1, 64, 50)
    with layers():
        dropped, again, whole = block(features), block(features), without_dropout(block)(features)
    ratios = (dropped / whole)[whole > 0.01]
    assert (ratios == 0).float().mean().item() == pytest.approx(0.25, abs=0.01)
    assert ratios[ratios > 0].tolist() == pytest.approx([4 / 3] * int((ratios > 0).sum()), rel=1e-3)
    assert not torch.equal(dropped, again)


@BOTH_WAYS
def test_gru_drops_a_fifth_of_its_inputs_for_a_whole_sequence(layers):
    torch.manual_seed(0)
    inputs = torch.randn(2, 20, 6, 100, requires_grad=True)
    with layers():
        GruLayer(100, 4, branches=2)(inputs).sum().backward()
    unused = inputs.grad == 0
    assert torch.equal(unused.all(2), unused.any(2))
    assert not torch.equal(unused[0], unused[1])
    assert unused.float().mean().item() == pytest.approx(0.2, abs=0.02)
