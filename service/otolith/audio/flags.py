"""Signs that a window says more about the recorder than about the sea."""

from typing import Literal

import numpy as np

Flag = Literal["partial", "silent", "clipped"]

STUCK_LEVELS = 8
STUCK_RANGE = STUCK_LEVELS / 2**15
FULL_SCALE = 0.999
CLIPPED_SAMPLES = 3


def level_flags(samples: np.ndarray) -> list[Flag]:
    """Flags for mono samples as they were recorded, before any resampling.

    Silence is a matter of how few values occur, and not of level alone: a faint recording in a 24-bit or
    float file still has many. Clipping is a peak value at full scale that recurs, since floats may pass
    full scale unharmed.
    """
    low, high = samples.min(), samples.max()
    flags: list[Flag] = []
    if high - low < STUCK_RANGE and _has_few_values(samples[:1024]) and _has_few_values(samples):
        flags.append("silent")
    if (
        sum(np.count_nonzero(samples == peak) for peak in {low, high} if abs(peak) >= FULL_SCALE)
        >= CLIPPED_SAMPLES
    ):
        flags.append("clipped")
    return flags


def _has_few_values(samples: np.ndarray) -> bool:
    return int(np.count_nonzero(np.diff(np.sort(samples)))) < STUCK_LEVELS
