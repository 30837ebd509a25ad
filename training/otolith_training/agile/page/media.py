"""A clip as a picture and as a sound, both zoomed to a band."""

import io
import math
from typing import Literal

import numpy as np
import soxr
from matplotlib import colormaps
from PIL import Image
from scipy.fft import irfft, rfft
from scipy.ndimage import gaussian_filter
from scipy.signal import windows, zoom_fft

WIDTH, HEIGHT = 480, 240
FLOOR_DB, LEAST_RANGE_DB = -2, 20  # about the median, so that a window of plain noise stays dark
CALMING_PIXELS = 1.2  # noise speckles less
PALETTE = colormaps["magma"](np.arange(256), bytes=True)[:, :3].tobytes()

Playback = Literal["shifted", "scaled", "recorded"]
PLAYBACK_RATE = 48_000
SMALL_SPEAKER_HZ = 500  # a laptop gives little below this
EASY_TOP_HZ = 3000, 12_000
FADE_S = 0.01


def spectrogram(
    samples: np.ndarray, sample_rate: int, band_hz: tuple[float, float], *, flatten: bool
) -> np.ndarray:
    """Brightness from 0 to 1, (HEIGHT, WIDTH), with the lowest frequency in the last row.

    Steady sound is halved in decibels, so that the sea's slope hides nothing and a chorus still shows.
    `flatten` removes it.
    """
    low_hz, high_hz = band_hz
    frequencies = np.linspace(low_hz, high_hz, HEIGHT, endpoint=False)
    heard = frequencies < sample_rate / 2
    picture = np.zeros((HEIGHT, WIDTH))
    if not heard.any():
        return picture
    rate = min(sample_rate, 2.5 * high_hz)
    signal = soxr.resample(samples - samples.mean(), sample_rate, rate)
    # A click and a tone come out about equally thin, and no tone falls between two rows.
    span_hz, duration_s = high_hz - low_hz, len(samples) / sample_rate
    frame_s = min(1.8 * math.sqrt(duration_s / span_hz * HEIGHT / WIDTH), 1.5 * HEIGHT / span_hz)
    length = max(8, round(frame_s * rate))
    per_column = max(1, math.ceil(2 * len(signal) / length / WIDTH))
    starts = np.linspace(0, len(signal), WIDTH * per_column, endpoint=False).astype(int)
    padded = np.pad(signal, length, mode="reflect" if len(signal) else "constant")
    frames = padded[starts[:, None] + np.arange(length) + length // 2] * windows.hann(length)
    power = np.abs(zoom_fft(frames, [low_hz, high_hz], HEIGHT, fs=rate)) ** 2
    power = gaussian_filter(power.reshape(WIDTH, per_column, HEIGHT).mean(axis=1).T[heard], CALMING_PIXELS)
    level_db = 10 * np.log10(power + 1e-30)
    level_db -= (1 if flatten else 0.5) * np.median(level_db, axis=1, keepdims=True)
    level_db -= np.median(level_db)
    top_db = max(LEAST_RANGE_DB, np.quantile(level_db, 0.999))
    picture[heard] = np.clip((level_db - FLOOR_DB) / (top_db - FLOOR_DB), 0, 1)
    return picture[::-1]


def png_bytes(brightness: np.ndarray) -> bytes:
    image, file = Image.fromarray(np.rint(255 * brightness).astype(np.uint8)), io.BytesIO()
    image.putpalette(PALETTE)
    image.save(file, "PNG", compress_level=1)
    return file.getvalue()


def audible(
    samples: np.ndarray, sample_rate: int, band_hz: tuple[float, float], playback: Playback
) -> np.ndarray:
    """Samples at PLAYBACK_RATE, at an even level.

    `shifted` slides the band to where a small speaker plays it, which keeps a call's rhythm. `scaled` plays
    the band faster or slower by whole octaves, which keeps its harmonics. `recorded` changes neither.
    """
    low_hz, high_hz = (0, sample_rate / 2) if playback == "recorded" else band_hz
    duration_s = len(samples) / sample_rate
    faded = (samples - samples.mean()) * windows.tukey(len(samples), min(1, 2 * FADE_S / duration_s))
    first, last = round(low_hz * duration_s), round(high_hz * duration_s)
    band = rfft(faded)[first:last]
    speed = 1.0
    if playback == "scaled":
        speed = 2.0 ** np.clip(round(math.log2(np.clip(high_hz, *EASY_TOP_HZ) / high_hz)), -4, 5)
    elif playback == "shifted" and (high_hz < EASY_TOP_HZ[0] or low_hz > EASY_TOP_HZ[1] / 2):
        first = round(min(max(low_hz, SMALL_SPEAKER_HZ), 2 * SMALL_SPEAKER_HZ) * duration_s)
    played = irfft(np.pad(band, (first, 1)), max(2, round(duration_s / speed * PLAYBACK_RATE)))
    return np.asarray(0.7 * played / (np.abs(played).max() or 1))
