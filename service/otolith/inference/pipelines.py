"""The two ways from windows to scores: with the front end in NumPy, or inside the ONNX graph."""

from collections.abc import Sequence
from itertools import zip_longest

import numpy as np
import onnxruntime

from otolith.errors import OtolithError
from otolith.frontends import FrontEnd
from otolith.frontends.graph.inputs import FAULTS, feed
from otolith.frontends.mel import FrameSums
from otolith.inference import Device
from otolith.inference.bundle import Bundle
from otolith.inference.card import GRAPH_INPUT, GRAPH_OUTPUT
from otolith.inference.sessions import device_of, open_graph
from otolith.inference.workers import single_threaded_blas

FEATURE_TOLERANCE = 0.05  # on the probe windows; float32 rounding alone reaches 0.004

Windows = Sequence[tuple[np.ndarray, float]]
"""Pairs of mono samples and bandwidth_hz."""
Sharing = Sequence[FrameSums | None]
"""For each window of a mel front end, where its frames may be known. It can be empty."""
Inputs = dict[str, np.ndarray]


class SplitPipeline:
    """NumPy makes the features, and the session scores them."""

    def __init__(self, frontend: FrontEnd, session: onnxruntime.InferenceSession) -> None:
        self._frontend, self._session = frontend, session

    def prepare(self, windows: Windows, sharing: Sharing = ()) -> Inputs:
        features = _numpy_features(self._frontend, windows, sharing)
        _check_finite(features)
        return {GRAPH_INPUT: features}

    def run(self, inputs: Inputs) -> np.ndarray:
        return self._session.run([GRAPH_OUTPUT], inputs)[0]


class JoinedPipeline:
    """One session goes from samples to scores. It needs the `gpu` extra, and checks itself against NumPy."""

    def __init__(self, bundle: Bundle, device: Device) -> None:
        from otolith.frontends.graph.join import join

        self._frontend = bundle.card.frontend
        network = (bundle.path / bundle.card.graphs.cuda).read_bytes()
        self._session = open_graph(join(self._frontend, network), device)
        if device_of(self._session) != device:
            raise RuntimeError(f"onnxruntime did not start the joined graph on {device}")
        windows = probe_windows(self._frontend)
        difference = np.abs(self.features(windows) - _numpy_features(self._frontend, windows)).max()
        if not difference <= FEATURE_TOLERANCE:
            raise RuntimeError(f"the graph's features differ from NumPy's by {difference:.2g}")

    def prepare(self, windows: Windows, sharing: Sharing = ()) -> Inputs:
        with np.errstate(over="ignore"):
            return feed(self._frontend, windows)

    def run(self, inputs: Inputs) -> np.ndarray:
        scores, faults = self._session.run([GRAPH_OUTPUT, FAULTS], inputs)
        _check_finite(faults)
        return scores

    def features(self, windows: Windows) -> np.ndarray:
        """What the graph gives its network."""
        return self._session.run([GRAPH_INPUT], self.prepare(windows))[0]


def probe_windows(frontend: FrontEnd) -> Windows:
    """Faint noise under a loud tone, which shows any loss of precision: whole, and short and narrow."""
    length, rate = frontend.window_samples, frontend.sample_rate
    samples = np.random.default_rng(0).normal(0, 1e-3, length) + 0.3 * np.sin(0.3 * np.arange(length))
    return [(samples.astype(np.float32), rate / 2), (samples[length // 2 :].astype(np.float32), rate / 4)]


def _numpy_features(frontend: FrontEnd, windows: Windows, sharing: Sharing = ()) -> np.ndarray:
    features = np.empty((len(windows), *frontend.shape), np.float32)
    with single_threaded_blas, np.errstate(over="ignore", invalid="ignore"):
        for row, (samples, bandwidth_hz), sums in zip_longest(features, windows, sharing):
            shared = {"sums": sums} if sums else {}
            row[:] = frontend.features(samples, bandwidth_hz=bandwidth_hz, **shared)
    return features


def _check_finite(values: np.ndarray) -> None:
    if not np.isfinite(values).all():
        raise OtolithError("the samples are NaN, or too large for the model's front end", "bad_samples")
