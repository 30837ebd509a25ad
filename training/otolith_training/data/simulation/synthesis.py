"""Oscillators, noise, filters and the underwater channel, from which every simulated sound is built.

A sound is a float32 array of `LENGTH` samples at any level. Its first second is a lead-in that is cut off
afterwards, so that calls and their echoes can be under way when a scene begins.
"""

import numpy as np
import scipy.fft
from numpy.random import Generator
from scipy.interpolate import PchipInterpolator

RATE = 96_000
SCENE_S = 3.0
LEAD_IN_S = 1.0
END_S = LEAD_IN_S + SCENE_S
LENGTH = round(END_S * RATE)
TIME_S = np.arange(LENGTH, dtype=np.float32) / RATE
HZ = np.maximum(np.fft.rfftfreq(LENGTH, 1 / RATE), 1).astype(np.float32)
OCTAVES = np.log2(HZ)


def log_uniform(rng: Generator, low: float, high: float) -> float:
    return float(np.exp(rng.uniform(np.log(low), np.log(high))))


def amplitude(db: np.ndarray | float) -> np.ndarray:
    return np.exp(np.asarray(db, np.float32) * np.float32(np.log(10) / 20))


def silence() -> np.ndarray:
    return np.zeros(LENGTH, np.float32)


def unit(sound: np.ndarray) -> np.ndarray:
    """The sound at an RMS of 1."""
    return sound / max(float(sound.std()), 1e-20)


def n_samples(duration_s: float) -> int:
    return max(2, round(duration_s * RATE))


def curve(values: np.ndarray, n: int) -> np.ndarray:
    """A smooth path of `n` points through evenly spaced values."""
    coarse = np.linspace(0, 1, 12 * len(values))
    path = PchipInterpolator(np.linspace(0, 1, len(values)), values)(coarse)
    return np.interp(np.linspace(0, 1, n), coarse, path).astype(np.float32)


def wander(rng: Generator, n: int, *, per_s: float) -> np.ndarray:
    """Smooth noise of about unit size, which turns about `per_s` times a second."""
    return curve(rng.normal(size=2 + int(per_s * n / RATE)), n)


def taper(n: int, edge: float) -> np.ndarray:
    """An envelope that rises and falls over this share of its length."""
    ramp = np.linspace(0, 1, n, dtype=np.float32)
    return np.sin(np.minimum(np.minimum(ramp, 1 - ramp) / edge, 1) * np.float32(np.pi / 2)) ** 2


def tone(hz: np.ndarray, harmonics_db: np.ndarray) -> np.ndarray:
    """A frequency contour with harmonics, which fade out before they would alias."""
    phase = (2 * np.pi * (np.cumsum(hz / RATE, dtype=np.float64) % 1)).astype(np.float32)
    sound = np.zeros(len(hz), np.float32)
    for number, gain in enumerate(amplitude(harmonics_db), 1):
        partial = gain * np.sin(number * phase + number**2)
        if number * hz.max() > 0.47 * RATE:
            partial *= np.clip((0.495 * RATE - number * hz) / (0.025 * RATE), 0, 1)
        sound += partial
    return sound


def harmonic_levels(rng: Generator, count: int, *, db_per_octave: float, spread_db: float) -> np.ndarray:
    return db_per_octave * np.log2(np.arange(1, count + 1)) + rng.normal(0, spread_db, count)


def place(sound: np.ndarray, piece: np.ndarray, at_s: float) -> None:
    """Add whatever part of the piece fits."""
    start = round(at_s * RATE)
    first, last = max(start, 0), min(start + len(piece), len(sound))
    if first < last:
        sound[first:last] += piece[first - start : last - start]


def onset_s(rng: Generator, duration_s: float) -> float:
    """A start that leaves at least half of a call, or 0.3 s of it, in the scene."""
    inside_s = min(duration_s / 2, 0.3)
    return rng.uniform(max(0, LEAD_IN_S + inside_s - duration_s), END_S - inside_s - 0.03)


def pulse_times_s(rate_hz: np.ndarray) -> np.ndarray:
    """When pulses fall, given their rate at every sample."""
    count = np.cumsum(rate_hz / RATE, dtype=np.float64)
    return np.searchsorted(count, np.arange(0, count[-1])) / RATE


def impulses(times_s: np.ndarray, gains: np.ndarray | float) -> np.ndarray:
    sound = silence()
    at = np.round(times_s * RATE).astype(int)
    inside = (at >= 0) & (at < LENGTH)
    np.add.at(sound, at[inside], np.broadcast_to(gains, at.shape)[inside])
    return sound


def hump_db(peak_hz: float, *, below: float, above: float) -> np.ndarray:
    """A spectrum with a rounded peak and skirts of so many dB per octave."""
    distance = OCTAVES - np.float32(np.log2(peak_hz))
    rounded = np.sqrt(distance**2 + 0.15)
    return -(below * (rounded - distance) + above * (rounded + distance)) / 2


def ripple_db(rng: Generator, size_db: float, *, per_octave: float) -> np.ndarray:
    """Random unevenness of a spectrum."""
    knots = np.arange(0, OCTAVES[-1] + 1, 1 / per_octave)
    return np.interp(OCTAVES, knots, rng.normal(0, size_db, len(knots))).astype(np.float32)


def filtered(sound: np.ndarray, gain_db: np.ndarray) -> np.ndarray:
    return scipy.fft.irfft(scipy.fft.rfft(sound) * amplitude(gain_db - gain_db.max()))


def white(rng: Generator, n: int = LENGTH) -> np.ndarray:
    return rng.standard_normal(n, np.float32)


def noise(rng: Generator, gain_db: np.ndarray) -> np.ndarray:
    """Gaussian noise with this spectrum, at an RMS of 1."""
    return unit(scipy.fft.irfft(white(rng, LENGTH + 2).view(np.complex64) * amplitude(gain_db)))


def propagate(
    rng: Generator, sound: np.ndarray, *, decay_s: tuple[float, float], diffuse_db: tuple[float, float]
) -> np.ndarray:
    """Add surface and bottom echoes, and a diffuse tail that takes `decay_s` to fall by 60 dB."""
    decay = log_uniform(rng, *decay_s)
    n = min(n_samples(decay * 1.3), LENGTH // 2)
    response = white(rng, n) * amplitude(-60 * TIME_S[:n] / decay) * taper(2 * n, 0.1)[n:]
    response *= amplitude(rng.uniform(*diffuse_db)) / np.linalg.norm(response)
    response[0] += 1
    for _ in range(rng.integers(0, 5)):
        delay = min(n - 1, n_samples(log_uniform(rng, 2e-4, max(decay / 5, 4e-4))))
        response[delay] += rng.uniform(-0.8, 0.8)
    size = scipy.fft.next_fast_len(LENGTH + n, real=True)
    return scipy.fft.irfft(scipy.fft.rfft(sound, size) * scipy.fft.rfft(response, size), size)[:LENGTH]
