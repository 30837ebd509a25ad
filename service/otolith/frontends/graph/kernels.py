"""The graph's form of the steps that NumPy takes differently."""

import math
from typing import Any

import numpy as np

from otolith.frontends.graph.array import Traced
from otolith.frontends.kernels import magnitudes, mirrored, stays_within
from otolith.frontends.mel import MelSpectrogram, band_power, filter_bank, hann


@stays_within.register(Traced)
def _stays_within(samples: Any, limit: Any) -> Any:
    return np.ptp(samples) < limit


@mirrored.register(Traced)
def _mirrored(samples: Any, length: int) -> Any:
    (count,) = samples.shape
    phase = np.arange(length) % (2 * count)
    head = samples.whole[np.minimum(phase, 2 * count - 1 - phase)]
    return np.concatenate([head, samples.whole[length:]])[: np.maximum(count, length)]


@magnitudes.register(Traced)
def _magnitudes(samples: Traced, window: np.ndarray, hop: int) -> Any:
    return np.sqrt(_power_spectra(samples, window, hop))


@band_power.register(Traced)
def _band_power(samples: Traced, mel: MelSpectrogram, *, offset: Any, **_: Any) -> Any:
    return (_power_spectra(samples - offset, hann(mel.n_fft), mel.hop_length) @ filter_bank(mel).T).T


def _power_spectra(samples: Traced, window: np.ndarray, hop: int) -> Any:
    """A squared STFT along the last axis, (..., frames, bins), as one Cooley-Tukey step in two products.

    A frame of n = p q samples is q interleaved DFTs of p points, and then p DFTs of q points. At 2,048
    points that is a fifteenth of the work of one product, and its shorter sums round less.
    """
    n, (*leading, length) = len(window), samples.room
    p = max(factor for factor in range(1, math.isqrt(n) + 1) if n % factor == 0)
    q, n_frames, n_high = n // p, 1 + (length - n) // hop, n // 2 // p + 1
    interleaved = np.arange(n).reshape(p, q).T
    first = _turns(np.outer(np.arange(p), np.arange(p)) / p)
    bins = np.arange(p)[:, None, None] + p * np.arange(n_high)
    second = _turns(np.arange(q)[:, None] * bins / n)  # with the twiddle factors
    second = np.stack([second, 1j * second], axis=2).reshape(p, 2 * q, n_high)

    everything = (slice(None),) * len(leading)
    frames = samples.whole[(*everything, hop * np.arange(n_frames)[:, None, None] + interleaved)]
    parts = (frames * window[interleaved]) @ first.view(np.float64)
    parts = parts.reshape(-1, q, p, 2).transpose(2, 0, 1, 3).reshape(p, -1, 2 * q)
    parts = np.square(parts @ np.concatenate([second.real, second.imag], axis=2))
    power = (parts[:, :, :n_high] + parts[:, :, n_high:]).transpose(1, 2, 0).reshape(*leading, n_frames, -1)
    return power[(*everything, slice(1 + (samples.shape[-1] - n) // hop), slice(n // 2 + 1))]


def _turns(fractions: np.ndarray) -> np.ndarray:
    return np.exp(-2j * np.pi * fractions)
