"""The systems against the paper's description."""

import math

import pytest
import torch
from torch import nn
from torch.nn import functional

from crnn.lively import lively_system, windows
from otolith.errors import OtolithError
from otolith_training.crnn.systems import DESIGNS, SYSTEMS, build_system, penalty
from otolith_training.crnn.transfer import transfer_weights

PAPER = (1, 64, 559)
SMALL = (1, 64, 24)


def count(network):
    return sum(parameter.numel() for parameter in network.parameters())


@pytest.mark.parametrize(
    ("name", "parameters"),
    [("cmlc", 4_130_181), ("br", 5 * (4_130_181 - 4 * 129)), ("hps", 4_148_613), ("nddr", 4_151_685)],
)
def test_parameter_counts_are_the_papers(name, parameters):
    assert count(build_system(name, n_classes=5, shape=PAPER)) == parameters


@pytest.mark.parametrize("name", DESIGNS)
def test_half_the_width_has_a_quarter_of_the_parameters(name):
    wide, narrow = (count(build_system(name, n_classes=5, shape=PAPER, width=w)) for w in (0.5, 0.25))
    assert wide / narrow == pytest.approx(4, rel=0.03)


def described(name, weights, features, n_classes):
    """The paper's text, followed step by step and class by class, with no code of the systems."""

    def norm(x, at):
        mean, var, gain, bias = (
            weights[f"{at}.norm.{key}"][:, None, None]
            for key in ("running_mean", "running_var", "weight", "bias")
        )
        return (x - mean) / (var + 1e-3).sqrt() * gain + bias

    def conv(x, at):
        return functional.conv2d(x, weights[f"{at}.conv.weight"], weights[f"{at}.conv.bias"], padding="same")

    def gru(x, at, way):
        w, b, u, c = (
            weights[f"{at}.{key}_l0{way}"] for key in ("weight_ih", "bias_ih", "weight_hh", "bias_hh")
        )
        states = [torch.zeros(x.shape[1], u.shape[1])]
        for frame in x:
            (xr, xz, xn), (hr, hz, hn) = (frame @ w.T + b).chunk(3, 1), (states[-1] @ u.T + c).chunk(3, 1)
            z = (xz + hz).sigmoid()
            states.append(z * states[-1] + (1 - z) * (xn + (xr + hr).sigmoid() * hn).tanh())
        return torch.stack(states[1:])

    maps, levels = [features.repeat(1, 3, 1, 1)] * (n_classes if name in ("br", "nddr") else 1), []
    for level, pool in enumerate((5, 4, 2)):
        places = [f"trunk.towers.{tower}.{level}" for tower in range(len(maps))]
        maps = [norm(conv(x, at), at).relu() for x, at in zip(maps, places, strict=True)]
        maps = [functional.max_pool2d(x, (pool, 1)) for x in maps]
        if name == "nddr":
            at = f"trunk.fusions.{level}"
            maps = conv(norm(torch.cat(maps, 1), at), at).chunk(n_classes, 1)
            levels.append(maps)
    logits = []
    for k in range(n_classes):
        x = maps[k % len(maps)]
        if name == "nddr":  # bilinear resizing to one band takes the middle of 12 bands, and of 3
            resized = [levels[0][k][:, :, 5:7].mean(2, keepdim=True), levels[1][k][:, :, 1:2], x]
            x = conv(norm(torch.cat(resized, 1), f"trunk.shortcuts.{k}"), f"trunk.shortcuts.{k}")
        x = x[:, :, 0].permute(2, 0, 1)
        for layer in range(3):
            at = f"grus.{layer}.branches.{0 if name == 'cmlc' else k}"
            x = (gru(x, at, "") + gru(x.flip(0), at, "_reverse").flip(0)) / 2
        logits.append(x.amax(0) @ weights["head.weight"][k] + weights["head.bias"][k])
    return torch.stack(logits, 1)


@pytest.mark.parametrize("name", DESIGNS)
def test_system_computes_what_the_paper_describes(name):
    network, features = lively_system(name, SMALL), windows(4, SMALL)
    expected = described(name, network.state_dict(), features, 3)
    torch.testing.assert_close(network(features), expected, atol=5e-4, rtol=0)


@pytest.mark.parametrize("name", DESIGNS)
@pytest.mark.parametrize(("shape", "n_classes"), [((2, 64, 9), 1), ((2, 128, 7), 7), ((3, 40, 1), 2)])
def test_any_shape_and_class_count_trains_in_mixed_precision(name, shape, n_classes):
    network = build_system(name, n_classes=n_classes, shape=shape, width=0.05)
    with torch.autocast("cpu", torch.bfloat16):
        logits = network(windows(2, shape))
    logits.sum().backward()
    assert (logits.shape, logits.dtype) == ((2, n_classes), torch.float32)
    assert all(parameter.grad.isfinite().all() for parameter in network.parameters())


@pytest.mark.parametrize("name", DESIGNS)
def test_weights_start_glorot_uniform_and_biases_at_zero(name):
    torch.manual_seed(0)
    network = build_system(name, n_classes=5, shape=PAPER, width=0.5)
    for key, values in network.named_parameters():
        if "bias" in key:
            assert not values.any(), key
        elif values.ndim > 1 and "fusions" not in key and "shortcuts" not in key:
            outputs = 1 if key == "head.weight" and name != "cmlc" else len(values)
            limit = math.sqrt(6 / ((outputs + values.shape[1]) * values[0, 0].numel()))
            assert 0.98 * limit < values.abs().max() <= limit, key
            assert values.std().item() == pytest.approx(limit / math.sqrt(3), rel=0.1), key


def test_nddr_layers_start_diagonal():
    trunk = build_system("nddr", n_classes=5, shape=PAPER).trunk
    eye = torch.eye(64)
    exchange = torch.cat([torch.cat([eye * (0.6 if i == j else 0.1) for j in range(5)], 1) for i in range(5)])
    assert (len(trunk.fusions), len(trunk.shortcuts)) == (3, 5)
    for fusion in trunk.fusions:
        torch.testing.assert_close(fusion.conv.weight[:, :, 0, 0], exchange)
    for shortcut in trunk.shortcuts:
        torch.testing.assert_close(
            shortcut.conv.weight[:, :, 0, 0], torch.cat([0.2 * eye] * 2 + [0.6 * eye], 1)
        )


def test_only_nddr_has_weight_decay():
    penalties = {name: penalty(build_system(name, n_classes=5, shape=PAPER, width=0.125)) for name in SYSTEMS}
    nddr = penalties.pop("nddr")
    squares = 5 * 8 * (3 * (0.6**2 + 4 * 0.1**2) + (0.6**2 + 2 * 0.2**2))
    assert nddr.requires_grad
    assert nddr.item() == pytest.approx(0.01 * squares)
    assert all(value == 0 for value in penalties.values())


def test_both_dropouts_have_the_papers_rates():
    network = build_system("cmlc", n_classes=5, shape=PAPER, width=0.125)
    assert [part.p for part in network.modules() if isinstance(part, nn.Dropout)] == [0.25] * 3 + [0.2] * 3


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"name": "cnn"}, "compact, cmlc, br, hps, nddr"),
        ({"n_classes": 0}, "at least one class"),
        ({"width": math.nan}, "positive"),
        ({"shape": (1, 32, 100)}, "at least 40 bands"),
    ],
)
def test_impossible_networks_are_refused(arguments, message):
    with pytest.raises(OtolithError, match=message):
        build_system(**{"name": "cmlc", "n_classes": 2, "shape": SMALL, **arguments})


@pytest.mark.parametrize("name", SYSTEMS)
def test_transfer_keeps_the_scores_of_classes_that_move_and_gain_a_neighbour(name):
    source, features = lively_system(name, SMALL), windows(4, SMALL)
    network = build_system(name, n_classes=4, shape=SMALL, width=0.125).eval()
    fresh_row = network.head.weight[1].clone()
    transfer_weights(source.state_dict(), ["a", "b", "c"], network, ["c", "new", "a", "b"])
    torch.testing.assert_close(network(features)[:, [2, 3, 0]], source(features), atol=5e-4, rtol=0)
    assert torch.equal(network.head.weight[1], fresh_row)


@pytest.mark.parametrize("name", ["compact", "cmlc", "br", "hps"])
def test_transfer_to_one_class_keeps_its_scores(name):
    source, features = lively_system(name, SMALL), windows(4, SMALL)
    network = build_system(name, n_classes=1, shape=SMALL, width=0.125).eval()
    transfer_weights(source.state_dict(), ["a", "b", "c"], network, ["b"])
    torch.testing.assert_close(network(features), source(features)[:, 1:2], atol=5e-4, rtol=0)


def test_transfer_to_new_classes_keeps_only_what_is_shared():
    source = lively_system("hps", SMALL).state_dict()
    network = build_system("hps", n_classes=2, shape=SMALL, width=0.125)
    transfer_weights(source, ["a", "b", "c"], network, ["x", "y"])
    copied = {key for key, values in network.state_dict().items() if torch.equal(values, source[key])}
    assert copied == {key for key in source if key.startswith("trunk.")}


@pytest.mark.parametrize(("name", "width"), [("cmlc", 0.25), ("nddr", 0.125), ("compact", 0.125)])
def test_transfer_from_another_network_is_refused(name, width):
    source = build_system("cmlc", n_classes=2, shape=SMALL, width=0.125)
    network = build_system(name, n_classes=2, shape=SMALL, width=width)
    with pytest.raises(OtolithError, match="same system, width"):
        transfer_weights(source.state_dict(), ["a", "b"], network, ["a", "b"])
