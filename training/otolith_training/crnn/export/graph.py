"""Reading, running and pruning ONNX graphs."""

from collections import defaultdict
from collections.abc import Sequence
from typing import Any

import onnx
import onnxruntime
import torch


def open_session(graph: bytes) -> onnxruntime.InferenceSession:
    """A CPU session with as many threads as PyTorch has been given."""
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = torch.get_num_threads()
    return onnxruntime.InferenceSession(graph, options, providers=["CPUExecutionProvider"])


def open_probe(graph: bytes, names: Sequence[str]) -> onnxruntime.InferenceSession:
    """A session whose outputs are the graph's inner tensors of these names."""
    model = onnx.load_from_string(graph)
    del model.graph.output[:]
    model.graph.output.extend(map(onnx.helper.make_empty_tensor_value_info, names))
    prune(model.graph)
    return open_session(model.SerializeToString())


def attributes(node: onnx.NodeProto) -> dict[str, Any]:
    return {attribute.name: onnx.helper.get_attribute_value(attribute) for attribute in node.attribute}


def readers(graph: onnx.GraphProto) -> dict[str, list[onnx.NodeProto]]:
    """The nodes that read each tensor."""
    found = defaultdict(list)
    for node in graph.node:
        for name in node.input:
            found[name].append(node)
    return found


def prune(graph: onnx.GraphProto) -> None:
    """Remove the nodes and initializers that no output needs."""
    needed = {output.name for output in graph.output}
    for index in reversed(range(len(graph.node))):
        if needed.isdisjoint(graph.node[index].output):
            del graph.node[index]
        else:
            needed.update(graph.node[index].input)
    for index in reversed(range(len(graph.initializer))):
        if graph.initializer[index].name not in needed:
            del graph.initializer[index]
