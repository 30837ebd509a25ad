"""Puts a front end before a network, in one ONNX graph."""

from typing import Any

import numpy as np
import onnx
from onnx import helper

from otolith.frontends import FrontEnd
from otolith.frontends.graph import functions, kernels  # noqa: F401 - they register the traced forms
from otolith.frontends.graph.array import Traced
from otolith.frontends.graph.inputs import BANDWIDTHS, FAULTS, LENGTHS, SAMPLES, parts
from otolith.frontends.graph.writer import FIRST_OPSET, Writer


def join(frontend: FrontEnd, network: bytes) -> bytes:
    """The network, taking what `inputs.feed` gives. The features and `FAULTS` become further outputs."""
    model = onnx.load_from_string(network)
    graph = model.graph
    opset = max(entry.version for entry in model.opset_import if entry.domain in ("", "ai.onnx"))
    if opset < FIRST_OPSET:
        raise ValueError(f"the network has opset {opset}, and the front end needs at least {FIRST_OPSET}")

    writer = Writer(opset)
    bandwidth_hz: Any = Traced(writer, BANDWIDTHS, np.float64, ())
    inputs, channels = [bandwidth_hz], []
    for index, part in enumerate(parts(frontend)):
        length = Traced(writer, LENGTHS.format(index), np.int64, ())
        samples: Any = Traced(writer, SAMPLES.format(index), np.float32, [part.window_samples], [length])
        inputs += [samples, length]
        channels.append(part.features(samples, bandwidth_hz=bandwidth_hz))
    features: Any = np.concatenate(channels)
    faults = (features - features).sum()

    weights = {tensor.name for tensor in graph.initializer}
    (entrance,) = (value for value in graph.input if value.name not in weights)
    outputs = {entrance.name: features, FAULTS: faults}
    nodes, constants = writer.needed_for(array.name for array in outputs.values())
    nodes += [helper.make_node("Identity", [array.name], [name]) for name, array in outputs.items()]
    nodes += graph.node
    graph.input.remove(entrance)
    graph.input.extend(_described(array.name, array) for array in inputs)
    graph.output.extend(_described(name, array) for name, array in outputs.items())
    graph.initializer.extend(constants)
    graph.ClearField("node")
    graph.node.extend(nodes)
    return model.SerializeToString()


def _described(name: str, array: Traced) -> onnx.ValueInfoProto:
    kind = helper.np_dtype_to_tensor_dtype(array.dtype)
    return helper.make_tensor_value_info(name, kind, ["batch", *array.room])
