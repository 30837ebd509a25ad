"""Scenes of made-up calls in noise, with a map of what is where.

The front end has no scale of its own, so neither has a scene: frequencies are in cycles per sample, and
times in windows. No call imitates a species.
"""

from typing import NamedTuple

import numpy as np
import scipy.fft
from numpy.random import Generator

from otolith.frontends.mel import band_medians
from otolith.frontends.zoom import COLUMNS, ROWS, Zoom
from otolith_training.data.simulation.synthesis import amplitude, log_uniform, taper, unit, white

STRIDE = 4  # rows and columns to a cell of the map
RATE = 2000
ZOOMS = [Zoom(sample_rate=RATE, low_hz=RATE / 64, window_s=window_s) for window_s in (1.5, 3, 6, 12.8)]
ZOOM_CHANCES = (0.1, 0.7, 0.14, 0.06)

# The centres of the soft classes into which each of a call's properties is sorted.
SCALES = {
    "slope": np.array([-12, -4, -1.3, 0, 1.3, 4, 12]),  # octaves a window, at that moment
    "sweep": np.array([-1.2, -0.4, 0, 0.4, 1.2]),  # octaves from start to end
    "length": np.log([0.02, 0.06, 0.15, 0.35, 0.9]),  # windows
    "rate": np.log([12, 30, 75, 190, 450]),  # pulses a window
}
KINDS = ("tone", "fundamental", "overtone", "warble", "pulse", "train", "burst")
TRAITS = [*KINDS, *(f"{name} {index}" for name, centres in SCALES.items() for index in range(len(centres)))]


class Part(NamedTuple):
    """A sound and its traits. A trait on a scale is a number, or one for each of the sound's samples."""

    sound: np.ndarray
    kinds: tuple[str, ...]
    scales: dict[str, float | np.ndarray]


def scene(rng: Generator) -> tuple[np.ndarray, np.ndarray]:
    """The front end's features, and how strongly each trait holds in each cell: (traits, rows, columns)."""
    zoom = ZOOMS[rng.choice(len(ZOOMS), p=ZOOM_CHANCES)]
    n = zoom.window_samples
    mixture = _background(rng, n)
    noise = band_medians(zoom.power(mixture))
    traits = np.zeros((len(TRAITS), ROWS // STRIDE, COLUMNS // STRIDE), np.float32)
    for _ in range(rng.integers(1, 5)):
        parts = (_tone, _pulses, _burst)[rng.choice(3, p=(0.58, 0.32, 0.1))](rng, n)
        length = len(parts[0].sound)
        start = int(rng.integers(-length // 2, n - length // 2))
        channel = _channel(rng, n)
        sounds = [_placed(part.sound, channel, start, n) for part in parts]
        ratios = [zoom.power(sound) / noise for sound in sounds]
        # Faint calls teach the most. A long one can be found further down in the noise than a short one.
        peak = 10 ** (0.6 + rng.exponential(0.8) % 3 + 0.25 * max(0, np.log10(0.2 * n / length)))
        gain = peak / max(max(float(ratio.max()) for ratio in ratios), 1e-20)
        for part, sound, ratio in zip(parts, sounds, ratios, strict=True):
            mixture += np.float32(np.sqrt(gain)) * sound
            np.maximum(traits, _painted(part, gain * ratio, start, n), out=traits)
    bandwidth_hz = RATE / 2 * (rng.uniform(0.5, 1) if rng.random() < 0.1 else 1)
    features = zoom.features(mixture, bandwidth_hz=bandwidth_hz)
    return features, traits * features[0, ::STRIDE].any(axis=1, keepdims=True)


def _path(rng: Generator, n: int, knots: int | np.integer) -> np.ndarray:
    """Noise of about unit size that turns at `knots` points."""
    return np.interp(np.arange(n), np.linspace(0, n, knots), rng.normal(size=knots)).astype(np.float32)


def _envelope(rng: Generator, n: int) -> np.ndarray:
    return taper(n, rng.uniform(0.03, 0.5)) * amplitude(rng.uniform(0, 5) * _path(rng, n, rng.integers(2, 9)))


def _hump(rng: Generator, bins: int) -> np.ndarray:
    """Gains over an FFT's bins, around a random frequency."""
    octaves = np.log2((np.arange(bins, dtype=np.float32) + 0.5) / (2 * bins) / log_uniform(rng, 0.025, 0.45))
    return amplitude(-np.minimum(6 * (octaves / log_uniform(rng, 0.2, 2)) ** 2, 80))


def _shaped(sound: np.ndarray, rng: Generator) -> np.ndarray:
    size = scipy.fft.next_fast_len(len(sound), real=True)
    return scipy.fft.irfft(scipy.fft.rfft(sound, size) * _hump(rng, size // 2 + 1), size)[: len(sound)]


def _background(rng: Generator, n: int) -> np.ndarray:
    """Coloured noise that swells and fades, at times with a chorus and with the lines of machinery."""
    bins = n // 2 + 1
    slope_db = rng.uniform(-8, 1) * np.log2(np.arange(bins) / bins + 0.02)
    gains = amplitude(slope_db + rng.uniform(0, 4) * _path(rng, bins, rng.integers(3, 40)))
    sound = unit(scipy.fft.irfft(white(rng, n + 2).view(np.complex64) * gains))
    sound *= amplitude(rng.exponential(0.8) * _path(rng, n, rng.integers(2, 12)))
    if rng.random() < 0.25:
        chorus = unit(_shaped(white(rng, n), rng)) * log_uniform(rng, 0.3, 5)
        sound += chorus * amplitude(rng.uniform(0, 3) * _path(rng, n, rng.integers(2, 100)))
    if rng.random() < 0.35:
        for cycles in log_uniform(rng, 0.008, 0.08) * rng.integers(1, 7, rng.integers(1, 6)):
            line = np.sin(np.arange(n, dtype=np.float32) * np.float32(2 * np.pi * cycles))
            sound += log_uniform(rng, 0.05, 1.5) * line * amplitude(2 * _path(rng, n, 4))
    return sound


def _tone(rng: Generator, n: int) -> list[Part]:
    length = log_uniform(rng, 0.03, 0.9) if rng.random() < 0.6 else rng.uniform(0.15, 0.6)
    size = round(length * n)
    time = np.linspace(0, 1, size, dtype=np.float32)
    sweep = rng.normal(0, rng.choice([0.08, 0.6, 1.0]))
    bend = time ** log_uniform(rng, 1, 3)
    octaves = sweep * (bend if rng.random() < 0.5 else 1 - bend[::-1])
    octaves += rng.exponential(0.06) * np.sin(rng.uniform(2, 7) * time + rng.uniform(0, 7))
    warbles = rng.random() < 0.12
    if warbles:
        octaves += rng.uniform(0.08, 0.3) * np.sin(2 * np.pi * rng.uniform(1.5, 2 + 8 * length) * time)
    cycles = np.float32(log_uniform(rng, 0.02, 0.42)) * 2 ** (octaves - octaves.mean())
    phase = 2 * np.pi * cycles.cumsum() + rng.exponential(0.4) * _path(rng, size, 2 + size // 60)
    count, fall_db = rng.choice([1, 1, 1, 2, 3, 5, 9]), rng.uniform(-10, 2)
    partials = [
        np.sin(number * phase + number**2)
        * np.clip((0.5 - number * cycles) * 40, 0, 1)
        * amplitude(fall_db * np.log2(number) + rng.normal(0, 4))
        for number in range(1, count + 1)
    ]
    scales = {"slope": np.gradient(octaves) * n, "sweep": octaves[-1] - octaves[0], "length": np.log(length)}
    envelope, kinds = _envelope(rng, size), ("tone", "warble") if warbles else ("tone",)
    parts = [Part(envelope * partials[0], (*kinds, "fundamental"), scales)]
    if count > 1:
        parts.append(Part(envelope * sum(partials[1:]), (*kinds, "overtone"), scales))
    return parts


def _pulses(rng: Generator, n: int) -> list[Part]:
    rate = log_uniform(rng, 8, 500)
    count = 1 if rng.random() < 0.25 else max(3, round(rate * log_uniform(rng, 0.025, 1.2)))
    gaps = n / rate * np.exp(rng.normal(0, rng.exponential(0.06), count) + 0.1 * _path(rng, count, 2))
    ring = log_uniform(rng, 2, 60 if count == 1 else min(60, n / rate / 3))
    decay = np.arange(round(6 * ring), dtype=np.float32)
    pulse = np.exp(-decay / ring) * white(rng, len(decay))
    times = (gaps.cumsum() - gaps[0]).astype(int)
    train = np.zeros(times[-1] + 128, np.float32)
    train[times + 64] = amplitude(rng.normal(0, 2, count) + 3 * _path(rng, count, 3))
    sound = _shaped(np.convolve(train, pulse), rng)[: 2 * n]
    if count == 1:
        return [Part(sound, ("pulse",), {})]
    return [Part(sound, ("train",), {"rate": np.log(rate), "length": np.log(count / rate)})]


def _burst(rng: Generator, n: int) -> list[Part]:
    length = log_uniform(rng, 0.02, 0.6)
    size = round(length * n)
    return [
        Part(_shaped(white(rng, size), rng) * _envelope(rng, size), ("burst",), {"length": np.log(length)})
    ]


def _channel(rng: Generator, n: int) -> np.ndarray:
    """An impulse response: the direct path, a few echoes and a diffuse tail."""
    size = max(8, round(n * log_uniform(rng, 0.005, 0.25)))
    response = white(rng, size) * amplitude(np.linspace(0, -40, size))
    response *= amplitude(rng.uniform(-25, 3)) / np.linalg.norm(response)
    echoes = rng.integers(1, size // 2, rng.integers(0, 4))
    response[echoes] += rng.uniform(-0.7, 0.7, len(echoes))
    response[0] += 1
    return response


def _placed(sound: np.ndarray, channel: np.ndarray, start: int, n: int) -> np.ndarray:
    size = scipy.fft.next_fast_len(len(sound) + len(channel), real=True)
    heard = scipy.fft.irfft(
        scipy.fft.rfft(sound.astype(np.float32), size) * scipy.fft.rfft(channel, size), size
    )
    inside = heard[max(0, -start) : n - start]
    window = np.zeros(n, np.float32)
    window[max(0, start) :][: len(inside)] = inside
    return window


def _painted(part: Part, ratio: np.ndarray, start: int, n: int) -> np.ndarray:
    """The part's traits, wherever its power over the noise is near its own peak, and not negligible."""
    cells = ratio.reshape(ROWS // STRIDE, STRIDE, COLUMNS).max(axis=1)
    cells = cells.reshape(ROWS // STRIDE, -1, STRIDE).max(axis=2)
    presence = np.clip(np.log(cells / max(0.5, cells.max() / 100) + 1e-9) / np.log(4), 0, 1)
    columns = presence.shape[1]
    samples = np.clip((np.arange(columns) + 0.5) * n / columns - start, 0, len(part.sound) - 1).astype(int)
    weights = np.zeros((len(TRAITS), columns), np.float32)
    weights[[TRAITS.index(kind) for kind in part.kinds]] = 1
    for name, value in part.scales.items():
        centres, first = SCALES[name], TRAITS.index(f"{name} 0")
        place = np.interp(
            value[samples] if isinstance(value, np.ndarray) else value, centres, range(len(centres))
        )
        weights[first : first + len(centres)] = np.maximum(
            0, 1 - np.abs(place - np.arange(len(centres))[:, None])
        )
    return weights[:, None] * presence
