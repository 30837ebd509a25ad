"""Any supported model as an ONNX graph of one frame. A conversion is kept only if it matches its source."""

from collections.abc import Callable
from pathlib import Path

import numpy as np
import onnx
import scipy  # its signal module is slow to import, and loads on first use
from onnx.utils import Extractor

from otolith.atomic import replacing
from otolith.errors import OtolithError
from otolith.frontends import Waveform
from otolith.progress import console
from otolith_training.agile.embedders.sources import checked_sha256, fetch
from otolith_training.agile.embedders.specs import Spec
from otolith_training.agile.graphs import open_session
from otolith_training.caching import digest

MIN_COSINE = 0.999
CONVERTER_VERSION = 1


def frame_model(spec: Spec, cache: Path) -> onnx.ModelProto:
    """The graph from one frame of audio, (1, samples), to its embedding alone."""
    path = fetch(spec, cache)
    checksum = checked_sha256(spec, path)
    converted = cache / f"{digest(checksum, spec.output, spec.frame_samples, CONVERTER_VERSION)}.onnx"
    try:
        if path.suffix.lower() == ".onnx":
            return _up_to(onnx.load(path), spec.output)
        if not converted.exists():
            model = _convert(spec, path)
            with replacing(converted) as file:
                file.write_bytes(model.SerializeToString())
        return onnx.load(converted)
    except (ModuleNotFoundError, PermissionError):
        raise
    except Exception as error:  # each library has its own errors for a file that it cannot read
        raise OtolithError(f"Cannot use {path} as the embedder {spec.name}: {error}") from None


def lowest_cosine(model: onnx.ModelProto, reference: Callable[[np.ndarray], np.ndarray], spec: Spec) -> float:
    """The worst agreement between a graph and its source, over the probes.

    Embeddings that share a large offset would agree however wrong the rest was. So the cosine is also taken
    after removing the source's mean embedding.
    """
    session, frames = open_session(model.SerializeToString()), probes(spec)
    ours = np.array([session.run(None, {model.graph.input[0].name: frame})[0].ravel() for frame in frames])
    theirs = np.array([reference(frame).ravel() for frame in frames], np.float64)
    ours, theirs = (np.vstack([rows, rows - theirs.mean(axis=0)]) for rows in (ours, theirs))
    norms = np.linalg.norm(ours, axis=1) * np.linalg.norm(theirs, axis=1)
    return float(np.min(np.sum(ours * theirs, axis=1) / np.maximum(norms, 1e-30)))


def probes(spec: Spec) -> list[np.ndarray]:
    """Frames, (1, samples), of noise, sweeps, harmonics and pulses, as the front end would give them."""
    rng, n = np.random.default_rng(0), spec.frame_samples
    steps, noise = np.arange(n), rng.normal(size=n)
    sounds = [
        noise / 5,
        noise.cumsum() / n**0.5 / 3,
        scipy.signal.chirp(steps, 0.005, n, 0.3, "logarithmic") / 2,
        np.sign(scipy.signal.chirp(steps, 0.03, n, 0.01)) * (steps % (n // 4 + 1) < n // 10) / 4,
        noise * np.exp(-(steps % (n // 40 + 1)) / 60) / 5,
    ]
    frontend = Waveform(sample_rate=spec.sample_rate, window_s=spec.window_s, frame_samples=n, peak=spec.peak)
    return [frontend.features(sound + noise / 200, bandwidth_hz=spec.sample_rate / 2) for sound in sounds]


def _convert(spec: Spec, path: Path) -> onnx.ModelProto:
    if path.is_dir():
        from otolith_training.agile.embedders.saved_model import convert_saved_model

        model, reference = convert_saved_model(path, spec.output, spec.frame_samples)
    elif path.suffix.lower() == ".tflite":
        from otolith_training.agile.embedders.tflite import convert_tflite

        model, reference = convert_tflite(path.read_bytes(), spec.output, spec.frame_samples)
    else:
        raise OtolithError("it must be an .onnx file, a .tflite file or a SavedModel's folder")
    cosine = lowest_cosine(model, reference, spec)
    if not cosine >= MIN_COSINE:
        raise OtolithError(f"its conversion to ONNX has a cosine of {cosine:.4f} with it, below {MIN_COSINE}")
    console.print(f"Converted {spec.name} to ONNX. Lowest cosine with its source: {cosine:.6f}.")
    return model


def _up_to(model: onnx.ModelProto, output: str) -> onnx.ModelProto:
    """Drop all that the embedding does not need, such as a classifier."""
    graph = model.graph
    if not any(output in node.output for node in graph.node):
        names = ", ".join(value.name for value in graph.output)
        raise OtolithError(f"it has no tensor named {output!r}. Its outputs are {names}.")
    weights = {weight.name for weight in graph.initializer}
    inputs = [value for value in graph.input if value.name not in weights]
    if len(inputs) != 1:
        raise OtolithError(f"it has {len(inputs)} inputs, and must take the audio alone")
    del graph.input[:], graph.output[:]
    graph.input.extend(inputs)
    graph.output.append(onnx.helper.make_tensor_value_info(output, onnx.TensorProto.FLOAT, None))
    if any(attribute.HasField("g") for node in graph.node for attribute in node.attribute):
        return model  # the Extractor would drop what only a branch or a loop reads
    return Extractor(model).extract_model([inputs[0].name], [output])
