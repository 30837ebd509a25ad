"""The front end of embedders that take audio: a window, played faster or slower and cut to their length."""

from typing import Literal

import numpy as np
from pydantic import BaseModel, ConfigDict, Field

SILENCE = 1e-9  # a peak far below the last bit of 24-bit audio


class Waveform(BaseModel):
    """Audio read at `sample_rate` is handed over as if it were at the embedder's own rate.

    That multiplies every frequency by the ratio of the rates, which is how a band is moved to where the
    embedder hears. A window shorter than the embedder's input is repeated. A longer one is covered by
    several frames, evenly spaced.
    """

    model_config = ConfigDict(frozen=True, extra="forbid", allow_inf_nan=False)

    kind: Literal["waveform"] = "waveform"
    sample_rate: int = Field(gt=0)
    window_s: float = Field(gt=0)
    frame_samples: int = Field(gt=0)
    peak: float | None = Field(None, gt=0)
    """Each frame loses its mean and is scaled to this peak. Without it, samples pass unchanged."""

    @property
    def window_samples(self) -> int:
        return max(1, round(self.window_s * self.sample_rate))

    @property
    def shape(self) -> tuple[int, int]:
        """The features of one window: (frames, samples)."""
        return -(-self.window_samples // self.frame_samples), self.frame_samples

    def features(self, samples: np.ndarray, *, bandwidth_hz: float) -> np.ndarray:
        """Float32 frames of up to one window of mono samples, in -1..1 at `sample_rate`."""
        n_frames, length = self.shape
        starts = np.linspace(0, max(0, len(samples) - length), n_frames).round().astype(int)
        frames = np.empty(self.shape, np.float32)
        for frame, start in zip(frames, starts, strict=True):
            frame[:] = np.resize(self._levelled(samples[start : start + length]), length)
        return frames

    def _levelled(self, samples: np.ndarray) -> np.ndarray:
        if self.peak is None:
            return samples
        centred = samples - np.float32(samples.mean(dtype=np.float64))
        return centred * (self.peak / max(float(np.abs(centred).max()), SILENCE))
