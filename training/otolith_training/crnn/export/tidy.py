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

TAKES_SIZES = {"Reshape", "Slice"}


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
    computed = {name for node in model.graph.node for name in node.output}
    uses = [
        (node, position)
        for node in model.graph.node
        if node.op_type in TAKES_SIZES
        for position, name in enumerate(node.input)
        if position and name in computed
    ]
    if not (names := sorted({node.input[position] for node, position in uses})):
        return
    session = open_probe(model.SerializeToString(), names)
    runs = (session.run(names, {GRAPH_INPUT: np.zeros((batch, *shape), np.float32)}) for batch in (1, 2))
    values = dict(zip(names, zip(*runs, strict=True), strict=True))
    for number, (node, position) in enumerate(uses):
        first, second = values[node.input[position]]
        sizes = np.where(first == second, first, -1)
        if (first == second).all() or (node.op_type == "Reshape" and (sizes == -1).sum() == 1):
            node.input[position] = f"sizes/{number}"
            model.graph.initializer.append(numpy_helper.from_array(sizes, node.input[position]))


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
