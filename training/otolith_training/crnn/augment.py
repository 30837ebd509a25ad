"""Changes to mel power, (bands, frames), that imitate other animals, other places and other recorders."""

from dataclasses import dataclass
from functools import cache

import numpy as np
from numpy.random import Generator

from otolith.frontends.mel import MelSpectrogram, band_edges_hz, band_medians
from otolith_training.data.simulation.synthesis import log_uniform

SAMPLE_RATE_SHARES = {
    96_000: 0.38,
    64_000: 0.04,
    48_000: 0.27,
    44_100: 0.07,
    32_000: 0.12,
    24_000: 0.04,
    16_000: 0.03,
    8000: 0.02,
    4000: 0.015,
    2000: 0.015,
}


def jitter(rng: Generator, power: np.ndarray) -> np.ndarray:
    """The same sound at another time, a little faster or slower, and a little higher or lower."""
    bands, frames = power.shape
    speed = 1.0 if rng.random() < 0.5 else log_uniform(rng, 0.87, 1.15)
    # Slowing down leaves frames out, so count from just before the loudest.
    columns = np.rint(np.arange(frames) * speed).astype(int) + power.sum(0).argmax() - frames // 3
    columns = np.roll(columns, rng.integers(frames))
    rows = np.minimum(np.rint(np.arange(bands) * rng.uniform(0.96, 1.04)).astype(int), bands - 1)
    return power.take(rows, 0).take(columns % frames, 1)


def excerpt(rng: Generator, power: np.ndarray, frames: int) -> np.ndarray:
    """So many frames, the loudest among them."""
    spare = power.shape[1] - frames
    if spare == 0:
        return power
    start = int(np.clip(power.sum(0).argmax() - frames * rng.uniform(0.1, 0.8), 0, spare))
    return power[:, start : start + frames]


def superpose(rng: Generator, mel: MelSpectrogram, first: np.ndarray, second: np.ndarray) -> np.ndarray:
    """The power of two sounds heard together, with the flicker that their random phases cause."""
    cosines = _noise(rng, _phase_cosines(mel), first.shape[1])
    return first + second + 2 * np.sqrt(first) * np.sqrt(second) * cosines


def hiss(rng: Generator, mel: MelSpectrogram, frames: int) -> np.ndarray:
    """The power of white noise, with a mean of 1."""
    return _noise(rng, _white_power(mel), frames)


def transplant(donor: np.ndarray, host: np.ndarray) -> np.ndarray:
    """Whatever stands out from the donor's background, standing out as far from the host's."""
    steady = band_medians(donor)
    ratio = donor / (steady + 1e-3 * np.median(steady[: len(steady) // 2]) + 1e-30)
    return np.maximum(host, np.minimum(ratio, 1e6) * (ratio > 2.5) * band_medians(host))


def widen(rng: Generator, mel: MelSpectrogram, power: np.ndarray) -> np.ndarray:
    """Continue a narrower recording upwards, so that a full band is no sign of simulated audio."""
    top = mel.bands_below(15_000)
    edge = power[top - mel.n_mels // 10 : top]
    steady = band_medians(edge) + 1e-30
    envelope = np.median(edge / steady, axis=0) ** rng.uniform(0.6, 1.1)
    slope = (mel.centres_hz[top:, None] / mel.centres_hz[top]).astype(np.float32) ** rng.uniform(-3, 0.3)
    above = np.median(steady[-4:]) * slope * envelope * hiss(rng, mel, power.shape[1])[top:]
    return np.vstack([power[:top], np.maximum(power[top:], above)])


def resample_upwards(
    rng: Generator, mel: MelSpectrogram, power: np.ndarray, *, bandwidth_hz: float
) -> np.ndarray:
    """A narrow recording saved at a higher rate, with nothing above its band but rounding noise."""
    top = mel.bands_below(0.95 * bandwidth_hz)
    above = float(np.median(power[:top])) * log_uniform(rng, 1e-11, 1e-2) * hiss(rng, mel, power.shape[1])
    return np.vstack([power[:top], above[top:]])


@dataclass(frozen=True)
class Recorder:
    """What a hydrophone, its converter and later processing do to sound."""

    response: np.ndarray  # power gain: (bands, 1), or (bands, frames) after a lossy codec
    floor: float  # self-noise, as a share of the background near 5 kHz
    bandwidth_hz: float
    band_passed: bool = False

    def self_noise(self, rng: Generator, mel: MelSpectrogram, background: np.ndarray) -> np.ndarray:
        band = mel.bands_below(min(5000, self.bandwidth_hz / 2)) - 1
        return self.floor * float(np.median(background[band])) * hiss(rng, mel, background.shape[1])


def gentle_recorder(rng: Generator, mel: MelSpectrogram, *, bandwidth_hz: float) -> Recorder:
    """One that colours sound but hides none, so that the labels of real segments stay true."""
    octaves = np.log2(mel.centres_hz / 2000)
    bumps_db = np.interp(octaves, np.arange(-7, 6, 1.5), rng.normal(0, rng.uniform(0, 2.5), 9))
    response = 10 ** ((rng.normal(0, 0.8) * octaves + bumps_db) / 10)
    return Recorder(response[:, None].astype(np.float32), log_uniform(rng, 1e-6, 0.02), bandwidth_hz)


def any_recorder(rng: Generator, mel: MelSpectrogram, *, bandwidth_hz: float, frames: int) -> Recorder:
    """One with any sample rate, filters, codec and self-noise, drawn without regard to the classes."""
    hz = mel.centres_hz[:, None]
    response = gentle_recorder(rng, mel, bandwidth_hz=bandwidth_hz).response.astype(float)
    if rng.random() < 0.25:
        response /= 1 + (log_uniform(rng, 20, 600) / hz) ** rng.choice([2, 4])
    if rng.random() < 0.15:  # tape, and audio that was resampled upwards
        cutoff_hz = rng.uniform(14_000, 24_000) if rng.random() < 0.6 else log_uniform(rng, 900, 30_000)
        response /= 1 + np.minimum((hz / cutoff_hz) ** log_uniform(rng, 6, 100), 1e10)
    band_passed = rng.random() < 0.06
    if band_passed:
        distance = np.abs(np.log2(hz / log_uniform(rng, 1500, 16_000))) / rng.uniform(0.15, 1)
        response *= 1 / (1 + distance ** rng.uniform(4, 16)) + log_uniform(rng, 1e-6, 0.01)
    if rng.random() < 0.15:
        response = response * lossy_codec(rng, mel, frames)
    floor = log_uniform(rng, 1e-7, 1e-3) if rng.random() < 0.7 else log_uniform(rng, 1e-3, 3)
    rate = rng.choice(list(SAMPLE_RATE_SHARES), p=list(SAMPLE_RATE_SHARES.values()))
    return Recorder(response.astype(np.float32), floor, min(bandwidth_hz, float(rate) / 2), band_passed)


def lossy_codec(rng: Generator, mel: MelSpectrogram, frames: int) -> np.ndarray:
    """The gains with which MP3 cuts the top bands, except for moments that then look like clicks."""
    kept = np.repeat(rng.random(frames // 2 + 1) < log_uniform(rng, 0.01, 0.7), 2)[:frames]
    cutoff = mel.bands_below(rng.uniform(14_000, 20_000)) + kept * rng.integers(1, 6, frames)
    bands = np.arange(mel.n_mels)[:, None]
    holes = np.repeat(rng.random((mel.n_mels, frames // 2 + 1)), 2, axis=1)[:, :frames] < rng.uniform(
        -0.3, 0.5
    )
    dropped = (bands >= cutoff) | (holes & (bands >= cutoff.min() - rng.integers(1, 6)))
    return np.where(dropped, np.float32(1e-6), np.float32(1))


def edit(rng: Generator, power: np.ndarray) -> np.ndarray:
    """Now and then, a fade or a drop-out."""
    frames = power.shape[1]
    if rng.random() < 0.04:
        fade = np.minimum(np.arange(1, frames + 1, dtype=np.float32) / (frames * rng.uniform(0.05, 0.7)), 1)
        power = power * fade[:: rng.choice([1, -1])] ** 2
    if rng.random() < 0.015:
        start = rng.integers(frames)
        power = power.copy()
        power[:, start : start + rng.integers(1, 2 + frames // 12)] = 0
    return power


def _noise(rng: Generator, supply: np.ndarray, frames: int) -> np.ndarray:
    start = rng.integers(supply.shape[1] - frames)
    return supply[:, start : start + frames]


@cache
def _white_power(mel: MelSpectrogram) -> np.ndarray:
    power = mel.power(np.random.default_rng(0).standard_normal(20 * mel.window_samples, np.float32))
    return power / power.mean()


@cache
def _phase_cosines(mel: MelSpectrogram) -> np.ndarray:
    """Cosines of random phase differences, averaged over as many independent FFT bins as each band has."""
    bins = np.maximum(np.diff(band_edges_hz(mel))[1:, None] * mel.n_fft / mel.sample_rate / 1.3, 1)
    phases = np.random.default_rng(0).uniform(0, 2 * np.pi, (mel.n_mels, 8 * mel.n_frames))
    return (0.999 * np.cos(phases) / np.sqrt(bins)).astype(np.float32)
