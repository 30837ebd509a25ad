"""The front end inside the ONNX graph, run by onnxruntime's CPU provider, against the NumPy path."""

import sys
from functools import cache

import numpy as np
import onnx
import onnxruntime
import pytest
from hypothesis import example, given, settings
from hypothesis import strategies as st
from onnx import TensorProto, helper

from otolith import Classifier
from otolith.audio import find_recordings, probe, read_windows
from otolith.errors import OtolithError
from otolith.frontends import LevelFreePcen, MagnitudePcen, PaperPcen, Waveform, Zoom, ZoomStack
from otolith.frontends.graph.join import join
from otolith.frontends.mel import MelSpectrogram
from otolith.inference import sessions
from otolith.inference.bundle import load_bundle, write_bundle
from otolith.inference.model import Model
from otolith.inference.pipelines import JoinedPipeline, SplitPipeline, probe_windows
from otolith_training.agile.bands import Band
from otolith_training.agile.embedders.builtin import builtin_embedder

ODD_MEL = MelSpectrogram(
    sample_rate=8000, window_s=0.5, n_fft=375, hop_length=77, n_mels=20, fmax_hz=3500, remove_dc=True
)
LOW, HIGH = Zoom(sample_rate=2000, low_hz=30, window_s=2), Zoom(sample_rate=8000, low_hz=1000, window_s=2)
FRONT_ENDS = {
    "level-free": LevelFreePcen(),
    "paper": PaperPcen(),
    "magnitude": MagnitudePcen(),
    "odd-sizes": LevelFreePcen(mel=ODD_MEL, reference_fmax_hz=1000, smoothing=0.9),
    "zoom": LOW,
    "stack": ZoomStack(zooms=(LOW, HIGH)),
}
each_front_end = pytest.mark.parametrize("name", FRONT_ENDS)

# From the CUDA section of onnxruntime's docs/OperatorKernels.md: at opset 17, the types of an operator's
# data (the first input; for Where, the second) that have a kernel. Types that no graph here has are left out.
CUDA_KERNELS = {
    ("float32",): "AveragePool Clip Conv Exp Expand Flatten GlobalAveragePool Gemm GRU Log MatMul MaxPool "
    "Pad Pow ReduceMean Relu Resize Shape Sigmoid Softmax Sqrt Tanh TopK",
    ("float32", "float64", "int64"): "Abs Add Concat CumSum Div Gather GatherElements Greater GreaterOrEqual "
    "Identity Less LessOrEqual Max Min Mod Mul ReduceMax ReduceMin ReduceSum Slice Split Squeeze Sub "
    "Transpose Unsqueeze Where",
    ("bool", "float32", "float64", "int64"): "Cast Reshape",
    ("bool",): "And",
}


def mean_network(frontend, opset=17):
    """It scores the mean of the features. Its Relu could hide a NaN."""
    axes = list(range(1, 1 + len(frontend.shape)))
    weights = {"axes": axes, "size": np.float32(np.prod(frontend.shape)), "column": [-1, 1]}
    nodes = [
        helper.make_node("Relu", ["features"], ["positive"]),
        helper.make_node("ReduceSum", ["positive", "axes"], ["sum"]),
        helper.make_node("Div", ["sum", "size"], ["mean"]),
        helper.make_node("Reshape", ["mean", "column"], ["logits"]),
        helper.make_node("Sigmoid", ["logits"], ["scores"]),
    ]
    graph = helper.make_graph(
        nodes,
        "mean",
        [helper.make_tensor_value_info("features", TensorProto.FLOAT, ["batch", *frontend.shape])],
        [helper.make_tensor_value_info("scores", TensorProto.FLOAT, ["batch", 1])],
        [onnx.numpy_helper.from_array(np.asarray(value), name) for name, value in weights.items()],
    )
    opsets = [helper.make_opsetid("", opset)]
    return helper.make_model(graph, opset_imports=opsets, ir_version=10).SerializeToString()


@pytest.fixture(scope="module")
def bundle_of(tmp_path_factory):
    @cache
    def bundle(frontend, opset=17):
        return write_bundle(
            tmp_path_factory.mktemp("mean"),
            {"model.onnx": mean_network(frontend, opset)},
            classes=["sound"],
            thresholds=[0.5],
            min_bandwidth_hz=[0],
            frontend=frontend,
            graphs={"cpu": "model.onnx", "cuda": "model.onnx"},
            parameters=0,
        )

    return bundle


@pytest.fixture(scope="module")
def joined(bundle_of):
    return cache(lambda name: JoinedPipeline(bundle_of(FRONT_ENDS[name]), "cpu"))


@pytest.fixture
def cuda(monkeypatch):
    """onnxruntime claims CUDA, and computes on the CPU. Gives the sessions that were opened."""
    opened = []

    class Session(onnxruntime.InferenceSession):
        def __init__(self, graph, options, providers):
            super().__init__(graph, options, [sessions.CPU])
            self.asked, self.batch_sizes = providers, []
            opened.append(self)

        def get_providers(self):
            return [each if isinstance(each, str) else each[0] for each in self.asked]

        def run(self, outputs, inputs):
            self.batch_sizes.append(len(next(iter(inputs.values()))))
            return super().run(outputs, inputs)

    monkeypatch.setattr(onnxruntime, "InferenceSession", Session)
    monkeypatch.setattr(onnxruntime, "get_available_providers", lambda: [sessions.CUDA, sessions.CPU])
    return opened


def sound(frontend, seed=0):
    """Noise, a sweep in its second half, and a click."""
    rng, n = np.random.default_rng(seed), frontend.window_samples
    samples = rng.normal(0, 1e-3, n)
    samples[n // 2 :] += 0.05 * np.sin(np.arange(n // 2, n) ** 2 / n * rng.uniform(0.1, 1))
    samples[rng.integers(n)] += 0.3
    return samples.astype(np.float32)


def assert_same_features(pipeline, frontend, windows, atol):
    expected = [frontend.features(samples, bandwidth_hz=hz) for samples, hz in windows]
    np.testing.assert_allclose(pipeline.features(windows), expected, rtol=1e-4, atol=atol, equal_nan=False)


@each_front_end
@settings(max_examples=10)
@given(
    st.lists(
        st.tuples(st.integers(0, 99), st.floats(0, 1), st.floats(0.001, 2), st.floats(-80, 20)),
        min_size=1,
        max_size=3,
    )
)
@example([(0, 1, 1, 0), (1, 0.5, 0.02, -60), (2, 0.05, 0.4, 0)])
def test_a_batch_of_mixed_lengths_bandwidths_and_gains_has_numpys_features(joined, name, cases):
    frontend = FRONT_ENDS[name]
    windows = [
        (
            sound(frontend, seed)[: max(50, round(length * frontend.window_samples))] * 10 ** (gain_db / 20),
            bandwidth * frontend.sample_rate / 2,
        )
        for seed, length, bandwidth, gain_db in cases
    ]
    assert_same_features(joined(name), frontend, windows, atol=2e-3)


@each_front_end
def test_clips_around_the_length_of_one_frame_have_numpys_features(joined, name):
    frontend = FRONT_ENDS[name]
    lengths = (50, 374, 376, 1023, 2047, 2048, 3071, 3072, frontend.window_samples - 1)
    windows = [(sound(frontend)[:length], frontend.sample_rate / 2) for length in lengths]
    assert_same_features(joined(name), frontend, windows, atol=2e-3)


@each_front_end
def test_silence_a_constant_and_a_dc_offset_have_numpys_features(joined, name):
    frontend = FRONT_ENDS[name]
    samples = sound(frontend)
    ripple = np.float32(0.3) + np.float32(1e-7) * np.sign(samples)
    clips = [0 * samples, 0 * samples - 1, ripple, ripple[:3000], samples[:1]]
    clips += [samples + 0.2, samples[:3000] - 0.2]
    # Where the offset is not removed, the bands above it hold only rounding errors, on either path.
    atol = 0.05 if name == "paper" else 0.02
    assert_same_features(joined(name), frontend, [(clip, 1e5) for clip in clips], atol=atol)


def test_a_bandwidth_at_a_bands_very_centre_cuts_the_same_bands(joined):
    frontend = FRONT_ENDS["odd-sizes"]
    edges_hz = frontend.mel.centres_hz / frontend.usable_bandwidth
    windows = [(sound(frontend), hz) for edge in edges_hz for hz in np.nextafter(edge, [0, edge, np.inf])]
    assert_same_features(joined("odd-sizes"), frontend, windows, atol=2e-3)


@each_front_end
@pytest.mark.parametrize("value", [np.nan, np.inf, -np.inf, 3e38, 1e300])
def test_nan_and_overflowing_samples_are_refused_in_any_window(joined, name, value):
    frontend, pipeline = FRONT_ENDS[name], joined(name)
    bad = sound(frontend).astype(float)[: frontend.window_samples // 2]
    bad[1000:1010] = value
    with pytest.raises(OtolithError) as raised:
        pipeline.run(pipeline.prepare([(sound(frontend), 1e5), (bad, 500)]))
    assert raised.value.cause == "bad_samples"


def test_the_shipped_model_scores_real_recordings_alike(shared_data):
    bundle = load_bundle("soundscape")
    on_cpu, in_graph = Model(bundle, "cpu"), Model(bundle, "cpu")
    in_graph.pipeline = JoinedPipeline(bundle, "cpu")
    windows = []
    for path in find_recordings(shared_data / "soundscapes")[::4]:
        audio = probe(path)
        spans = [(0, min(3, audio.duration_s)), (0, 0.7)]
        windows += [(x, audio.sample_rate / 2) for x in read_windows(path, spans, sample_rate=96_000)]
    expected = on_cpu.score(windows).scores
    assert np.isnan(expected).any() and np.nanmax(expected) > 0.9
    np.testing.assert_allclose(in_graph.score(windows).scores, expected, atol=1e-3)


def test_no_windows_give_no_scores():
    assert Model(load_bundle("soundscape"), "cpu").score([]).scores.shape == (0, 5)


def nodes_without_a_cuda_kernel(graph):
    model = onnx.shape_inference.infer_shapes(onnx.load_from_string(graph), strict_mode=True)
    assert [(entry.domain, entry.version) for entry in model.opset_import] == [("", 17)]
    values = [*model.graph.input, *model.graph.value_info, *model.graph.output]
    types = {value.name: value.type.tensor_type.elem_type for value in values}
    types |= {tensor.name: tensor.data_type for tensor in model.graph.initializer}
    allowed = {(op, kind) for kinds, ops in CUDA_KERNELS.items() for op in ops.split() for kind in kinds}
    used = {
        (node.op_type, helper.tensor_dtype_to_np_dtype(types[node.input[node.op_type == "Where"]]).name)
        for node in model.graph.node
        if node.op_type != "Constant"  # it becomes a weight on loading
    }
    return used - allowed


@each_front_end
def test_every_node_of_a_front_end_has_a_cuda_kernel(name):
    assert not nodes_without_a_cuda_kernel(join(FRONT_ENDS[name], mean_network(FRONT_ENDS[name])))


def test_every_node_of_the_shipped_model_has_a_cuda_kernel():
    bundle = load_bundle("soundscape")
    graph = join(bundle.card.frontend, (bundle.path / bundle.card.graphs.cuda).read_bytes())
    assert not nodes_without_a_cuda_kernel(graph)
    (gru,) = (node for node in onnx.load_from_string(graph).graph.node if node.op_type == "GRU")
    assert helper.get_node_attr_value(gru, "linear_before_reset") == 1  # the only form that cuDNN has


@pytest.mark.parametrize("beside_hz", [(), ((1000, 4000),)])
def test_every_node_of_the_built_in_embedder_has_a_cuda_kernel(beside_hz):
    embedder = builtin_embedder(Band(low_hz=50, high_hz=1000, beside_hz=beside_hz))
    assert not nodes_without_a_cuda_kernel(join(embedder.frontend, embedder.graph))


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("opset", [14, 17, 18, 21])
def test_on_cuda_the_front_end_is_in_a_warm_graph_without_tf32(cuda, bundle_of, opset):
    bundle = bundle_of(LOW, opset)
    classifier, windows = Classifier(bundle), probe_windows(LOW)
    session = cuda[-1]
    assert classifier.device == "cuda"
    assert session.asked[0][1]["use_tf32"] == "0"
    assert "features" not in [value.name for value in session.get_inputs()]
    assert classifier.batch_size in session.batch_sizes
    session.batch_sizes.clear()
    scores = classifier.score_windows(windows)
    assert session.batch_sizes == [len(windows)]
    np.testing.assert_allclose(scores, Classifier(bundle, "cpu").score_windows(windows), atol=1e-5)


def assert_only_the_network_is_on_cuda(bundle):
    model, windows = Model(bundle, "cuda"), probe_windows(bundle.card.frontend)
    assert model.device == "cuda" and isinstance(model.pipeline, SplitPipeline)
    np.testing.assert_array_equal(model.score(windows).scores, Model(bundle, "cpu").score(windows).scores)


def test_without_the_extra_a_warning_names_the_step(cuda, bundle_of, monkeypatch):
    monkeypatch.setitem(sys.modules, "onnx", None)
    monkeypatch.delitem(sys.modules, join.__module__)
    with pytest.warns(UserWarning, match=r'stays on the CPU.*pip install ".\[gpu\]"'):
        assert_only_the_network_is_on_cuda(bundle_of(LOW))


def test_a_network_too_old_to_join_still_runs(cuda, bundle_of):
    with pytest.warns(UserWarning, match="opset 13"):
        assert_only_the_network_is_on_cuda(bundle_of(LOW, 13))


def test_a_graph_that_rounds_like_tf32_is_not_used(cuda, bundle_of, monkeypatch):
    prepare = JoinedPipeline.prepare

    def rounded(self, windows):
        return prepare(self, [(samples.astype(np.float16), hz) for samples, hz in windows])

    monkeypatch.setattr(JoinedPipeline, "prepare", rounded)
    with pytest.warns(UserWarning, match="differ from NumPy's"):
        assert_only_the_network_is_on_cuda(bundle_of(LOW))


@pytest.mark.filterwarnings("error")
def test_an_embedder_that_takes_audio_needs_no_joining(cuda, bundle_of):
    assert_only_the_network_is_on_cuda(bundle_of(Waveform(sample_rate=2000, window_s=1, frame_samples=1500)))
