"""Sets of time, as arrays of starts and ends in whole microseconds."""

from typing import NamedTuple

import numpy as np


class Intervals(NamedTuple):
    """Sorted, and with gaps between them."""

    starts: np.ndarray
    ends: np.ndarray

    @classmethod
    def union(cls, starts: np.ndarray, ends: np.ndarray) -> "Intervals":
        if not len(starts):
            return cls(starts, ends)
        order = np.argsort(starts, kind="stable")
        starts, reach = starts[order], np.maximum.accumulate(ends[order])
        last = np.flatnonzero(starts[1:] > reach[:-1])
        return cls(starts[np.append(0, last + 1)], reach[np.append(last, -1)])

    def within(self, lows: np.ndarray, highs: np.ndarray) -> np.ndarray:
        """How much of each span is covered."""
        if not len(self.starts):
            return np.zeros(len(lows), np.int64)
        totals = np.cumsum(self.ends - self.starts)

        def before(times: np.ndarray) -> np.ndarray:
            latest = np.searchsorted(self.starts, times, side="right") - 1
            return np.where(latest < 0, 0, totals[latest] - np.maximum(0, self.ends[latest] - times))

        return before(highs) - before(lows)
