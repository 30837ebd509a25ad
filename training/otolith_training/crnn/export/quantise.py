"""Convolutions in int8, with ranges fixed by calibration, so that no window's score depends on another.

Weights have a scale for each kernel, and stay within +-63. A CPU without VNNI adds pairs of products in
16 bits, which saturate beyond 32767; 2 x 255 x 63 is less.
"""

import math
from collections.abc import Collection, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import onnx
import torch
from onnx import numpy_helper

from otolith_training.crnn.export.calibrate import Seen, calibrate
from otolith_training.crnn.export.graph import attributes, prune, readers

WEIGHT_LIMIT = 63
BIAS_LIMIT = 2**30  # half of int32, which must hold the sum of products as well
INT8_LANES = 4  # onnxruntime's fast int8 kernels take input channels four at a time
MOVES = {"Transpose", "Reshape"}
COMMUTES = MOVES | {"MaxPool", "Relu"}  # these give the same whether rounding comes before or after


@dataclass(frozen=True)
class Site:
    """A convolution, with the nodes on either side that can work on bytes too."""

    before: list[onnx.NodeProto]
    conv: onnx.NodeProto
    after: list[onnx.NodeProto]

    @property
    def source(self) -> str:
        return [*self.before, self.conv][0].input[0]

    @property
    def result(self) -> str:
        return [self.conv, *self.after][-1].output[0]


def convolution_work(graph: bytes, window: np.ndarray) -> dict[str, int]:
    """The multiplications for each frame of `window`, in each convolution that could be in int8, by name.

    One with too few input channels for the int8 kernels counts as having none to save.
    """
    body = onnx.load_from_string(graph).graph
    kernels = {tensor.name: tensor.dims for tensor in body.initializer if len(tensor.dims) == 4}
    convs = [node for node in body.node if node.op_type == "Conv" and node.input[1] in kernels]
    seen = calibrate(graph, [conv.output[0] for conv in convs], window[None])
    work = {}
    for conv in convs:
        _, channels, *taps = kernels[conv.input[1]]
        products = seen[conv.output[0]].mean.size * channels * math.prod(taps)
        work[conv.name] = 0 if channels < INT8_LANES else products // window.shape[-1]
    return work


def quantise(graph: bytes, calibration: np.ndarray, *, names: Collection[str]) -> bytes:
    """The graph with the convolutions of these names in int8."""
    model = onnx.load_from_string(graph)
    sites = [_site(model.graph, node) for node in model.graph.node if node.name in names]
    watched = {name for site in sites for name in (site.source, site.conv.input[0], site.result)}
    writer = _Writer(model.graph, calibrate(graph, sorted(watched), calibration))
    by_result = {site.result: site for site in sites}
    sources = {site.source for site in sites}
    for node in model.graph.node:
        writer.nodes.append(node)
        if site := by_result.get(node.output[0]):
            writer.write_site(site)
        elif node.op_type == "Split" and sources.issuperset(node.output):
            writer.write_split(node)
        elif node.op_type == "Concat" and by_result.keys() >= set(node.input):
            writer.write_concat(node)
    del model.graph.node[:]
    model.graph.node.extend(writer.nodes)
    prune(model.graph)
    return model.SerializeToString()


def _site(graph: onnx.GraphProto, conv: onnx.NodeProto) -> Site:
    read_by = readers(graph)
    made_by = {node.output[0]: node for node in graph.node}
    chain = [conv]
    while (node := made_by.get(chain[0].input[0])) and node.op_type in MOVES:
        chain.insert(0, node)
    position = len(chain) - 1
    while len(nodes := read_by[chain[-1].output[0]]) == 1 and nodes[0].op_type in COMMUTES:
        chain.append(nodes[0])
    return Site(chain[:position], conv, chain[position + 1 :])


def _round_weights(weight: np.ndarray, *, min_scales: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Whole numbers within the limit, and each kernel's scale."""
    scales = np.maximum(np.abs(weight).max(axis=(1, 2, 3)) / WEIGHT_LIMIT, min_scales).astype(np.float32)
    return np.rint(weight / scales[:, None, None, None]).astype(np.int8), scales


def _mean_effect(conv: onnx.NodeProto, weight: np.ndarray, mean_input: np.ndarray) -> np.ndarray:
    """The mean output of each kernel of `weight`, were it the convolution's."""
    options = attributes(conv)
    top, left, bottom, right = options["pads"]
    padded = torch.nn.functional.pad(torch.from_numpy(mean_input), (left, right, top, bottom))
    outputs = torch.nn.functional.conv2d(
        padded, torch.from_numpy(weight), None, options["strides"], 0, options["dilations"], options["group"]
    )
    return outputs.mean(dim=(0, 2, 3)).numpy()


class _Writer:
    """Collects the new graph's nodes in order."""

    def __init__(self, graph: onnx.GraphProto, seen: dict[str, Seen]) -> None:
        self.graph, self.seen = graph, seen
        self.initializers = {tensor.name: tensor for tensor in graph.initializer}
        self.nodes: list[onnx.NodeProto] = []
        self.as_bytes: dict[str, str] = {}  # float tensors that also exist in int8

    def write_site(self, site: Site) -> None:
        source, result = self.seen[site.source], self.seen[site.result]
        if site.source not in self.as_bytes:
            self.as_bytes[site.source] = self.add(
                "QuantizeLinear", site.source, source.scale, source.zero_point
            )
        values = self.repeat(site.before, self.as_bytes[site.source])

        weight, *bias = (numpy_helper.to_array(self.initializers[name]) for name in site.conv.input[1:])
        # A kernel that has died has tiny weights, on whose scale its bias would overflow.
        min_scales = (np.abs(sum(bias)) + result.scale) / source.scale / BIAS_LIMIT
        whole, scales = _round_weights(weight, min_scales=min_scales)
        error = whole * scales[:, None, None, None] - weight
        corrected = sum(bias) - _mean_effect(site.conv, error, self.seen[site.conv.input[0]].mean)
        values = self.add(
            "QLinearConv",
            *(values, source.scale, source.zero_point),
            *(whole, scales, np.zeros(len(scales), np.int8)),
            *(result.scale, result.zero_point),
            np.rint(corrected / (scales * source.scale)).astype(np.int32),
            **attributes(site.conv),
        )
        # After a ReLU the range starts at zero, so rounding into it is the ReLU.
        values = self.repeat([node for node in site.after if node.op_type != "Relu"], values)
        self.as_bytes[site.result] = values
        self.restore(site.result, values, result.scale, result.zero_point)

    def write_split(self, split: onnx.NodeProto) -> None:
        """Round before splitting into single rows, as bytes are quicker to copy."""
        axis = attributes(split)["axis"]
        if rounding := self.by_row(split.output, axis):
            values = self.add("QuantizeLinear", split.input[0], *rounding, axis=axis)
            self.add("Split", values, *split.input[1:], axis=axis)
            self.as_bytes |= {name: f"int8/{name}" for name in split.output}
            self.nodes[-1].output[:] = [self.as_bytes[name] for name in split.output]

    def write_concat(self, concat: onnx.NodeProto) -> None:
        axis = attributes(concat)["axis"]
        if rounding := self.by_row(concat.input, axis):
            values = self.add("Concat", *(self.as_bytes[name] for name in concat.input), axis=axis)
            self.restore(concat.output[0], values, *rounding, axis=axis)

    def by_row(self, names: Sequence[str], axis: int) -> tuple[np.ndarray, np.ndarray] | None:
        """The scales and zero points of these tensors, if each is a single row along `axis`."""
        rows = [self.seen[name] for name in names]
        if any(row.mean.shape[axis] != 1 for row in rows):
            return None
        return np.array([row.scale for row in rows]), np.array([row.zero_point for row in rows])

    def restore(self, name: str, values: str, *rounding: Any, **options: Any) -> None:
        """Make the float tensor `name` from bytes. The node that made it is left for pruning."""
        next(node for node in reversed(self.nodes) if name in node.output).output[0] = f"replaced/{name}"
        self.add("DequantizeLinear", values, *rounding, **options)
        self.nodes[-1].output[0] = name

    def repeat(self, nodes: list[onnx.NodeProto], values: str) -> str:
        for node in nodes:
            values = self.add(node.op_type, values, *node.input[1:], **attributes(node))
        return values

    def add(self, op_type: str, *inputs: Any, **options: Any) -> str:
        """Append a node, with initializers for the inputs that are not names, and name its output."""
        name = f"int8/{len(self.nodes)}/{op_type}"
        names = [value if isinstance(value, str) else f"{name}/{i}" for i, value in enumerate(inputs)]
        for label, value in zip(names, inputs, strict=True):
            if not isinstance(value, str):
                self.graph.initializer.append(numpy_helper.from_array(np.asarray(value), label))
        self.nodes.append(onnx.helper.make_node(op_type, names, [name], name=name, **options))
        return name
