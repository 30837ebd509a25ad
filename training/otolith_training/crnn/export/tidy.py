"""Removing what tracing leaves in a graph: arithmetic on constants and on shapes."""

import tempfile
from pathlib import Path

import numpy as np
import onnx
import onnxruntime
from onnx import numpy_helper

from otolith.inference.card import GRAPH_INPUT
from otolith_training.crnn.export.graph import open_probe, prune
from otolith_training.crnn.systems import Shape


def tidy(graph: bytes, shape: Shape) -> bytes:
    """The same function of (batch, *shape), in fewer nodes and with every weight an initializer."""
    model = _fold_constants(graph)
    _freeze_sizes(model, shape)
    _drop_zero_states(model.graph)
    prune(model.graph)
    return model.SerializeToString()


def _fold_constants(graph: bytes) -> onnx.ModelProto:
    """onnxruntime's basic optimisations, which use standard operators and hold on any device."""
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = 1
    options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_ENABLE_BASIC
    with tempfile.TemporaryDirectory() as folder:
        options.optimized_model_filepath = str(Path(folder, "folded.onnx"))
        # Transposes stay where they are: which ones can go depends on the layout that the device wants.
        onnxruntime.InferenceSession(
            graph, options, providers=["CPUExecutionProvider"], disabled_optimizers=["TransposeOptimizer"]
        )
        model = onnx.load(options.optimized_model_filepath)
    standard = [opset for opset in model.opset_import if not opset.domain]
    del model.opset_import[:], model.graph.value_info[:]
    model.opset_import.extend(standard)
    return model


def _freeze_sizes(model: onnx.ModelProto, shape: Shape) -> None:
    """Only the batch size varies, so two runs show which computed sizes are in fact constant."""
    nodes = model.graph.node
    computed = {name for node in nodes for name in node.output}
    reshapes = [node for node in nodes if node.op_type == "Reshape" and node.input[1] in computed]
    slices = [node for node in nodes if node.op_type == "Slice"]
    bounds = {name for node in slices for name in node.input[1:] if name in computed}
    if not (names := [*(node.output[0] for node in reshapes), *sorted(bounds)]):
        return
    session = open_probe(model.SerializeToString(), names)
    runs = (session.run(names, {GRAPH_INPUT: np.zeros((batch, *shape), np.float32)}) for batch in (1, 2))
    values = dict(zip(names, zip(*runs, strict=True), strict=True))

    def freeze(node: onnx.NodeProto, position: int, value: np.ndarray) -> None:
        node.input[position] = f"{node.output[0]}/{position}"
        model.graph.initializer.append(numpy_helper.from_array(value, node.input[position]))

    for node in reshapes:
        first, second = (np.array(output.shape, np.int64) for output in values[node.output[0]])
        if np.sum(first != second) <= 1:
            freeze(node, 1, np.where(first == second, first, -1))
    for node in slices:
        for position, name in enumerate(node.input):
            if name in bounds and np.array_equal(*values[name]):
                freeze(node, position, values[name][0])


def _drop_zero_states(graph: onnx.GraphProto) -> None:
    """A GRU starts from zeros unless told otherwise, so it need not be given any."""
    zeros = {
        node.output[0]
        for node in graph.node
        if node.op_type == "ConstantOfShape"
        and not any(numpy_helper.to_array(value.t).any() for value in node.attribute)
    }
    for node in graph.node:
        if node.op_type == "GRU" and node.input[-1] in zeros:
            del node.input[-1]
