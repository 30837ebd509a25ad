"""Choosing the graphs that a bundle carries, and checking them against the network."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cache
from typing import Literal, get_args

import numpy as np
from torch import nn

from otolith.errors import OtolithError
from otolith.inference.card import ExportCheck, Graphs
from otolith_training.crnn.export.check import (
    FLOAT_MAX_DIFFERENCE,
    compare,
    graph_scores,
    network_scores,
    passes,
)
from otolith_training.crnn.export.plain import plain_onnx
from otolith_training.crnn.export.quantise import convolution_work, quantise
from otolith_training.crnn.export.rewrite import Form, form_for_cpu, form_for_gpu, form_for_int8, rewrite
from otolith_training.crnn.export.tidy import tidy
from otolith_training.crnn.settings import Precision

FLOAT_FILE = "model.onnx"
CPU_FILE = "model-cpu.onnx"
# Below this many multiplications a frame, converting to int8 and back takes as long as it saves.
# Counting, unlike timing, makes the same choice on every machine and every run.
INT8_MIN_WORK = 10_000
GPU_CHECK_WINDOWS = 8  # its rewrites are exact, so a mistake shows on any window


@dataclass(frozen=True)
class Exported:
    """`check` is that of the CPU graph. `refused` is that of an int8 graph that `auto` turned down."""

    files: dict[str, bytes]
    graphs: Graphs
    check: ExportCheck
    refused: ExportCheck | None = None


def export_network(
    network: nn.Module,
    *,
    calibration: np.ndarray,
    check: np.ndarray,
    thresholds: Sequence[float],
    precision: Precision = "auto",
) -> Exported:
    """ONNX graphs for the CPU and the GPU, from features (batch, *shape) to scores.

    `calibration` sets the ranges of int8, and `check` compares the result with the network. They are
    features, (n, *shape), of different windows. `auto` takes int8 if it is faster and passes that check.
    """
    _check_arguments(calibration, check, precision)
    shape = check.shape[1:]
    expected = network_scores(network, check)
    if not np.isfinite(expected).all():
        raise OtolithError("The network gives scores that are not numbers: its training diverged.")
    if len(thresholds) != expected.shape[1]:
        raise OtolithError(f"There are {len(thresholds)} thresholds for {expected.shape[1]} classes.")

    @cache
    def float_graph(form: Form) -> bytes:
        return tidy(plain_onnx(rewrite(network, shape, form), shape), shape)

    def measure(graph: bytes, kind: Literal["float32", "int8"], count: int | None = None) -> ExportCheck:
        scores = graph_scores(graph, check[:count])
        result = compare(scores, expected[:count], thresholds=thresholds, precision=kind)
        if kind == "float32" and not passes(result):
            raise OtolithError(
                f"The exported scores differ from PyTorch's by up to {result.max_score_difference:.2g}, "
                f"and {FLOAT_MAX_DIFFERENCE:g} is allowed."
            )
        return result

    gpu = float_graph(form_for_gpu)
    measure(gpu, "float32", GPU_CHECK_WINDOWS)
    attempts: list[tuple[bytes, ExportCheck]] = []
    if precision != "float32" and len(calibration):
        # The second form leaves the features and the first convolution in float32.
        sources = map(float_graph, (form_for_int8, form_for_cpu))
        for graph in _int8_graphs(sources, calibration, insist=precision == "int8"):
            if passes(result := measure(graph, "int8")):
                return _exported(graph, gpu, result)
            attempts.append((graph, result))
    closest = min(attempts, key=lambda attempt: attempt[1].mean_score_difference, default=None)
    if closest and precision == "int8":
        return _exported(closest[0], gpu, closest[1])
    cpu = float_graph(form_for_cpu)
    return _exported(cpu, gpu, measure(cpu, "float32"), refused=closest[1] if closest else None)


def _int8_graphs(sources: Iterator[bytes], calibration: np.ndarray, *, insist: bool) -> Iterator[bytes]:
    """Each different graph, with int8 where it pays; or, on insisting, at least where it pays most."""
    previous = None
    for graph in sources:
        if graph == previous:
            continue
        previous = graph
        work = convolution_work(graph, calibration[0])
        enough = min(INT8_MIN_WORK, max(work.values())) if insist else INT8_MIN_WORK
        if names := {name for name, products in work.items() if products >= enough}:
            yield quantise(graph, calibration, names=names)


def _exported(cpu: bytes, gpu: bytes, check: ExportCheck, refused: ExportCheck | None = None) -> Exported:
    cpu_file = FLOAT_FILE if cpu == gpu else CPU_FILE
    return Exported({FLOAT_FILE: gpu, cpu_file: cpu}, Graphs(cpu=cpu_file, cuda=FLOAT_FILE), check, refused)


def _check_arguments(calibration: np.ndarray, check: np.ndarray, precision: str) -> None:
    if precision not in get_args(Precision):
        raise OtolithError(
            f"The precision must be one of {', '.join(get_args(Precision))}, not {precision!r}."
        )
    if check.ndim != 4 or not len(check):
        raise OtolithError("Export needs the features of at least one window to check its graphs on.")
    if precision == "int8" and not len(calibration):
        raise OtolithError("int8 needs windows to calibrate on. Add segments, or export in float32.")
    if len(calibration) and calibration.shape[1:] != check.shape[1:]:
        raise OtolithError("The features for calibration and for the check differ in shape.")
    if not (np.isfinite(calibration).all() and np.isfinite(check).all()):
        raise OtolithError("The features for export hold values that are not numbers.")
