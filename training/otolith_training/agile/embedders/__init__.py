"""Embedders: windows of audio to vectors, on onnxruntime."""

from otolith.errors import OtolithError
from otolith.frontends import BandSpectrogram
from otolith.frontends.mel import MelSpectrogram
from otolith.inference.card import GRAPH_INPUT, EmbedderUse
from otolith_training.agile.bands import Band
from otolith_training.agile.embedders.embedder import EMBEDDING, Embedder
from otolith_training.agile.embedders.graphs import GraphWriter

__all__ = ["Embedder", "load_embedder"]


def load_embedder(name: str, band: Band) -> Embedder:
    """An embedder, by name or by the path of its spec, fitted to a band."""
    if name != "builtin":
        raise OtolithError(f"No embedder named {name!r}.")
    high_hz = band.high_hz or 1000
    mel = MelSpectrogram(
        sample_rate=round(2 * high_hz), window_s=band.window_s or 3, n_fft=256, hop_length=64, fmax_hz=high_hz
    )
    frontend, node = BandSpectrogram(mel=mel), GraphWriter("builtin")
    pooled = [node(op, GRAPH_INPUT, axes=[3]) for op in ("ReduceMax", "ReduceMean")]
    node("Flatten", node("Concat", *pooled, axis=1), out=EMBEDDING)
    use = EmbedderUse(name=name, licence="Apache-2.0", source="Otolith")
    return Embedder(
        use, band, frontend, node.model(GRAPH_INPUT, frontend.shape, EMBEDDING).SerializeToString()
    )
