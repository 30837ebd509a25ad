"""The one interface that every embedder has."""

import hashlib
from collections.abc import Iterable
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

import numpy as np
import onnxruntime

from otolith.errors import OtolithError
from otolith.frontends import FrontEnd
from otolith.inference.card import GRAPH_INPUT, EmbedderUse
from otolith_training.agile.bands import SHORTEST_EXAMPLE, Band, find_sound
from otolith_training.agile.graphs import open_session

EMBEDDING = "embedding"  # float32 (batch, dimension)


@dataclass(frozen=True)
class Embedder:
    """A front end and an ONNX graph from `features` to `embedding`. It can be pickled and shared."""

    use: EmbedderUse
    band: Band
    frontend: FrontEnd
    graph: bytes = field(repr=False)

    @property
    def name(self) -> str:
        return self.use.name

    @property
    def licence(self) -> str:
        return self.use.licence

    @property
    def window_s(self) -> float:
        return self.frontend.window_samples / self.frontend.sample_rate

    @property
    def bands(self) -> int:
        """An embedding is this many equal parts, from the lowest band to the highest."""
        return 1 + len(self.band.beside_hz)

    @cached_property
    def key(self) -> str:
        """A file name that two embedders share only if they give the same embeddings."""
        return hashlib.sha256(self.frontend.model_dump_json().encode() + self.graph).hexdigest()[:20]

    @cached_property
    def dimension(self) -> int:
        return self.embed(np.zeros((1, *self.frontend.shape), np.float32)).shape[1]

    def embed(self, features: np.ndarray) -> np.ndarray:
        """Float32 (windows, dimension) from a batch of the front end's features."""
        (embeddings,) = self._session.run([EMBEDDING], {GRAPH_INPUT: features})
        return embeddings

    def embed_windows(self, windows: Iterable[tuple[np.ndarray, float]]) -> np.ndarray:
        """Embeddings of (samples, bandwidth_hz) pairs, each at most a window at the front end's rate."""
        rows = [np.empty((0, self.dimension), np.float32)]
        for samples, bandwidth_hz in windows:
            with np.errstate(over="ignore", invalid="ignore"):
                features = self.frontend.features(samples, bandwidth_hz=bandwidth_hz)
            if not np.isfinite(features).all():
                raise OtolithError("the samples are NaN, or too large for the embedder", "bad_samples")
            rows.append(self.embed(features[None]))
        return np.concatenate(rows)

    def embed_example(self, samples: np.ndarray, bandwidth_hz: float) -> np.ndarray:
        """The embedding, (dimension,), of a clip of any length: of the window that holds its sound."""
        rate, length = self.frontend.sample_rate, self.frontend.window_samples
        if len(samples) > max(length, SHORTEST_EXAMPLE):
            sound = find_sound(samples, rate)
            start = round((sound.start_s + sound.end_s) / 2 * rate - length / 2)
            samples = samples[min(max(start, 0), len(samples) - length) :]
        return self.embed_windows([(samples[:length], bandwidth_hz)])[0]

    @cached_property
    def _session(self) -> onnxruntime.InferenceSession:
        return open_session(self.graph)

    def __str__(self) -> str:
        use = self.use
        band = f"{use.low_hz or 0:g}-{use.high_hz:g} Hz" if use.high_hz else "unshifted"
        if self.bands > 1:
            band += f" in {self.bands} bands"
        speed = f" at {use.speed:.3g} times the speed" if use.speed != 1 else ""
        return f"{use.name}, {band}{speed}, {self.window_s:g} s windows; licence: {use.licence}"

    def __getstate__(self) -> dict[str, Any]:
        return {name: value for name, value in vars(self).items() if name != "_session"}
