"""Signs that a window says more about the recorder than about the sea.

They are for consecutive pieces of mono samples as they were recorded, before any resampling.
"""

from typing import Literal

import numpy as np

Flag = Literal["partial", "silent", "clipped"]

STUCK_LEVELS = 8
STUCK_RANGE = STUCK_LEVELS / 2**15
FULL_SCALE = 0.999
CLIPPED_SAMPLES = 3


def level_flags(*pieces: np.ndarray, may_clip: bool = True) -> list[Flag]:
    """`may_clip` is false where the caller knows that no piece `reaches_full_scale`."""
    flags: list[Flag] = []
    if _is_stuck(pieces[0][:1024]) and _is_stuck(np.concatenate(pieces)):
        flags.append("silent")
    if may_clip and _is_clipped(np.concatenate(pieces)):
        flags.append("clipped")
    return flags


def reaches_full_scale(samples: np.ndarray) -> bool:
    return bool(_full_scale_peaks(samples))


def _is_stuck(samples: np.ndarray) -> bool:
    """A matter of how few values occur, and not of level alone: faint 24-bit or float audio has many."""
    return bool(np.ptp(samples) < STUCK_RANGE and np.count_nonzero(np.diff(np.sort(samples))) < STUCK_LEVELS)


def _is_clipped(samples: np.ndarray) -> bool:
    """A peak value at full scale that recurs, since floats may pass full scale unharmed."""
    return sum(int(np.sum(samples == peak)) for peak in _full_scale_peaks(samples)) >= CLIPPED_SAMPLES


def _full_scale_peaks(samples: np.ndarray) -> list[float]:
    return [peak for peak in {samples.min(), samples.max()} if abs(peak) >= FULL_SCALE]
