"""The default embedder: a small network that has heard only simulated calls, beside plain measurements."""

from importlib.resources import files

import onnx
from pydantic import ValidationError

from otolith.errors import OtolithError, describe
from otolith.frontends import Zoom, ZoomStack
from otolith.frontends.zoom import CHANNELS, COLUMNS, ROWS
from otolith.inference.card import GRAPH_INPUT, GRAPH_OUTPUT, EmbedderUse
from otolith_training.agile.bands import OCTAVES, WINDOWS_S, Band
from otolith_training.agile.embedders.embedder import EMBEDDING, Embedder
from otolith_training.agile.graphs import GraphWriter

NAME = "builtin"
NETWORK = files(__package__) / "traits.onnx"  # made by `otolith_training.agile.pretraining`
UNFITTED_HIGH_HZ = 2000.0
TRAITS = "traits"
STEADY, RHYTHM = 1, 3  # the front end's channels


def builtin_embedder(band: Band) -> Embedder:
    """Without a band, it hears what most fish and baleen whales make."""
    high_hz = band.high_hz or UNFITTED_HIGH_HZ
    low_hz = high_hz / 2**OCTAVES if band.low_hz is None else band.low_hz
    limits_hz, window_s = sorted([(low_hz, high_hz), *band.beside_hz]), band.window_s or WINDOWS_S[0]
    low_hz, high_hz = limits_hz[0][0], limits_hz[-1][1]
    try:
        zooms = [Zoom(sample_rate=round(2 * high), low_hz=low, window_s=window_s) for low, high in limits_hz]
        frontend = ZoomStack(zooms=tuple(zooms)) if band.beside_hz else zooms[0]
    except ValidationError as error:
        raise OtolithError(
            f"The built-in embedder cannot take {low_hz:g}-{high_hz:g} Hz: {describe(error)}."
        ) from None
    use = EmbedderUse(name=NAME, licence="Apache-2.0", source="Otolith", low_hz=low_hz, high_hz=high_hz)
    return Embedder(use, band, frontend, _over_bands(_graph(), len(zooms)).SerializeToString())


def _graph() -> onnx.ModelProto:
    """Pooled over time, so that it does not matter when a call falls. The factors even out the parts."""
    model = onnx.load_from_string(NETWORK.read_bytes())
    (last,) = (node for node in model.graph.node if GRAPH_OUTPUT in node.output)
    last.output[0] = TRAITS
    node = GraphWriter(NAME)

    def pooled(op: str, maps: str, axis: int) -> str:
        return node(op, maps, axes=[axis], keepdims=0)

    def by_region(op: str) -> str:
        """Each trait's peak or mean in each of eight regions of the band."""
        pairs = node("Reshape", pooled(op, TRAITS, 3), [0, -1, 2])
        return node("Sqrt", pooled(op, pairs, 2))

    steady, rhythm = (node("Gather", GRAPH_INPUT, channel, axis=1) for channel in (STEADY, RHYTHM))
    parts = (
        (by_region("ReduceMax"), 1.0),
        (by_region("ReduceMean"), 2.0),
        (pooled("ReduceMean", steady, 2), 0.5),
        (pooled("ReduceMean", rhythm, 2), 0.5),
        (pooled("ReduceMax", rhythm, 2), 0.5),
    )
    node("Concat", *(node("Mul", part, factor) for part, factor in parts), axis=1, out=EMBEDDING)
    node.append_to(model, EMBEDDING)
    return model


def _over_bands(model: onnx.ModelProto, bands: int) -> onnx.ModelProto:
    """Run a model on a window's bands as one batch, and join their embeddings."""
    if bands == 1:
        return model
    inner = onnx.compose.add_prefix_graph(model.graph, "band/")
    node = GraphWriter("bands")
    node("Reshape", GRAPH_INPUT, [-1, CHANNELS, ROWS, COLUMNS], out=inner.input[0].name)
    node.nodes.extend(inner.node)
    node.weights.extend(inner.initializer)
    by_window = node("Concat", node("Shape", GRAPH_INPUT, end=1), [-1], axis=0)
    node("Reshape", inner.output[0].name, by_window, out=EMBEDDING)
    return node.model(GRAPH_INPUT, (bands * CHANNELS, ROWS, COLUMNS), EMBEDDING)
