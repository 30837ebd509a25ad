"""MS-PCEN: per-channel energy normalisation of a mel spectrogram, as in the paper and level-free."""

from abc import abstractmethod
from functools import cache
from typing import ClassVar, Literal

import numpy as np
from pydantic import BaseModel, ConfigDict, Field

from otolith.frontends.mel import FrameSums, MelSpectrogram, band_medians

SMALLEST_POWER = 1e-30
SMOOTHED_FRAMES = 48  # at a time: a product over them all would cost the square of their number


class MelShaped(BaseModel):
    """A front end whose rate, window and shape are those of a mel spectrogram."""

    model_config = ConfigDict(frozen=True, extra="forbid", allow_inf_nan=False)

    channels: ClassVar[int]
    mel: MelSpectrogram

    @property
    def sample_rate(self) -> int:
        return self.mel.sample_rate

    @property
    def window_samples(self) -> int:
        return self.mel.window_samples

    @property
    def shape(self) -> tuple[int, int, int]:
        """The features of one window: (channels, bands, frames)."""
        return self.channels, self.mel.n_mels, self.mel.n_frames


class MelFrontEnd(MelShaped):
    """Mel power, then a compression. Training mixes and augments sounds between the two."""

    def features(
        self, samples: np.ndarray, *, bandwidth_hz: float, sums: FrameSums | None = None
    ) -> np.ndarray:
        """Float32 features of up to one window of mono samples, in -1..1 at `sample_rate`.

        `bandwidth_hz` is half the rate at which the audio was recorded.
        """
        return self.compress(self.mel.fill_window(self.mel.power(samples, sums)), bandwidth_hz=bandwidth_hz)

    @abstractmethod
    def compress(self, power: np.ndarray, *, bandwidth_hz: float) -> np.ndarray:
        """Features from one window's mel power, (bands, frames)."""


class PaperPcen(MelFrontEnd):
    """(E / (eps + M)^alpha + delta)^r - delta^r, where M is the smoothed mel power E.

    The defaults are those of Olcay et al. (2026). Because of `eps`, the result depends on level.
    """

    channels: ClassVar[int] = 1
    kind: Literal["ms-pcen"] = "ms-pcen"
    mel: MelSpectrogram = MelSpectrogram()
    amplitude_scale: float = Field(32768.0, gt=0)
    smoothing: float = Field(0.967, ge=0, lt=1)
    alpha: float = 0.98
    delta: float = Field(0.05, ge=0)
    r: float = Field(0.5, gt=0)
    eps: float = Field(1.4, gt=0)

    def compress(self, power: np.ndarray, *, bandwidth_hz: float) -> np.ndarray:
        energy = power * self.amplitude_scale**2
        return pcen(
            energy, smoothing=self.smoothing, alpha=self.alpha, delta=self.delta, r=self.r, eps=self.eps
        )[None]


class LevelFreePcen(MelFrontEnd):
    """Two channels that no change of gain alters: log(1 + E / (eps + M)), and log10(eps + E).

    E is mel power over its median below `reference_fmax_hz`, a range that every recorder from 32 kHz up
    shares. PCEN removes steady sound, so the second channel keeps it. Bands that the recording cannot
    carry count as empty.
    """

    channels: ClassVar[int] = 2
    kind: Literal["level-free-pcen"] = "level-free-pcen"
    mel: MelSpectrogram = MelSpectrogram(
        hop_length=1024, n_mels=128, mel_scale="log", break_hz=1500.0, remove_dc=True
    )
    smoothing: float = Field(0.98, ge=0, lt=1)
    ceiling: float = Field(5.0, ge=1)
    """M follows E up to this many times the band's median, so that a loud sound casts no shadow."""
    eps: float = Field(1e-4, gt=0)
    reference_fmax_hz: float = Field(12_000.0, gt=0)
    dynamic_range: float = Field(1e9, ge=1)
    """The reference is at least the peak over this, so that rounding errors are never taken for sound."""
    usable_bandwidth: float = Field(0.92, gt=0, le=1)
    """The part of the recording's bandwidth below the roll-off of anti-alias filters."""

    def compress(self, power: np.ndarray, *, bandwidth_hz: float) -> np.ndarray:
        usable_hz = self.usable_bandwidth * bandwidth_hz
        n_heard = self.mel.bands_below(usable_hz)
        heard = power[:n_heard]
        medians = band_medians(heard)
        typical = band_medians(medians[: self.mel.bands_below(self.reference_fmax_hz)].T)[0, 0]
        reference = np.maximum(typical, np.maximum(heard.max() / self.dynamic_range, SMALLEST_POWER))
        energy = heard / reference
        steady = medians / reference
        level = smooth(np.minimum(energy, self.ceiling * steady), initial=steady, smoothing=self.smoothing)

        features = np.empty_like(power, np.float32, shape=self.shape)
        np.log1p(energy / (self.eps + level), out=features[0, :n_heard])
        np.log10(self.eps + energy, out=features[1, :n_heard])
        features[0, n_heard:] = 0
        features[1, n_heard:] = np.log10(self.eps)
        return features


def pcen(
    energy: np.ndarray, *, smoothing: float, alpha: float, delta: float, r: float, eps: float
) -> np.ndarray:
    """(E / (eps + M)^alpha + delta)^r - delta^r, where M is E smoothed from its first frame."""
    level = smooth(energy, initial=energy[:, :1], smoothing=smoothing)
    gained = energy * (eps + level) ** -alpha
    return (gained + delta) ** r - delta**r


def smooth(energy: np.ndarray, *, initial: np.ndarray, smoothing: float) -> np.ndarray:
    """M[t] = smoothing * M[t-1] + (1 - smoothing) * E[t] along each band, from M[-1] = `initial`."""
    parts, state = [], initial
    for start in range(0, energy.shape[1], SMOOTHED_FRAMES):
        count = min(SMOOTHED_FRAMES, energy.shape[1] - start)
        inputs = np.concatenate([state, energy[:, start : start + count]], axis=1)
        parts.append(inputs @ _smoother(smoothing, count))
        state = parts[-1][:, count - 1 : count]
    return np.concatenate(parts, axis=1)


@cache
def _smoother(smoothing: float, n_frames: int) -> np.ndarray:
    """The recursion as one matrix, whose first row weighs the initial state."""
    lag = np.arange(1, n_frames + 1) - np.arange(n_frames + 1)[:, None]
    weights = np.where(lag >= 0, smoothing ** np.abs(lag), 0.0)
    weights[1:] *= 1 - smoothing
    return weights.astype(np.float32)
