"""Where each of a corpus's windows lies. A window is known by its row."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from otolith_training.agile.clips import Clip
from otolith_training.agile.survey import shuffle_keys

PLACE = np.dtype([("channel", "<u2"), ("start_s", "<f8"), ("end_s", "<f8")])


@dataclass(frozen=True)
class Windows:
    """The windows of each recording follow one another."""

    names: Sequence[str]
    urls: Sequence[str]
    counts: Sequence[int]
    places: np.ndarray
    """With at least the fields of `PLACE`."""
    window_s: float

    def __len__(self) -> int:
        return len(self.places)

    @cached_property
    def _firsts(self) -> np.ndarray:
        return np.cumsum([0, *self.counts])

    def keys(self) -> np.ndarray:
        files = np.repeat(np.arange(len(self.names), dtype=np.int32), self.counts)
        return shuffle_keys(self.names, files, self.places["channel"], self.places["start_s"])

    def rows(self, recording: int) -> slice:
        return slice(int(self._firsts[recording]), int(self._firsts[recording + 1]))

    def recording_of(self, window: int) -> int:
        return int(np.searchsorted(self._firsts, window, side="right")) - 1

    def find(self, recording: int, channel: int, start_s: float) -> int | None:
        rows = self.rows(recording)
        places = self.places[rows]
        found = np.flatnonzero((places["start_s"] == start_s) & (places["channel"] == channel))
        return rows.start + int(found[0]) if found.size else None

    def clip(self, window: int) -> Clip:
        """The audio that was scored."""
        recording, place = self.recording_of(window), self.places[window]
        span = heard_span(float(place["start_s"]), float(place["end_s"]), self.window_s)
        return Clip(self.names[recording], self.urls[recording], int(place["channel"]), *span)


def heard_span(start_s: float, end_s: float, window_s: float) -> tuple[float, float]:
    """What is left over at a recording's end is scored on the last full window."""
    return max(0.0, min(start_s, round(end_s - window_s, 9))), end_s
