"""PCEN of a magnitude mel spectrogram, as Bordoux et al. give it to their EfficientNet."""

import math
from functools import cache
from typing import ClassVar, Literal, Self

import numpy as np
from pydantic import Field, model_validator

from otolith.frontends.kernels import magnitudes, mirrored
from otolith.frontends.mel import MelSpectrogram, filter_bank, hann
from otolith.frontends.pcen import MelShaped, pcen


class MagnitudePcen(MelShaped):
    """(E / (eps + M)^gain + bias)^power - bias^power, where M is the smoothed mel magnitude E."""

    channels: ClassVar[int] = 1
    kind: Literal["magnitude-pcen"] = "magnitude-pcen"
    mel: MelSpectrogram = MelSpectrogram(
        sample_rate=32_000, window_s=5, n_fft=1024, hop_length=320, n_mels=128, fmin_hz=60, fmax_hz=16_000
    )
    win_length: int = Field(640, gt=0)
    gain: float = 0.8
    bias: float = Field(10.0, gt=0)
    power: float = Field(0.25, gt=0)
    time_constant_s: float = Field(0.06, gt=0)
    eps: float = Field(1e-6, gt=0)

    @model_validator(mode="after")
    def _check_ranges(self) -> Self:
        if self.win_length > self.mel.n_fft:
            raise ValueError("win_length is longer than the FFT")
        return self

    def features(self, samples: np.ndarray, *, bandwidth_hz: float) -> np.ndarray:
        """Float32 features of up to one window of mono samples, in -1..1 at `sample_rate`."""
        mel, (window, bank) = self.mel, _weights(self)
        samples = mirrored(samples.astype(np.float32, copy=False), mel.n_fft)
        energy = mel.fill_window(bank @ magnitudes(samples, window, mel.hop_length).T)
        steps = self.time_constant_s * mel.sample_rate / mel.hop_length
        share = (math.sqrt(1 + 4 * steps**2) - 1) / (2 * steps**2)  # librosa's reading of a time constant
        return pcen(
            energy, smoothing=1 - share, alpha=self.gain, delta=self.bias, r=self.power, eps=self.eps
        )[None]


@cache
def _weights(frontend: MagnitudePcen) -> tuple[np.ndarray, np.ndarray]:
    """A periodic Hann window in the middle of the FFT's frame, and the mel bands."""
    spare = frontend.mel.n_fft - frontend.win_length
    window = np.pad(hann(frontend.win_length), (spare // 2, spare - spare // 2))
    return window, filter_bank(frontend.mel)
