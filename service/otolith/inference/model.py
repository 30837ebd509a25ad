"""A bundle made ready to run: windows of samples in, scores out."""

import warnings
from collections.abc import Sequence
from time import perf_counter
from typing import NamedTuple

import numpy as np
import onnxruntime

from otolith.errors import OtolithError
from otolith.frontends import Waveform
from otolith.inference import Device
from otolith.inference.bundle import Bundle, corrupt
from otolith.inference.card import GRAPH_INPUT, GRAPH_OUTPUT
from otolith.inference.pipelines import JoinedPipeline, Sharing, SplitPipeline, Windows, probe_windows
from otolith.inference.sessions import GPU_INSTALL, device_of, open_network

CUDA_BATCH_SIZE = 32


class Scored(NamedTuple):
    scores: np.ndarray
    frontend_s: float
    inference_s: float


class Model:
    """Safe to call from many threads. Each call runs on its caller's thread alone."""

    def __init__(self, bundle: Bundle, device: Device) -> None:
        self.name, self.card = bundle.name, bundle.card
        session = open_network(bundle, device)
        _check_signature(bundle, session)
        self.device = device_of(session)
        self.pipeline: SplitPipeline | JoinedPipeline = SplitPipeline(self.card.frontend, session)
        if self.device == "cuda":
            self.pipeline = _join_on_cuda(bundle) or self.pipeline
            # The card's memory pool grows to its working size now, rather than under the first requests.
            self.score([probe_windows(self.card.frontend)[0]] * CUDA_BATCH_SIZE)

    def unheard(self, bandwidth_hz: float | Sequence[float]) -> np.ndarray:
        """Which classes a bandwidth cannot carry: (classes,), or (windows, classes) for several."""
        return np.asarray(bandwidth_hz)[..., None] < self.card.min_bandwidth_hz

    def score(self, windows: Windows, sharing: Sharing = ()) -> Scored:
        """Scores (windows, classes) for (samples, bandwidth_hz) pairs; NaN where a class cannot be heard."""
        if not windows:  # an empty batch would make onnxruntime abort the process
            return Scored(np.empty((0, len(self.card.classes)), np.float32), 0.0, 0.0)
        started = perf_counter()
        longest = self.card.frontend.window_samples
        for samples, _ in windows:
            if samples.ndim != 1 or not 0 < len(samples) <= longest:
                raise OtolithError(f"a window must be 1 to {longest} mono samples, not {samples.shape}")
        inputs = self.pipeline.prepare(windows, sharing)
        prepared = perf_counter()
        scores = self.pipeline.run(inputs)
        if not np.isfinite(scores).all():  # it would pass for a class that cannot be heard
            raise OtolithError(f"the model {self.name} gave a score that is not a number", "bad_bundle")
        scores[self.unheard([bandwidth_hz for _, bandwidth_hz in windows])] = np.nan
        return Scored(scores, prepared - started, perf_counter() - prepared)


def _join_on_cuda(bundle: Bundle) -> JoinedPipeline | None:
    if isinstance(bundle.card.frontend, Waveform):  # its network makes the spectrogram
        return None
    try:
        return JoinedPipeline(bundle, "cuda")
    except ImportError:
        reason = f"the gpu extra is missing; {GPU_INSTALL}"
    except Exception as error:  # the network is known to run, so a slower model is better than none
        reason = str(error)
    warnings.warn(
        f"the front end of {bundle.name} stays on the CPU, which slows the GPU: {reason}", stacklevel=2
    )
    return None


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
