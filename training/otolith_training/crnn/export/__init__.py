"""From a trained network to checked ONNX graphs."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Literal

import numpy as np
from torch import nn

from otolith.errors import OtolithError
from otolith.inference.card import ExportCheck, Graphs
from otolith_training.crnn.export.check import compare, graph_scores, network_scores, passes
from otolith_training.crnn.export.plain import plain_onnx

__all__ = ["Exported", "Precision", "export_network", "plain_onnx"]

Precision = Literal["auto", "float32", "int8"]

FLOAT_FILE = "model.onnx"


@dataclass(frozen=True)
class Exported:
    files: dict[str, bytes]
    graphs: Graphs
    check: ExportCheck


def export_network(
    network: nn.Module,
    *,
    calibration: np.ndarray,
    check: np.ndarray,
    thresholds: Sequence[float],
    precision: Precision = "auto",
) -> Exported:
    """Export a network, and compare the graph with it on the features `check`, (n, *shape)."""
    graph = plain_onnx(network, check.shape[1:])
    expected = network_scores(network, check)
    result = compare(graph_scores(graph, check), expected, thresholds=thresholds, precision="float32")
    if not passes(result):
        raise OtolithError(f"The exported scores differ from PyTorch's by {result.max_score_difference:.2g}.")
    return Exported({FLOAT_FILE: graph}, Graphs(cpu=FLOAT_FILE, cuda=FLOAT_FILE), result)
