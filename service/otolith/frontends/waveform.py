"""The front end of embedders that take audio: a window, played faster or slower and cut to their length."""

from typing import Literal

import numpy as np
import scipy  # its fft module is slow to import, and loads on first use
from numpy.lib.stride_tricks import sliding_window_view
from pydantic import BaseModel, ConfigDict, Field

from otolith.frontends.mel import band_medians

SILENCE = 1e-9  # a peak far below the last bit of 24-bit audio
OVERLAP = 4


class Emphasis(BaseModel):
    """Lifts what rises above the steady noise, and fades what lies outside a band.

    Embedders learnt from clear recordings. In each cell of an STFT, the gain is the power around the cell
    over twice its frequency's median, within limits. Half an octave outside the band it starts to fall by
    12 dB an octave.
    """

    model_config = ConfigDict(frozen=True, extra="forbid", allow_inf_nan=False)

    low_hz: float = Field(ge=0)
    high_hz: float = Field(gt=0)
    n_fft: int = Field(ge=16, multiple_of=OVERLAP)
    least_gain: float = Field(0.6, gt=0)
    greatest_gain: float = Field(3.0, gt=0)

    def apply(self, samples: np.ndarray, sample_rate: int) -> np.ndarray:
        n_fft, hop = self.n_fft, self.n_fft // OVERLAP
        window = np.hanning(n_fft + 1)[:-1].astype(np.float32)
        padded = np.pad(_centred(samples), n_fft, mode="reflect")
        spectra = scipy.fft.rfft(sliding_window_view(padded, n_fft)[::hop] * window)
        power = np.square(np.abs(spectra))
        rise = power / (band_medians(power.T).T + np.float32(SILENCE**2))
        rise = np.pad(rise, ((2, 2), (1, 1)), mode="symmetric")
        rise = rise[:-4] + rise[1:-3] + rise[2:-2] + rise[3:-1] + rise[4:]
        around = (rise[:, :-2] + rise[:, 1:-1] + rise[:, 2:]) / 15
        hz = np.maximum(np.fft.rfftfreq(n_fft, 1 / sample_rate), 1e-3).astype(np.float32)
        fade = np.minimum(1, 2 / np.maximum(self.low_hz / hz, hz / self.high_hz) ** 2)
        spectra *= fade * np.clip(around / 2, self.least_gain, self.greatest_gain)
        pieces = (scipy.fft.irfft(spectra) * window).reshape(len(spectra), OVERLAP, hop)
        result = np.zeros((len(pieces) + OVERLAP - 1, hop), np.float32)
        for lag in range(OVERLAP):
            result[lag : lag + len(pieces)] += pieces[:, lag]
        return result.ravel()[n_fft : n_fft + len(samples)] / 1.5  # the sum of the squared windows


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
    emphasis: Emphasis | None = None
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
        if self.emphasis:
            samples = self.emphasis.apply(samples, self.sample_rate)
        n_frames, length = self.shape
        starts = np.linspace(0, max(0, len(samples) - length), n_frames).round().astype(int)
        frames = np.empty(self.shape, np.float32)
        for frame, start in zip(frames, starts, strict=True):
            frame[:] = np.resize(self._levelled(samples[start : start + length]), length)
        return frames

    def _levelled(self, samples: np.ndarray) -> np.ndarray:
        if self.peak is None:
            return samples
        centred = _centred(samples)
        return centred * (self.peak / max(float(np.abs(centred).max()), SILENCE))


def _centred(samples: np.ndarray) -> np.ndarray:
    return (samples - samples.mean(dtype=np.float64)).astype(np.float32)
