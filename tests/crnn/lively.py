"""Networks that react to their input. An untrained one barely does, so parity with it proves nothing."""

import torch
from torch import nn

from otolith_training.crnn.systems import build_system


def windows(count, shape, seed=0):
    """Noise with a loud band and a loud frame, at places and levels that differ between windows."""
    generator = torch.Generator().manual_seed(seed)
    features = torch.rand(count, *shape, generator=generator)
    for window in features:
        band, frame = (torch.randint(size, (), generator=generator) for size in shape[1:])
        window[:, band] += 3 * torch.rand((), generator=generator)
        window[:, :, frame] += 3 * torch.rand((), generator=generator)
    return features


def without_dropout(network):
    for module in network.modules():
        if isinstance(module, nn.Dropout):
            module.p = 0.0
    return network


@torch.no_grad()
def lively_system(name, shape, *, n_classes=3, width=0.125):
    """In evaluation mode, with no weight at its initial value, and logits of mean 0 and deviation 1.5."""
    torch.manual_seed(0)
    network = without_dropout(build_system(name, n_classes=n_classes, shape=shape, width=width))
    for parameter in network.parameters():
        parameter += torch.randn_like(parameter) * (0.1 if parameter.ndim == 1 else 0.01)
    for module in network.modules():
        if isinstance(module, nn.BatchNorm2d):
            module.weight[::3] *= -1
            module.momentum = None
    features = windows(16, shape, seed=99)
    network(features)
    network.eval()
    network.head.weight *= 1.5 / network(features).std(0)[:, None]
    network.head.bias -= network(features).mean(0)
    assert network(windows(8, shape)).sigmoid().std(0).min() > 0.05
    return network
