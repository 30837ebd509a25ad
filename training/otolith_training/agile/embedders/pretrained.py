"""Embedders that take audio, such as BirdNET and Perch, fitted to a band."""

import math
from pathlib import Path

import onnx

from otolith.errors import OtolithError
from otolith.frontends import Waveform
from otolith.frontends.waveform import Emphasis
from otolith.inference.card import GRAPH_INPUT, EmbedderUse
from otolith_training.agile.bands import Band
from otolith_training.agile.embedders.conversion import frame_model
from otolith_training.agile.embedders.embedder import EMBEDDING, Embedder
from otolith_training.agile.embedders.specs import REMOTE, Spec
from otolith_training.agile.graphs import IR_VERSION, GraphWriter

FIRST_OPSET = 11
MOST_REPEATS = 6  # of a window in a frame: any faster, and a call spans too few of the model's own frames
HEARD = 1 / 3  # of a model's sample rate. A band that ends higher is slowed down.
EMPHASIS_FRAMES = 24
FITTED_LENGTH = 20.0  # near that of a raw embedding, which the paper's learning rate suits


def pretrained_embedder(spec: Spec, band: Band, cache: Path) -> Embedder:
    frontend = fitted_waveform(spec, band)
    use = EmbedderUse(
        name=spec.name,
        licence=spec.licence,
        source=spec.source if spec.source.startswith(REMOTE) else Path(spec.source).name,
        low_hz=band.low_hz,
        high_hz=band.high_hz,
        speed=spec.sample_rate / frontend.sample_rate,
    )
    embedder = Embedder(
        use, band, frontend, _over_frames(frame_model(spec, cache), frontend).SerializeToString()
    )
    try:
        _ = embedder.dimension
    except Exception as error:  # onnxruntime's errors share no other base
        raise OtolithError(
            f"The model of {spec.name} does not run on float32 [1, {spec.frame_samples}]. "
            f"Check the spec's sample_rate and window_s. {error}"
        ) from None
    return embedder


def fitted_waveform(spec: Spec, band: Band) -> Waveform:
    """Without a band, the audio is heard as its publisher intended."""
    window_s = band.window_s or spec.window_s
    if band.high_hz is None:
        return Waveform(
            sample_rate=spec.sample_rate, window_s=window_s, frame_samples=spec.frame_samples, peak=spec.peak
        )
    top_hz = spec.top_hz or spec.sample_rate / 8
    faster = min(top_hz / band.high_hz, MOST_REPEATS * window_s / spec.window_s)
    speed = min(max(faster, 1), HEARD * spec.sample_rate / band.high_hz)
    sample_rate = round(spec.sample_rate / speed)
    n_fft = max(16, 2 ** round(math.log2(window_s * sample_rate / EMPHASIS_FRAMES)))
    return Waveform(
        sample_rate=sample_rate,
        window_s=window_s,
        frame_samples=spec.frame_samples,
        emphasis=Emphasis(low_hz=band.low_hz or 0, high_hz=band.high_hz, n_fft=n_fft),
        peak=spec.peak,
    )


def _over_frames(model: onnx.ModelProto, frontend: Waveform) -> onnx.ModelProto:
    """Run a model on each frame in turn, so that it needs no batch axis, and average a window's frames."""
    if any(entry.domain in ("", "ai.onnx") and entry.version < FIRST_OPSET for entry in model.opset_import):
        model = onnx.version_converter.convert_version(model, FIRST_OPSET)
    frames, samples = frontend.shape
    body = onnx.compose.add_prefix_graph(model.graph, "model/")
    node = GraphWriter("frames")
    each = node("Scan", node("Reshape", GRAPH_INPUT, [-1, 1, samples]), body=body, num_scan_inputs=1)
    flat = node("Flatten", each)
    by_window = node("Concat", [-1, frames], node("Gather", node("Shape", flat), [1]), axis=0)
    mean = node("MatMul", [[1 / frames] * frames], node("Reshape", flat, by_window))
    if frontend.emphasis:
        # Roots of one length: a head with few labels then leans less on loudness and on a few large values.
        roots = node("Flatten", node("Mul", node("Sign", mean), node("Sqrt", node("Abs", mean))))
        node("Mul", node("LpNormalization", roots, axis=1), FITTED_LENGTH, out=EMBEDDING)
    else:
        node("Flatten", mean, out=EMBEDDING)
    whole = node.model(GRAPH_INPUT, frontend.shape, EMBEDDING)
    whole.ir_version = max(IR_VERSION, model.ir_version)
    del whole.opset_import[:]
    whole.opset_import.extend(model.opset_import)
    whole.functions.extend(model.functions)
    return whole
