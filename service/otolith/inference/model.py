"""A bundle made ready to run: windows of samples in, scores out."""

import warnings
from collections.abc import Sequence
from importlib.metadata import distributions
from time import perf_counter
from typing import NamedTuple

import numpy as np
import onnxruntime

from otolith.errors import OtolithError
from otolith.inference import DEVICES, Device
from otolith.inference.bundle import Bundle, corrupt
from otolith.inference.card import GRAPH_INPUT, GRAPH_OUTPUT
from otolith.inference.workers import single_threaded_blas

CPU, CUDA = "CPUExecutionProvider", "CUDAExecutionProvider"
GPU_INSTALL = "pip uninstall -y onnxruntime onnxruntime-gpu && pip install onnxruntime-gpu"


class Scored(NamedTuple):
    scores: np.ndarray
    frontend_s: float
    inference_s: float


class Model:
    """Safe to call from many threads. Each call runs on its caller's thread alone."""

    def __init__(self, bundle: Bundle, device: Device) -> None:
        self.name, self.card = bundle.name, bundle.card
        self._session = _open_session(bundle, device)
        self.device: Device = "cuda" if self._session.get_providers()[0] == CUDA else "cpu"
        _check_signature(bundle, self._session)

    def unheard(self, bandwidth_hz: float | Sequence[float]) -> np.ndarray:
        """Which classes a bandwidth cannot carry: (classes,), or (windows, classes) for several."""
        return np.asarray(bandwidth_hz)[..., None] < self.card.min_bandwidth_hz

    def score(self, windows: Sequence[tuple[np.ndarray, float]]) -> Scored:
        """Scores (windows, classes) for (samples, bandwidth_hz) pairs; NaN where a class cannot be heard."""
        started = perf_counter()
        frontend = self.card.frontend
        features = np.empty((len(windows), *frontend.shape), np.float32)
        with single_threaded_blas, np.errstate(over="ignore", invalid="ignore"):
            for row, (samples, bandwidth_hz) in zip(features, windows, strict=True):
                if samples.ndim != 1 or not 0 < len(samples) <= frontend.window_samples:
                    raise OtolithError(
                        f"a window must be 1 to {frontend.window_samples} mono samples, not {samples.shape}"
                    )
                row[:] = frontend.features(samples, bandwidth_hz=bandwidth_hz)
        if not np.isfinite(features).all():
            raise OtolithError("the samples are NaN, or too large for the model's front end", "bad_samples")
        prepared = perf_counter()
        (scores,) = self._session.run([GRAPH_OUTPUT], {GRAPH_INPUT: features})
        if not np.isfinite(scores).all():  # it would pass for a class that cannot be heard
            raise OtolithError(f"the model {self.name} gave a score that is not a number", "bad_bundle")
        scores[self.unheard([bandwidth_hz for _, bandwidth_hz in windows])] = np.nan
        return Scored(scores, prepared - started, perf_counter() - prepared)


def _open_session(bundle: Bundle, device: Device) -> onnxruntime.InferenceSession:
    if device not in DEVICES:
        raise OtolithError(f"the device must be one of {', '.join(DEVICES)}, not {device!r}")
    if all(any(distributions(name=name)) for name in ("onnxruntime", "onnxruntime-gpu")):
        warnings.warn(
            f"onnxruntime and onnxruntime-gpu are both installed, and overwrite each other: {GPU_INSTALL}",
            stacklevel=2,
        )
    reason = f"this onnxruntime has no CUDA support: {GPU_INSTALL}"
    if device != "cpu" and CUDA in onnxruntime.get_available_providers():
        session = _session(bundle, bundle.card.graphs.cuda, [CUDA, CPU])
        if session.get_providers()[0] == CUDA:  # onnxruntime falls back to the CPU without raising
            return session
        reason = "onnxruntime could not start CUDA: check the GPU's driver, CUDA and cuDNN"
    if device == "cuda":
        raise OtolithError(f"the device cuda was asked for, but {reason}")
    return _session(bundle, bundle.card.graphs.cpu, [CPU])


def _session(bundle: Bundle, graph: str, providers: list[str]) -> onnxruntime.InferenceSession:
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = options.inter_op_num_threads = 1
    try:
        # From bytes, a graph cannot load external data that the checksums do not cover.
        session = onnxruntime.InferenceSession((bundle.path / graph).read_bytes(), options, providers)
    except Exception as error:  # onnxruntime's errors share no other base
        raise corrupt(bundle.path, f"onnxruntime cannot load {graph}: {error}") from None
    session.disable_fallback()
    return session


def _check_signature(bundle: Bundle, session: onnxruntime.InferenceSession) -> None:
    """One run, which also warms the session."""
    features = np.zeros((1, *bundle.card.frontend.shape), np.float32)
    try:
        (scores,) = session.run([GRAPH_OUTPUT], {GRAPH_INPUT: features})
    except Exception as error:
        raise corrupt(bundle.path, f"its graph does not take the card's features: {error}") from None
    if scores.shape != (1, len(bundle.card.classes)):
        raise corrupt(
            bundle.path, f"its graph gives {scores.shape} scores for {len(bundle.card.classes)} classes"
        )
