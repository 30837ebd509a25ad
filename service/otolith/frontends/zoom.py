"""The built-in embedder's front end: four pictures of each band, on a grid of fixed size."""

import math
from functools import cache
from itertools import pairwise
from typing import Literal, NamedTuple, Self

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from pydantic import BaseModel, ConfigDict, Field, model_validator

from otolith.audio.resample import Resampler
from otolith.frontends.kernels import magnitudes
from otolith.frontends.mel import MelSpectrogram, band_edges_hz, band_medians

CHANNELS, ROWS, COLUMNS = 4, 64, 96
WIDE_BANDS = 8
STEPS_PER_COLUMN = 8  # of the wide bands' envelopes
RHYTHM_BANDS, RHYTHM_RATES, RHYTHM_STEPS = 4, 16, 128
BREAK = 0.15  # rows are about evenly spaced below this share of the band's top, and logarithmic above
WIDEST_BIN = 1.7  # in row spacings: any wider, and a row could fall between two FFT bins
USABLE_BANDWIDTH = 0.96
DYNAMIC_RANGE = 1e9
SMALLEST_POWER = 1e-30


class Zoom(BaseModel):
    """The band fills the rows and the window the columns, so one network serves any band and length.

    The channels, none of which a change of gain alters:
    0. A narrow-band spectrogram over each row's median: tones and sweeps.
    1. The same over its overall median, which keeps steady sound such as a chorus.
    2. The peaks of a wide-band spectrogram over each band's median: pulses.
    3. The spectra of four bands' envelopes, at 16 rates each: the rhythm of pulse trains.
    """

    model_config = ConfigDict(frozen=True, extra="forbid", allow_inf_nan=False)

    kind: Literal["zoom"] = "zoom"
    sample_rate: int = Field(gt=0)
    """Twice the top of the band."""
    low_hz: float = Field(ge=0)
    window_s: float = Field(gt=0)

    @model_validator(mode="after")
    def _check_ranges(self) -> Self:
        if self.low_hz > 0.45 * self.sample_rate:
            raise ValueError("the band's bottom must be at most 90% of its top")
        needed = max(2 * _fft_length(self), COLUMNS * STEPS_PER_COLUMN)
        if self.window_samples < needed:
            raise ValueError(f"this band needs a window of at least {needed / self.sample_rate:.3g} s")
        return self

    @property
    def window_samples(self) -> int:
        return round(self.window_s * self.sample_rate)

    @property
    def shape(self) -> tuple[int, int, int]:
        """The features of one window: (channels, rows, columns)."""
        return CHANNELS, ROWS, COLUMNS

    def power(self, samples: np.ndarray) -> np.ndarray:
        """The narrow-band spectrogram, (rows, columns)."""
        return _on_grid(_analyses(self).narrow, samples, COLUMNS)

    def features(self, samples: np.ndarray, *, bandwidth_hz: float) -> np.ndarray:
        """Float32 features of up to one window of mono samples. What the recording cannot carry is zero."""
        analyses, usable_hz = _analyses(self), USABLE_BANDWIDTH * bandwidth_hz
        n_heard = analyses.narrow.bands_below(usable_hz)
        narrow = _floored(self.power(samples))[:n_heard]
        medians = band_medians(narrow)
        wide = _floored(_on_grid(analyses.wide, samples, COLUMNS * STEPS_PER_COLUMN))
        wide /= band_medians(wide)
        wide[analyses.wide.bands_below(usable_hz) :] = 1
        peaks = np.maximum.reduceat(wide, np.arange(0, wide.shape[1], STEPS_PER_COLUMN), axis=1)

        features = np.zeros_like(narrow, shape=self.shape)
        features[0, :n_heard] = np.log1p(narrow / medians)
        features[1, :n_heard] = np.log10(narrow / band_medians(medians.T))
        features[2] = np.log1p(peaks).repeat(ROWS // WIDE_BANDS, axis=0)
        features[3] = _rhythm(wide)
        return features


class ZoomStack(BaseModel):
    """Several bands of one window, for audio that is too wide for one. Their channels follow one another."""

    model_config = ConfigDict(frozen=True, extra="forbid", allow_inf_nan=False)

    kind: Literal["zoom_stack"] = "zoom_stack"
    zooms: tuple[Zoom, ...] = Field(min_length=2)
    """From the lowest band to the highest."""

    @model_validator(mode="after")
    def _check_zooms(self) -> Self:
        if any(a.sample_rate >= b.sample_rate or a.window_s != b.window_s for a, b in pairwise(self.zooms)):
            raise ValueError("the bands must rise, and share one window length")
        return self

    @property
    def sample_rate(self) -> int:
        return self.zooms[-1].sample_rate

    @property
    def low_hz(self) -> float:
        return self.zooms[0].low_hz

    @property
    def window_samples(self) -> int:
        return self.zooms[-1].window_samples

    @property
    def shape(self) -> tuple[int, int, int]:
        """The features of one window: (bands x channels, rows, columns)."""
        return len(self.zooms) * CHANNELS, ROWS, COLUMNS

    def features(self, samples: np.ndarray, *, bandwidth_hz: float) -> np.ndarray:
        """Float32 features of up to one window of mono samples at the highest band's rate."""
        signals = zip(self.zooms, self.resampled(samples), strict=True)
        return np.concatenate([zoom.features(signal, bandwidth_hz=bandwidth_hz) for zoom, signal in signals])

    def resampled(self, samples: np.ndarray) -> list[np.ndarray]:
        """The window at each band's rate."""
        signals = [np.asarray(samples, np.float32)]
        for above, zoom in pairwise(self.zooms[::-1]):
            resampler = Resampler(above.sample_rate, zoom.sample_rate)
            signal = np.concatenate([resampler.feed(signals[-1]), resampler.finish()])
            signals.append(signal[: zoom.window_samples])
        return signals[::-1]


class Analyses(NamedTuple):
    narrow: MelSpectrogram
    wide: MelSpectrogram


def _mel(zoom: Zoom, *, bands: int, n_fft: int, hop: int) -> MelSpectrogram:
    top_hz = zoom.sample_rate / 2
    return MelSpectrogram(
        sample_rate=zoom.sample_rate,
        window_s=max(zoom.window_s, n_fft / zoom.sample_rate),
        n_fft=n_fft,
        hop_length=max(1, min(hop, n_fft // 2)),
        n_mels=bands,
        fmin_hz=zoom.low_hz,
        fmax_hz=top_hz,
        mel_scale="log",
        break_hz=BREAK * top_hz,
        remove_dc=True,
    )


def _fft_length(zoom: Zoom) -> int:
    edges_hz = band_edges_hz(_mel(zoom, bands=ROWS, n_fft=16, hop=1))
    return 2 ** math.ceil(math.log2(zoom.sample_rate / (WIDEST_BIN * (edges_hz[1] - edges_hz[0]))))


@cache
def _analyses(zoom: Zoom) -> Analyses:
    """Where a column holds many frames, longer FFTs lift tones further out of the noise."""
    shortest, samples = _fft_length(zoom), zoom.window_samples
    n_fft = 2 * shortest if samples >= COLUMNS * shortest else shortest
    step = samples // (COLUMNS * STEPS_PER_COLUMN)
    wide_fft = max(shortest // (ROWS // WIDE_BANDS), 2 ** int(math.log2(step)))
    wide_hop = (samples - wide_fft) // (COLUMNS * STEPS_PER_COLUMN - 1)
    return Analyses(
        _mel(zoom, bands=ROWS, n_fft=n_fft, hop=(samples - n_fft) // (COLUMNS - 1)),
        _mel(zoom, bands=WIDE_BANDS, n_fft=wide_fft, hop=wide_hop),
    )


def _on_grid(mel: MelSpectrogram, samples: np.ndarray, columns: int) -> np.ndarray:
    """Mean power in each of `columns` equal stretches. Frames that straddle two are shared between them."""
    power = mel.fill_window(mel.power(samples))
    edges = np.linspace(0, power.shape[1], columns + 1)
    whole = np.minimum(edges.astype(int), power.shape[1] - 1)
    before = power.cumsum(axis=1, dtype=np.float64)[:, whole] - power[:, whole] * (whole + 1 - edges)
    return ((before[:, 1:] - before[:, :-1]) / edges[1]).astype(np.float32)


def _floored(power: np.ndarray) -> np.ndarray:
    """So that rounding errors are never taken for sound."""
    return np.maximum(power, np.maximum(power.max() / DYNAMIC_RANGE, SMALLEST_POWER))


def _rhythm(wide: np.ndarray) -> np.ndarray:
    envelopes = np.log1p(wide.reshape(RHYTHM_BANDS, -1, wide.shape[1]).mean(axis=1))
    envelopes -= envelopes.mean(axis=1, keepdims=True)
    margin = (RHYTHM_STEPS - STEPS_PER_COLUMN) // 2
    padded = np.pad(envelopes, ((0, 0), (margin, margin)))
    window, rates = _rhythm_weights()
    power = np.square(magnitudes(padded, window, STEPS_PER_COLUMN)) @ rates
    return np.log1p(power).transpose(0, 2, 1).reshape(ROWS, COLUMNS)


@cache
def _rhythm_weights() -> tuple[np.ndarray, np.ndarray]:
    """A window, and the weights (bins, rates) that average its spectrum into triangular bands."""
    bins = np.arange(RHYTHM_STEPS // 2 + 1)
    corners = sliding_window_view(np.geomspace(6, bins[-1] + 6, RHYTHM_RATES + 2) - 6, 3)
    rates = np.array([np.interp(bins, three, [0, 1, 0]) for three in corners]).T
    return np.hanning(RHYTHM_STEPS).astype(np.float32), (rates / rates.sum(axis=0) / 4).astype(np.float32)
