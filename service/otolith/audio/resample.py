"""Resampling in blocks, with no seam between them and no edge at either end."""

import math

import numpy as np
import soxr

FILTER_REACH = 128  # samples at the lower rate; soxr's impulse response is below 1e-6 after 100


class Resampler:
    """Resamples one channel. The output does not depend on how the input is divided.

    soxr takes the signal to be zero outside the recording, which would turn a DC offset into a click at
    each end. So the first and last samples are held for as long as the filter reaches.
    """

    def __init__(self, from_rate: int, to_rate: int) -> None:
        self._from_rate, self._to_rate = from_rate, to_rate
        self._stream = soxr.ResampleStream(from_rate, to_rate, 1)
        period = from_rate // math.gcd(from_rate, to_rate)  # a whole number of samples at both rates
        self._margin = period * math.ceil(FILTER_REACH * max(1, from_rate / to_rate) / period)
        self._position = -self._margin * to_rate // from_rate
        self._frames = 0
        self._edge = np.float32(0)

    def feed(self, samples: np.ndarray) -> np.ndarray:
        is_first = self._frames == 0
        self._frames += len(samples)
        self._edge = samples[-1]
        if is_first:
            samples = np.concatenate([np.full(self._margin, samples[0]), samples])
        return self._after_start(self._stream.resample_chunk(samples))

    def finish(self) -> np.ndarray:
        length = max(1, (2 * self._frames * self._to_rate + self._from_rate) // (2 * self._from_rate))
        owed = length - max(0, self._position)
        margin = np.full(self._margin, self._edge)
        return self._after_start(self._stream.resample_chunk(margin, last=True))[:owed]

    def _after_start(self, resampled: np.ndarray) -> np.ndarray:
        early = max(0, -self._position)
        self._position += len(resampled)
        return resampled[early:]
