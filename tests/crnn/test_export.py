"""Exported graphs against the networks that they came from."""

import shutil
import subprocess
import sys
from functools import cache
from pathlib import Path

import numpy as np
import onnx
import pytest
import torch
from onnx import numpy_helper

from crnn.lively import lively_system, windows
from otolith.errors import OtolithError
from otolith_training.crnn.export import export_network, exporter, plain_onnx, quantise
from otolith_training.crnn.export.check import compare, graph_scores, passes
from otolith_training.crnn.export.graph import open_session
from otolith_training.crnn.export.rewrite import form_for_cpu, form_for_gpu, form_for_int8, rewrite
from otolith_training.crnn.export.spectral import band_transform
from otolith_training.crnn.systems import SYSTEMS, build_system

SHAPE = (1, 64, 16)
SPECTRAL_WIDTH = 0.4  # the narrowest CMLC whose second convolution is transformed


def export(network, shape=SHAPE, **options):
    arguments = {
        "calibration": windows(24, shape, seed=1).numpy(),
        "check": windows(12, shape, seed=2).numpy(),
        "thresholds": [0.5] * network.head.out_features,
    }
    return export_network(network, **arguments | options)


def scores_of(network, features):
    with torch.no_grad():
        return network(features).sigmoid().numpy()


def operators(graph):
    return [node.op_type for node in onnx.load_from_string(graph).graph.node]


def task(count, seed):
    """Windows with or without a tone and a click, some of them too faint to be sure of."""
    generator = torch.Generator().manual_seed(seed)
    features, labels = (
        torch.rand(count, *SHAPE, generator=generator),
        torch.rand(count, 2, generator=generator),
    )
    features[:, 0, 30] += 2 * (labels[:, :1] - 0.3).relu()
    features[:, 0, :, 8] += 2 * (labels[:, 1:] - 0.3).relu()
    return features, labels.round()


@cache
def trained():
    torch.manual_seed(0)
    network = build_system("cmlc", n_classes=2, shape=SHAPE, width=SPECTRAL_WIDTH)
    optimiser = torch.optim.Adam(network.parameters())
    for step in range(100):
        features, labels = task(12, seed=100 + step)
        optimiser.zero_grad()
        torch.nn.functional.binary_cross_entropy_with_logits(network(features), labels).backward()
        optimiser.step()
    features, labels = task(100, seed=0)
    assert np.mean(scores_of(network.eval(), features).round() == labels.numpy()) > 0.7
    return network


def export_trained(**options):
    return export(trained(), calibration=task(32, 1)[0].numpy(), check=task(300, 2)[0].numpy(), **options)


@pytest.fixture(scope="module")
def int8():
    return export_trained()


@pytest.mark.parametrize("bands", [11, 12, 25])
def test_band_transform_is_a_padded_correlation(bands):
    x, w = np.random.default_rng(0).normal(size=bands), np.arange(5.0) ** 2 - 3
    inputs, kernel, outputs = band_transform(bands, 5)
    np.testing.assert_allclose(outputs @ ((kernel @ w) * (inputs @ x)), np.correlate(x, w, "same"), atol=1e-9)
    assert len(inputs) < 2 * bands


@pytest.mark.parametrize("form", [form_for_gpu, form_for_cpu, form_for_int8])
@pytest.mark.parametrize("shape", [SHAPE, (2, 128, 5), (3, 40, 5), (2, 60, 5)])
def test_rewritten_network_computes_the_same(form, shape):
    network, features = lively_system("cmlc", shape, width=SPECTRAL_WIDTH), windows(3, shape)
    np.testing.assert_allclose(
        scores_of(rewrite(network, shape, form), features), scores_of(network, features), atol=1e-4
    )


@pytest.mark.parametrize("name", SYSTEMS)
@pytest.mark.parametrize(("precision", "mean_difference"), [("float32", 1e-5), ("int8", 0.05)])
def test_every_system_exports_portable_graphs_that_match_it(name, precision, mean_difference):
    shape = (2, 64, 16)
    network, features = lively_system(name, shape, n_classes=2), windows(5, shape, seed=3)
    exported = export(network, shape, precision=precision)
    expected = scores_of(network, features)
    cpu, cuda = exported.files[exported.graphs.cpu], exported.files[exported.graphs.cuda]
    (cpu_scores,), (cuda_scores,) = (
        open_session(graph).run(["scores"], {"features": features.numpy()}) for graph in (cpu, cuda)
    )
    assert np.abs(cpu_scores - expected).mean() < mean_difference
    np.testing.assert_allclose(cuda_scores, expected, atol=1e-4)
    assert (exported.check.precision, exported.check.segments) == (precision, 12)
    assert ("QLinearConv" in operators(cpu)) == (precision == "int8")
    assert not any("Linear" in operator for operator in operators(cuda))
    for graph in exported.files.values():
        onnx.checker.check_model(graph, full_check=True)
        assert [opset.domain for opset in onnx.load_from_string(graph).opset_import] == [""]
        for trace in (sys.prefix, str(Path(__file__).parent), ".py(", ".py:", '.py"'):
            assert trace.encode() not in graph


def test_plain_export_is_the_network_as_written():
    network, features = lively_system("cmlc", SHAPE), windows(3, SHAPE)
    graph = plain_onnx(network, SHAPE)
    np.testing.assert_allclose(graph_scores(graph, features.numpy()), scores_of(network, features), atol=1e-4)
    assert [operators(graph).count(name) for name in ("Conv", "GRU")] == [3, 3]
    assert [20, 3, 5, 5] in [list(tensor.dims) for tensor in onnx.load_from_string(graph).graph.initializer]


def test_export_leaves_the_network_as_it_was():
    network = lively_system("nddr", SHAPE, n_classes=2).train()
    before = {key: values.clone() for key, values in network.state_dict().items()}
    export(network, precision="float32")
    assert network.training
    torch.testing.assert_close(dict(network.state_dict()), before, atol=0, rtol=0)


def test_auto_gives_a_trained_network_int8_and_records_the_true_difference(int8):
    features = task(300, 2)[0]
    graph = int8.files[int8.graphs.cpu]
    differences = np.abs(graph_scores(graph, features.numpy()) - scores_of(trained(), features))
    assert int8.check.precision == "int8"
    assert "Conv" not in operators(graph)
    assert 1e-5 < differences.mean() < 0.005
    assert int8.check.mean_score_difference == pytest.approx(differences.mean(), rel=0.01)


def test_export_is_reproducible(int8):
    assert export_trained() == int8


def test_int8_scores_do_not_depend_on_the_rest_of_the_batch(int8):
    session, features = open_session(int8.files[int8.graphs.cpu]), task(7, 3)[0].numpy()
    alone = np.concatenate([session.run(None, {"features": window[None]})[0] for window in features])
    (together,) = session.run(None, {"features": np.concatenate([features, 100 * features[:1]])})
    np.testing.assert_allclose(together[:-1], alone, atol=1e-6)


@pytest.mark.parametrize(("precision", "kept"), [("auto", "float32"), ("int8", "int8")])
def test_int8_that_fails_the_check_is_kept_only_on_request(precision, kept):
    too_quiet = task(4, 1)[0].numpy() / 100
    exported = export(trained(), calibration=too_quiet, check=task(20, 2)[0].numpy(), precision=precision)
    assert exported.check.precision == kept
    assert ("QLinearConv" in operators(exported.files[exported.graphs.cpu])) == (kept == "int8")
    assert (exported.refused or exported.check).mean_score_difference > 0.005


def test_auto_keeps_float32_where_int8_would_be_no_faster():
    exported = export(lively_system("compact", (2, 64, 16), width=0.1), (2, 64, 16))
    assert (exported.check.precision, exported.refused, list(exported.files)) == (
        "float32",
        None,
        ["model.onnx"],
    )


@pytest.mark.parametrize(
    ("flipped", "shift", "passed"), [(5, 0.0, True), (6, 0.0, False), (0, 0.0049, True), (0, 0.0051, False)]
)
def test_int8_check_limits_changed_labels_and_the_mean_difference(flipped, shift, passed):
    expected = np.full((1000, 1), 0.31)
    scores = expected + shift
    scores[:flipped] = 0.29
    assert passes(compare(scores, expected, thresholds=[0.3], precision="int8")) == passed


def test_a_wrong_float_graph_is_refused(monkeypatch):
    def rewrite_wrongly(*arguments):
        network = rewrite(*arguments)
        network.head.bias.data += 0.01
        return network

    monkeypatch.setattr(exporter, "rewrite", rewrite_wrongly)
    with pytest.raises(OtolithError, match="differ from PyTorch's"):
        export(lively_system("cmlc", SHAPE))


def one_convolution(weight, bias, calibration):
    conv = onnx.helper.make_node(
        "Conv",
        ["features", "w", "b"],
        ["scores"],
        "conv",
        pads=[0] * 4,
        strides=[1, 1],
        dilations=[1, 1],
        group=1,
    )
    ends = [[onnx.helper.make_tensor_value_info(name, 1, None)] for name in ("features", "scores")]
    constants = [
        numpy_helper.from_array(np.float32(value), name) for name, value in (("w", weight), ("b", bias))
    ]
    model = onnx.helper.make_model_gen_version(
        onnx.helper.make_graph([conv], "one", *ends, constants),
        opset_imports=[onnx.helper.make_opsetid("", 17)],
    )
    return quantise.quantise(model.SerializeToString(), calibration, names={"conv"})


def test_bias_makes_up_for_weights_that_round_to_zero_and_for_dead_kernels():
    weight = np.zeros((2, 256, 1, 1))
    weight[0], weight[0, 0], weight[1] = 0.007, 1, 1e-12
    features = np.random.default_rng(0).random((8, 256, 4, 4), np.float32)
    outputs = graph_scores(one_convolution(weight, [0, 2], features), features)
    np.testing.assert_allclose(outputs.mean(axis=(0, 2, 3)), [0.5 + 255 * 0.007 * 0.5, 2], atol=0.05)


def test_int8_weights_cannot_saturate_a_pair_of_products(int8):
    graph = onnx.load_from_string(int8.files[int8.graphs.cpu]).graph
    names = {node.input[3] for node in graph.node if node.op_type == "QLinearConv"}
    weights = [numpy_helper.to_array(tensor) for tensor in graph.initializer if tensor.name in names]
    assert len(weights) == 22
    assert all(2 * 255 * int(np.abs(weight).max()) < 2**15 for weight in weights)


RUN_GRAPHS = """
import sys, numpy, onnxruntime
for stem in sys.argv[1:]:
    session = onnxruntime.InferenceSession(stem + ".onnx")
    numpy.save(stem + "-scores.npy", session.run(None, {"features": numpy.load(stem + ".npy")})[0])
"""


@pytest.mark.skipif(not shutil.which("valgrind"), reason="needs valgrind, whose CPU has AVX2 but no VNNI")
def test_int8_is_right_on_a_cpu_without_vnni(int8, tmp_path, monkeypatch):
    ones = np.ones((1, 16, 4, 4), np.float32)
    cases = {
        "network": (int8.files[int8.graphs.cpu], task(8, 3)[0].numpy()),
        "worst": (one_convolution(np.ones((16, 16, 1, 1)), [0] * 16, ones), 1.25 * ones),
    }
    monkeypatch.setattr(quantise, "WEIGHT_LIMIT", 127)
    cases["unsafe"] = (one_convolution(np.ones((16, 16, 1, 1)), [0] * 16, ones), 1.25 * ones)
    for stem, (graph, features) in cases.items():
        (tmp_path / f"{stem}.onnx").write_bytes(graph)
        np.save(tmp_path / f"{stem}.npy", features)
    command = ["valgrind", "--tool=none", "--quiet", sys.executable, "-c", RUN_GRAPHS, *cases]
    subprocess.run(command, cwd=tmp_path, check=True, timeout=300)
    scores = {stem: np.load(tmp_path / f"{stem}-scores.npy") for stem in cases}
    if np.allclose(scores["unsafe"], 20, atol=0.1):
        pytest.skip("even 8-bit weights do not saturate on valgrind's CPU here")
    np.testing.assert_allclose(scores["worst"], 20, atol=0.1)
    np.testing.assert_allclose(scores["network"], graph_scores(*cases["network"]), atol=2e-3)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"precision": "int4"}, "auto, float32, int8"),
        ({"check": np.zeros((0, *SHAPE))}, "at least one window"),
        ({"calibration": np.zeros((0, *SHAPE)), "precision": "int8"}, "calibrate on"),
        ({"calibration": np.zeros((1, 1, 64, 9))}, "differ in shape"),
        ({"calibration": np.full((1, *SHAPE), np.nan)}, "not numbers"),
        ({"thresholds": [0.5]}, "1 thresholds for 3 classes"),
    ],
)
def test_bad_arguments_are_named(options, message):
    with pytest.raises(OtolithError, match=message):
        export(build_system("cmlc", n_classes=3, shape=SHAPE, width=0.05), **options)


def test_a_diverged_network_is_refused():
    network = build_system("cmlc", n_classes=3, shape=SHAPE, width=0.05)
    network.head.bias.data[0] = torch.nan
    with pytest.raises(OtolithError, match="diverged"):
        export(network)
