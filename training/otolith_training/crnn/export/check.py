"""Comparing an exported graph with the PyTorch network that it came from."""

from collections.abc import Iterator, Sequence
from typing import Literal

import numpy as np
import torch
from torch import nn

from otolith.inference.card import GRAPH_INPUT, ExportCheck
from otolith_training.crnn.export.graph import open_session
from otolith_training.crnn.export.plain import scorer
from otolith_training.crnn.fused import standard_layers

BATCH = 2  # more than one, to exercise the free axis; few, as a paper-size BR takes 0.2 GB a window
FLOAT_MAX_DIFFERENCE = 1e-4
INT8_MEAN_DIFFERENCE = 0.005
INT8_LABELS_UNCHANGED = 0.995


def batches(features: np.ndarray) -> Iterator[np.ndarray]:
    for start in range(0, len(features), BATCH):
        yield np.array(features[start : start + BATCH], np.float32)


def network_scores(network: nn.Module, features: np.ndarray) -> np.ndarray:
    model = scorer(network)
    with torch.no_grad(), standard_layers(), torch.autocast("cpu", enabled=False):
        return np.concatenate([model(torch.from_numpy(batch)).numpy() for batch in batches(features)])


def graph_scores(graph: bytes, features: np.ndarray) -> np.ndarray:
    session = open_session(graph)
    return np.concatenate([session.run(None, {GRAPH_INPUT: batch})[0] for batch in batches(features)])


def compare(
    scores: np.ndarray,
    expected: np.ndarray,
    *,
    thresholds: Sequence[float],
    precision: Literal["float32", "int8"],
) -> ExportCheck:
    differences = np.abs(scores - expected)
    limits = np.asarray(thresholds)
    return ExportCheck(
        precision=precision,
        segments=len(scores),
        max_score_difference=float(differences.max()),
        mean_score_difference=float(differences.mean()),
        labels_unchanged=float(np.mean((scores >= limits) == (expected >= limits))),
    )


def passes(check: ExportCheck) -> bool:
    if check.precision == "float32":
        return check.max_score_difference <= FLOAT_MAX_DIFFERENCE
    return (
        check.labels_unchanged >= INT8_LABELS_UNCHANGED and check.mean_score_difference < INT8_MEAN_DIFFERENCE
    )
