"""An embedder and its heads as one bundle, which the bare install serves."""

from collections.abc import Mapping
from pathlib import Path

import numpy as np
import onnx

from otolith.errors import OtolithError
from otolith.inference.bundle import Bundle, write_bundle
from otolith.inference.card import GRAPH_OUTPUT, Graphs, Quality, TrainingData
from otolith_training.agile.embedders.embedder import EMBEDDING, Embedder
from otolith_training.agile.graphs import GraphWriter
from otolith_training.agile.heads import Head

GRAPH_FILE = "detector.onnx"


def write_detector(
    out: Path,
    embedder: Embedder,
    heads: Mapping[str, Head],
    thresholds: Mapping[str, float],
    *,
    bandwidth_hz: float | None = None,
    description: str = "",
    training_data: TrainingData | None = None,
    quality: Quality | None = None,
    files: Mapping[str, bytes] | None = None,
) -> Bundle:
    """Write a bundle with one class for each head. A score is the sigmoid of the head's logit.

    `thresholds` are scores, from 0 to 1. `bandwidth_hz` is half the lowest sample rate that the heads were
    trained on. `files` are kept in the bundle, with checksums.
    """
    if not heads:
        raise OtolithError("There is no trained head to export.")
    weights = np.column_stack([head.weights for head in heads.values()])
    if len(weights) != embedder.dimension:
        raise OtolithError(
            f"The heads take {len(weights)} values, but {embedder.name} gives {embedder.dimension}: "
            "they were trained with another embedder."
        )
    node = GraphWriter("head")
    biases = [float(head.bias) for head in heads.values()]
    node("Sigmoid", node("Gemm", EMBEDDING, weights, biases), out=GRAPH_OUTPUT)
    model = onnx.load_from_string(embedder.graph)
    node.append_to(model, GRAPH_OUTPUT)
    use = embedder.use
    if embedder.bands > 1:
        low_hz, high_hz = _used_hz(embedder, weights)
        use = use.model_copy(update={"low_hz": low_hz, "high_hz": high_hz})
    return write_bundle(
        out,
        {**(files or {}), GRAPH_FILE: model.SerializeToString()},
        description=description,
        classes=list(heads),
        thresholds=[thresholds[name] for name in heads],
        min_bandwidth_hz=[_min_bandwidth_hz(embedder, head, bandwidth_hz) for head in heads.values()],
        frontend=embedder.frontend,
        graphs=Graphs(cpu=GRAPH_FILE, cuda=GRAPH_FILE),
        parameters=weights.size + len(heads),
        embedder=use,
        training_data=training_data,
        quality=quality,
    )


def _used_hz(embedder: Embedder, weights: np.ndarray) -> tuple[float, float]:
    """The limits of the bands to which a head, or a column for each head, gives any weight."""
    bands_hz = embedder.band.all_hz or [(0, 0)]
    parts = zip(bands_hz, np.split(weights, embedder.bands), strict=True)
    used_hz = [limits_hz for limits_hz, part in parts if part.any()] or bands_hz
    return used_hz[0][0], used_hz[-1][1]


def _min_bandwidth_hz(embedder: Embedder, head: Head, bandwidth_hz: float | None) -> float:
    """A recording must carry all that the head uses but its top octave, or as much as the training audio."""
    needed_hz = _used_hz(embedder, head.weights)[1] / 2
    return needed_hz if bandwidth_hz is None else min(needed_hz or bandwidth_hz, bandwidth_hz)
