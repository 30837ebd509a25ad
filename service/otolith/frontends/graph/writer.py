"""Collects the nodes and constants of an ONNX graph."""

from collections.abc import Iterable
from typing import Any

import numpy as np
import onnx
from onnx import helper, numpy_helper

from otolith.frontends.graph import PREFIX

FIRST_OPSET = 14


class Writer:
    """Writes for any opset from `FIRST_OPSET` on, so that the network behind needs no conversion."""

    def __init__(self, opset: int) -> None:
        self.opset = opset
        self._nodes: list[onnx.NodeProto] = []
        self._constants: list[onnx.TensorProto] = []

    def node(self, op: str, *inputs: Any, outputs: int = 1, **attributes: Any) -> str:
        """Add a node, and return the name of its first output. Inputs that are not names become constants."""
        name = f"{PREFIX}{op}_{len(self._nodes)}"
        names = [value if isinstance(value, str) else self.constant(value) for value in inputs]
        results = [f"{name}:{index}" for index in range(outputs)]
        self._nodes.append(helper.make_node(op, names, results, name, **attributes))
        return results[0]

    def constant(self, value: Any) -> str:
        name = f"{PREFIX}constant_{len(self._constants)}"
        self._constants.append(numpy_helper.from_array(np.asarray(value), name))
        return name

    def reduction(self, op: str, source: str, axes: list[int], *, keepdims: bool) -> str:
        if op == "ReduceSum" or self.opset >= 18:
            return self.node(op, source, axes, keepdims=int(keepdims))
        return self.node(op, source, axes=axes, keepdims=int(keepdims))

    def needed_for(self, results: Iterable[str]) -> tuple[list[onnx.NodeProto], list[onnx.TensorProto]]:
        """The nodes, in order, and the constants that these results depend on."""
        needed, nodes = set(results), []
        for node in reversed(self._nodes):
            if needed.intersection(node.output):
                needed.update(node.input)
                nodes.append(node)
        return nodes[::-1], [constant for constant in self._constants if constant.name in needed]
