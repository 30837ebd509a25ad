"""The mel power spectrogram that both PCEN front ends start from."""

from collections.abc import Callable
from functools import cache, singledispatch
from typing import Any, Literal, Self

import numpy as np
import scipy  # its fft module is slow to import, and loads on first use
from numpy.lib.stride_tricks import sliding_window_view
from pydantic import BaseModel, ConfigDict, Field, model_validator

from otolith.frontends.kernels import mirrored, stays_within

VALUES_PER_PASS = 96 * 2048  # of frames: enough to spread the cost of a call, and still within the cache
UFUNC_BUFFER = 512  # NumPy copies rows that are shorter than its buffer before it works on them
BANDS_PER_BLOCK = 8
TILE_ROWS = 24  # BLAS rounds a ragged last tile differently, and a frame must not depend on its place
DC_BINS = 2  # under a periodic Hann window, a constant reaches no other bin
RIPPLE = 1e-5  # of a DC offset: a third of a 16-bit step at full scale

FrameSums = Callable[[np.ndarray, "MelSpectrogram"], np.ndarray]


class MelSpectrogram(BaseModel):
    """An uncentred STFT with a periodic Hann window, summed into triangular bands of unit area."""

    model_config = ConfigDict(frozen=True, extra="forbid", allow_inf_nan=False)

    sample_rate: int = Field(96_000, gt=0)
    window_s: float = Field(3.0, gt=0)
    n_fft: int = Field(2048, ge=16)
    hop_length: int = Field(512, gt=0)
    n_mels: int = Field(64, gt=0)
    fmin_hz: float = Field(0.0, ge=0)
    fmax_hz: float = 48_000.0
    mel_scale: Literal["slaney", "log"] = "slaney"
    """Slaney's is linear below `break_hz` and logarithmic above; `log` is log(1 + f / `break_hz`)."""
    break_hz: float = Field(1000.0, gt=0)
    remove_dc: bool = False

    @model_validator(mode="after")
    def _check_ranges(self) -> Self:
        if not self.fmin_hz < self.fmax_hz <= self.sample_rate / 2:
            raise ValueError("the bands must lie between 0 Hz and half the sample rate")
        if self.window_samples < self.n_fft:
            raise ValueError("the window is shorter than one FFT frame")
        return self

    @property
    def window_samples(self) -> int:
        return round(self.window_s * self.sample_rate)

    @property
    def n_frames(self) -> int:
        return 1 + (self.window_samples - self.n_fft) // self.hop_length

    @property
    def centres_hz(self) -> np.ndarray:
        return band_edges_hz(self)[1:-1]

    def bands_below(self, frequency_hz: float) -> int:
        """How many bands are centred below this frequency; never less than one."""
        return 1 + np.searchsorted(self.centres_hz[1:], frequency_hz).item()

    def power(self, samples: np.ndarray, sums: FrameSums | None = None) -> np.ndarray:
        """Mel power, float32 (bands, frames), of mono samples in -1..1 at `sample_rate`.

        `sums` stands in for `frame_sums`, where a caller knows some of them already.
        """
        samples = mirrored(samples.astype(np.float32, copy=False), self.n_fft)
        if not self.remove_dc:
            return band_power(samples, self, offset=0, sums=sums)
        offset = samples.mean()
        power = band_power(samples, self, offset=offset, sums=sums)
        # Resampling leaves a ripple on a constant, which a level-free front end would take for sound.
        return power * (1 - stays_within(samples, RIPPLE * abs(offset)).astype(np.float32))

    def fill_window(self, power: np.ndarray) -> np.ndarray:
        """Extend a short clip's power to a full window with each band's median.

        Silence would add an edge, and repeating the clip would turn one snap into a click train.
        """
        n_bands, n_frames = power.shape
        if isinstance(n_frames, int) and n_frames == self.n_frames:  # in a graph, it differs between windows
            return power
        filled = np.empty_like(power, shape=(n_bands, self.n_frames))
        filled[:, :n_frames] = power
        filled[:, n_frames:] = band_medians(power)
        return filled


@singledispatch
def band_power(samples: Any, mel: MelSpectrogram, *, offset: float, sums: FrameSums | None) -> np.ndarray:
    """Each frame's power in each band, (bands, frames), of `samples - offset`.

    The offset comes off after the FFT, which is then the same for every window that holds the frame.
    `graph.kernels` has this function's form for a graph.
    """
    table = (sums or frame_sums)(samples, mel)
    power = table[:, : mel.n_mels].T.copy()
    _, dc_weights = _filter_blocks(mel)
    constant = np.array([mel.n_fft / 2, 0, -mel.n_fft / 4, 0], np.float32)  # the window's own spectrum
    dc_parts = table[:, mel.n_mels : -1] + (table[:, -1:] - offset) * constant
    power[: len(dc_weights)] += dc_weights @ np.square(dc_parts).T
    return power


@np.errstate()  # which also puts the buffer's size back
def frame_sums(samples: np.ndarray, mel: MelSpectrogram) -> np.ndarray:
    """For each whole frame: its bands' power without the DC bins, those bins' parts, and the level taken off.

    The level is the frame's middle sample. Left in, a DC offset would bury faint sound in rounding errors.
    """
    np.setbufsize(UFUNC_BUFFER)
    frames = sliding_window_view(samples, mel.n_fft)[:: mel.hop_length]
    window, (blocks, _) = hann(mel.n_fft), _filter_blocks(mel)
    n_rows = -(-len(frames) // TILE_ROWS) * TILE_ROWS
    step = min(n_rows, max(1, VALUES_PER_PASS // mel.n_fft // TILE_ROWS) * TILE_ROWS)
    sums = np.empty((n_rows, mel.n_mels + 2 * DC_BINS + 1), np.float32)
    buffer = np.empty((step, mel.n_fft), np.float32)
    for start in range(0, n_rows, step):
        rows, given = sums[start : start + step], frames[start : start + step]
        levels, own = given[:, mel.n_fft // 2, None], buffer[: len(given)]
        np.multiply(np.subtract(given, levels, out=own) if mel.remove_dc else given, window, out=own)
        rows[: len(given), -1:] = levels * mel.remove_dc
        buffer[len(given) : len(rows)] = 0
        parts = scipy.fft.rfft(buffer[: len(rows)]).view(np.float32)
        rows[:, mel.n_mels : -1] = parts[:, : 2 * DC_BINS]
        np.square(parts, out=parts)
        for bands, columns, weights in blocks:
            np.matmul(parts[:, columns], weights, out=rows[:, bands])
    return sums[: len(frames)]


def band_medians(power: np.ndarray) -> np.ndarray:
    """Each band's lower median over time, (bands, 1). NumPy sorts faster than it takes a median."""
    middle = (power.shape[1] - 1) // 2
    return np.sort(power, axis=1)[:, middle, None]


@cache
def band_edges_hz(mel: MelSpectrogram) -> np.ndarray:
    """The `n_mels + 2` corners of the triangular bands."""
    limits = np.array([mel.fmin_hz, mel.fmax_hz]) / mel.break_hz
    if mel.mel_scale == "log":
        low, high = np.log1p(limits)
        return mel.break_hz * np.expm1(np.linspace(low, high, mel.n_mels + 2))
    step = np.log(6.4) * 15 / 27  # Slaney: 15 mels up to the break, then 27 for each factor of 6.4
    low, high = np.minimum(limits, 1) + np.log(np.maximum(limits, 1)) / step
    mels = np.linspace(low, high, mel.n_mels + 2)
    return mel.break_hz * np.minimum(mels, 1) * np.exp(step * np.maximum(mels - 1, 0))


def filter_bank(mel: MelSpectrogram) -> np.ndarray:
    """The weight of each FFT bin in each band, (bands, bins)."""
    edges = band_edges_hz(mel)
    bins_hz = np.fft.rfftfreq(mel.n_fft, 1 / mel.sample_rate)
    corners = sliding_window_view(edges, 3)
    return np.array([np.interp(bins_hz, hz, [0, 2 / (hz[2] - hz[0]), 0]) for hz in corners], np.float32)


@cache
def hann(length: int) -> np.ndarray:
    """A periodic Hann window."""
    return np.hanning(length + 1)[:-1].astype(np.float32)


@cache
def _filter_blocks(mel: MelSpectrogram) -> tuple[list[tuple[slice, slice, np.ndarray]], np.ndarray]:
    """The filter bank's non-zero blocks, and apart from them its weights for the DC bins.

    They are for spectra whose real and imaginary parts alternate.
    """
    bank = np.repeat(filter_bank(mel), 2, axis=1)
    reached = np.flatnonzero(bank[:, : 2 * DC_BINS].any(axis=1))
    dc_weights = bank[: reached.max(initial=0) + 1, : 2 * DC_BINS].copy()
    bank[:, : 2 * DC_BINS] = 0
    blocks = []
    for start in range(0, mel.n_mels, BANDS_PER_BLOCK):
        bands = slice(start, min(start + BANDS_PER_BLOCK, mel.n_mels))
        used = np.flatnonzero(bank[bands].any(axis=0))
        columns = slice(used[0], used[-1] + 1) if len(used) else slice(0, 1)
        blocks.append((bands, columns, np.ascontiguousarray(bank[bands, columns].T)))
    return blocks, dc_weights
