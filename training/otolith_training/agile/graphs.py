"""Writing and running small ONNX graphs."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import onnx
import onnxruntime
from onnx import helper, numpy_helper

OPSET = 17
IR_VERSION = 8


def open_session(graph: bytes) -> onnxruntime.InferenceSession:
    """A CPU session that runs on its caller's thread alone."""
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = options.inter_op_num_threads = 1
    return onnxruntime.InferenceSession(graph, options, ["CPUExecutionProvider"])


class GraphWriter:
    """`writer("Add", "x", array)` appends a node and returns its output's name. Arrays become weights."""

    def __init__(self, prefix: str) -> None:
        self._prefix = prefix
        self.nodes: list[onnx.NodeProto] = []
        self.weights: list[onnx.TensorProto] = []

    def __call__(self, op: str, *inputs: Any, out: str | None = None, **attributes: Any) -> str:
        out = out or f"{self._prefix}/{op}_{len(self.nodes)}"
        names = [value if isinstance(value, str) else self._weight(value) for value in inputs]
        self.nodes.append(helper.make_node(op, names, [out], **attributes))
        return out

    def model(
        self,
        source: str,
        shape: Sequence[int],
        result: str,
        *,
        dtype: int = onnx.TensorProto.FLOAT,
        batch: int | str = "batch",
    ) -> onnx.ModelProto:
        """The nodes as a model from a batch of `shape` to float32 (batch, columns)."""
        graph = helper.make_graph(
            self.nodes,
            self._prefix,
            [helper.make_tensor_value_info(source, dtype, [batch, *shape])],
            [matrix(result)],
            self.weights,
        )
        return helper.make_model(graph, opset_imports=[helper.make_opsetid("", OPSET)], ir_version=IR_VERSION)

    def append_to(self, model: onnx.ModelProto, result: str) -> None:
        """Put the nodes after a model's own, and make `result` its only output."""
        model.graph.node.extend(self.nodes)
        model.graph.initializer.extend(self.weights)
        del model.graph.output[:]
        model.graph.output.append(matrix(result))

    def _weight(self, value: Any) -> str:
        array = np.asarray(value)
        array = array.astype(np.float32 if array.dtype.kind == "f" else np.int64)
        self.weights.append(numpy_helper.from_array(array, f"{self._prefix}/weight_{len(self.weights)}"))
        return self.weights[-1].name


def matrix(name: str) -> onnx.ValueInfoProto:
    return helper.make_tensor_value_info(name, onnx.TensorProto.FLOAT, [None, None])
