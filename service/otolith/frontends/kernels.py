"""Steps that NumPy and an ONNX graph must take differently. `graph.kernels` registers their other form."""

from functools import singledispatch
from typing import Any

import numpy as np
import scipy  # its fft module is slow to import, and loads on first use
from numpy.lib.stride_tricks import sliding_window_view


@singledispatch
def stays_within(samples: Any, limit: Any) -> np.bool_:
    """Whether the samples' range is below the limit. The first few nearly always show that it is not."""
    return np.ptp(samples[:256]) < limit and np.ptp(samples) < limit


@singledispatch
def mirrored(samples: Any, length: int) -> np.ndarray:
    """The samples, followed by their reflections if they are fewer than `length`."""
    return samples if len(samples) >= length else np.pad(samples, (0, length - len(samples)), "symmetric")


@singledispatch
def magnitudes(samples: Any, window: np.ndarray, hop: int) -> np.ndarray:
    """The magnitude of an uncentred STFT along the last axis, (..., frames, bins)."""
    frames = sliding_window_view(samples, len(window), axis=-1)[..., ::hop, :]
    return np.abs(scipy.fft.rfft(frames * window))
